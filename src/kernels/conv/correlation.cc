#include "kernels/conv/correlation.h"

#include <algorithm>
#include <numeric>

#include "runtime/parallel.h"

namespace dnnl_ops::conv {
namespace {

std::vector<Sweep> ForwardSweeps(const ConvAxis& axis) {
  const int64_t dilation = axis.taps == 1 ? 1 : axis.dilation;
  return {{axis.dst, 0, 1, -axis.pad, axis.stride, dilation, axis.taps, 0, 1}};
}

// Source position r + q * stride meets tap t where r + pad - t * dilation is a multiple of the
// stride. Taking such taps from the last to the first makes the destination position rise.
std::vector<Sweep> BackwardSweeps(const ConvAxis& axis) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  std::vector<Sweep> sweeps;
  for (int64_t r = 0; r < Min(axis.stride, axis.src); ++r) {
    const auto distance = [&](int64_t tap) { return r + axis.pad - tap * axis.dilation; };
    int64_t last = axis.taps - 1;
    while (last >= 0 && distance(last) % axis.stride != 0) --last;
    const int64_t taps = last < 0 ? 0 : last / period + 1;
    sweeps.push_back({CeilDiv(axis.src - r, axis.stride), r, axis.stride,
                      distance(last) / axis.stride, 1, taps > 1 ? axis.dilation / common : 1, taps,
                      last, -period});
  }
  return sweeps;
}

}  // namespace

Correlation::Correlation(const ConvShape& shape, Direction direction)
    : batch(shape.batch),
      groups(shape.groups),
      in_per_group(shape.SrcPerGroup()),
      out_per_group(shape.DstPerGroup()),
      backward(direction == Direction::kBackward) {
  std::array<std::vector<Sweep>, 3> sweeps;
  for (int i = 0; i < 3; ++i) {
    const ConvAxis& axis = shape.axes[i];
    in_size[i] = axis.src;
    out_size[i] = axis.dst;
    filter_size[i] = axis.taps;
    sweeps[i] = backward ? BackwardSweeps(axis) : ForwardSweeps(axis);
  }
  if (backward) {
    std::swap(in_per_group, out_per_group);
    std::swap(in_size, out_size);
  }
  for (const Sweep& depth : sweeps[0]) {
    for (const Sweep& height : sweeps[1]) {
      for (const Sweep& width : sweeps[2]) phases.push_back({{depth, height, width}});
    }
  }
}

int64_t OffsetOfZeros(const float* in, int64_t floats, Scratch& scratch) {
  // With one more on each side, since pairs of bfloat16 need not be aligned as floats are.
  float* zeros = scratch.Take<float>(floats + 2);
  std::fill_n(zeros, floats + 2, 0.0f);
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(zeros + 1) -
                              reinterpret_cast<uintptr_t>(in)) /
         int64_t{sizeof(float)};
}

const float* PairWeights(const Correlation& c, const float* weights, Scratch& scratch) {
  const int64_t count = c.InChannels() * c.out_per_group * c.Taps();
  const int64_t run = c.WeightOffset(0, 1, 0);
  float* pairs = scratch.Take<float>(count);
  ParallelForEach(count / run, count, [&](int64_t index) {
    const float* even = weights + 2 * index * run;
    float* to = pairs + index * run;
#pragma omp simd
    for (int64_t at = 0; at < run; ++at) {
      const uint32_t pair = __builtin_bit_cast(uint32_t, even[at]) >> 16 |
                            (__builtin_bit_cast(uint32_t, even[at + run]) & 0xffff0000);
      to[at] = __builtin_bit_cast(float, pair);
    }
  });
  return pairs;
}

}  // namespace dnnl_ops::conv
