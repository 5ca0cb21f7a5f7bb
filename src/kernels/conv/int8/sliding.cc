#include "kernels/conv/int8/sliding.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "runtime/parallel.h"

namespace dnnl_ops::int8 {
namespace {

constexpr int kTaps = 9;

}  // namespace

const char* Sliding::Objection(const Problem& problem, Isa isa) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& x = shape.axes[2];
  if (shape.SrcPerGroup() != 1 || shape.DstPerGroup() != 1) return "not depthwise";
  if (!problem.IsPlanar() || shape.axes[1].taps != 3 || x.taps != 3) return "not 3x3";
  if (x.stride > 2 || x.dilation > 1) return "the columns are too far apart";
  if (problem.dst_dtype != kInt8 && problem.dst_dtype != kUint8) return "not to 8 bits";
  if (problem.has_sum != 0) return "a sum follows";
  return shape.groups < int64_t{2} * VectorLanes(isa) ? "too few channels" : nullptr;
}

Sliding::Sliding(const Problem& problem, Isa isa)
    : problem_(problem), kernels_(KernelsFor<SlidingKernels>(isa)), lanes_(VectorLanes(isa)) {}

// The weights, and then the sum of each filter.
int64_t Sliding::PackedBytes() const {
  return (WeightUnits() + problem_.shape.groups) * int64_t{sizeof(Unit)};
}

void Sliding::Pack(const Operands& operands, void* packed) const {
  const int64_t channels = problem_.shape.groups;
  const int64_t words = 2 * lanes_;
  const int flip = FlipOf(problem_.weight_dtype);
  auto* to = static_cast<Unit*>(packed);
  Sum* filter_sums = to + WeightUnits();
  for (int64_t at = 0; at < channels; at += words, to += kSlidingWeightVectors * lanes_) {
    int16_t taps[kTaps * 2 * VectorLanes(Isa::kAvx512)];
    for (int64_t word = 0; word < words; ++word) {
      const int64_t channel = Min(at, channels - words) + word;
      const int zero = operands.weight_zeros ? operands.weight_zeros[channel] : 0;
      Sum sum = 0;
      for (int tap = 0; tap < kTaps; ++tap) {
        const int weight =
            (operands.weights[channel * problem_.weight_stride + tap] ^ flip) - kByteSign;
        sum += weight;
        taps[tap * words + word] = static_cast<int16_t>(weight - zero);
      }
      filter_sums[channel] = sum;
    }
    kernels_.pack(taps, to);
  }
}

void Sliding::Run(const Operands& operands, const void* packed) const {
  const ConvShape& shape = problem_.shape;
  const ConvAxis& y = shape.axes[1];
  const ConvAxis& x = shape.axes[2];
  const auto* weights = static_cast<const Unit*>(packed);
  const int flip = FlipOf(problem_.src_dtype);
  const int64_t line_bytes = x.src * problem_.src_stride;
  Scratch scratch;
  const Sum* bias =
      BiasWithoutZero(scratch, problem_, operands, operands.src_zero, weights + WeightUnits());
  const int64_t cycles = shape.batch * shape.DstPixels() * shape.groups * 6 / lanes_;
  BalancedFor(shape.batch * y.dst, cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch own;
    uint8_t* padding = nullptr;
    SlideArgs args{{},
                   problem_.src_stride,
                   shape.groups,
                   x,
                   flip,
                   operands.src_zero,
                   weights,
                   bias,
                   &operands.epilogue,
                   nullptr,
                   problem_.dst_stride};
    ForEachOuter(begin, end, y.dst, [&](int64_t image, Range lines) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        for (int tap = 0; tap < 3; ++tap) {
          const int64_t src_y = line * y.stride + tap * y.dilation - y.pad;
          const bool inside = src_y >= 0 && src_y < y.src;
          if (!inside && padding == nullptr) {
            padding = own.Take<uint8_t>(line_bytes);
            std::fill_n(padding, line_bytes, static_cast<uint8_t>(operands.src_zero ^ flip));
          }
          args.lines[tap] = inside ? operands.src + (image * y.src + src_y) * line_bytes : padding;
        }
        args.dst = static_cast<uint8_t*>(operands.dst) +
                   (image * y.dst + line) * x.dst * problem_.dst_stride;
        kernels_.slide(args);
      }
    });
  });
}

}  // namespace dnnl_ops::int8
