#include "dnnl_ops/shape.h"

#include <algorithm>
#include <ostream>
#include <string>

#include "base/error.h"

namespace dnnl_ops {
namespace {

// Leaves room to count in bytes. It also binds the other sizes of an empty shape, since rules
// multiply some of the sizes without a check.
constexpr dim_t kMostElements = dim_t{1} << 59;

}  // namespace

TShape::TShape(int rank, dim_t fill) : rank_(rank) {
  Require(rank >= -1 && rank <= kMaxRank, "TShape: rank ", rank, " is outside -1 to ", kMaxRank);
  std::fill(begin(), end(), fill);
}

void TShape::push_back(dim_t size) {
  Require(rank_ >= 0, "TShape: an axis cannot be added to an unknown shape");
  Require(rank_ < kMaxRank, "TShape: a shape has at most ", kMaxRank, " axes");
  sizes_[rank_++] = size;
}

size_t TShape::Size() const {
  Require(rank_ >= 0, "TShape: an unknown shape has no size");
  return ProdShape(0, rank_);
}

size_t TShape::ProdShape(int from, int to) const {
  Require(from >= 0 && from <= to && to <= rank_, "TShape: axes [", from, ",", to,
          ") are not within shape ", *this);
  dim_t product = 1;
  bool overflow = false;
  bool empty = false;
  for (int axis = from; axis < to; ++axis) {
    Require(sizes_[axis] >= 0, "TShape: shape ", *this, " has a negative size");
    overflow |= __builtin_mul_overflow(product, std::max<dim_t>(sizes_[axis], 1), &product);
    empty |= sizes_[axis] == 0;
  }
  Require(!overflow && product <= kMostElements, "TShape: shape ", *this,
          " is too large: the product of its sizes, zeros aside, overflows the limit of 2^59");
  return empty ? 0 : static_cast<size_t>(product);
}

std::ostream& operator<<(std::ostream& stream, const TShape& shape) {
  if (shape.ndim() < 0) return stream << "None";
  // Built apart from the stream, whose locale might group digits with commas.
  std::string text = "(";
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (axis > 0) text += ',';
    text += std::to_string(shape[axis]);
  }
  return stream << text << ')';
}

}  // namespace dnnl_ops
