// Rotary position embeddings (RoPE): pairs of a head's elements turn by angles that tables give.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::attention {

// The first 2 * pairs of a head's `size` elements turn, and the rest are copied.
struct Rotation {
  int64_t size;
  int64_t pairs;
  // Pair i is the elements 2i and 2i + 1, and otherwise i and i + pairs.
  bool interleaved;
  // The tables have an entry for each element that turns, and otherwise one for each pair.
  bool by_element;
};

// Heads and their rows of the tables, each contiguous. The output may be exactly the data.
struct RotaryRows {
  enum Array { kData, kCos, kSin, kOutput, kArrays };

  void* first[kArrays];
  // In elements, from row to row.
  int64_t strides[kArrays];
  int64_t count;
};

struct RotaryKernels {
  static constexpr const char* kName = "rotary";
  template <Isa>
  static const RotaryKernels& For();
  static const RotaryKernels& Float64();

  void (*rotate)(const Rotation& rotation, const RotaryRows& rows);
};

}  // namespace dnnl_ops::attention
