// A small language model with random weights, in the two forms that exporters give.
#pragma once

#include <vector>

#include "dnnl_ops/stream.h"
#include "harness/call.h"

namespace dnnl_ops::test {

struct Decoder {
  static constexpr dim_t kWords = 50;
  static constexpr dim_t kPositions = 400;

  // It takes `ids` (1, tokens) and `positions` (tokens), `mask` (1, cached + tokens), and for each
  // layer two caches. It gives `logits` (1, tokens, kWords) and the caches.
  Graph Build(uint64_t seed) const;

  // GroupQueryAttention, or else Concat and Attention.
  bool is_grouped = true;
  bool has_four_bits = false;
  dim_t heads = 4;
  dim_t key_heads = 2;
  dim_t head_size = 16;
};

// For these words, after `cached` others.
Arrays DecoderInputs(const Values& words, dim_t cached);

}  // namespace dnnl_ops::test
