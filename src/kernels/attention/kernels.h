// The vector kernels of attention. Their buffers hold floats, in rows padded to whole vectors.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/attention/problem.h"

namespace dnnl_ops::attention {

struct Buffer {
  float* data;
  int64_t stride;

  [[gnu::always_inline]] float* Row(int64_t row) const { return data + row * stride; }
  [[gnu::always_inline]] Buffer From(int64_t row, int64_t column = 0) const {
    return {Row(row) + column, stride};
  }
};

// A softmax over some of the keys. For each query it has the largest score, the sum of
// e^(score - largest), and the values weighted by those powers.
struct Partial {
  float* largest;
  float* sums;
  Buffer weighted;
};

// Where `largest` starts. It is finite so that a score of -inf less it is not NaN.
constexpr float kLowestScore = -__FLT_MAX__;
constexpr float kHiddenScore = -__builtin_inff();

// A panel is a block of scores with a row for each key, and `width` queries in the lanes.
struct PanelKernels {
  // Widens and scales, and pads with zeros. A bool gives 0 if true and kHiddenScore if false.
  void (*read)(const Rows& from, Range rows, Range columns, float scale, Buffer to);
  // Multiplies each row by its factor, if there are any. A factor of 0 gives zeros whatever is
  // there.
  void (*write)(Buffer from, const float* factors, const Rows& to, Range rows, int64_t columns);
  // The columns of a mask that are left without the vectors at either end that hide every row.
  Range (*trim)(Buffer mask, int64_t rows, int64_t columns);

  // scores = cap * tanh(scores / cap). `slopes` gets the derivative, unless its data is null.
  void (*cap)(Buffer scores, int64_t rows, int64_t columns, float cap, Buffer slopes);
  void (*add)(Buffer scores, int64_t rows, int64_t columns, Buffer addends);
  void (*add_to_each_key)(Buffer panel, int64_t keys, int64_t width, const float* addends);

  // Gives `partial` the panel's largest scores and sums, and leaves the powers in the panel.
  void (*soften)(Buffer panel, int64_t keys, int64_t width, const Partial& partial);
  // Takes the keys of `next` into `total`. The weighted values have queries in the lanes too.
  void (*merge)(const Partial& total, const Partial& next, int64_t width, int64_t value_size);
  // Turns `largest` into the log-sum-exp and `sums` into their reciprocals, or 0 if no key was
  // seen.
  void (*finish)(const Partial& total, int64_t rows);
  // Turns scores into probabilities p = e^(score - log_sums), and the gradients g of those into
  // the scores' gradients p * (g - mean_gradients).
  void (*differentiate)(Buffer panel, Buffer gradients, int64_t keys, int64_t width,
                        const float* log_sums, const float* mean_gradients);
  // The dot product of each row of `a` with that of `b`.
  void (*dot_rows)(Buffer a, Buffer b, int64_t rows, int64_t columns, float* dots);
  // Of the first `rows` rows of a floating array. It is NaN if any element is.
  float (*largest_magnitude)(const Rows& from, int64_t rows, int64_t columns);

  template <Isa>
  static const PanelKernels& For();
};

// For queries that would fill no more than half a vector. Every buffer has a row for each query,
// and room for that many rows. Each result has the bits that it would have in a panel.
struct DecodeKernels {
  // `keys` is a multiple of the lanes, and `key_size` one of 4.
  void (*score)(Buffer queries, int64_t rows, const float* first_key, int64_t key_stride,
                int64_t keys, int64_t key_size, Buffer scores);
  // These two are as in PanelKernels.
  void (*soften)(Buffer scores, int64_t rows, int64_t keys, const Partial& partial);
  void (*merge)(const Partial& total, const Partial& next, int64_t rows, int64_t value_size);
  // weighted = powers * value, whose elements are read where they lie, in their own type.
  void (*weigh)(Buffer powers, int64_t rows, const Rows& value, Range keys, int64_t value_size,
                Buffer weighted);

  template <Isa>
  static const DecodeKernels& For();
};

}  // namespace dnnl_ops::attention
