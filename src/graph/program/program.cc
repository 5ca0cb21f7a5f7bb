// Building and rewriting a program. Its constants are in program_constants.cc.
#include "graph/program/program.h"

#include <algorithm>
#include <numeric>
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

}  // namespace

Value* Node::InputWith(PortRole role) const {
  const Ports ports = attrs.op->signature(attrs).inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (ports.Role(static_cast<int>(i)) == role) return inputs[i];
  }
  return nullptr;
}

Value* Program::NewValue(const TShape& shape, int dtype) {
  Value& value = values_.emplace_back();
  value.shape = shape;
  value.dtype = dtype;
  value.name = name_;
  return &value;
}

Value* Program::AddInput(const TShape& shape, int dtype) {
  Value* value = NewValue(shape, dtype);
  value->index = static_cast<int>(inputs_.size());
  return inputs_.emplace_back(value);
}

void Program::AddOutput(Value* value) {
  ++value->uses;
  outputs_.push_back(value);
}

Values Program::Add(NodeAttrs attrs, const Values& inputs) {
  if (attrs.name.empty()) attrs.name = name_;
  std::vector<TShape> shapes;
  std::vector<int> types;
  for (const Value* input : inputs) {
    Require(input != nullptr, Title(*attrs.op, attrs), ": input ", types.size(), " is missing");
    shapes.push_back(input->shape);
    types.push_back(input->dtype);
  }
  const std::vector<int> output_types = InferTypeGiven(attrs, shapes, &types);
  const std::vector<TShape> output_shapes = InferShape(attrs, &shapes);

  Node& node = nodes_.emplace_back(Node{std::move(attrs), inputs, {}});
  if (node.traits().reads_only_shapes) {
    for (Value*& input : node.inputs) input = Placeholder(*input);
  }
  if (options_.is_train)
    node.modified_inputs = node.attrs.op->signature(node.attrs).modified_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ++node.inputs[i]->uses;
    if (i >= 32 || (node.modified_inputs >> i & 1) == 0) continue;
    Require(inputs[i]->producer == nullptr && !inputs[i]->is_constant,
            Title(*node.attrs.op, node.attrs), ": training may change ", ListInputs(node.attrs)[i],
            ", so it must be an input of the graph");
    inputs[i]->is_modified = true;
  }
  for (size_t i = 0; i < output_shapes.size(); ++i) {
    Value* output = node.outputs.emplace_back(NewValue(output_shapes[i], output_types[i]));
    output->name = node.attrs.name;
    output->producer = &node;
    output->index = static_cast<int>(i);
  }
  MarkConstant(node);
  order_.push_back(&node);
  return node.outputs;
}

Value* Program::Add(const Op* op, const Values& inputs, std::any param) {
  return Add(TypedAttrs(op, std::move(param)), inputs)[0];
}

Value* Program::Reshape(Value* value, const TShape& shape) {
  if (shape == value->shape) return value;
  ReshapeParam param;
  param.shape = shape;
  param.allow_zero = true;
  return Add(Ops().reshape, {value}, param);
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
    name_ = node->attrs.name;
    const bool replaceable = !old->is_constant && node->modified_inputs == 0 &&
                             std::none_of(node->outputs.begin() + 1, node->outputs.end(), IsUsed);
    Value* replacement = replaceable ? rule(*node) : nullptr;
    for (size_t i = added_from; i < order_.size(); ++i) {
      if (ReadsAnotherState(*order_[i], *node)) replacement = nullptr;
    }
    if (replacement != nullptr) {
      Require(replacement->shape == old->shape && replacement->dtype == old->dtype,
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
