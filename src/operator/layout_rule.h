// How an operator picks or inherits layouts, for a graph to plan by. Any layout gives right
// results; these are the ones in which the operator copies nothing.
#pragma once

#include "operator/op.h"

namespace dnnl_ops {

enum class LayoutRule {
  // Every array is plain.
  kPlain,
  // Activations are channels-last, and weights plain.
  kChannelsLast,
  // The arrays of the highest rank are all plain or all channels-last, as most of the input is.
  kInherit,
  // The same, and the output may take the place of an input.
  kElementwise,
  // Inputs are read through their strides, and outputs are plain.
  kStridedInputs,
  // The first output may also have its leading axes in any order.
  kStrided,
};

LayoutRule LayoutRuleOf(const Op& op);

}  // namespace dnnl_ops
