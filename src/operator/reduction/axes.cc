#include "operator/reduction/axes.h"

#include "primitive/movement/reorder.h"

namespace dnnl_ops {

void DeclareResultShape(Fields& fields, bool& keepdims, bool& allow_scalar) {
  fields.Optional("keepdims", keepdims, "Keeps the reduced axes, with size 1.");
  fields.Optional("allow_scalar", allow_scalar,
                  "If no axis is left, the result has rank 0 instead of the shape (1).");
}

void CheckReducibleType(const char* what, int dtype) {
  Require(TypeSize(dtype) > 0 && !IsFloat8(dtype), what, " must not have a float8 type");
}

ReducedAxes::ReducedAxes(const TShape& data, const TShape& axes, bool exclude, bool keepdims,
                         bool allow_scalar)
    : data_(data), keepdims_(keepdims) {
  const int rank = data.ndim();
  for (const dim_t axis : axes) {
    Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for shape ", data);
    const dim_t positive = axis < 0 ? axis + rank : axis;
    Require(!Reduces(positive), "axis ", axes, " names axis ", positive, " of ", data, " twice");
    mask_ |= 1U << positive;
  }
  if (exclude || mask_ == 0) mask_ = ~mask_;
  for (int axis = 0; axis < rank; ++axis) {
    if (keepdims || !Reduces(axis)) result_.push_back(Reduces(axis) ? 1 : data[axis]);
  }
  if (result_.ndim() == 0 && !keepdims && !allow_scalar) result_.push_back(1);
}

ReducedShape ReducedAxes::ShapeIn(Form form) const {
  ReducedShape shape;
  if (form.is_plain()) {
    for (int axis = 0; axis < data_.ndim(); ++axis) shape.Append(data_[axis], Reduces(axis));
    return shape;
  }
  for (const dim_t axis : StorageOrder(form.For(data_))) {
    shape.Append(data_[static_cast<int>(axis)], Reduces(axis));
  }
  return shape;
}

Form ReducedAxes::ResultForm(Call& call, Form form) const {
  if (form.is_plain() || result_.ndim() < 2) return Form::Plain();
  TShape order;
  for (const dim_t axis : StorageOrder(form.For(data_))) {
    const int dropped_before = keepdims_ ? 0 : __builtin_popcount(mask_ & ((1U << axis) - 1));
    if (keepdims_ || !Reduces(axis)) order.push_back(axis - dropped_before);
  }
  return Form::Like(*call.Keep(Layout::Permuted(result_, order)));
}

void ReducedAxes::WriteResults(Call& call, Form form, int dtype,
                               FunctionRef<void(void*)> produce) const {
  const int written = ComputeType(call.FindOutputType(0).value_or(dtype));
  void* output = call.WriteAs(0, ResultForm(call, form), written);
  if (dtype == written) return produce(output);
  const auto count = static_cast<int64_t>(result_.Size());
  void* results = call.scratch().TakeBytes(count * TypeSize(dtype));
  produce(results);
  RunCast(dtype, results, written, output, count);
}

}  // namespace dnnl_ops
