// Eigen's FFT takes time n p for a prime factor p of the length n. So a length with a large factor
// goes through Bluestein's algorithm, which spells the transform as a convolution with a chirp, and
// takes that with transforms whose length is a power of two.
#include "primitive/signal/fourier.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

using Complex = std::complex<double>;

bool HasLargeFactor(int64_t length) {
  // About here, a pass of Eigen's general butterfly costs as much as Bluestein's two transforms.
  constexpr int64_t kLargestFactor = 31;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// The forward transform of one length. It has working memory, so each worker makes its own.
class Transform {
 public:
  explicit Transform(int64_t length) : length_(length) {
    const bool convolves = HasLargeFactor(length);
    int64_t padded = convolves ? 1 : length;
    while (convolves && padded < 2 * length - 1) padded *= 2;
    line_.resize(padded);
    spectrum_.resize(padded);
    if (convolves) MakeChirp();
  }

  // The caller fills the first `length` elements.
  Complex* line() { return line_.data(); }

  const Complex* Run(bool is_real) {
    if (length_ == 1) return line_.data();  // Eigen does not take this length.
    if (!chirp_.empty()) return Convolve();
    if (is_real && length_ % 4 == 0) {  // Eigen does half the work for these.
      reals_.resize(length_);
      for (int64_t at = 0; at < length_; ++at) reals_[at] = line_[at].real();
      fft_.fwd(spectrum_.data(), reals_.data(), length_);
    } else {
      TransformLine();
    }
    return spectrum_.data();
  }

 private:
  int64_t padded() const { return static_cast<int64_t>(line_.size()); }
  void TransformLine() { fft_.fwd(spectrum_.data(), line_.data(), padded()); }

  void MakeChirp() {
    chirp_.resize(length_);
    for (int64_t at = 0; at < length_; ++at) {
      const auto steps = static_cast<double>(at * at % (2 * length_));
      chirp_[at] = std::polar(1.0, -M_PI * steps / static_cast<double>(length_));
      line_[at] = std::conj(chirp_[at]) / static_cast<double>(padded());
      line_[(padded() - at) % padded()] = line_[at];
    }
    TransformLine();
    filter_ = spectrum_;
  }

  // The transform back is a forward one between two conjugations.
  const Complex* Convolve() {
    for (int64_t at = 0; at < length_; ++at) line_[at] *= chirp_[at];
    std::fill(line_.begin() + length_, line_.end(), Complex());
    TransformLine();
    for (int64_t at = 0; at < padded(); ++at) line_[at] = std::conj(spectrum_[at] * filter_[at]);
    TransformLine();
    for (int64_t at = 0; at < length_; ++at) spectrum_[at] = std::conj(spectrum_[at]) * chirp_[at];
    return spectrum_.data();
  }

  int64_t length_;
  Eigen::FFT<double> fft_;
  std::vector<Complex> line_, spectrum_, chirp_, filter_;
  std::vector<double> reals_;
};

// An inverse transform conjugates as it reads and as it writes.
template <typename T>
void ReadLine(const FourierDesc& desc, const T* src, const double* window, Complex* line) {
  const int64_t length = desc.length;
  const bool is_half = !desc.dst.is_complex;
  const int64_t count = Min(desc.src.elements, is_half ? length / 2 + 1 : length);
  const double sign = desc.inverse ? -1 : 1;
  for (int64_t at = 0; at < count; ++at, src += desc.src.element_stride) {
    const double factor = window != nullptr ? window[at] : 1;
    line[at] = {src[0] * factor, desc.src.is_complex ? sign * src[1] * factor : 0};
  }
  std::fill(line + count, line + length, Complex());
  if (!is_half) return;
  line[0].imag(0);
  if (length % 2 == 0) line[length / 2].imag(0);
  for (int64_t at = 1; 2 * at < length; ++at) line[length - at] = std::conj(line[at]);
}

template <typename T>
void WriteLine(const FourierDesc& desc, const Complex* spectrum, T* dst) {
  const double scale = desc.inverse ? 1 / static_cast<double>(desc.length) : 1;
  const double imaginary_scale = desc.inverse ? -scale : scale;
  for (int64_t at = 0; at < desc.dst.elements; ++at, dst += desc.dst.element_stride) {
    dst[0] = static_cast<T>(spectrum[at].real() * scale);
    if (desc.dst.is_complex) dst[1] = static_cast<T>(spectrum[at].imag() * imaginary_scale);
  }
}

}  // namespace

void RunFourier(int dtype, const FourierDesc& desc, const void* src, const double* window,
                void* dst) {
  const int64_t lines = desc.outer * desc.inner;
  ParallelFor(lines, 30 * lines * desc.length, [&](int64_t begin, int64_t end) {
    Transform transform(desc.length);
    for (int64_t line = begin; line < end; ++line) {
      const auto start = [&](const FourierLines& array) {
        return line / desc.inner * array.outer_stride + line % desc.inner * array.inner_stride;
      };
      WithFloatType(dtype, [&](auto type) {
        using T = decltype(type);
        ReadLine(desc, static_cast<const T*>(src) + start(desc.src), window, transform.line());
        WriteLine(desc, transform.Run(!desc.src.is_complex),
                  static_cast<T*>(dst) + start(desc.dst));
      });
    }
  });
}

}  // namespace dnnl_ops
