// One walk forward finds the values that depend on the chosen inputs. One walk back then adds a
// backward node for each node that has such a value and that a gradient has reached.
#include "graph/gradient/backward_pass.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/registry.h"
#include "graph/gradient/rules.h"
#include "operator/op.h"

namespace dnnl_ops::graph {
namespace {

using Kind = BackwardRule::Argument::Kind;

NodeAttrs Named(NodeAttrs attrs, std::string name) {
  attrs.name = std::move(name);
  return attrs;
}

class Differentiator {
 public:
  Differentiator(const Source& forward, const BackwardTarget& target)
      : forward_(forward),
        target_(target),
        nodes_(forward.blocks[0].nodes),
        varies_(forward.value_ids.size()),
        terms_(forward.value_ids.size()) {}

  std::vector<size_t> Run(const std::vector<size_t>& outputs, const std::vector<size_t>& inputs,
                          const std::vector<size_t>& output_gradients) && {
    for (const size_t input : inputs) varies_[input] = true;
    for (const size_t node : nodes_) MarkVarying(forward_.definitions[node]);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!varies_[outputs[i]]) continue;
      terms_[outputs[i]].push_back(output_gradients.empty()
                                       ? Filled("ones_like", outputs[i])
                                       : Checked(output_gradients[i], outputs[i]));
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      // It is a copy, since the target's definitions may be these, and grow.
      const Definition definition = forward_.definitions[*node];
      Differentiate(definition);
    }
    std::vector<size_t> gradients;
    gradients.reserve(inputs.size());
    for (const size_t input : inputs) gradients.push_back(Floating(GradientOf(input), input));
    return gradients;
  }

 private:
  std::string NameOf(size_t value) const {
    return forward_.definitions[forward_.definition_of[value]].name;
  }

  // Whether a gradient must go on from this output to the node's inputs.
  bool Conducts(const Definition& node, size_t output) const {
    const auto varies = [&](size_t value) { return value != kAbsent && varies_[value]; };
    const bool inputs_vary =
        !node.reads_only_shapes && std::any_of(node.inputs.begin(), node.inputs.end(), varies);
    // A branch or a loop's body may read any value.
    if (!node.use) return inputs_vary || !node.blocks.empty();
    return (inputs_vary || VaryingAttribute(node)) && !IsPiecewiseConstant(node.use->attrs, output);
  }

  std::optional<std::string> VaryingAttribute(const Definition& node) const {
    const std::vector<std::string>& keys = node.use->computed_keys;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (varies_[node.inputs[node.inputs.size() - keys.size() + i]]) return keys[i];
    }
    return std::nullopt;
  }

  void MarkVarying(const Definition& node) {
    for (size_t i = 0; i < node.count; ++i) {
      if (Conducts(node, i)) varies_[node.first + i] = true;
    }
  }

  void Differentiate(const Definition& node) {
    std::vector<size_t> reached;
    for (size_t i = 0; i < node.count; ++i) {
      if (!terms_[node.first + i].empty() && Conducts(node, i)) reached.push_back(i);
    }
    if (reached.empty()) return;
    Require(node.use != nullptr, "node '", node.name,
            "' has no gradient: it is no registered operator, but stems from a model file or from "
            "a backward pass");
    if (const auto key = VaryingAttribute(node)) {
      Fail("node '", node.name, "' has no gradient through its attribute '", *key,
           "'; BlockGrad makes a constant of it");
    }
    const NodeAttrs& attrs = node.use->attrs;
    if (attrs.op->traits.gradient == Gradient::kPassedOn) {
      for (const size_t input : node.inputs) AddTerm(input, GradientOf(node.first));
      return;
    }
    const std::optional<BackwardRule> rule = FindBackwardRule(attrs);
    Require(rule.has_value(), "node '", node.name, "' has no gradient: ", attrs.op->name,
            " has no backward operator");
    // A loss layer takes no gradient for its first output, and starts the backward pass itself.
    for (const size_t output : reached) {
      const auto takes_it = [&](const BackwardRule::Argument& argument) {
        return argument.kind == Kind::kOutputGradient && argument.index == output;
      };
      Require(output == 0 || std::any_of(rule->arguments.begin(), rule->arguments.end(), takes_it),
              "node '", node.name, "' has no gradient through ", attrs.op->name, "'s output '",
              ListOutputs(attrs)[output], "'; BlockGrad makes a constant of it");
    }
    AddBackwardNode(node, *rule);
  }

  void AddBackwardNode(const Definition& node, const BackwardRule& rule) {
    const std::vector<std::string>& keys = node.use->computed_keys;
    const size_t input_count = node.inputs.size() - keys.size();
    std::vector<bool> wanted(input_count);
    for (const size_t input : rule.results) wanted.at(input) = varies_[node.inputs[input]];
    if (std::count(wanted.begin(), wanted.end(), true) == 0) return;

    std::vector<size_t> arguments;
    for (const auto [kind, index] : rule.arguments) {
      if (kind == Kind::kOutputGradient) {
        arguments.push_back(GradientOf(node.first + index));
      } else if (kind == Kind::kOutput) {
        arguments.push_back(target_.values_of(node.first + index));
      } else if (ReadsValuesOf(node.use->attrs, index, wanted)) {
        arguments.push_back(target_.values_of(node.inputs.at(index)));
      } else {
        arguments.push_back(target_.shape_of(node.inputs.at(index)));
      }
    }
    std::map<std::string, size_t> computed;
    for (size_t i = 0; i < keys.size(); ++i)
      computed[keys[i]] = target_.values_of(node.inputs[input_count + i]);
    size_t result = target_.source.AddOperator(rule.attrs, arguments, computed);
    for (const size_t input : rule.results) AddTerm(node.inputs[input], result++);
  }

  void AddTerm(size_t value, size_t term) {
    if (varies_[value]) terms_[value].push_back(term);
  }

  // The sum of the terms, once all of the value's readers have given theirs.
  size_t GradientOf(size_t value) {
    std::vector<size_t>& terms = terms_[value];
    if (terms.empty()) return Filled("zeros_like", value);
    if (terms.size() > 1) {
      const NodeAttrs sum = MakeAttrs("add_n", {{"num_args", StrCat(terms.size())}});
      terms = {target_.source.AddOperator(Named(sum, NameOf(value) + "_grad"), terms)};
    }
    return terms[0];
  }

  size_t Filled(const char* op, size_t like) {
    return target_.source.AddOperator(Named(MakeAttrs(op), NameOf(like) + "_grad"),
                                      {target_.shape_of(like)});
  }

  // These two pass a gradient on, and check it once shapes and types are known.
  size_t Checked(size_t gradient, size_t output) {
    const std::string name = NameOf(output);
    const Expansion check = [name](Program& /*program*/, const Values& values) {
      const Value& given = *values[0];
      const Value& like = *values[1];
      Require(given.dtype == like.dtype && Matches(given.shape, like.shape), "the gradient of '",
              name, "' is ", TypeName(given.dtype), " ", given.shape.Example(), ", but must be ",
              TypeName(like.dtype), " ", like.shape.Example());
      return Values{values[0]};
    };
    return target_.source.AddNode(
        {name + "_grad", 1, 0, {}, {gradient, target_.shape_of(output)}, check});
  }

  size_t Floating(size_t gradient, size_t input) {
    const std::string name = NameOf(input);
    const Expansion check = [name](Program& /*program*/, const Values& values) {
      Require(IsFloat(values[0]->dtype), "'", name, "' has type ", TypeName(values[0]->dtype),
              ", but only floating arrays have gradients");
      return values;
    };
    return target_.source.AddNode({name + "_grad", 1, 0, {}, {gradient}, check});
  }

  const Source& forward_;
  const BackwardTarget& target_;
  const std::vector<size_t> nodes_;
  // By forward value: whether it depends on the chosen inputs, and the terms of its gradient.
  std::vector<bool> varies_;
  std::vector<std::vector<size_t>> terms_;
};

void ChangeForms(Source& source) {
  for (const size_t index : std::exchange(source.blocks[0].nodes, {})) {
    const Definition old = source.definitions[index];
    const auto attrs = old.use ? FormBeforeBackward(old.use->attrs) : std::nullopt;
    if (!attrs) {
      source.blocks[0].nodes.push_back(index);
      continue;
    }
    Definition node = DefinitionOf({*attrs, old.use->computed_keys}, old.inputs);
    if (node.count == old.count) {
      node.first = old.first;
      source.MarkModifiedInputs(node);
      source.definitions[index] = std::move(node);
      source.blocks[0].nodes.push_back(index);
      continue;
    }
    // More outputs need new values. The old ones become copies of those, which cost nothing.
    const size_t first = source.AddNode(std::move(node));
    for (size_t i = 0; i < old.count; ++i) {
      Definition copy = DefinitionOf({Named(MakeAttrs("_copy"), old.name), {}}, {first + i});
      copy.first = old.first + i;
      source.definition_of[copy.first] = source.definitions.size();
      source.blocks[0].nodes.push_back(source.definitions.size());
      source.definitions.push_back(std::move(copy));
    }
  }
}

// A node that only reads a state, such as a running statistic, gets a copy of it. Its backward node
// would otherwise find the state changed.
void CopyStatesForReaders(Source& source) {
  std::set<size_t> states;
  for (size_t i = 0; i < source.interface.inputs.size(); ++i) {
    if (source.interface.inputs[i].is_modified) states.insert(source.interface.input_values[i]);
  }
  for (const size_t index : std::exchange(source.blocks[0].nodes, {})) {
    const std::shared_ptr<const OperatorUse> use = source.definitions[index].use;
    std::vector<size_t> inputs = source.definitions[index].inputs;
    for (size_t i = 0; use && i < inputs.size(); ++i) {
      if (states.count(inputs[i]) == 0) continue;
      const std::vector<size_t> changed = DescribeTraits(use->attrs).modified_inputs;
      if (std::count(changed.begin(), changed.end(), i) > 0 || !FindBackwardRule(use->attrs))
        continue;
      const std::string name = source.definitions[source.definition_of[inputs[i]]].name;
      inputs[i] = source.AddOperator(Named(MakeAttrs("_copy"), name), {inputs[i]});
    }
    source.definitions[index].inputs = std::move(inputs);
    source.blocks[0].nodes.push_back(index);
  }
}

}  // namespace

void PrepareForBackward(Source& source) {
  ChangeForms(source);
  CopyStatesForReaders(source);
}

std::vector<size_t> AddBackwardPass(const Source& forward, const std::vector<size_t>& outputs,
                                    const std::vector<size_t>& inputs,
                                    const std::vector<size_t>& output_gradients,
                                    const BackwardTarget& target) {
  Require(output_gradients.empty() || output_gradients.size() == outputs.size(), "there are ",
          outputs.size(), " outputs, but ", output_gradients.size(), " gradients for them");
  return Differentiator(forward, target).Run(outputs, inputs, output_gradients);
}

}  // namespace dnnl_ops::graph
