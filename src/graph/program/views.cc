#include "graph/program/views.h"

#include <numeric>

namespace dnnl_ops::graph {

StridedViews ViewsOf(const Node& node, const StridedView& input) {
  if (node.traits().view == nullptr) return {};
  StridedViews views;
  for (const Value* output : node.outputs) {
    views.push_back({input.offset, output->shape.Example(), {}});
    if (views.back().shape.Size() == 0) return {};
  }
  return node.traits().view(node.example_attrs(), input, views) ? views : StridedViews();
}

std::optional<TShape> PermutationOf(const Node& node) {
  if (node.traits().view_kind != ViewKind::kPermute) return std::nullopt;
  // With each axis's index for its stride, the view's strides are the permutation.
  StridedView input{0, node.inputs[0]->shape.Example(), node.inputs[0]->shape.Example()};
  std::iota(input.strides.begin(), input.strides.end(), 0);
  StridedViews views{{0, node.outputs[0]->shape.Example(), {}}};
  node.traits().view(node.attrs(), input, views);
  return views[0].strides;
}

}  // namespace dnnl_ops::graph
