// ONNX Runtime's 8-bit operators. Each becomes the standard nodes that a quantizer writes for it,
// so that the passes bring both forms of a model to the same steps.
#include <numeric>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Value* CheckedBytes(const Lowering& l, size_t input) {
  Value* value = l.Input(input);
  Require(value->dtype == kInt8 || value->dtype == kUint8, "its input ", input, " has type ",
          TypeName(value->dtype), ", but must be int8 or uint8");
  return value;
}

Value* ZeroPoint(const Lowering& l, size_t input, int dtype) {
  return l.Optional(input) != nullptr ? l.Input(input) : l.Scalar(0, dtype);
}

Value* Single(Value* value) {
  Require(value->size() == 1, "a scale or zero point has shape ", value->shape,
          ", but must have one element");
  return value;
}

// Of an input that its scale and zero point follow. `bytes` may stand in for it.
Value* Reals(const Lowering& l, size_t input, Value* bytes = nullptr) {
  const int dtype = CheckedBytes(l, input)->dtype;
  return l.Add("DequantizeLinear",
               {bytes != nullptr ? bytes : l.Input(input), Single(l.Input(input + 1)),
                Single(ZeroPoint(l, input + 2, dtype))});
}

// By the input `scale` and the next. Without a zero point the type is that of input `like`.
Value* Bytes(const Lowering& l, Value* reals, size_t scale, size_t like = 0) {
  return l.Add("QuantizeLinear", {reals, Single(l.Input(scale)),
                                  Single(ZeroPoint(l, scale + 1, l.Input(like)->dtype))});
}

// The standard operator of the node's name, without "QLinear".
Value* Standard(const Lowering& l, const Values& inputs) {
  const std::string op = l.node.op.substr(std::string_view("com.microsoft.QLinear").size());
  return LowerAs(l, op, inputs, l.node.attributes)[0];
}

Values Unary(const Lowering& l) { return {Bytes(l, Standard(l, {Reals(l, 0)}), 3)}; }

Values Binary(const Lowering& l) { return {Bytes(l, Standard(l, {Reals(l, 0), Reals(l, 3)}), 6)}; }

// Its axis is the last by default, whatever the opset.
Values Softmax(const Lowering& l) {
  Attribute axis;
  axis.integers = {l.Int("axis", -1)};
  return {Bytes(l, LowerAs(l, "Softmax", {Reals(l, 0)}, {{"axis", axis}}, l.Int("opset"))[0], 3)};
}

Values Pool(const Lowering& l) {
  if (!l.Flag("channels_last")) return Unary(l);
  const int rank = l.Input(0)->rank();
  Require(rank >= 3, "its input ", l.Input(0)->shape, " must have at least three axes");
  TShape to_first(rank, 0);
  TShape to_last(rank, 0);
  std::iota(to_first.begin() + 1, to_first.end(), 0);
  std::iota(to_last.begin() + 1, to_last.end(), 2);
  to_first[1] = rank - 1;
  to_last[rank - 1] = 1;
  Value* reals = Reals(l, 0, l.program.Transpose(l.Input(0), to_first));
  return {l.program.Transpose(Bytes(l, Standard(l, {reals}), 3), to_last)};
}

Values Concat(const Lowering& l) {
  Require(l.inputs.size() >= 5 && l.inputs.size() % 3 == 2, "it has ", l.inputs.size(),
          " inputs, but must have two, and then three for each array");
  Values parts;
  for (size_t input = 2; input < l.inputs.size(); input += 3) parts.push_back(Reals(l, input));
  return {Bytes(l, Standard(l, parts), 0, 2)};
}

Values Where(const Lowering& l) {
  return {Bytes(l, Standard(l, {l.Input(0), Reals(l, 1), Reals(l, 4)}), 7, 1)};
}

Values Gemm(const Lowering& l) {
  Value* a = CheckedBytes(l, 0);
  Value* b = CheckedBytes(l, 3);
  Require(a->rank() == 2 && b->rank() == 2, "its A ", a->shape, " and B ", b->shape,
          " must be matrices");
  if (l.Flag("transA")) a = l.program.Transpose(a, {1, 0});
  if (!l.Flag("transB")) b = l.program.Transpose(b, {1, 0});
  const auto by_rows = [&](const Values& inputs) {
    return l.Add("DequantizeLinear", inputs, DequantizeLinearParam{0, std::nullopt});
  };
  Value* a_scale = l.Scaled(Single(l.Input(1)), l.Float("alpha", 1));
  Values operands{by_rows({a, a_scale, Single(ZeroPoint(l, 2, a->dtype))}),
                  by_rows({b, l.Input(4), ZeroPoint(l, 5, b->dtype)})};
  Value* c = l.Optional(6);
  Value* unit = l.Add("broadcast_mul", {l.program.Reshape(a_scale, {}), l.Input(4)});
  FullyConnectedParam layer = LastAxisLayer(b);
  // Unless it differs from row to row, C is a bias.
  layer.no_bias = c == nullptr || c->rank() > 2 || (c->rank() == 2 && !Matches(c->shape[0], 1));
  if (!layer.no_bias) {
    Value* bias = l.program.BroadcastTo(l.program.Reshape(c, {c->size()}), {b->shape[0]});
    operands.push_back(by_rows({bias, unit}));
  }
  Value* y = l.Add("FullyConnected", operands, layer);
  if (c != nullptr && layer.no_bias) {
    Value* addend = l.Add("broadcast_mul", {l.program.Cast(c, kFloat32), unit});
    y = l.Add("broadcast_add", {y, l.program.BroadcastTo(addend, y->shape)});
  }
  return {l.Optional(7) != nullptr ? Bytes(l, y, 7) : y};
}

// A, B, their scales, their zero points and a bias. The last three may be null.
Values ScaledProduct(const Lowering& l) {
  Value* sums =
      LowerAs(l, "MatMulInteger", {l.Input(0), l.Input(1), l.Optional(4), l.Optional(5)}, {})[0];
  Value* scale = l.Add("broadcast_mul", {l.Input(2), l.Input(3)});
  Value* y = l.Add("broadcast_mul", {l.program.Cast(sums, kFloat32), l.Widened(scale)});
  if (l.Optional(6) != nullptr) y = l.Add("broadcast_add", {y, l.Widened(l.Input(6))});
  return {l.program.Cast(y, scale->dtype)};
}

Values DynamicProduct(const Lowering& l) {
  const Values a = LowerAs(l, "DynamicQuantizeLinear", {l.Input(0)}, {});
  return LowerAs(l, "com.microsoft.MatMulIntegerToFloat",
                 {a[0], l.Input(1), a[1], l.Input(2), a[2], l.Optional(3), l.Optional(4)}, {});
}

}  // namespace

LoweringRules OnnxRuntimeQuantizationRules() {
  return {{"com.microsoft.DynamicQuantizeMatMul", 5, "", DynamicProduct},
          {"com.microsoft.MatMulIntegerToFloat", 7, "", ScaledProduct},
          {"com.microsoft.QGemm", 9, "alpha transA transB", Gemm},
          {"com.microsoft.QLinearAdd", 8, "", Binary},
          {"com.microsoft.QLinearAveragePool", 5,
           "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", Pool},
          {"com.microsoft.QLinearConcat", kAnyCount, "axis", Concat},
          {"com.microsoft.QLinearGlobalAveragePool", 5, "channels_last", Pool},
          {"com.microsoft.QLinearLeakyRelu", 5, "alpha", Unary},
          {"com.microsoft.QLinearMul", 8, "", Binary},
          {"com.microsoft.QLinearSigmoid", 5, "", Unary},
          {"com.microsoft.QLinearSoftmax", 5, "axis opset", Softmax},
          {"com.microsoft.QLinearWhere", 9, "", Where}};
}

}  // namespace dnnl_ops::io::onnx
