// Windows that slide as a convolution's do, for a struct with the same five tuples.
#pragma once

#include "operator/conv/convolution_rules.h"

namespace dnnl_ops {

template <typename Param>
void DeclareWindows(Fields& fields, Param& param) {
  fields.Required("kernel", param.kernel, "The window's size along 1 to 3 spatial axes.");
  fields.Optional("stride", param.stride, "The distance between windows. Empty means 1.");
  fields.Optional("dilate", param.dilate, "The distance between a window's taps. Empty means 1.");
  fields.Optional("pad", param.pad, "The padding before each axis. Empty means 0.");
  fields.Optional("pad_end", param.pad_end, "The padding after each axis. Empty means pad.");
}

// The convolution with these windows, checked, and with stride, dilate and pad spelt out.
template <typename Param>
ConvolutionParam WindowsOf(const Param& param, int num_filter = 1, int num_group = 1) {
  const auto spelt = [&](const TShape& tuple, dim_t usual) {
    return tuple.ndim() > 0 ? tuple : TShape(std::max(param.kernel.ndim(), 0), usual);
  };
  ConvolutionParam windows;
  windows.kernel = param.kernel;
  windows.stride = spelt(param.stride, 1);
  windows.dilate = spelt(param.dilate, 1);
  windows.pad = spelt(param.pad, 0);
  windows.pad_end = param.pad_end;
  windows.num_filter = num_filter;
  windows.num_group = num_group;
  ConvolutionRules<ConvolutionParam>::Check(windows);
  return windows;
}

// The number of windows along each spatial axis of `image`, which is (N, C, spatial axes).
inline TShape WindowCounts(const ConvolutionParam& windows, const TShape& image) {
  TShape counts = windows.kernel;
  for (int axis = 0; axis < counts.ndim(); ++axis) {
    counts[axis] = ConvolutionOutputSize(windows, axis, image);
  }
  return counts;
}

// The indices of an element of `shape`, from its number in plain order.
inline TShape IndicesOf(int64_t number, const TShape& shape) {
  TShape indices = shape;
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    indices[axis] = number % shape[axis];
    number /= shape[axis];
  }
  return indices;
}

}  // namespace dnnl_ops
