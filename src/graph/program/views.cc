#include "graph/program/views.h"

#include <numeric>

namespace dnnl_ops::graph {

StridedViews ViewsOf(const Node& node, const StridedView& input) {
  if (node.traits().view == nullptr) return {};
  std::vector<TShape> shapes;
  for (const Value* output : node.outputs) {
    if (output->size() == 0) return {};
    shapes.push_back(output->shape);
  }
  return node.traits().view(node.attrs, input, shapes);
}

std::optional<TShape> PermutationOf(const Node& node) {
  if (node.traits().view_kind != ViewKind::kPermute) return std::nullopt;
  // With each axis's index for its stride, the view's strides are the permutation.
  StridedView input{0, node.inputs[0]->shape, node.inputs[0]->shape};
  std::iota(input.strides.begin(), input.strides.end(), 0);
  return node.traits().view(node.attrs, input, {node.outputs[0]->shape})[0].strides;
}

}  // namespace dnnl_ops::graph
