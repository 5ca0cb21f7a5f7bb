// Drops nodes that do nothing, and brings others into the one spelling that later passes look for.
#include "base/axes.h"
#include "base/element_type.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/scatter.h"
#include "dnnl_ops/ops/softmax.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/positions.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {
namespace {

bool DoesNothing(const Program& program, const Node& node) {
  if (node.Is(Ops().dropout))
    return !node.traits().draws_random_numbers(node.attrs(), program.options().is_train);
  if (node.Is(Ops().cast) && node.param<CastParam>().saturate && IsFloat8(node.outputs[0]->dtype))
    return false;
  if (node.op() != Ops().cast && node.op() != Ops().broadcast_to && !node.Is(Ops().slice_axis))
    return false;
  return node.inputs[0]->dtype == node.outputs[0]->dtype &&
         Matches(node.inputs[0]->shape, node.outputs[0]->shape);
}

// ONNX's version converter, which quantizers run, flattens a softmax's rows and restores them. That
// would hide attention.
Value* UnflattenedSoftmax(Program& program, const Value* input, const SizeList& shape) {
  const Node* softmax = SoleProducer(input);
  if (softmax == nullptr || !softmax->Is(Ops().softmax) || softmax->inputs.size() != 1 ||
      input->rank() != 2 || shape.ndim() <= 2)
    return nullptr;
  auto param = softmax->param<SoftmaxParam>();
  Value* scores = Unreshaped(softmax->inputs[0]);
  if (CheckedAxis(param.axis, input->shape.Example()) != 1 || !Matches(scores->shape, shape) ||
      !Matches(shape.back(), input->shape[1]))
    return nullptr;
  param.axis = -1;
  return program.Add(Ops().softmax, {scores}, param);
}

// A reshape of the rows of a FullyConnected moves to its data, which lets the layer meet what
// follows.
Value* SimplifyReshape(Program& program, Value* input, const SizeList& shape) {
  if (Value* softmax = UnflattenedSoftmax(program, input, shape)) return softmax;
  std::optional<Layer> layer = Matches(shape, input->shape) ? std::nullopt : Layer::Of(input);
  const int last = shape.ndim() - 1;
  if (!layer || layer->As<FullyConnectedParam>() == nullptr || layer->sum != nullptr || last < 1 ||
      !Matches(shape[last], layer->weight->shape[0]))
    return program.Reshape(Unreshaped(input), shape);
  SizeList rows = shape;
  rows[last] = layer->weight->shape[1];
  layer->data = program.Reshape(Unreshaped(layer->data), rows);
  std::get<FullyConnectedParam>(layer->param).flatten = false;
  return layer->AddTo(program);
}

Value* SimplifyTranspose(Program& program, Value* input, TShape axes) {
  if (const auto earlier = input->producer != nullptr && !input->producer->inputs.empty() &&
                                   !input->producer->inputs[0]->is_modified
                               ? PermutationOf(*input->producer)
                               : std::nullopt) {
    axes = Permute(*earlier, axes);
    input = input->producer->inputs[0];
  }
  return program.Transpose(input, axes);
}

// A product with a matrix of weights is a layer, which can take a bias and an epilogue.
Value* AsFullyConnected(Program& program, const Node& node) {
  const auto& param = node.param<DotParam>();
  Value* weight = node.inputs[1];
  if (!weight->is_constant || weight->rank() != 2 || weight->shape.HasZero() ||
      node.inputs[0]->rank() < 2 || param.transpose_a || !IsFloat(weight->dtype) ||
      weight->shape[param.transpose_b ? 0 : 1] > INT32_MAX)
    return nullptr;
  if (!param.transpose_b) weight = program.Transpose(weight, {1, 0});
  FullyConnectedParam layer;
  layer.num_hidden = static_cast<int>(weight->shape[0].Pin());
  layer.no_bias = true;
  layer.flatten = false;
  return program.Add(Ops().fully_connected, {node.inputs[0], weight}, layer);
}

// The gradient of a mean scales a broadcast array. Scaled first, it stays a view, which takes no
// memory and suits a reader in any layout.
Value* ScaleBeforeBroadcast(Program& program, const Node& node) {
  const Node* broadcast = node.inputs[0]->producer;
  Value* factor = node.inputs[1];
  if (broadcast == nullptr || broadcast->op() != Ops().broadcast_to ||
      broadcast->inputs[0]->is_modified || factor->rank() != 0 || broadcast->inputs[0]->rank() == 0)
    return nullptr;
  return program.AddLike(*broadcast, {program.AddLike(node, {broadcast->inputs[0], factor})});
}

// Exporters spell `x[...] = y` as a scatter with an index for each element, even where y is all of
// x.
Value* WholeUpdate(Program& program, const Node& node) {
  const auto& param = node.param<IndexPutParam>();
  const SizeList& shape = node.outputs[0]->shape;
  const Node* indices = ProducerOf(node.inputs[1], Ops().concat);
  if (!param.tuples_last || param.batch_dims != 0 || param.reduction != scatter_enum::kNone ||
      indices == nullptr || node.inputs[2]->is_modified || !Matches(node.inputs[2]->shape, shape))
    return nullptr;
  const auto count = static_cast<int>(indices->inputs.size());
  if (count > shape.ndim()) return nullptr;
  SizeList part(shape.begin(), shape.begin() + count);
  part.emplace_back(1);
  if (node.inputs[1]->rank() != count + 1 ||
      CheckedAxis(indices->param<ConcatParam>().dim, part.Example()) != count)
    return nullptr;
  for (int axis = 0; axis < count; ++axis) {
    Value* index = indices->inputs[axis];
    const std::optional<Line> line =
        Matches(index->shape, part) ? LineOf(program, index, part) : std::nullopt;
    if (!line || !Matches(line->offset, 0)) return nullptr;
    for (int other = 0; other < count; ++other) {
      if (line->slopes[other] != (other == axis ? 1 : 0) && !Matches(part[other], 1))
        return nullptr;
    }
  }
  return node.inputs[2];
}

}  // namespace

void Simplify(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (node.inputs.empty() || node.inputs[0]->is_modified) return nullptr;
    if (DoesNothing(program, node)) return node.inputs[0];
    if (KeepsPlainOrder(node))
      return SimplifyReshape(program, node.inputs[0], node.outputs[0]->shape);
    if (const auto axes = PermutationOf(node))
      return SimplifyTranspose(program, node.inputs[0], *axes);
    if (node.IsAny({Ops().broadcast_mul, Ops().broadcast_div}))
      return ScaleBeforeBroadcast(program, node);
    if (node.Is(Ops().index_put)) return WholeUpdate(program, node);
    return node.Is(Ops().matmul) ? AsFullyConnected(program, node) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
