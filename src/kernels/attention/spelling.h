// Applies a Spelling to one row's scores, which are `stride` apart and start at keys.begin.
#pragma once

#include "kernels/attention/problem.h"

namespace dnnl_ops::attention {

// Before the mask is added. `keep` is the group's part of Spelling::keep.
template <typename T>
void DropUnkeptProducts(const Problem& problem, const Rows& keep, int64_t row, Range keys,
                        T* scores, int64_t stride) {
  if (keep.data == nullptr) return;
  const int64_t step = problem.spelling->keep.column_stride;
  const uint8_t* kept =
      static_cast<const uint8_t*>(keep.data) + keep.Offset(row) + keys.begin * step;
  for (int64_t key = 0; key < keys.size(); ++key) {
    if (kept[key * step] == 0) scores[key * stride] = 0;
  }
}

// After the mask is added. `products` are the scores as they were before that.
template <typename T>
void FillLaterKeys(const Problem& problem, int64_t row, Range keys, const T* products, T* scores,
                   int64_t stride) {
  const Spelling& spelling = *problem.spelling;
  const int64_t first = Max(0, row / problem.sharing + spelling.diagonal + 1 - keys.begin);
  for (int64_t key = first; key < keys.size(); ++key) {
    scores[key * stride] =
        (spelling.adds_fill ? products[key * stride] : 0) + static_cast<T>(spelling.fill);
  }
}

}  // namespace dnnl_ops::attention
