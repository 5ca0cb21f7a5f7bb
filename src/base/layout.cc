#include "dnnl_ops/layout.h"

#include <ostream>

#include "base/axes.h"
#include "base/error.h"

namespace dnnl_ops {
namespace {

// Leaves room to count any span in bytes.
constexpr dim_t kMaxSpan = dim_t{1} << 59;

void CheckBlock(const TShape& shape, int block) {
  Require(block == 8 || block == 16, "Layout: the block must be 8 or 16, not ", block);
  Require(shape.ndim() >= 2, "Layout: shape ", shape, " has no axis 1 to cut into blocks");
}

// How many strides an axis takes from its first element to its last.
dim_t Steps(const TShape& shape, int axis, int block) {
  return axis == 1 && block > 1 ? (shape[1] - 1) / block : shape[axis] - 1;
}

// Orders of axes: each gives the axis at a place, counted from the outermost.
int PlainOrder(int place, int /*rank*/) { return place; }
int ChannelsLastOrder(int place, int rank) {
  return place == 0 ? 0 : place == rank - 1 ? 1 : place + 1;
}

template <typename Order>
TShape DenseStrides(const TShape& shape, int block, Order axis_at) {
  TShape strides = shape;
  dim_t stride = block;
  for (int place = shape.ndim() - 1; place >= 0; --place) {
    const int axis = axis_at(place, shape.ndim());
    strides[axis] = stride;
    if (shape[axis] <= 0) continue;
    Require(!__builtin_mul_overflow(stride, Steps(shape, axis, block) + 1, &stride),
            "Layout: shape ", shape, " is too large: its element count overflows 64 bits");
  }
  return strides;
}

// The distance between neighbours along an axis. Where blocks make it uneven, minus the block.
dim_t EvenStride(const Layout& layout, int axis) {
  const int block = layout.block();
  if (axis != 1 || block == 1) return layout.strides()[axis];
  return layout.shape()[1] <= block || layout.strides()[1] == block ? 1 : -block;
}

template <typename Order>
bool IsStoredInOrder(const Layout& layout, Order axis_at) {
  const TShape& shape = layout.shape();
  dim_t expected = 1;
  for (int place = shape.ndim() - 1; place >= 0; --place) {
    const int axis = axis_at(place, shape.ndim());
    if (shape[axis] != 1 && EvenStride(layout, axis) != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

}  // namespace

Layout Layout::Plain(const TShape& shape) {
  return Strided(shape, DenseStrides(shape, 1, PlainOrder));
}

Layout Layout::ChannelsLast(const TShape& shape) {
  return Strided(shape, DenseStrides(shape, 1, ChannelsLastOrder));
}

Layout Layout::Permuted(const TShape& shape, const TShape& order) {
  Require(order.ndim() == shape.ndim(), "Layout: order ", order,
          " must be a permutation of the axes of shape ", shape);
  const TShape axes = CheckedPermutation(order, shape, "Layout: ");
  const auto axis_at = [&](int place, int /*rank*/) { return static_cast<int>(axes[place]); };
  return Strided(shape, DenseStrides(shape, 1, axis_at));
}

Layout Layout::Blocked(const TShape& shape, int block) {
  CheckBlock(shape, block);
  return Strided(shape, DenseStrides(shape, block, PlainOrder), block);
}

Layout Layout::Strided(const TShape& shape, const TShape& strides, int block) {
  return Layout(shape, strides, block);
}

Layout::Layout(const TShape& shape, const TShape& strides, int block)
    : shape_(shape), strides_(strides), size_(shape.Size()), block_(block) {
  Require(strides.ndim() == shape.ndim(), "Layout: shape ", shape, " and strides ", strides,
          " differ in rank");
  if (block != 1) CheckBlock(shape, block);
  dim_t span = block;
  bool overflow = false;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    Require(strides[axis] >= 0, "Layout: strides ", strides, " must not be negative");
    dim_t reach = 0;
    overflow |= __builtin_mul_overflow(Steps(shape, axis, block), strides[axis], &reach);
    overflow |= __builtin_add_overflow(span, reach, &span);
  }
  span_ = size_ == 0 ? 0 : static_cast<size_t>(span);
  if (size_ == 0) return;
  Require(!overflow && span <= kMaxSpan, "Layout: shape ", shape, " with strides ", strides,
          " is too large: the limit is 2^59 elements");
  const bool fills_span = span_ == size_ && (block == 1 || shape[1] % block == 0);
  plain_ = fills_span && IsStoredInOrder(*this, PlainOrder);
  channels_last_ = fills_span && IsStoredInOrder(*this, ChannelsLastOrder);
  dense_ = plain_ || channels_last_ || (fills_span && HasDistinctElements(*this));
}

dim_t Layout::Offset(const TShape& index) const {
  Require(index.ndim() == shape_.ndim(), "Layout: index ", index, " and shape ", shape_,
          " differ in rank");
  dim_t offset = 0;
  for (int axis = 0; axis < index.ndim(); ++axis) {
    const dim_t at = index[axis];
    Require(at >= 0 && at < shape_[axis], "Layout: index ", index, " is outside shape ", shape_);
    offset += axis == 1 ? at / block_ * strides_[1] + at % block_ : at * strides_[axis];
  }
  return offset;
}

bool Layout::operator==(const Layout& other) const {
  if (span_ != other.span_ || shape_ != other.shape_) return false;
  if (plain_ || other.plain_) return plain_ == other.plain_;
  for (int axis = 0; axis < shape_.ndim(); ++axis) {
    if (shape_[axis] == 1) continue;
    const dim_t stride = EvenStride(*this, axis);
    if (stride != EvenStride(other, axis)) return false;
    if (stride < 0 && strides_[axis] != other.strides_[axis]) return false;
  }
  return true;
}

std::ostream& operator<<(std::ostream& stream, const Layout& layout) {
  stream << layout.shape() << ' ';
  if (layout.IsPlain()) return stream << "plain";
  if (layout.block() > 1) {
    stream << "blocked" << layout.block();
    if (layout == Layout::Blocked(layout.shape(), layout.block())) return stream;
    stream << ' ';
  } else if (layout.IsChannelsLast()) {
    return stream << "channels-last";
  }
  return stream << "strides " << layout.strides();
}

}  // namespace dnnl_ops
