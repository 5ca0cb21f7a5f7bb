#include "io/onnx/four_bits.h"

#include <algorithm>

#include "base/text.h"
#include "graph/passes/block_weights.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

constexpr const char* kGatherBlocks = "com.microsoft.GatherBlockQuantized";

bool IsAmong(const std::string& op, std::string_view spaced_names) {
  const std::vector<std::string_view> names = Split(spaced_names, ' ');
  return std::find(names.begin(), names.end(), op) != names.end();
}

// Keeps the low bits of bytes. It ends as an initializer does, by which products know the width.
Value* Truncated(const Lowering& l, Value* bytes) {
  Value* packed = graph::PackBits(l.program, l.program.Reshape(bytes, {bytes->size(), 1}), 4);
  return l.program.Reshape(
      graph::UnpackBits(l.program, packed, 4, 1, TypeFlagOfOnnx(l.Int(kFourBitType))),
      bytes->shape);
}

Values Cast(const Lowering& l) {
  Value* x = l.Input(0);
  if (IsFloat(x->dtype)) x = l.program.Cast(l.Rounded(l.Widened(x)), kInt64);
  return {Truncated(l, l.program.Cast(x, kUint8))};
}

// It has saturated to 8 bits.
Values Quantize(const Lowering& l) {
  Value* y = FindLowering(l.node.op)->lower(l)[0];
  const double least = y->dtype == kInt8 ? -8 : 0;
  y = l.Add("broadcast_maximum", {y, l.Scalar(least, y->dtype)});
  return {Truncated(l, l.Add("broadcast_minimum", {y, l.Scalar(least + 15, y->dtype)}))};
}

constexpr LoweringRule kCast{"Cast", 2, "", Cast};
constexpr LoweringRule kQuantize{"QuantizeLinear", 3, "", Quantize};

}  // namespace

bool MakesFourBits(const std::string& op) { return op == "Cast" || op == "QuantizeLinear"; }

void FourBitValues::Note(size_t value, int64_t onnx_type) {
  if (HasFourBits(onnx_type)) types_[value] = onnx_type;
}

int64_t FourBitValues::TypeOf(size_t value) const {
  const auto found = types_.find(value);
  return found != types_.end() ? found->second : 0;
}

size_t FourBitValues::AddConstant(graph::Source& source, size_t block, const std::string& name,
                                  const Tensor& tensor) {
  const size_t stored = source.AddConstant(name, tensor.array);
  if (!HasFourBits(tensor.onnx_type)) return stored;
  graph::Definition unpack{name, 1, 0, {}, {stored}};
  unpack.expand = [shape = tensor.shape, dtype = TypeFlagOfOnnx(tensor.onnx_type)](
                      graph::Program& program, const Values& inputs) {
    const auto count = static_cast<dim_t>(shape.Size());
    return Values{program.Reshape(graph::UnpackBits(program, inputs[0], 4, count, dtype), shape)};
  };
  const size_t value = source.AddNode(std::move(unpack), block);
  Note(value, tensor.onnx_type);
  return value;
}

FourBitValues::Lowered FourBitValues::Prepare(const std::shared_ptr<const OnnxNode>& node,
                                              const std::vector<size_t>& arguments) const {
  const std::string& op = node->op;
  const NodeReader reader(*node, 0);
  const auto type_of = [&](size_t input) {
    return input < arguments.size() ? TypeOf(arguments[input]) : 0;
  };
  const auto annotated = [&](int64_t type) {
    auto copy = std::make_shared<OnnxNode>(*node);
    copy->attributes[kFourBitType].integers = {type};
    return copy;
  };
  const LoweringRule* rule = FindLowering(op);
  if (op == "Cast" || op == "CastLike") {
    const bool names_type = reader.Has("to") && !reader.Get("to").integers.empty();
    const int64_t type = names_type ? reader.Int("to") : type_of(1);
    return HasFourBits(type) ? Lowered{annotated(type), &kCast, type} : Lowered{node, rule, 0};
  }
  if (op == "QuantizeLinear") {
    const int64_t type = reader.Flag("output_dtype") ? reader.Int("output_dtype") : type_of(2);
    return HasFourBits(type) ? Lowered{annotated(type), &kQuantize, type} : Lowered{node, rule, 0};
  }
  if (op == kGatherBlocks) return {type_of(0) != 0 ? annotated(type_of(0)) : node, rule, 0};

  const auto has_four_bits = [&](size_t value) { return TypeOf(value) != 0; };
  if (std::none_of(arguments.begin(), arguments.end(), has_four_bits) ||
      IsAmong(op, "DequantizeLinear Shape Size"))
    return {node, rule, 0};
  Require(IsAmong(op, "Concat Expand Flatten Gather Pad Reshape Slice Squeeze Transpose Unsqueeze"),
          "an input of int4 or uint4 is not supported");
  return {node, rule, type_of(0)};
}

}  // namespace dnnl_ops::io::onnx
