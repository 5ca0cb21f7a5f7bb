// ONNX Runtime's fused norms, activations and layers. Each becomes the standard operators that it
// was made from, which the passes then fuse in our own way.
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Attribute FloatAttribute(double number) {
  Attribute attribute;
  attribute.floats = {static_cast<float>(number)};
  return attribute;
}

// Adds an input, unless it is left out.
Value* Plus(const Lowering& l, Value* x, size_t input) {
  return l.Optional(input) != nullptr ? l.Add("broadcast_add", {x, l.Input(input)}) : x;
}

Values Norm(const Lowering& l, const char* op, const Values& inputs) {
  return LowerAs(l, op, inputs, {{"epsilon", FloatAttribute(l.Float("epsilon", 1e-12))}});
}

// The bias is added first, since it belongs to the layer before.
Values SkipNorm(const Lowering& l, bool centers) {
  Value* sum = l.Add("broadcast_add", {Plus(l, l.Input(0), centers ? 4 : 3), l.Input(1)});
  if (centers) {
    Values outputs = Norm(l, "LayerNormalization", {sum, l.Input(2), l.Optional(3)});
    outputs.push_back(sum);
    return outputs;
  }
  const Values outputs = Norm(l, "RMSNormalization", {sum, l.Input(2)});
  Value* inverse = l.program.Cast(outputs[1], kFloat32);
  return {outputs[0], l.program.BroadcastTo(l.Scalar(0, kFloat32), inverse->shape), inverse, sum};
}

Values EmbedNorm(const Lowering& l) {
  Value* ids = l.Input(0);
  Require(ids->rank() == 2, "its input_ids ", ids->shape, " must have two axes");
  const auto rows = [&](size_t table, Value* indices) {
    return l.Add("take", {l.Input(table), indices}, TakeParam{0, index_enum::kRaise});
  };
  Value* positions = l.Optional(8) != nullptr ? l.Input(8) : l.Positions(0, ids->shape[1]);
  Value* sum = l.Add("broadcast_add", {rows(2, ids), rows(3, positions)});
  if (l.Optional(1) != nullptr) sum = l.Add("broadcast_add", {sum, rows(4, l.Input(1))});

  Value* counts = l.program.BroadcastTo(l.Scalar(0, kInt32), {ids->shape[0]});
  if (Value* mask = l.Optional(7)) {
    ReduceParam along_rows = ReductionFor("sum");
    along_rows.axis = TShape{1};
    Value* ones = l.program.Cast(l.Add("_npi_equal", {mask, l.Scalar(1, mask->dtype)}), kInt32);
    counts = l.program.Cast(l.Add("sum", {ones}, along_rows), kInt32);
  }
  return {Norm(l, "LayerNormalization", {sum, l.Input(5), l.Input(6)})[0], counts, sum};
}

Values Gelu(const Lowering& l, bool by_tanh) {
  UnaryParam param;
  param.approximate = by_tanh ? 1 : 0;
  return {l.Add("gelu", {Plus(l, l.Input(0), 1)}, param)};
}

Values FusedMatMul(const Lowering& l) {
  const double alpha = l.Float("alpha", 1);
  const auto operand = [&](size_t input, const char* moves_batch) {
    // A product that is not yet the result must not be rounded to 16 bits.
    Value* x = alpha != 1 ? l.Widened(l.Input(input)) : l.Input(input);
    if (!l.Flag(moves_batch) || x->rank() < 3) return x;
    TShape order;
    for (int axis = 1; axis < x->rank() - 1; ++axis) order.push_back(axis);
    order.push_back(0);
    order.push_back(x->rank() - 1);
    return l.program.Transpose(x, order);
  };
  Value* product = l.Add("matmul", {operand(0, "transBatchA"), operand(1, "transBatchB")},
                         DotParam{l.Flag("transA"), l.Flag("transB")});
  return {l.program.Cast(l.Scaled(product, alpha), l.Input(0)->dtype)};
}

Values Activated(const Lowering& l, Value* x, const Attributes& attributes) {
  return l.Has("activation") ? LowerAs(l, l.Text("activation", ""), {x}, attributes) : Values{x};
}

Values FusedGemm(const Lowering& l) {
  Attributes own;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto found = l.node.attributes.find("activation_" + name);
        found != l.node.attributes.end())
      own[name] = found->second;
  }
  return Activated(l, LowerAs(l, "Gemm", l.inputs, l.node.attributes)[0], own);
}

Values FusedConv(const Lowering& l) {
  const std::vector<float> numbers =
      l.Has("activation_params") ? l.Get("activation_params").floats : std::vector<float>();
  const bool clips = l.Text("activation", "") == "Clip";
  Attributes own;
  if (!numbers.empty()) own[clips ? "min" : "alpha"] = FloatAttribute(numbers[0]);
  if (numbers.size() > 1) own[clips ? "max" : "beta"] = FloatAttribute(numbers[1]);
  Value* y = LowerAs(l, "Conv", {l.Input(0), l.Input(1), l.Optional(2)}, l.node.attributes)[0];
  return Activated(l, Plus(l, y, 3), own);
}

}  // namespace

LoweringRules OnnxRuntimeRules() {
  using L = const Lowering&;
  return {
      {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type=type",
       [](L l) { return LowerAs(l, "RMSNormalization", l.inputs, l.node.attributes); }},
      {"com.microsoft.BiasGelu", 2, "", [](L l) { return Gelu(l, false); }},
      {"com.microsoft.EmbedLayerNormalization", 9, "epsilon mask_index_type", EmbedNorm},
      {"com.microsoft.FastGelu", 2, "", [](L l) { return Gelu(l, true); }},
      {"com.microsoft.FusedConv", 4,
       "activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params "
       "auto_pad dilations group kernel_shape pads strides",
       FusedConv},
      {"com.microsoft.FusedGemm", 3,
       "activation=Elu|HardSigmoid|LeakyRelu|Relu|Selu|Sigmoid|Softplus|Softsign|Tanh|"
       "ThresholdedRelu activation_alpha activation_beta activation_gamma alpha beta transA transB",
       FusedGemm},
      {"com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", FusedMatMul},
      {"com.microsoft.Gelu", 1, "", [](L l) { return Gelu(l, false); }},
      {"com.microsoft.QuickGelu", 1, "alpha",
       [](L l) {
         return LowerAs(l, "Swish", l.inputs, {{"alpha", FloatAttribute(l.Float("alpha", 1.702))}});
       }},
      {"com.microsoft.SkipLayerNormalization", 5, "epsilon", [](L l) { return SkipNorm(l, true); }},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 4, "epsilon",
       [](L l) { return SkipNorm(l, false); }},
  };
}

}  // namespace dnnl_ops::io::onnx
