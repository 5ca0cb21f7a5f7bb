#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// QuantizeLinear and DequantizeLinear, which have ONNX's names and inputs.
Values Linear(const Lowering& l) {
  Require(l.Int("block_size", 0) == 0, "block_size is not supported");
  Values arguments{l.Input(0), l.Input(1)};
  if (l.Optional(2) != nullptr) arguments.push_back(l.Input(2));
  Attributes attributes = {{"axis", StrCat(l.Int("axis", 1))}};
  if (const int64_t type = l.Int("output_dtype", 0); type != 0)
    attributes["out_type"] = TypeName(TypeFlagOfOnnx(type));
  return {l.Add(l.node.op, arguments, attributes)};
}

// The arrays of a quantized layer, in our operators' order.
struct Operands {
  Value* data;
  Value* weight;
  // The zero points, then any scales and the output's zero point.
  Values rest;
  int output_type;
};

Operands OperandsOf(const Lowering& l) {
  if (l.node.op.rfind("QLinear", 0) == 0) {
    const auto scale = [&](size_t input) { return l.program.Cast(l.Input(input), kFloat32); };
    return {l.Input(0),
            l.Input(3),
            {l.Input(2), l.Input(5), scale(1), scale(4), scale(6), l.Input(7)},
            l.Input(7)->dtype};
  }
  const auto zero_point = [&](size_t input) {
    return l.Optional(input + 2) != nullptr ? l.Input(input + 2)
                                            : l.Scalar(0, l.Input(input)->dtype);
  };
  return {l.Input(0), l.Input(1), {zero_point(0), zero_point(1)}, kInt32};
}

Value* AddLayer(const Lowering& l, const char* op, const Operands& operands,
                Attributes attributes) {
  Values arguments{operands.data, operands.weight};
  if (l.Optional(8) != nullptr) arguments.push_back(l.Input(8));
  attributes.insert(
      {{"no_bias", FlagText(arguments.size() == 2)}, {"out_type", TypeName(operands.output_type)}});
  arguments.insert(arguments.end(), operands.rest.begin(), operands.rest.end());
  return l.Add(op, arguments, attributes);
}

Values Convolution(const Lowering& l) {
  const Operands operands = OperandsOf(l);
  return {AddLayer(l, "QuantizedConvolution", operands, ConvolutionOf(l, operands.weight))};
}

Values MatMul(const Lowering& l) {
  Operands operands = OperandsOf(l);
  Require(operands.weight->rank() == 2, "only a matrix is supported as B, not ",
          operands.weight->shape);
  operands.weight = l.program.Transpose(operands.weight, {1, 0});
  return {AddLayer(l, "QuantizedFullyConnected", operands,
                   {{"num_hidden", StrCat(operands.weight->shape[0])}, {"flatten", "False"}})};
}

Values DynamicQuantize(const Lowering& l) {
  Value* x = l.Input(0);
  Value* zero = l.Scalar(0, x->dtype);
  Value* low = l.Add("broadcast_minimum", {l.Add("min", {x}, {{"allow_scalar", "True"}}), zero});
  Value* high = l.Add("broadcast_maximum", {l.Add("max", {x}, {{"allow_scalar", "True"}}), zero});
  Value* span = l.Add("broadcast_sub", {high, low});
  Value* scale = l.Add("_npi_where", {span, l.Add("broadcast_div", {span, l.Scalar(255, x->dtype)}),
                                      l.Scalar(1, x->dtype)});
  Value* zero_point = l.Add("QuantizeLinear", {l.Add("negative", {low}), scale});
  return {l.Add("QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

}  // namespace

LoweringRules QuantizationRules() {
  constexpr const char* kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {{"ConvInteger", 4, kWindow, Convolution},
          {"DequantizeLinear", 3, "axis block_size output_dtype", Linear},
          {"DynamicQuantizeLinear", 1, "", DynamicQuantize},
          {"MatMulInteger", 4, "", MatMul},
          {"QLinearConv", 9, kWindow, Convolution},
          {"QLinearMatMul", 8, "", MatMul},
          {"QuantizeLinear", 3, "axis block_size output_dtype saturate", Linear}};
}

}  // namespace dnnl_ops::io::onnx
