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
  void (*scale)(Buffer scores, int64_t rows, int64_t columns, float factor);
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
  // Of the 32-bit units in a key.
  [[gnu::always_inline]] static constexpr int64_t DepthMultiple(int64_t lanes) {
    return lanes == 16 ? 8 : 4;
  }
  // For whole vectors of keys, which are float32, or bfloat16 with an even stride.
  void (*score)(Buffer queries, int64_t rows, const Rows& key, Range keys, int64_t key_size,
                Buffer scores);
  // These two are as in PanelKernels.
  void (*soften)(Buffer scores, int64_t rows, int64_t keys, const Partial& partial);
  void (*merge)(const Partial& total, const Partial& next, int64_t rows, int64_t value_size);
  // weighted = powers * value (+ weighted). The values are read where they lie, in their own type.
  void (*weigh)(Buffer powers, int64_t rows, const Rows& value, Range keys, int64_t value_size,
                Buffer weighted, bool accumulate);

  template <Isa>
  static const DecodeKernels& For();
};

// to[key] = the sum over a few rows of factors[row][key] * rows[row]
struct Spreading {
  // Past the last row, both have zeros up to the next even number.
  Buffer factors;
  Buffer rows;
  int64_t row_count;
  Rows to;
  Range keys;
  int64_t size;
  // Rows of the same type and size that are fetched meanwhile, one for each key.
  const void* upcoming;
  int64_t upcoming_stride;
  // Whether `to` is written past the caches. It must then be float32, in whole cache lines.
  bool streams;
};

// The rest of the gradients for such queries.
struct FewGradientKernels {
  // The dot product of each of `few` with each of some keys or values, a row of `dots` for each.
  void (*dot)(Buffer few, int64_t rows, const Rows& array, Range keys, int64_t size, Buffer dots);
  // As in PanelKernels.
  void (*differentiate)(Buffer scores, Buffer gradients, int64_t rows, int64_t keys,
                        const float* log_sums, const float* mean_gradients);
  void (*spread)(const Spreading& args);
  // Other threads may miss what was streamed until this is called.
  void (*end_streaming)();

  template <Isa>
  static const FewGradientKernels& For();
};

}  // namespace dnnl_ops::attention
