// softmax(scale * query key^T + mask) value, as its kernels see it.
//
// A group is one head of keys and values, with the query heads that share it. Its rows are their
// queries, position by position: row = position * sharing + head. So one pass over the keys serves
// all those heads, and neither end of the keys that a row sees lies before that of the row before.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/shape.h"
#include "dnnl_ops/types.h"

namespace dnnl_ops::attention {

// One group's part of an array. Strides count elements.
struct Rows {
  void* data;
  int dtype;
  // 1 for keys and values.
  int64_t sharing;
  int64_t head_stride;
  int64_t position_stride;

  [[gnu::always_inline]] int64_t Offset(int64_t row) const {
    if (sharing == 1) return row * position_stride;
    return row / sharing * position_stride + row % sharing * head_stride;
  }
};

struct Operand {
  // Those of group 0. Their data is null for an array that is absent, unwanted or empty.
  Rows rows{};
  int64_t group_strides[TShape::kMaxRank];
  // 1, or 0 for a mask that is the same for every key.
  int64_t column_stride = 1;

  explicit operator bool() const { return rows.data != nullptr; }
};

// What a graph that spells attention out does to its scores, beyond adding a mask. It matters only
// where a score or a value is huge or not finite.
struct Spelling {
  // A bool mask. Where it is false a product counts as 0, so that the mask's entry replaces it.
  Operand keep;
  // Position i hides the keys past i + diagonal. `fill` is added to their products in place of the
  // mask's entry, or replaces their scores.
  int64_t diagonal;
  double fill;
  bool adds_fill;
};

// The keys that a causal mask and a sliding window leave to the rows of one group.
struct Band {
  // Further than any key, yet an offset and a position can be added to it.
  static constexpr int64_t kUnbounded = int64_t{1} << 61;

  // Position i sees the keys from i + first to i + last. `first` is at most `last`.
  int64_t first;
  int64_t last;
  int64_t sharing;
  int64_t keys;

  // From the first key that any of the rows sees to the last.
  Range KeysSeenBy(Range rows) const {
    return {Clamp(rows.begin / sharing + first, 0, keys),
            Clamp((rows.end - 1) / sharing + last + 1, 0, keys)};
  }
  Range KeysSeenBy(int64_t row) const { return KeysSeenBy({row, row + 1}); }
};

// The part of `range` that lies in `bounds`. If there is none, it is empty and within `bounds`.
inline Range Within(Range range, Range bounds) {
  return {Clamp(range.begin, bounds.begin, bounds.end), Clamp(range.end, bounds.begin, bounds.end)};
}

// Any size may be 0. Either all arrays but a bool mask are float64, or none is.
struct Problem {
  // The axes that count the groups.
  TShape group_shape;
  int64_t groups;
  int64_t sharing;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  // Position i sees the keys from i + lower_diagonal to i + diagonal, both moved by its group's
  // entry in `offset`, which is int64 and may be absent.
  int64_t lower_diagonal = -Band::kUnbounded;
  int64_t diagonal = Band::kUnbounded;
  Operand offset;
  double scale;
  // 0 for none.
  double softcap;

  Operand query, key, value, mask, output, log_sum_exp;
  // mask_grad is of the type that is computed in, and is added to.
  Operand out_grad, query_grad, key_grad, value_grad, mask_grad;

  // For the forward pass alone. With a spelling no key is skipped, and the band must hide none.
  const Spelling* spelling = nullptr;
  // Groups whose entry is false are left alone. Null takes all.
  const bool* chosen_groups = nullptr;

  bool Takes(int64_t group) const { return chosen_groups == nullptr || chosen_groups[group]; }
  int64_t rows() const { return queries * sharing; }
  Band BandOf(int64_t group) const;
  // The width of the band, if that is less than the number of keys.
  int64_t MostKeysSeen() const { return Min(keys, diagonal - lower_diagonal + 1); }
  Rows RowsOf(const Operand& operand, int64_t group) const;
  // About what the forward pass takes on one core.
  int64_t Cycles() const;

  // Groups that add to the same elements of mask_grad form a set, which one thread takes in order.
  int64_t GroupsPerSet() const;
  int64_t GroupOfSet(int64_t set, int64_t member) const;
};

}  // namespace dnnl_ops::attention
