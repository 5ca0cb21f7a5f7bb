#include "graph/program/operator_kinds.h"

#include <algorithm>
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/movement.h"

namespace dnnl_ops::graph {

bool ReadsOnlyShapes(const Node& node) {
  return node.IsAny(
      {"shape_array", "zeros_like", "ones_like", "full_like", "gen_index", "_contrib_arange_like"});
}

bool DrawsRandomNumbers(const Node& node, bool is_train) {
  if (node.Is("Dropout")) return is_train || node.param<DropoutParam>().mode == dropout::kAlways;
  if (node.Is("LeakyReLU"))
    return is_train && node.param<LeakyReLUParam>().act_type == leakyrelu::kRReLU;
  return is_train && node.Is("RNN");
}

bool KeepsPlainOrder(const Node& node) {
  return node.IsAny({"Reshape", "_npx_reshape", "Flatten", "expand_dims", "squeeze", "unsqueeze",
                     "_copy", "_backward_reshape", "_backward_copy"});
}

std::optional<TShape> PermutationOf(const Node& node) {
  if (node.Is("transpose"))
    return CheckedPermutation(node.param<TransposeParam>().axes, node.inputs[0]->shape);
  if (!node.Is("SwapAxis") || node.inputs[0]->rank() == 0) return std::nullopt;
  const TShape& shape = node.inputs[0]->shape;
  const auto& param = node.param<SwapAxisParam>();
  TShape axes(shape.ndim(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[CheckedAxis(param.dim1, shape)], axes[CheckedAxis(param.dim2, shape)]);
  return axes;
}

}  // namespace dnnl_ops::graph
