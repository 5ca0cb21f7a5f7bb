#include "io/onnx/lower_blocks.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// A scale or zero point in float32, shaped so that it broadcasts over the data.
Value* Spread(const Lowering& l, size_t input) {
  const SizeList& data = l.Input(0)->shape;
  Value* value = l.program.Cast(l.Input(input), kFloat32);
  const int64_t block = l.Int("block_size", 0);
  if (block == 0 && value->size() == 1) return l.program.Reshape(value, {});
  const int axis = l.Axis("axis", 1, data.ndim());
  if (block == 0) {
    SizeList along(data.ndim() - axis, 1);
    along[0] = data[axis];
    return l.program.Reshape(value, along);
  }
  Require(block > 0, "block_size must not be negative");
  SizeList blocks = data;
  blocks[axis] = data[axis] / block + Min(data[axis] % block, 1);
  Require(value->shape == blocks, "for blocks of ", block, " in data ", data,
          ", the scale and zero point must have shape ", blocks, ", not ", value->shape);
  Value* block_of =
      l.Add("broadcast_div", {l.Positions(0, data[axis]), l.program.Integers({}, {block})});
  return l.Add("take", {value, block_of}, TakeParam{axis});
}

// Rounds, adds the zero point unless it is null, and saturates.
Value* Quantized(const Lowering& l, Value* x, Value* zero_point, int dtype) {
  if (!IsFloat8(dtype)) x = l.Rounded(x);
  if (zero_point != nullptr) x = l.Add("broadcast_add", {x, zero_point});
  return l.Add("Cast", {x}, CastParam{dtype, l.Flag("saturate", true)});
}

// For blocks and float8, which our operators lack.
Value* LinearByArithmetic(const Lowering& l, int output_type) {
  Value* x = l.program.Cast(l.Input(0), kFloat32);
  Value* zero_point = l.Optional(2) != nullptr ? Spread(l, 2) : nullptr;
  if (l.node.op == "QuantizeLinear")
    return Quantized(l, l.Add("broadcast_div", {x, Spread(l, 1)}), zero_point, output_type);
  if (zero_point != nullptr) x = l.Add("broadcast_sub", {x, zero_point});
  return l.program.Cast(l.Add("broadcast_mul", {x, Spread(l, 1)}), output_type);
}

int OutputTypeOf(const Lowering& l) {
  if (const int64_t type = l.Int("output_dtype", 0); type != 0) return TypeFlagOfOnnx(type);
  if (l.node.op == "DequantizeLinear") return l.Input(1)->dtype;
  return l.Optional(2) != nullptr ? l.Input(2)->dtype : kUint8;
}

// QuantizeLinear and DequantizeLinear, which have ONNX's names and inputs.
Values Linear(const Lowering& l) {
  const int output_type = OutputTypeOf(l);
  if (Value* matrix = DequantizedMatrix(l, output_type)) return {matrix};
  if (l.Int("block_size", 0) != 0 || IsFloat8(l.Input(0)->dtype) || IsFloat8(output_type))
    return {LinearByArithmetic(l, output_type)};
  Values arguments{l.Input(0), l.Input(1)};
  if (l.Optional(2) != nullptr) arguments.push_back(l.Input(2));
  const int axis = l.SmallInt("axis", 1);
  const std::optional<int> out_type =
      l.Flag("output_dtype") ? std::optional(output_type) : std::nullopt;
  return {l.node.op == "QuantizeLinear"
              ? l.Add("QuantizeLinear", arguments, QuantizeLinearParam{axis, out_type})
              : l.Add("DequantizeLinear", arguments, DequantizeLinearParam{axis, out_type})};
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

template <typename Param>
Value* AddLayer(const Lowering& l, const char* op, const Operands& operands, Param param) {
  Values arguments{operands.data, operands.weight};
  if (l.Optional(8) != nullptr) arguments.push_back(l.Input(8));
  param.no_bias = arguments.size() == 2;
  param.out_type = operands.output_type;
  arguments.insert(arguments.end(), operands.rest.begin(), operands.rest.end());
  return l.Add(op, arguments, param);
}

Values Convolution(const Lowering& l) {
  const Operands operands = OperandsOf(l);
  return {AddLayer(l, "QuantizedConvolution", operands,
                   QuantizedConvolutionParam{ConvolutionOf(l, operands.weight), {}})};
}

// For a B with leading axes. Sums of 8-bit products are exact in float64.
Value* BatchedProduct(const Lowering& l, const Operands& operands) {
  for (const Value* operand : {operands.data, operands.weight}) {
    Require(operand->rank() >= 2 && (operand->dtype == kInt8 || operand->dtype == kUint8),
            "both operands must be int8 or uint8, with one axis or more");
  }
  const auto wide = [&](Value* value) { return l.program.Cast(value, kFloat64); };
  // A vector of A's parameters has one for each row.
  const auto by_row = [&](Value* value) {
    return wide(value->rank() == 1 ? l.program.Reshape(value, {value->shape[0], 1}) : value);
  };
  const Values& rest = operands.rest;
  Value* sums = l.Add("matmul", {l.Add("broadcast_sub", {wide(operands.data), by_row(rest[0])}),
                                 l.Add("broadcast_sub", {wide(operands.weight), wide(rest[1])})});
  if (l.node.op == "MatMulInteger") return l.program.Cast(sums, kInt32);
  Value* scale = l.Add("broadcast_div",
                       {l.Add("broadcast_mul", {by_row(rest[2]), wide(rest[3])}), wide(rest[4])});
  return Quantized(l, l.Add("broadcast_mul", {sums, scale}), wide(rest[5]), operands.output_type);
}

Value* Product(const Lowering& l, Operands operands) {
  if (operands.weight->rank() != 2) return BatchedProduct(l, operands);
  operands.weight = l.program.Transpose(operands.weight, {1, 0});
  return AddLayer(l, "QuantizedFullyConnected", operands,
                  QuantizedFullyConnectedParam{LastAxisLayer(operands.weight), {}});
}

// A vector A is a row and a vector B a column, whose added axis the result lacks.
Values MatMul(const Lowering& l) {
  Operands operands = OperandsOf(l);
  const bool is_row = operands.data->rank() == 1;
  const bool is_column = operands.weight->rank() == 1;
  if (is_row) operands.data = l.program.Reshape(operands.data, {1, operands.data->size()});
  if (is_column) operands.weight = l.program.Reshape(operands.weight, {operands.weight->size(), 1});
  Value* y = Product(l, operands);
  SizeList shape = y->shape;
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return {l.program.Reshape(y, shape)};
}

}  // namespace

LoweringRules QuantizationRules() {
  constexpr const char* kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {{"ConvInteger", 4, kWindow, Convolution},
          {"DequantizeLinear", 3, "axis block_size output_dtype=type", Linear},
          {"DynamicQuantizeLinear", 1, "",
           [](const Lowering& l) {
             return l.AddAll("DynamicQuantizeLinear", {l.Input(0)}, DynamicQuantizeLinearParam());
           }},
          {"MatMulInteger", 4, "", MatMul},
          {"QLinearConv", 9, kWindow, Convolution},
          {"QLinearMatMul", 8, "", MatMul},
          {"QuantizeLinear", 3, "axis block_size output_dtype=type saturate", Linear}};
}

}  // namespace dnnl_ops::io::onnx
