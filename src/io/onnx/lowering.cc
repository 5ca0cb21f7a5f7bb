#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// No list of sizes, axes or bounds is longer than one of split sizes.
constexpr dim_t kLongestList = 1 << 14;

}  // namespace

Value* Lowering::Input(size_t index) const {
  Require(Optional(index) != nullptr, "its input ", index, " is missing");
  return inputs[index];
}

std::optional<SizeList> Lowering::SizesFrom(const char* name, size_t input) const {
  if (Has(name)) return Ints(name);
  if (Optional(input) == nullptr) return std::nullopt;
  Require(inputs[input]->size() <= kLongestList, "its ", name, " has shape ", inputs[input]->shape,
          ", but must be a short list");
  return program.SizesOf(inputs[input]);
}

std::optional<Integers> Lowering::IntsFrom(const char* name, size_t input) const {
  const std::optional<SizeList> sizes = SizesFrom(name, input);
  if (!sizes) return std::nullopt;
  Integers integers;
  for (const Size& size : *sizes) integers.push_back(size.Pin());
  return integers;
}

std::optional<double> Lowering::FloatFrom(const char* name, size_t input) const {
  if (Has(name)) return Float(name, 0);
  if (Optional(input) == nullptr) return std::nullopt;
  Require(inputs[input]->size() == 1, "its ", name, " has shape ", inputs[input]->shape,
          ", but must be one number");
  return program.NumbersOf(inputs[input])[0];
}

std::optional<std::string> Lowering::NumberTextFrom(const char* name, size_t input) const {
  const std::optional<double> number = FloatFrom(name, input);
  if (!number) return std::nullopt;
  return !Has(name) && inputs[input]->dtype == kInt64
             ? std::to_string(program.IntegersOf(inputs[input])[0])
             : ExactText(*number);
}

Value* Lowering::Scaled(Value* value, double factor) const {
  return factor == 1 ? value : Add("broadcast_mul", {value, Scalar(factor, value->dtype)});
}

Value* Lowering::Rounded(Value* value) const {
  UnaryParam param;
  param.ties_to_even = true;
  return Add("round", {value}, param);
}

Value* Lowering::Positions(const Size& first, const Size& count) const {
  RangeParam range;
  range.dtype = kInt64;
  return Add("_arange", {}, range, {{"start", {first}}, {"stop", {first + count}}});
}

Value* Lowering::Concat(const Values& parts, int axis) const {
  return Add("Concat", parts, ConcatParam{static_cast<int>(parts.size()), axis});
}

Values LowerAs(const Lowering& l, const std::string& op, const Values& inputs,
               Attributes attributes, int64_t opset) {
  const OnnxNode node{op, l.node.name, {}, l.node.outputs, std::move(attributes)};
  const LoweringRule* rule = FindLowering(op);
  Require(rule != nullptr && rule->lower != nullptr, "the operator ", op, " is not supported");
  return rule->lower(Lowering(l.program, NodeReader(node, opset), inputs));
}

SoftmaxParam SoftmaxAlong(int axis) {
  SoftmaxParam param;
  param.axis = axis;
  return param;
}

ReduceParam ReductionFor(const char* op) {
  return std::any_cast<ReduceParam>(DefaultAttributes(FindOperator(op)));
}

std::string TupleText(const Integers& integers) {
  std::string text;
  for (const int64_t integer : integers) text += std::to_string(integer) + ",";
  return "(" + text + ")";
}

}  // namespace dnnl_ops::io::onnx
