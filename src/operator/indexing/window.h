// A strided copy out of a window of the data, and for the gradient into it.
#pragma once

#include "operator/call.h"

namespace dnnl_ops {

// Evenly spaced indices on each axis.
struct SliceWindow {
  explicit SliceWindow(const TShape& data)
      : shape(data), first(data.ndim(), 0), step(data.ndim(), 1) {}

  // As Python slices a list.
  void Narrow(int axis, std::optional<dim_t> begin, std::optional<dim_t> end, dim_t by);

  TShape shape;
  TShape first;
  TShape step;
};

// From a window of input 0, which is not empty, to output 0.
void CopyFromWindow(Call& call, const SliceWindow& window);
// From input 0 to such a window of output 0, whose other elements are zero.
void CopyToWindow(Call& call, const SliceWindow& window);

}  // namespace dnnl_ops
