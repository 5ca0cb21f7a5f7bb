#include <cmath>
#include <complex>

#include "dnnl_ops/ops/signal.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

using Complex = std::complex<double>;

Complex Root(dim_t power, dim_t length) {
  return std::polar(1.0,
                    -2 * M_PI * static_cast<double>(power % length) / static_cast<double>(length));
}

Complex NumberAt(const Tensor& x, dim_t index) {
  return x.shape[x.shape.ndim() - 1] == 1 ? Complex(x[index])
                                          : Complex(x[2 * index], x[2 * index + 1]);
}

// 37, 74 and 127 take Bluestein's algorithm.
dim_t DrawLength(Random& random) {
  return random.OneIn(2) ? random.Int(1, 21) : random.Pick({1, 37, 62, 64, 74, 100, 127});
}

Case DftCase(Random& random) {
  const bool inverse = random.OneIn(2), onesided = random.OneIn(2), to_real = inverse && onesided;
  const dim_t outer = random.Size(8), size = DrawLength(random), inner = random.Size(4);
  const Tensor x = random.Normal({outer, size, inner, random.Int(1, 2)});
  Attributes attributes = {
      {"axis", random.Pick({"1", "-3"})}, {"inverse", Flag(inverse)}, {"onesided", Flag(onesided)}};
  dim_t length = to_real ? 2 * (size - 1) : size;
  if (length == 0 || random.OneIn(3)) attributes["length"] = Text(length = DrawLength(random));
  const dim_t bins = onesided && !inverse ? length / 2 + 1 : length, parts = to_real ? 1 : 2;
  Tensor y({outer, bins, inner, parts}, 0.0);
  for (dim_t i = 0; i < outer * bins * inner; ++i) {
    const dim_t k = i / inner % bins;
    Complex sum;
    for (dim_t j = 0; j < std::min(size, to_real ? length / 2 + 1 : length); ++j) {
      const Complex value = NumberAt(x, (i / inner / bins * size + j) * inner + i % inner);
      const double copies = to_real && j > 0 && 2 * j < length ? 2 : 1;
      sum += inverse ? value * std::conj(Root(j * k, length)) * copies / static_cast<double>(length)
                     : value * Root(j * k, length);
    }
    y[i * parts] = sum.real();
    if (!to_real) y[i * parts + 1] = sum.imag();
  }
  return {{"dft", attributes, Unary<DNNLDFTForward>, {x}, {SumOfProducts(y, 2 * length)}}};
}

Case StftCase(Random& random) {
  const dim_t batch = random.Size(3), length = DrawLength(random), step = random.Int(1, 30);
  const dim_t samples = length + random.Int(0, 100), frames = (samples - length) / step + 1;
  const bool onesided = random.OneIn(2);
  const dim_t bins = onesided ? length / 2 + 1 : length;
  const Tensor x = random.Normal({batch, samples, random.Int(1, 2)});
  const Tensor window = random.Normal({length});
  Tensor y({batch, frames, bins, 2}, 0.0);
  for (dim_t i = 0; i < y.size() / 2; ++i) {
    const dim_t start = i / bins / frames * samples + i / bins % frames * step;
    Complex sum;
    for (dim_t j = 0; j < length; ++j)
      sum += NumberAt(x, start + j) * window[j] * Root(j * (i % bins), length);
    y[2 * i] = sum.real();
    y[2 * i + 1] = sum.imag();
  }
  return {{"stft",
           {{"frame_step", Text(step)}, {"onesided", Flag(onesided)}},
           DNNLSTFTForward,
           {x, window},
           {SumOfProducts(y, 2 * length)}}};
}

TEST(Fourier, Dft) { CheckCases(70, DftCase); }
TEST(Fourier, Stft) { CheckCases(30, StftCase); }

// A transform that is quadratic in a prime length would take a minute here.
TEST(Fourier, OfALongPrimeLength) {
  constexpr dim_t kLength = 100'003;
  Tensor x({kLength, 1}, 0.0), y({kLength, 2}, 0.0);
  x[77] = 1;
  for (dim_t k = 0; k < kLength; ++k) {
    y[2 * k] = Root(77 * k, kLength).real();
    y[2 * k + 1] = Root(77 * k, kLength).imag();
  }
  const NDArray result = Invoke(MakeAttrs("dft"), {}, {ToArray(x, kFloat64)})[0];
  EXPECT_EQ(Mismatch(ValuesOf(result), {y, kLength, 1}, kFloat64), "");
}

TEST(Fourier, RefusesWhatHasNoTransform) {
  const NDArray complex = ToArray({{4, 2}, 0.0});
  EXPECT_ERROR(Invoke(MakeAttrs("dft", {{"axis", "-1"}}), {}, {complex}), "last");
  EXPECT_ERROR(Invoke(MakeAttrs("dft", {{"length", "0"}}), {}, {complex}), "length", "not 0");
  EXPECT_ERROR(Invoke(MakeAttrs("stft", {{"frame_step", "1"}}), {}, {complex, ToArray({{5}, 1.0})}),
               "window", "no longer");
}

}  // namespace
}  // namespace dnnl_ops::test
