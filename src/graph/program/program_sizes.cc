// A program's shapes, and its small arrays that follow from them, as formulas of the size table.
#include <algorithm>
#include <utility>

#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/ops/indexing.h"
#include "dnnl_ops/registry.h"
#include "graph/program/program.h"
#include "operator/call.h"

namespace dnnl_ops::graph {
namespace {

// Every run reads such an input again.
constexpr size_t kMostInputElements = 1 << 14;

bool IsSmall(const Value* value) {
  return value->shape.is_fixed() && value->shape.Example().Size() <= Program::kMostSizedElements;
}

// Runs a node's operator on the elements of all its inputs, and gives those of one output.
class ElementsCall {
 public:
  ElementsCall(const Node& node, int output, const OpContext& context)
      : attrs_(node.attrs()), context_(context), input_count_(node.inputs.size()), output_(output) {
    for (const Values* side : {&node.inputs, &node.outputs}) {
      for (const Value* value : *side) forms_.emplace_back(value->shape.Example(), value->dtype);
    }
  }
  // A copy makes arrays of its own.
  ElementsCall(const ElementsCall& other)
      : attrs_(other.attrs_),
        context_(other.context_),
        forms_(other.forms_),
        input_count_(other.input_count_),
        output_(other.output_) {}
  ElementsCall& operator=(const ElementsCall&) = delete;

  void operator()(const dim_t* numbers, std::vector<dim_t>* results) {
    while (arrays_.size() < forms_.size())
      arrays_.emplace_back(forms_[arrays_.size()].first, forms_[arrays_.size()].second);
    requests_.resize(forms_.size() - input_count_, kWriteTo);
    for (size_t i = 0; i < input_count_; ++i) numbers = SetElements(arrays_[i], numbers);
    RunOperator(*attrs_.op, attrs_, context_, {arrays_.data(), input_count_}, requests_,
                {&arrays_[input_count_], requests_.size()});
    AppendElements(arrays_[input_count_ + output_], results);
  }

 private:
  NodeAttrs attrs_;
  OpContext context_;
  // The inputs, and then the outputs.
  std::vector<std::pair<TShape, int>> forms_;
  size_t input_count_;
  size_t output_;
  std::vector<NDArray> arrays_;
  std::vector<OpReqType> requests_;
};

Formula ElementsFormula(const Node& node, const Value& output, const OpContext& context) {
  Formula formula{"elements " + KeyOf(node.attrs(), {}), nullptr, true, IsFloat(output.dtype)};
  SizeTable::AppendKey(NumbersIn(node.computed()), &formula.key);
  AppendBytes(output.index, &formula.key);
  for (const Value* input : node.inputs) {
    SizeTable::AppendKey(input->shape, &formula.key);
    AppendBytes(input->dtype, &formula.key);
  }
  formula.compute = ElementsCall(node, output.index, context);
  return formula;
}

}  // namespace

std::vector<SizeList> OutputShapesOf(const Node& node, const std::vector<TShape>& examples) {
  SizeList arguments = NumbersIn(node.computed());
  std::vector<int> ranks;
  for (const Value* input : node.inputs) {
    ranks.push_back(input->rank());
    arguments.insert(arguments.end(), input->shape.begin(), input->shape.end());
  }
  if (arguments.is_fixed() || node.op() == &kSizeArrayOp) return {examples.begin(), examples.end()};

  Formula rule{"shapes " + KeyOf(node.example_attrs(), node.computed()), nullptr};
  for (const int rank : ranks) AppendBytes(rank, &rule.key);
  rule.compute = [attrs = ChangingAttrs(node.example_attrs(), node.computed()), ranks,
                  inputs = std::vector<TShape>(), outputs = std::vector<TShape>()](
                     const dim_t* numbers, std::vector<dim_t>* results) mutable {
    numbers = attrs.Set(numbers);
    inputs.clear();
    for (const int rank : ranks) {
      inputs.emplace_back(numbers, numbers + rank);
      numbers += rank;
    }
    InferShapeInto(attrs.get(), &inputs, &outputs);
    for (const TShape& shape : outputs) results->insert(results->end(), shape.begin(), shape.end());
  };
  const SizeList sizes = SizeTable::Apply(rule, arguments);
  std::vector<SizeList> shapes;
  auto next = sizes.begin();
  for (const TShape& example : examples) {
    shapes.emplace_back(next, next + example.ndim());
    next += example.ndim();
  }
  return shapes;
}

Values Program::AsSizes(const Node& node) {
  const auto is_known = [](const Value* input) {
    return (input->elements || input->is_constant) && IsSmall(input);
  };
  const auto varies = [](const Value* input) { return input->elements.has_value(); };
  if (std::none_of(node.inputs.begin(), node.inputs.end(), varies) ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_known) ||
      !std::all_of(node.outputs.begin(), node.outputs.end(), IsSmall) ||
      !node.has_fixed_attributes() || node.modified_inputs != 0 ||
      node.traits().draws_random_numbers(node.attrs(), options_.is_train))
    return {};
  SizeList arguments;
  for (Value* input : node.inputs) {
    const SizeList elements = ElementsOf(input);
    arguments.insert(arguments.end(), elements.begin(), elements.end());
  }
  Values results;
  for (const Value* output : node.outputs) {
    results.push_back(ArrayOfSizes(
        output->shape.Example(),
        SizeTable::Apply(ElementsFormula(node, *output, context()), arguments), output->dtype));
  }
  return results;
}

Value* Program::ArrayOfSizes(const TShape& shape, const SizeList& elements, int dtype) {
  if (elements.is_fixed()) {
    std::vector<dim_t> numbers;
    for (const Size& element : elements) numbers.push_back(element.example());
    return Literal(ArrayOfElements(shape, dtype, numbers.data()));
  }
  Value* array = Add(&kSizeArrayOp, {}, SizeArrayParam{shape, dtype}, {{"elements", elements}});
  array->elements = elements;
  return array;
}

Value* Program::Leading(Value* value, int axis, Value* count) {
  if (count->is_constant || count->elements) {
    return Add(Ops().slice_axis, {value}, SliceAxisParam{axis, 0, 0, true},
               {{"end", SizesOf(count)}});
  }
  Value* leading = NewValue(value->shape, value->dtype);
  leading->part = {value, axis, count};
  return leading;
}

SizeList Program::ElementsOf(Value* value) {
  if (value->elements) return *value->elements;
  if (value->is_constant) {
    std::vector<dim_t> numbers;
    AppendElements(Evaluate(value), &numbers);
    return numbers;
  }
  if (value->producer != nullptr || value->part || value->is_modified) throw NeedsData();
  Require(value->shape.Pin().Size() <= kMostInputElements, "a size or an attribute depends on '",
          value->name, "' ", value->shape, ", which may have at most ", kMostInputElements,
          " elements");
  const SizeList elements = sizes_.ElementsOfInput(value->index, examples_[value->index]);
  // A state has other values by the time that a later node reads it.
  if (!options_.is_train) value->elements = elements;
  return elements;
}

SizeList Program::SizesOf(Value* value) {
  SizeList elements = ElementsOf(value);
  return IsFloat(value->dtype)
             ? ElementsOf(Cast(ArrayOfSizes(value->shape.Example(), elements, kFloat64), kInt64))
             : elements;
}

SizeList Program::RealsOf(Value* value) {
  SizeList elements = ElementsOf(value);
  return IsFloat(value->dtype)
             ? elements
             : ElementsOf(Cast(ArrayOfSizes(value->shape.Example(), elements), kFloat64));
}

std::vector<int64_t> Program::IntegersOf(Value* value) {
  std::vector<int64_t> integers;
  for (const Size& size : SizesOf(value)) integers.push_back(size.Pin());
  return integers;
}

std::vector<double> Program::NumbersOf(Value* value) {
  std::vector<double> numbers;
  if (value->is_constant) {
    numbers.resize(value->shape.Example().Size());
    Evaluate(value).AsType(kFloat64).SyncCopyToCPU(numbers.data(), numbers.size());
  } else {
    for (const Size& real : RealsOf(value)) numbers.push_back(RealOf(real.Pin()));
  }
  return numbers;
}

}  // namespace dnnl_ops::graph
