// Which values of a program are constant, and their computation on demand.
#include <algorithm>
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
constexpr dim_t kSmallConstant = 4096;

std::string RecipeOf(const Node& node, const CompileOptions& options) {
  const bool strict = options.math_mode.value_or(GetMathMode()) == MathMode::kStrict;
  std::string recipe = KeyOf(node.attrs(), node.computed());
  if (options.is_train) recipe += " training";
  recipe += strict ? " strict" : " fast";
  SizeTable::AppendKey(NumbersIn(node.computed()), &recipe);
  for (const Value* input : node.inputs) {
    if (input->recipe.empty()) return "";
    recipe += StrCat(" ", input->recipe.size(), ":", input->recipe);
  }
  return recipe.size() <= kLongestRecipe ? recipe : "";
}

bool IsViewOfAGivenArray(const Value* value) {
  for (; value->producer != nullptr; value = value->producer->inputs[0]) {
    if (!PermutationOf(*value->producer) && !KeepsPlainOrder(*value->producer)) return false;
  }
  return true;
}

std::vector<NDArray> ComputeNode(const Node& node, const OpContext& context) {
  std::vector<NDArray> inputs;
  for (const Value* input : node.inputs) inputs.push_back(*input->array);
  // Products read transposed weights where they lie.
  if (const auto axes = PermutationOf(node)) return {inputs[0].Transpose(*axes)};
  if (KeepsPlainOrder(node) && node.outputs.size() == 1 && inputs[0].IsDefaultData())
    return {inputs[0].Reshape(node.outputs[0]->shape.Example())};
  std::vector<NDArray> outputs;
  for (const Value* output : node.outputs) {
    CheckedBytes(output->shape.Example(), output->dtype, output->name);
    outputs.push_back(
        detail::ArrayBridge::Swappable(Layout::Plain(output->shape.Example()), output->dtype));
  }
  Invoke(node.attrs(), context, inputs, std::vector<OpReqType>(outputs.size(), kWriteTo), outputs);
  // What was computed on the way is about to be freed.
  for (const Value* input : node.inputs) {
    if (IsViewOfAGivenArray(input)) NoteCopied(*input->array, outputs[0]);
  }
  return outputs;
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
  if (!like.shape.is_fixed()) return BroadcastTo(Numbers({}, {0}, like.dtype), like.shape);
  static int64_t zero = 0;
  const Layout nowhere = Layout::Strided(like.shape.Example(), TShape(like.rank(), 0));
  return NewConstant(NDArray::Wrap(&zero, nowhere, like.dtype),
                     StrCat(like.dtype, like.shape, "all 0"));
}

void Program::MarkConstant(Node& node) {
  const auto is_constant = [](const Value* value) { return value->is_constant; };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_constant) ||
      !node.has_fixed_attributes() ||
      node.traits().draws_random_numbers(node.attrs(), options_.is_train))
    return;
  const std::string recipe = RecipeOf(node, options_);
  for (Value* output : node.outputs) {
    output->is_constant = true;
    if (!recipe.empty()) output->recipe = StrCat(output->index, recipe);
  }
}

// Without recursion, since a file may hold a very long chain.
const NDArray& Program::Evaluate(Value* value) {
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
    const std::vector<NDArray> arrays = ComputeNode(node, context());
    for (Value* output : node.outputs) {
      if (output->array) continue;
      output->array = ShareConstant(output->recipe, arrays[output->index]);
      if (output != value && output->size().example() > kSmallConstant && output->uses == 1 &&
          node.outputs.size() == 1)
        intermediates.push_back(output);
    }
  }
  for (Value* intermediate : intermediates) intermediate->array = nullptr;
  return *value->array;
}

std::vector<double> Program::KeptNumbersOf(Value* value) {
  std::vector<double> numbers = NumbersOf(value);
  kept_.push_back(value->array);
  return numbers;
}

}  // namespace dnnl_ops::graph
