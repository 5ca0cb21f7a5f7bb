#include "io/onnx/lowering.h"

#include <memory>
#include <unordered_map>

#include "base/lasting.h"

namespace dnnl_ops::io::onnx {
namespace {

// No list of sizes, axes or bounds is longer than one of split sizes.
constexpr size_t kLongestList = 1 << 14;

template <typename T>
const T& Single(const std::vector<T>& values, const char* name, const char* kind) {
  Require(values.size() == 1, "its ", name, " must be one ", kind);
  return values[0];
}

}  // namespace

Value* Lowering::Input(size_t index) const {
  Require(Optional(index) != nullptr, "its input ", index, " is missing");
  return inputs[index];
}

const Attribute& Lowering::Get(const char* name) const {
  Require(Has(name), "its attribute ", name, " is missing");
  return node.attributes.at(name);
}

int64_t Lowering::Int(const char* name, std::optional<int64_t> usual) const {
  return !Has(name) && usual ? *usual : Single(Get(name).integers, name, "integer");
}
int Lowering::SmallInt(const char* name, std::optional<int64_t> usual) const {
  return Narrowed(Int(name, usual), name);
}
double Lowering::Float(const char* name, double usual) const {
  return Has(name) ? Single(Get(name).floats, name, "float") : usual;
}
std::string Lowering::Text(const char* name, const char* usual) const {
  return Has(name) ? Single(Get(name).texts, name, "string") : usual;
}
int Lowering::Axis(const char* name, std::optional<int64_t> usual, int rank) const {
  return CheckedOnnxAxis(Int(name, usual), rank);
}

std::optional<Integers> Lowering::IntsFrom(const char* name, size_t input) const {
  if (Has(name)) return Ints(name);
  if (Optional(input) == nullptr) return std::nullopt;
  Require(inputs[input]->size() <= kLongestList, "its ", name, " has shape ", inputs[input]->shape,
          ", but must be a short list");
  return program.IntegersOf(inputs[input]);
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

Value* Lowering::Positions(dim_t first, dim_t count) const {
  RangeParam range;
  range.start = static_cast<double>(first);
  range.stop = static_cast<double>(first + count);
  range.dtype = kInt64;
  return Add("_arange", {}, range);
}

Value* Lowering::Concat(const Values& parts, int axis) const {
  return Add("Concat", parts, ConcatParam{static_cast<int>(parts.size()), axis});
}

int CheckedOnnxAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int Narrowed(int64_t number, const char* name) {
  Require(number >= INT32_MIN && number <= INT32_MAX, "its ", name,
          " must be a 32-bit integer, not ", number);
  return static_cast<int>(number);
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

void LoweringRule::Check(OnnxNode& node) const {
  Require(node.inputs.size() <= most_inputs, "it has ", node.inputs.size(),
          " inputs, but takes at most ", most_inputs);
  // The first opsets have a hint for memory planners on most operators.
  const std::string known = StrCat(" ", attributes, " consumed_inputs ");
  for (const auto& [name, attribute] : node.attributes) {
    Require(known.find(" " + name + " ") != std::string::npos, "its attribute '", name,
            "' is not supported");
  }
  if (node.op == "Split" && node.attributes.count("num_outputs") == 0)
    node.attributes["num_outputs"].integers = {static_cast<int64_t>(node.outputs.size())};
}

const LoweringRule* FindLowering(const std::string& op) {
  using Table = std::unordered_map<std::string, LoweringRule>;
  const Table& table = Lasting([] {
    auto all = std::make_unique<Table>();
    for (const auto family : {ElementwiseRules, LayerRules, NormalizationRules, QuantizationRules,
                              ReductionRules, ResizeRules, SequenceRules, ShapeRules}) {
      for (const LoweringRule& rule : family()) all->emplace(rule.op, rule);
    }
    return all;
  });
  const auto found = table.find(op);
  return found != table.end() ? &found->second : nullptr;
}

}  // namespace dnnl_ops::io::onnx
