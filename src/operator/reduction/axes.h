// What reductions and argmax share: which axes go, and the shape and order of what is left.
#pragma once

#include "base/function_ref.h"
#include "operator/prelude.h"
#include "primitive/reduction/reduce.h"

namespace dnnl_ops {

void DeclareResultShape(Fields& fields, bool& keepdims, bool& allow_scalar);
// Any type but the float8 ones. `what` names it in the error.
void CheckReducibleType(const char* what, int dtype);

class ReducedAxes {
 public:
  // No axes stand for all of them, whatever `exclude` says. `data` must outlive this.
  ReducedAxes(const TShape& data, const TShape& axes, bool exclude, bool keepdims,
              bool allow_scalar);

  const TShape& result_shape() const { return result_; }
  // For data in a dense form without blocks.
  ReducedShape ShapeIn(Form form) const;
  // The form in which the results of such data come out.
  Form ResultForm(Call& call, Form form) const;
  // Has `produce` compute such results in `dtype`, and converts them for output 0 before any
  // kAddTo.
  void WriteResults(Call& call, Form form, int dtype, FunctionRef<void(void*)> produce) const;

 private:
  bool Reduces(dim_t axis) const { return (mask_ >> axis & 1) != 0; }

  const TShape& data_;
  uint32_t mask_ = 0;
  bool keepdims_;
  TShape result_;
};

}  // namespace dnnl_ops
