#include "base/axes.h"

#include "base/error.h"
#include "base/integer.h"

namespace dnnl_ops {

int CheckedAxis(int axis, const TShape& shape, const char* prefix) {
  Require(axis >= -shape.ndim() && axis < shape.ndim(), prefix, "axis ", axis,
          " is out of range for shape ", shape);
  return axis < 0 ? axis + shape.ndim() : axis;
}

TShape CheckedPermutation(const TShape& axes, const TShape& shape, const char* prefix) {
  const int rank = shape.ndim();
  TShape result = shape;
  bool valid = axes.ndim() <= 0 || axes.ndim() == rank;
  unsigned seen = 0;
  for (int i = 0; valid && i < rank; ++i) {
    const dim_t axis = axes.ndim() <= 0 ? rank - 1 - i : axes[i] < 0 ? axes[i] + rank : axes[i];
    valid = axis >= 0 && axis < rank && ((seen >> axis) & 1) == 0;
    if (valid) seen |= 1U << axis;
    result[i] = axis;
  }
  Require(valid, prefix, "axes ", axes, " must be a permutation of the axes of shape ", shape);
  return result;
}

TShape CompleteShape(const TShape& shape, const TShape& old_shape, const char* prefix) {
  TShape complete = shape;
  dim_t* unknown = nullptr;
  for (dim_t& size : complete) {
    if (size >= 0) continue;
    Require(size == -1 && !unknown, prefix, "shape ", shape,
            " may have one -1, and no other negative size");
    unknown = &size;
    size = 1;
  }
  if (unknown) {
    Require(complete.Size() > 0, prefix, "the -1 in ", shape, " is ambiguous beside a size of 0");
    *unknown = static_cast<dim_t>(old_shape.Size() / complete.Size());
  }
  Require(complete.Size() == old_shape.Size(), prefix, "shape ", shape, " does not hold the ",
          old_shape.Size(), " elements of shape ", old_shape);
  return complete;
}

TShape Permute(const TShape& values, const TShape& axes) {
  TShape result = axes;
  for (dim_t& entry : result) entry = values[static_cast<int>(entry)];
  return result;
}

TShape StorageOrder(const Layout& layout) {
  const TShape& strides = layout.strides();
  TShape order = strides;
  for (int axis = 0; axis < order.ndim(); ++axis) {
    int place = axis;
    for (; place > 0 && strides[static_cast<int>(order[place - 1])] < strides[axis]; --place) {
      order[place] = order[place - 1];
    }
    order[place] = axis;
  }
  return order;
}

bool HasDistinctElements(const Layout& layout) {
  if (layout.Span() == 0) return true;
  const TShape& shape = layout.shape();
  const TShape order = StorageOrder(layout);
  const int block = layout.block();
  dim_t inner_span = block == 1 ? 1 : Min(block, shape[1]);
  for (int place = order.ndim() - 1; place >= 0; --place) {
    const int axis = static_cast<int>(order[place]);
    const dim_t steps = (shape[axis] - 1) / (axis == 1 ? block : 1);
    if (steps > 0 && layout.strides()[axis] < inner_span) return false;
    inner_span += steps * layout.strides()[axis];
  }
  return true;
}

}  // namespace dnnl_ops
