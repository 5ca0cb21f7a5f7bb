// Where the parts of the parameters lie.
#include "base/integer.h"
#include "primitive/rnn/rnn.h"

namespace dnnl_ops::rnn {

int64_t Desc::Size(Part part, int64_t layer) const {
  const int64_t rows = gates() * hidden;
  switch (part) {
    case kInputWeight:
      return rows * InputOf(layer);
    case kStateWeight:
      return rows * state();
    case kProjectionWeight:
      return projection * hidden;
    case kPeepholeWeight:
      return has_peepholes ? kPeepholeGates * hidden : 0;
    default:
      return has_bias ? rows : 0;
  }
}

int64_t Desc::Offset(Part part, int64_t layer, int64_t direction) const {
  if (!flat) return direction * Size(part, 0);
  const auto weights_before = [&](int end, int64_t of_layer) {
    int64_t size = 0;
    for (int i = 0; i < end; ++i) size += Size(static_cast<Part>(i), of_layer);
    return size;
  };
  const auto first_weight = [&](int64_t index) {
    return Min(index, directions) * weights_before(kInputBias, 0) +
           Max(0, index - directions) * weights_before(kInputBias, 1);
  };
  const int64_t index = layer * directions + direction;
  if (part < kInputBias) return first_weight(index) + weights_before(part, layer);
  return first_weight(layers * directions) + (2 * index + part - kInputBias) * Size(part, 0);
}

}  // namespace dnnl_ops::rnn
