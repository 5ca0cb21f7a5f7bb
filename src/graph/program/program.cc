// Building and rewriting a program. Its constants are in program_constants.cc, and its sizes in
// program_sizes.cc.
#include "graph/program/program.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/registry.h"
#include "operator/lookup.h"

namespace dnnl_ops::graph {
namespace {

bool IsUsed(const Value* value) { return value->uses > 0 && value->producer != nullptr; }

Value* Current(Value* value) {
  while (value->replacement != nullptr) value = value->replacement;
  return value;
}

// Training changes a state in place, so a node that read it later might find other values.
bool ReadsAnotherState(const Node& added, const Node& replaced) {
  return std::any_of(added.inputs.begin(), added.inputs.end(), [&](const Value* input) {
    return input->is_modified &&
           std::count(replaced.inputs.begin(), replaced.inputs.end(), input) == 0;
  });
}

void SetExamples(const ComputedAttributes& computed, NodeAttrs* attrs) {
  if (computed.empty()) return;
  std::vector<dim_t> examples;
  for (const Size& number : NumbersIn(computed)) examples.push_back(number.example());
  for (const ComputedAttribute& attribute : computed) attrs->dict.erase(attribute.key);
  try {
    ChangingAttrs changing(*attrs, computed);
    changing.Set(examples.data());
    *attrs = changing.get();
  } catch (const std::runtime_error& error) {
    FailInOperator(*attrs->op, *attrs, error);
  }
}

dim_t AtLeastMinusOne(const dim_t* size) {
  Require(*size >= -1, "a new shape may have one -1, but not the size ", *size);
  return *size;
}

}  // namespace

Value* Node::InputWith(PortRole role) const {
  const Ports ports = op()->signature(attrs_).inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (ports.Role(static_cast<int>(i)) == role) return inputs[i];
  }
  return nullptr;
}

const NodeAttrs& Node::attrs() const {
  for (const Size& number : NumbersIn(computed_)) number.Pin();
  return attrs_;
}

Value* Program::NewValue(SizeList shape, int dtype) {
  Value& value = values_.emplace_back();
  value.shape = std::move(shape);
  value.dtype = dtype;
  value.name = name_;
  return &value;
}

Value* Program::AddInput(const NDArray& example) {
  Value* value = NewValue(sizes_.ShapeOfInput(inputs_.size(), example), example.dtype());
  value->index = static_cast<int>(inputs_.size());
  examples_.push_back(example);
  return inputs_.emplace_back(value);
}

void Program::AddOutput(Value* value) {
  ++value->uses;
  outputs_.push_back(value);
}

Values Program::Add(NodeAttrs attrs, const Values& inputs, ComputedAttributes computed) {
  if (attrs.name.empty()) attrs.name = name_;
  SetExamples(computed, &attrs);
  std::vector<TShape> shapes;
  std::vector<int> types;
  for (const Value* input : inputs) {
    if (input == nullptr || input->part)
      Fail(Title(*attrs.op, attrs), ": input ", types.size(), " is missing");
    shapes.push_back(input->shape.Example());
    types.push_back(input->dtype);
  }
  const std::vector<int> output_types = InferTypeGiven(attrs, shapes, &types);
  const std::vector<TShape> examples = InferShape(attrs, &shapes);
  if (attrs.op == Ops().shape_array) return {ArrayOfSizes(examples[0], inputs[0]->shape)};

  Node& node = nodes_.emplace_back(std::move(attrs), std::move(computed));
  for (Value* input : inputs)
    node.inputs.push_back(node.traits().reads_only_shapes ? Placeholder(*input) : input);
  const Signature signature = node.op()->signature(node.example_attrs());
  if (signature.modifies_in_inference && !options_.is_train) {
    Fail(Title(*node.op(), node.example_attrs()),
         ": it changes its states, so the graph must be compiled with is_train");
  }
  if (options_.is_train) node.modified_inputs = signature.modified_inputs;
  for (size_t i = 0; i < inputs.size() && i < 32; ++i) {
    if ((node.modified_inputs >> i & 1) == 0) continue;
    Require(inputs[i]->producer == nullptr && !inputs[i]->is_constant,
            Title(*node.op(), node.example_attrs()), ": training may change ",
            ListInputs(node.example_attrs())[i], ", so it must be an input of the graph");
    inputs[i]->is_modified = true;
  }
  for (SizeList& shape : OutputShapesOf(node, examples)) {
    Value* output = NewValue(std::move(shape), output_types[node.outputs.size()]);
    output->name = node.name();
    output->producer = &node;
    output->index = static_cast<int>(node.outputs.size());
    node.outputs.push_back(output);
  }
  if (Values sizes = AsSizes(node); !sizes.empty()) return sizes;
  for (Value* input : node.inputs) ++input->uses;
  MarkConstant(node);
  order_.push_back(&node);
  return node.outputs;
}

Value* Program::Add(const Op* op, const Values& inputs, std::any param,
                    ComputedAttributes computed) {
  return Add(TypedAttrs(op, std::move(param)), inputs, std::move(computed))[0];
}

Value* Program::AddLike(const Node& node, const Values& inputs) {
  return Add(node.example_attrs(), inputs, node.computed())[0];
}

Value* Program::Reshape(Value* value, const SizeList& shape) {
  if (Matches(shape, value->shape)) return value;
  ReshapeParam param;
  param.allow_zero = true;
  // Below -1 the operator has codes of its own.
  SizeList checked = shape;
  for (Size& size : checked) size = Compute(AtLeastMinusOne, {size});
  return Add(Ops().reshape, {value}, param, {{"shape", checked}});
}

Value* Program::BroadcastTo(Value* value, const SizeList& shape) {
  if (Matches(shape, value->shape)) return value;
  return Add(Ops().broadcast_to, {value}, BroadcastToParam{{}, true}, {{"shape", shape}});
}

Value* Program::Transpose(Value* value, const TShape& axes) {
  TShape unmoved(value->rank(), 0);
  std::iota(unmoved.begin(), unmoved.end(), 0);
  if (axes == unmoved) return value;
  return Add(Ops().transpose, {value}, TransposeParam{axes});
}

Value* Program::Cast(Value* value, int dtype) {
  return dtype == value->dtype ? value : Add(Ops().cast, {value}, CastParam{dtype});
}

void Program::RemoveIfUnused(Node* node) {
  for (std::vector<Node*> pending{node}; !pending.empty();) {
    node = pending.back();
    pending.pop_back();
    if (node == nullptr || node->is_dead || node->modified_inputs != 0 ||
        std::any_of(node->outputs.begin(), node->outputs.end(), IsUsed))
      continue;
    node->is_dead = true;
    for (Value* input : node->inputs) {
      input = Current(input);
      if (--input->uses == 0) pending.push_back(input->producer);
    }
  }
}

void Program::RemoveDeadNodes() {
  for (Node* node : order_) RemoveIfUnused(node);
  order_.erase(
      std::remove_if(order_.begin(), order_.end(), [](const Node* node) { return node->is_dead; }),
      order_.end());
}

void Program::Detach(Value* value) {
  Evaluate(value);
  RemoveIfUnused(std::exchange(value->producer, nullptr));
}

void Program::Rewrite(const Rule& rule) {
  for (Node* node : std::exchange(order_, {})) {
    if (node->is_dead) continue;
    for (Value*& input : node->inputs) input = Current(input);
    Value* old = node->outputs[0];
    const size_t added_from = order_.size();
    name_ = node->name();
    const bool replaceable = !old->is_constant && node->modified_inputs == 0 &&
                             std::none_of(node->outputs.begin() + 1, node->outputs.end(), IsUsed);
    Value* replacement = replaceable ? rule(*node) : nullptr;
    for (size_t i = added_from; i < order_.size(); ++i) {
      if (ReadsAnotherState(*order_[i], *node)) replacement = nullptr;
    }
    if (replacement != nullptr) {
      Require(Matches(replacement->shape, old->shape) && replacement->dtype == old->dtype,
              "a pass changed the shape or type of '", old->name, "'");
      old->replacement = replacement;
      replacement->uses += std::exchange(old->uses, 0);
    }
    order_.push_back(node);
    for (size_t i = added_from; i < order_.size(); ++i) RemoveIfUnused(order_[i]);
  }
  for (Value*& output : outputs_) output = Current(output);
  RemoveDeadNodes();
}

}  // namespace dnnl_ops::graph
