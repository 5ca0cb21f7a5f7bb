#include "graph/source/source.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "dnnl_ops/registry.h"
#include "operator/node.h"

namespace dnnl_ops::graph {
namespace {

Values Expand(const Source::Definition& node, const Values& values, Program& program) {
  Values arguments;
  for (const size_t input : node.inputs)
    arguments.push_back(input == Source::kAbsent ? nullptr : values[input]);
  program.NameNextNodes(node.name);
  Values results = node.expand(program, arguments);
  Require(results.size() >= node.count, "node '", node.name, "' lists ", node.count,
          " outputs, but has ", results.size());
  return results;
}

}  // namespace

size_t Source::Define(Definition definition) {
  static std::atomic<uint64_t> last_id{0};
  definition.first = value_ids.size();
  for (size_t i = 0; i < definition.count; ++i) value_ids.push_back(++last_id);
  return definitions.emplace_back(std::move(definition)).first;
}

size_t Source::AddInput(const InputInfo& info) {
  const auto same_name = [&](const InputInfo& other) { return other.name == info.name; };
  Require(std::none_of(inputs.begin(), inputs.end(), same_name), "the graph has two inputs named '",
          info.name, "'");
  for (const dim_t size : info.shape)
    Require(size >= -1, "the sizes of input '", info.name, "' ", info.shape,
            " must be at least 0, or -1 for any");
  if (info.dtype != kUnknownType) TypeSize(info.dtype);
  inputs.push_back(info);
  return Define({Definition::Kind::kInput, info.name, 0, 1});
}

size_t Source::AddConstant(const std::string& name, const NDArray& array) {
  return Define({Definition::Kind::kConstant, name, 0, 1, array});
}

size_t Source::AddNode(const NodeAttrs& given, std::vector<size_t> arguments) {
  Require(given.op != nullptr, "the attributes name no operator; build them with MakeAttrs");
  // Reports and the recipes of constants read the dictionary, so the struct must agree with it.
  NodeAttrs attrs = MakeAttrs(given.op->name, given.dict);
  attrs.name = given.name.empty() ? StrCat(given.op->name, definitions.size()) : given.name;
  const size_t output_count = ListOutputs(attrs).size();
  try {
    const dnnl_ops::Node::Inferred* const no_arrays = nullptr;
    const dnnl_ops::Node checks_the_count(*attrs.op, attrs, arguments.size(), no_arrays);
  } catch (const std::runtime_error& error) {
    FailInOperator(*attrs.op, attrs, error);
  }
  return AddNode(
      attrs.name, std::move(arguments), output_count,
      [attrs](Program& program, const Values& values) { return program.Add(attrs, values); });
}

size_t Source::AddNode(const std::string& name, std::vector<size_t> arguments, size_t output_count,
                       Expansion expand) {
  return Define({Definition::Kind::kNode,
                 name,
                 0,
                 output_count,
                 {},
                 std::move(arguments),
                 std::move(expand)});
}

void Source::AddOutput(const std::string& name, size_t value) {
  output_names.push_back(name);
  outputs.push_back(value);
}

void Specialize(const Source& source, const std::vector<NDArray>& inputs,
                const std::vector<bool>& fixed, Program& program) {
  Values values(source.value_ids.size());
  size_t input = 0;
  for (const Source::Definition& definition : source.definitions) {
    if (definition.kind == Source::Definition::Kind::kNode) {
      std::copy_n(Expand(definition, values, program).begin(), definition.count,
                  values.begin() + static_cast<ptrdiff_t>(definition.first));
      continue;
    }
    program.NameNextNodes(definition.name);
    if (definition.kind == Source::Definition::Kind::kConstant) {
      values[definition.first] =
          program.Weight(definition.constant, source.value_ids[definition.first]);
      continue;
    }
    const NDArray& array = inputs[input];
    Value* value = program.AddInput(array.shape(), array.dtype());
    values[definition.first] =
        fixed[input++] ? program.Literal(array.Reorder(Layout::Plain(array.shape()))) : value;
  }
  for (const size_t output : source.outputs) program.AddOutput(values[output]);
}

}  // namespace dnnl_ops::graph
