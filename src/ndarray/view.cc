#include "ndarray/view.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/integer.h"

namespace dnnl_ops {
namespace {

// A position in plain order is a number whose digits are the indices along the storage's axes.
// Neighbouring axes that are contiguous in memory make one digit.
struct Digit {
  dim_t size;
  dim_t weight;
  dim_t stride;
  dim_t block;

  dim_t Of(dim_t position) const { return position / weight % size; }
  dim_t Offset(dim_t value) const { return value / block * stride + value % block; }
};

class Digits {
 public:
  explicit Digits(const Layout& layout) {
    dim_t weight = 1;
    for (int axis = layout.shape().ndim() - 1; axis >= 0; --axis) {
      const Digit digit{layout.shape()[axis], weight, layout.strides()[axis],
                        axis == 1 ? layout.block() : 1};
      weight *= digit.size;
      if (digit.size == 1) continue;
      Digit* inner = count_ > 0 ? &digits_[count_ - 1] : nullptr;
      if (inner && inner->block == 1 && digit.block == 1 &&
          digit.stride == inner->stride * inner->size) {
        inner->size *= digit.size;
      } else {
        digits_[count_++] = digit;
      }
    }
  }

  // Innermost first.
  int count() const { return count_; }
  const Digit& operator[](int index) const { return digits_[index]; }

  // The outermost digit in which a step of `distance` is a whole number.
  int Stepped(dim_t distance) const {
    int index = count_ - 1;
    while (distance % digits_[index].weight != 0) --index;
    return index;
  }

  dim_t Offset(dim_t position) const {
    dim_t offset = 0;
    for (int i = 0; i < count_; ++i) offset += digits_[i].Offset(digits_[i].Of(position));
    return offset;
  }

 private:
  Digit digits_[TShape::kMaxRank] = {};
  int count_ = 0;
};

// A part of a view's axis that steps through one digit without a carry.
struct Piece {
  dim_t size;
  int digit;
  dim_t step;
};

// Cuts a view's axes into pieces, outermost first. Empty if some step has an irregular carry.
std::vector<Piece> CutIntoPieces(const Placement& selection, const Digits& digits) {
  dim_t highest[TShape::kMaxRank];
  for (int i = 0; i < digits.count(); ++i) highest[i] = digits[i].Of(selection.offset);
  std::vector<Piece> pieces;
  for (int axis = selection.layout.shape().ndim() - 1; axis >= 0; --axis) {
    dim_t left = selection.layout.shape()[axis];
    dim_t distance = selection.layout.strides()[axis];
    if (left == 1) pieces.push_back({1, 0, 0});
    while (left > 1) {
      const int index = digits.Stepped(distance);
      const Digit& digit = digits[index];
      const dim_t step = distance / digit.weight;
      const bool carries = step * (left - 1) >= digit.size;
      if (carries && (digit.size % step != 0 || left % (digit.size / step) != 0)) return {};
      const dim_t size = carries ? digit.size / step : left;
      highest[index] += step * (size - 1);
      if (highest[index] >= digit.size) return {};
      pieces.push_back({size, index, step});
      left /= size;
      distance *= size;
    }
  }
  std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

// The pieces as strided axes. One of them may run across blocks.
struct PieceAxes {
  TShape shape;
  TShape strides;
  int blocked_axis = -1;
};

std::optional<PieceAxes> LocatePieces(const std::vector<Piece>& pieces, const Digits& digits,
                                      dim_t first) {
  // One axis is kept spare for MoveToAxis1.
  if (pieces.empty() || pieces.size() >= TShape::kMaxRank) return std::nullopt;
  dim_t channel_reach = 0;
  for (const Piece& piece : pieces) {
    if (digits[piece.digit].block > 1) channel_reach += piece.step * (piece.size - 1);
  }
  PieceAxes axes;
  for (const Piece& piece : pieces) {
    const Digit& digit = digits[piece.digit];
    const dim_t lane = piece.size > 1 ? digit.Of(first) % digit.block : 0;
    dim_t stride = piece.step * digit.stride;
    if (digit.block > 1 && piece.size > 1) {
      if (lane + channel_reach < digit.block) {
        stride = piece.step;
      } else if (lane == 0 && channel_reach == piece.size - 1) {
        axes.blocked_axis = axes.shape.ndim();
      } else {
        return std::nullopt;
      }
    }
    axes.shape.push_back(piece.size);
    axes.strides.push_back(stride);
  }
  return axes;
}

// A Layout has its block on axis 1, so this puts `axis` there, behind a new axis of one element.
TShape MoveToAxis1(const TShape& values, int axis) {
  if (axis < 0 || axis == 1) return values;
  TShape moved{1, values[axis]};
  for (int other = 0; other < values.ndim(); ++other) {
    if (other != axis) moved.push_back(values[other]);
  }
  return moved;
}

}  // namespace

View::View(const Placement& selection, const Layout& storage_layout) : selection_(selection) {
  const TShape& shape = selection.layout.shape();
  if (storage_layout.IsPlain() || selection.layout.Size() == 0) {
    stored_ = selection;
    return;
  }
  const Digits digits(storage_layout);
  const dim_t offset = digits.Offset(selection.offset);
  if (selection.layout.Size() == 1) {
    stored_ = {offset, selection.layout};
    return;
  }
  const auto axes = LocatePieces(CutIntoPieces(selection, digits), digits, selection.offset);
  if (!axes) {
    kind_ = Kind::kScattered;
    stored_ = {0, storage_layout};
    return;
  }
  const int blocked = axes->blocked_axis;
  const TShape refined = MoveToAxis1(axes->shape, blocked);
  stored_ = {offset, Layout::Strided(refined, MoveToAxis1(axes->strides, blocked),
                                     blocked < 0 ? 1 : storage_layout.block())};
  if (refined == shape) return;
  kind_ = Kind::kRefined;
  refined_plain_ =
      Layout::Strided(refined, MoveToAxis1(Layout::Plain(axes->shape).strides(), blocked));
}

void ForEachRun(const Placement& selection, const Layout& storage_layout,
                const std::function<void(const ElementRun&)>& visit) {
  if (selection.layout.Size() == 0) return;
  const Digits stored(storage_layout);
  // The view's own digits give the position of its n-th element, and its longest regular rows.
  const Digits selected(selection.layout);
  if (selected.count() == 0) return visit({stored.Offset(selection.offset), 1, 1});
  const Digit& row = selected[0];
  const Digit& digit = stored[stored.Stepped(row.stride)];
  const dim_t step = row.stride / digit.weight;
  for (dim_t done = 0; done < static_cast<dim_t>(selection.layout.Size());) {
    const dim_t position = selection.offset + selected.Offset(done);
    const dim_t value = digit.Of(position);
    const dim_t end =
        digit.block > 1 ? Min(RoundUp(value + 1, digit.block), digit.size) : digit.size;
    const dim_t count = Min(CeilDiv(end - value, step), row.size - done % row.size);
    visit({stored.Offset(position), count, digit.block > 1 ? step : step * digit.stride});
    done += count;
  }
}

bool FindReshapedStrides(const Layout& layout, const TShape& shape, TShape* strides) {
  *strides = Layout::Plain(shape).strides();
  if (layout.IsPlain()) return true;
  // Each new axis must lie within one contiguous group of the old ones.
  const Digits digits(layout);
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == 1) continue;
    const dim_t weight = (*strides)[axis];
    int index = digits.count() - 1;
    while (digits[index].weight > weight) --index;
    const Digit& digit = digits[index];
    if (weight % digit.weight != 0 || digit.weight * digit.size % (weight * shape[axis]) != 0) {
      return false;
    }
    (*strides)[axis] = weight / digit.weight * digit.stride;
  }
  return true;
}

}  // namespace dnnl_ops
