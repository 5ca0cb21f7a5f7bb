#include "graph/program/views.h"

#include <numeric>

namespace dnnl_ops::graph {

StridedViews ViewsOf(const Node& node, const StridedView& input) {
  if (node.traits().view == nullptr) return {};
  std::vector<TShape> shapes;
  for (const Value* output : node.outputs) {
    if (shapes.emplace_back(output->shape.Example()).Size() == 0) return {};
  }
  return node.traits().view(node.example_attrs(), input, shapes);
}

std::optional<TShape> PermutationOf(const Node& node) {
  if (node.traits().view_kind != ViewKind::kPermute) return std::nullopt;
  // With each axis's index for its stride, the view's strides are the permutation.
  StridedView input{0, node.inputs[0]->shape.Example(), node.inputs[0]->shape.Example()};
  std::iota(input.strides.begin(), input.strides.end(), 0);
  return node.traits().view(node.attrs(), input, {node.outputs[0]->shape.Example()})[0].strides;
}

}  // namespace dnnl_ops::graph
