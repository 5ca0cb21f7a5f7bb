#include "kernels/conv/correlation.h"

#include <numeric>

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

void Correlation::PackFilter(const gemm::PackKernels& kernels, const float* weights, int64_t group,
                             Range ins, Range outs, float* to, int64_t width) const {
  const int64_t taps = Taps();
  const float* first = weights + WeightOffset(group, ins.begin, outs.begin);
  if (!backward) {
    kernels.pack({first, 1, in_per_group * taps}, ins.size() * taps, outs.size(), to, width);
  } else if (taps == 1) {
    kernels.pack({first, out_per_group, 1}, ins.size(), outs.size(), to, width);
  } else {
    for (int64_t in = 0; in < ins.size(); ++in) {
      // The runs are too short and too far apart for the hardware to prefetch.
      constexpr int64_t kAhead = 4;
      const float* run = first + in * out_per_group * taps;
      for (int64_t at = 0; at < outs.size() * taps; at += 16) {
        __builtin_prefetch(run + kAhead * out_per_group * taps + at);
      }
      kernels.pack({run, 1, taps}, taps, outs.size(), to + in * taps * width, width);
    }
  }
}

}  // namespace dnnl_ops::conv
