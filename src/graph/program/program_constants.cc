// Which values of a program are constant, and their computation on demand.
#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "dnnl_ops/registry.h"
#include "dnnl_ops/settings.h"
#include "graph/program/program.h"
#include "graph/program/size_limit.h"
#include "graph/program/views.h"
#include "ndarray/array.h"

namespace dnnl_ops::graph {
namespace {

constexpr size_t kLongestRecipe = 4096;
// Intermediate constants up to this size stay with the program, since shapes are asked for often.
constexpr size_t kSmallConstant = 4096;

std::string RecipeOf(const Node& node, const CompileOptions& options) {
  const bool strict = options.math_mode.value_or(GetMathMode()) == MathMode::kStrict;
  std::string recipe =
      StrCat(node.attrs.op->name, options.is_train ? " training" : "", strict ? " strict" : "");
  const AttributeTexts texts = TextsOf(node.attrs);
  for (const auto& [key, text] : std::map(texts.begin(), texts.end()))
    recipe += StrCat(" ", key, "=", text.size(), ":", text);
  for (const Value* input : node.inputs) {
    if (input->recipe.empty()) return "";
    recipe += StrCat(" ", input->recipe.size(), ":", input->recipe);
  }
  return recipe.size() <= kLongestRecipe ? recipe : "";
}

[[noreturn]] void AskForInputs(Value* value, const std::string& node) {
  std::vector<int> inputs;
  std::unordered_set<Value*> seen;
  for (Values pending{value}; !pending.empty();) {
    value = pending.back();
    pending.pop_back();
    if (value->is_constant || !seen.insert(value).second) continue;
    if (value->producer == nullptr) inputs.push_back(value->index);
    if (value->producer != nullptr)
      pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
  }
  throw NeedsInputs{node, inputs};
}

bool IsViewOfAGivenArray(const Value* value) {
  for (; value->producer != nullptr; value = value->producer->inputs[0]) {
    if (!PermutationOf(*value->producer) && !KeepsPlainOrder(*value->producer)) return false;
  }
  return true;
}

std::vector<NDArray> Compute(const Node& node, const OpContext& context) {
  std::vector<NDArray> inputs;
  for (const Value* input : node.inputs) inputs.push_back(*input->array);
  // Products read transposed weights where they lie.
  if (const auto axes = PermutationOf(node)) return {inputs[0].Transpose(*axes)};
  if (KeepsPlainOrder(node) && node.outputs.size() == 1 && inputs[0].IsDefaultData())
    return {inputs[0].Reshape(node.outputs[0]->shape)};
  std::vector<NDArray> outputs;
  for (const Value* output : node.outputs) {
    CheckedBytes(output->shape, output->dtype, output->name);
    outputs.push_back(detail::ArrayBridge::Swappable(Layout::Plain(output->shape), output->dtype));
  }
  Invoke(node.attrs, context, inputs, std::vector<OpReqType>(outputs.size(), kWriteTo), outputs);
  // What was computed on the way is about to be freed.
  for (const Value* input : node.inputs) {
    if (IsViewOfAGivenArray(input)) NoteCopied(*input->array, outputs[0]);
  }
  return outputs;
}

template <typename T>
std::vector<T> ElementsAs(const NDArray& array) {
  std::vector<T> elements(array.shape().Size());
  array.AsType(TypeFlagOf<T>()).SyncCopyToCPU(elements.data(), elements.size());
  return elements;
}

template <typename T>
NDArray ArrayOf(const TShape& shape, std::vector<T> elements) {
  if (elements.size() == 1) elements.resize(shape.Size(), T{elements[0]});
  NDArray array(shape, TypeFlagOf<T>());
  array.SyncCopyFromCPU(elements.data(), elements.size());
  return array;
}

}  // namespace

Value* Program::NewConstant(const NDArray& array, std::string recipe) {
  AllowSwapping(array);
  Value* value = NewValue(array.shape(), array.dtype());
  value->is_constant = true;
  value->array = std::make_shared<const NDArray>(array);
  value->recipe = std::move(recipe);
  return value;
}

Value* Program::Weight(const NDArray& array, uint64_t id) {
  // Graphs that were given the same array share what they make of it.
  const detail::Array& inside = *detail::ArrayBridge::Find(array);
  const Storage& storage = inside.storage();
  return NewConstant(array, inside.view() != nullptr
                                ? StrCat("#", id)
                                : StrCat("@", storage.id(), ":", storage.stamp()));
}

Value* Program::Literal(const NDArray& array) {
  constexpr size_t kMostBytes = 128;
  std::string bytes(std::min(array.shape().Size() * TypeSize(array.dtype()), kMostBytes + 1), '\0');
  if (bytes.size() > kMostBytes) return NewConstant(array, "");
  array.SyncCopyToCPU(bytes.data(), array.shape().Size());
  return NewConstant(array, StrCat(array.dtype(), array.shape(), "bytes ", bytes));
}

Value* Program::Numbers(const TShape& shape, const std::vector<double>& numbers, int dtype) {
  CheckedBytes(shape, kFloat64, name_);
  const NDArray array = ArrayOf(shape, numbers).AsType(dtype);
  return numbers.size() == 1
             ? NewConstant(array, StrCat(dtype, shape, "all ", ExactText(numbers[0])))
             : Literal(array);
}

Value* Program::Integers(const TShape& shape, const std::vector<int64_t>& integers) {
  return Literal(ArrayOf(shape, integers));
}

// Zeros that take no memory.
Value* Program::Placeholder(const Value& like) {
  static int64_t zero = 0;
  return NewConstant(
      NDArray::Wrap(&zero, Layout::Strided(like.shape, TShape(like.rank(), 0)), like.dtype),
      StrCat(like.dtype, like.shape, "all 0"));
}

void Program::MarkConstant(Node& node) {
  const auto is_constant = [](const Value* value) { return value->is_constant; };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_constant) ||
      node.traits().draws_random_numbers(node.attrs, options_.is_train))
    return;
  const std::string recipe = RecipeOf(node, options_);
  for (Value* output : node.outputs) {
    output->is_constant = true;
    if (!recipe.empty()) output->recipe = StrCat(output->index, recipe);
  }
}

// Without recursion, since a file may hold a very long chain.
const NDArray& Program::Evaluate(Value* value) {
  if (!value->is_constant) AskForInputs(value, name_);
  Values intermediates;
  for (Values pending{value}; !pending.empty();) {
    Value* next = pending.back();
    if (!next->array) next->array = FindConstant(next->recipe);
    if (next->array) {
      pending.pop_back();
      continue;
    }
    const Node& node = *next->producer;
    const size_t waiting = pending.size();
    std::copy_if(node.inputs.begin(), node.inputs.end(), std::back_inserter(pending),
                 [](const Value* input) { return !input->array; });
    if (pending.size() > waiting) continue;
    const std::vector<NDArray> arrays = Compute(node, context());
    for (Value* output : node.outputs) {
      if (output->array) continue;
      output->array = ShareConstant(output->recipe, arrays[output->index]);
      if (output != value && output->size() > kSmallConstant && output->uses == 1 &&
          node.outputs.size() == 1)
        intermediates.push_back(output);
    }
  }
  for (Value* intermediate : intermediates) intermediate->array = nullptr;
  return *value->array;
}

ConstantArray Program::EvaluateIn(Value* value, const Layout& layout) {
  if (Evaluate(value).layout() == layout) return value->array;
  const std::string recipe = value->recipe.empty() ? "" : StrCat("in ", layout, value->recipe);
  const ConstantArray earlier = FindConstant(recipe);
  return earlier ? earlier : ShareConstant(recipe, value->array->Reorder(layout));
}

std::vector<double> Program::NumbersOf(Value* value) { return ElementsAs<double>(Evaluate(value)); }
std::vector<double> Program::KeptNumbersOf(Value* value) {
  std::vector<double> numbers = NumbersOf(value);
  kept_.push_back(value->array);
  return numbers;
}
std::vector<int64_t> Program::IntegersOf(Value* value) {
  return ElementsAs<int64_t>(Evaluate(value));
}

}  // namespace dnnl_ops::graph
