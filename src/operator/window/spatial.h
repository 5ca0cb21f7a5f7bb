// What the pooling and resizing operators share.
#pragma once

#include "operator/call.h"
#include "primitive/window/windows.h"

namespace dnnl_ops {

// An array with one to three spatial axes, and what becomes of each. It starts with every output
// of size 1.
class Spatial {
 public:
  // `channels_last` is about the logical axes, as the attribute `layout` is.
  explicit Spatial(const TShape& data, bool channels_last = false);

  int rank() const { return data_.ndim() - 2; }
  AxisMap& operator[](int axis) { return problem.axes[kWindowAxes - rank() + axis]; }
  const TShape& data() const { return data_; }
  TShape OutputShape() const;

  // Completes the problem for a call, and returns the form that its arrays take, which is the
  // nearest to that of `input`.
  Form Bind(const Call& call, int input);

  WindowProblem problem;

 private:
  const TShape& data_;
  int first_axis_;
};

// A whole number of outputs, which must be at least 1 and few enough for exact coordinates.
dim_t CheckedOutputSize(double size, const TShape& data);

// The shape of a forward input for a backward operator, which takes it after out_grad or leaves it
// to the gradient's array to tell.
const TShape& ForwardInputShape(const Node& node, int index);
// The backward input whose form the gradient inherits.
inline int ModelInput(const Call& call) { return call.input_count() > 1 ? 1 : 0; }

// The type of input 0, which may be any floating one, int8 or uint8.
int FloatOrByteType(const Node& node);

}  // namespace dnnl_ops
