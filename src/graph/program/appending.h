// The outputs that are an input and more, and can so be made where that input lies.
#pragma once

#include <vector>

#include "dnnl_ops/ops/movement.h"
#include "graph/program/known_operators.h"
#include "operator/op.h"

namespace dnnl_ops::graph {

struct Appending {
  size_t input;
  size_t output;
  // It may count from the end.
  int axis;
  // Whether the output may also differ from the input within that one's length.
  bool overwrites;
};

inline std::vector<Appending> AppendingsOf(const NodeAttrs& attrs) {
  if (attrs.op == Ops().concat) return {{0, 0, ParamOf<ConcatParam>(attrs).dim, false}};
  if (attrs.op == Ops().group_query_attention) return {{3, 1, 2, true}, {4, 2, 2, true}};
  return {};
}

}  // namespace dnnl_ops::graph
