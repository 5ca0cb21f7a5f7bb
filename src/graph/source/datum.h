// What a value of a graph holds between the stages of a run.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::graph {

// The first `length` entries of a list. Others may share the list, so it only ever grows.
struct Sequence {
  std::shared_ptr<std::vector<NDArray>> list;
  size_t length = 0;
};

// What the stage that made an array knew of it. The next is compiled on the same assumptions, and
// guards them.
struct Facts {
  enum class Origin : uint8_t { kData, kCaller, kSizes, kConstant };
  Origin origin = Origin::kData;
  // Bit i is set if the size of axis i is fixed.
  uint16_t fixed_axes = 0;
};

// An array or a sequence. With neither it is an optional that is empty, or an input left out.
struct Datum {
  NDArray array = {};
  Facts facts = {};
  Sequence sequence = {};

  bool is_array() const { return !array.is_none(); }
  bool is_sequence() const { return sequence.list != nullptr; }
};
using Data = std::vector<Datum>;

}  // namespace dnnl_ops::graph
