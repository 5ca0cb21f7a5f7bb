// A constant that a model dequantizes before a product or a look-up stays in its few bits, where
// folding would turn it into floats. Layers whose data are quantized too are left to FuseQuantized.
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/quantization.h"
#include "graph/passes/block_weights.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// Empty for one scale and zero point in all.
std::optional<int> ChannelAxisOf(const Node& dequantize) {
  const auto is_single = [](const Value* value) { return value->size() == 1; };
  if (std::all_of(dequantize.inputs.begin() + 1, dequantize.inputs.end(), is_single))
    return std::nullopt;
  return CheckedAxis(dequantize.param<DequantizeLinearParam>().axis,
                     dequantize.inputs[0]->shape.Example());
}

// A row with one scale is one block.
std::optional<BlockWeights> FromChannels(Program& program, const Node& node, bool is_transposed) {
  const int row_axis = is_transposed ? 1 : 0;
  Value* integers = node.inputs[0];
  if (integers->dtype == kInt32 || ChannelAxisOf(node).value_or(row_axis) != row_axis ||
      integers->shape[1 - row_axis] > INT32_MAX)
    return std::nullopt;
  if (is_transposed) integers = program.Transpose(integers, {1, 0});
  const auto column = [&](Value* value) { return program.Reshape(value, {value->size(), 1}); };
  Value* scale = column(node.inputs[1]);
  if (scale->dtype != node.outputs[0]->dtype) scale = program.Cast(scale, kFloat32);
  Value* zero_point = node.inputs.size() > 2 ? column(node.inputs[2]) : nullptr;
  return BlockWeights::FromIntegers(program, integers, scale, zero_point, INT32_MAX,
                                    BitsOfIntegers(integers, zero_point));
}

// A whole matrix in blocks is spelled as the look-up of all its rows.
std::optional<BlockWeights> FromAllRows(Program& program, const Node& node) {
  const auto& param = node.param<BlockQuantizedEmbeddingParam>();
  Value* indices = node.inputs[0];
  if (indices->dtype != kInt64 || indices->size() != param.input_dim) return std::nullopt;
  std::vector<int64_t> all(param.input_dim);
  std::iota(all.begin(), all.end(), 0);
  if (program.IntegersOf(indices) != all) return std::nullopt;
  return BlockWeights{param, param.output_dim, {node.inputs.begin() + 1, node.inputs.end()}};
}

// The node that a constant matrix comes from, perhaps by transposition.
struct Origin {
  explicit Origin(const Value* matrix) {
    if (!matrix->is_constant || matrix->rank() != 2 || matrix->shape.HasZero()) return;
    for (node = matrix->producer; node != nullptr && PermutationOf(*node);
         node = node->inputs[0]->producer)
      is_transposed = is_transposed != ((*PermutationOf(*node))[0] == 1);
  }
  bool Is(const Op* op) const { return node != nullptr && node->Is(op); }
  std::optional<BlockWeights> Weights(Program& program) const {
    if (Is(Ops().dequantize_linear)) return FromChannels(program, *node, is_transposed);
    if (Is(Ops().block_quantized_embedding) && !is_transposed) return FromAllRows(program, *node);
    return std::nullopt;
  }

  const Node* node = nullptr;
  bool is_transposed = false;
};

Value* AsProduct(Program& program, const Node& node) {
  Value* data = node.inputs[0];
  const Origin origin(node.inputs[1]);
  if ((node.param<FullyConnectedParam>().flatten && data->rank() != 2) ||
      (origin.Is(Ops().dequantize_linear) &&
       ProducerOf(Unreshaped(data), Ops().dequantize_linear) != nullptr))
    return nullptr;
  const std::optional<BlockWeights> weights = origin.Weights(program);
  if (!weights || node.inputs[1]->dtype != data->dtype) return nullptr;
  Value* bias = node.InputWith(PortRole::kParameter);
  if (bias != nullptr) bias = program.Reshape(bias, {bias->size()});
  return weights->Product(program, data, bias);
}

Value* AsLookUp(Program& program, const Node& node) {
  const auto& param = node.param<TakeParam>();
  Value* table = node.inputs[0];
  Value* indices = node.inputs[1];
  if (!table->is_constant) return nullptr;
  const int axis = CheckedAxis(param.axis, table->shape.Example());
  if (const auto weights = axis == 0 ? Origin(table).Weights(program) : std::nullopt)
    return program.Cast(weights->Rows(program, indices, param.mode), table->dtype);

  // With scales along another axis, the integers are looked up and then dequantized.
  const Node* dequantize = ProducerOf(table, Ops().dequantize_linear);
  if (dequantize == nullptr || ChannelAxisOf(*dequantize) == axis) return nullptr;
  auto later = dequantize->param<DequantizeLinearParam>();
  later.axis = ChannelAxisOf(*dequantize).value_or(0);
  if (later.axis > axis) later.axis += indices->rank() - 1;
  Values inputs = dequantize->inputs;
  inputs[0] = program.AddLike(node, {inputs[0], indices});
  return program.Add(Ops().dequantize_linear, inputs, later);
}

}  // namespace

void KeepWeightsQuantized(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (node.Is(Ops().fully_connected)) return AsProduct(program, node);
    return node.Is(Ops().take) ? AsLookUp(program, node) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
