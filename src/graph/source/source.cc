#include "graph/source/source.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "dnnl_ops/registry.h"
#include "graph/program/appending.h"
#include "operator/node.h"

namespace dnnl_ops::graph {
namespace {

// The values of the computed attributes come after the operator's inputs.
Expansion ExpansionOf(const std::shared_ptr<const OperatorUse>& use) {
  return [use](Program& program, const Values& values) {
    const auto& [attrs, keys] = *use;
    const size_t input_count = values.size() - keys.size();
    ComputedAttributes computed;
    for (const std::string& key : keys) {
      Value* numbers = values[input_count + computed.size()];
      computed.push_back({key, program.ElementsOf(numbers), IsFloat(numbers->dtype)});
    }
    Values inputs = values;
    inputs.resize(input_count);
    return program.Add(attrs, inputs, computed);
  };
}

}  // namespace

bool IsTrue(const Datum& condition, const std::string& node) {
  const NDArray& array = condition.array;
  Require(condition.is_array() && array.shape().Size() == 1 && array.dtype() == kBool,
          "the condition of node '", node, "' must be one bool");
  uint8_t is_true = 0;
  array.SyncCopyToCPU(&is_true, 1);
  return is_true != 0;
}

size_t IndexIn(const std::vector<InputInfo>& infos, const std::string& name) {
  const auto same_name = [&](const InputInfo& info) { return info.name == name; };
  return std::find_if(infos.begin(), infos.end(), same_name) - infos.begin();
}

std::string NamesIn(const std::vector<InputInfo>& infos) {
  std::string names;
  for (const InputInfo& info : infos) names += StrCat(names.empty() ? "'" : ", '", info.name, "'");
  return names;
}

Definition DefinitionOf(OperatorUse use, std::vector<size_t> inputs) {
  const NodeAttrs& attrs = use.attrs;
  const Signature signature = attrs.op->signature(attrs);
  Definition node{attrs.name, static_cast<size_t>(signature.outputs.count)};
  node.inputs = std::move(inputs);
  node.draws = attrs.op->traits.draws_random_numbers(attrs, true);
  node.modifies = signature.modified_inputs != 0;
  node.reads_only_shapes = attrs.op->traits.reads_only_shapes;
  node.use = std::make_shared<const OperatorUse>(std::move(use));
  node.expand = ExpansionOf(node.use);
  return node;
}

size_t Source::Define(Definition definition) {
  static std::atomic<uint64_t> last_id{0};
  definition.first = value_ids.size();
  for (size_t i = 0; i < definition.count; ++i) {
    value_ids.push_back(++last_id);
    definition_of.push_back(definitions.size());
  }
  return definitions.emplace_back(std::move(definition)).first;
}

size_t Source::AddInput(const InputInfo& info) {
  const auto same_name = [&](const InputInfo& other) { return other.name == info.name; };
  Require(std::none_of(interface.inputs.begin(), interface.inputs.end(), same_name),
          "the graph has two inputs named '", info.name, "'");
  for (const dim_t size : info.shape)
    Require(size >= -1, "the sizes of input '", info.name, "' ", info.shape,
            " must be at least 0, or -1 for any");
  if (info.dtype != kUnknownType) TypeSize(info.dtype);
  interface.inputs.push_back(info);
  return interface.input_values.emplace_back(Define({info.name}));
}

size_t Source::AddConstant(const std::string& name, const NDArray& array) {
  return Define({name, 1, 0, array});
}

size_t Source::AddParameter(const std::string& name, size_t block) {
  return blocks[block].parameters.emplace_back(Define({name}));
}

void Source::MarkModifiedInputs(const Definition& node) {
  if (!node.modifies) return;
  const uint32_t modified = node.use->attrs.op->signature(node.use->attrs).modified_inputs;
  for (size_t i = 0; i < node.inputs.size() && i < 32; ++i) {
    if ((modified >> i & 1) == 0) continue;
    for (size_t input = 0; input < interface.inputs.size(); ++input)
      interface.inputs[input].is_modified |= interface.input_values[input] == node.inputs[i];
  }
}

size_t Source::AddNode(Definition node, size_t block) {
  MarkModifiedInputs(node);
  blocks[block].nodes.push_back(definitions.size());
  return Define(std::move(node));
}

size_t Source::AddOperator(const NodeAttrs& given, std::vector<size_t> arguments,
                           const std::map<std::string, size_t>& computed) {
  Require(given.op != nullptr, "the attributes name no operator; build them with MakeAttrs");
  // Reports and the recipes of constants read the dictionary, so the struct must agree with it.
  NodeAttrs attrs = MakeAttrs(given.op->name, given.dict);
  attrs.name = given.name.empty() ? StrCat(given.op->name, definitions.size()) : given.name;
  try {
    const dnnl_ops::Node::Inferred* const no_arrays = nullptr;
    const dnnl_ops::Node checks_the_count(*attrs.op, attrs, arguments.size(), no_arrays);
  } catch (const std::runtime_error& error) {
    FailInOperator(*attrs.op, attrs, error);
  }
  for (const Appending& appending : AppendingsOf(attrs))
    growing_axes.emplace(arguments[appending.input], appending.axis);
  std::vector<std::string> keys;
  for (const auto& [key, value] : computed) {
    keys.push_back(key);
    arguments.push_back(value);
  }
  return AddNode(DefinitionOf({std::move(attrs), std::move(keys)}, std::move(arguments)));
}

size_t Source::AddChoice(Definition node, size_t block) {
  for (const size_t branch : node.blocks) {
    Definition forward{node.name, node.count, value_ids.size(), {}, blocks[branch].results};
    forward.expand = [](Program& /*program*/, const Values& results) { return results; };
    forward.act = [](Data results, BlockCall /*run*/) { return results; };
    node.forwards.push_back(definitions.size());
    definitions.push_back(std::move(forward));
  }
  node.act = [name = node.name](const Data& inputs, BlockCall run) {
    Data results = run(IsTrue(inputs[0], name) ? 0 : 1, {});
    // If what follows relied on one branch's facts, it would compile for each mix of choices.
    for (Datum& result : results) {
      result.facts.fixed_axes = 0;
      if (result.facts.origin == Facts::Origin::kConstant)
        result.facts.origin = Facts::Origin::kSizes;
    }
    return results;
  };
  return AddNode(std::move(node), block);
}

void Source::AddOutput(const OutputInfo& info, size_t value) {
  interface.outputs.push_back(info);
  interface.output_names.push_back(info.name);
  interface.output_values.push_back(value);
}

}  // namespace dnnl_ops::graph
