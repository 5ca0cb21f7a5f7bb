// A graph as it was given, before any shape is known.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "dnnl_ops/graph.h"
#include "graph/program/program.h"
#include "graph/source/datum.h"

namespace dnnl_ops::graph {

// Adds to a program what one node stands for, and returns its outputs. It knows the inputs' ranks
// and types, and may ask for their elements. An input that was left out is null.
using Expansion = std::function<Values(Program& program, const Values& inputs)>;

// Runs one of a node's blocks on these parameters, and returns its results.
using BlockCall = FunctionRef<Data(size_t which, const Data& parameters)>;
// Does the work of a node that is no operator, between two stages: control flow and sequences.
using Action = std::function<Data(Data inputs, BlockCall run)>;

// For a node's condition. Throws unless it is one bool.
bool IsTrue(const Datum& condition, const std::string& node);

// In place of a value's index: an optional input that is left out.
constexpr size_t kAbsent = ~size_t{0};

// A node that is one registered operator.
struct OperatorUse {
  NodeAttrs attrs;
  // The attributes that the node's last inputs give.
  std::vector<std::string> computed_keys;
};

// What gives some values. An input or a block's parameter has only a name.
struct Definition {
  std::string name;
  // The values are [first, first + count).
  size_t count = 1;
  size_t first = 0;
  NDArray constant = {};
  std::vector<size_t> inputs = {};
  // A node has one of these or both, and then the action serves inputs that are no arrays.
  Expansion expand = nullptr;
  Action act = nullptr;
  // Into Source::blocks. They may read any value that is defined before.
  std::vector<size_t> blocks = {};
  // For a choice between two blocks by the first input: definitions that give this one's values
  // from each block's results. If the choice is known, that block's nodes take this one's place.
  std::vector<size_t> forwards = {};
  // Whether it may give other values on the same inputs, and whether it may change those.
  bool draws = false;
  bool modifies = false;
  // Null for any other node, which therefore has no gradient.
  std::shared_ptr<const OperatorUse> use = nullptr;
  // Whether its values follow from its inputs' shapes and types alone.
  bool reads_only_shapes = false;
};

// The node for an operator, whose attributes must have a name. The values of the computed
// attributes come last among the inputs.
Definition DefinitionOf(OperatorUse use, std::vector<size_t> inputs);

// The graph itself, or a branch or a loop's body in it.
struct Block {
  std::vector<size_t> parameters;
  // Into Source::definitions, in running order.
  std::vector<size_t> nodes;
  std::vector<size_t> results;
};

// What a graph's users see. Each list of values goes with the list before it.
struct Interface {
  std::vector<InputInfo> inputs;
  std::vector<size_t> input_values;
  std::vector<InputInfo> overridable;
  std::vector<size_t> overridable_values;
  std::vector<OutputInfo> outputs;
  std::vector<std::string> output_names;
  std::vector<size_t> output_values;
};

// Its size if there is none.
size_t IndexIn(const std::vector<InputInfo>& infos, const std::string& name);
// For messages.
std::string NamesIn(const std::vector<InputInfo>& infos);

struct Source {
  // Each returns the index of its first value.
  size_t AddInput(const InputInfo& info);
  // The array must never change, and be able to keep packs.
  size_t AddConstant(const std::string& name, const NDArray& array);
  size_t AddParameter(const std::string& name, size_t block);
  size_t AddNode(Definition node, size_t block = 0);
  size_t AddOperator(const NodeAttrs& given, std::vector<size_t> arguments,
                     const std::map<std::string, size_t>& computed = {});
  // A node that runs its first block if its input is true, and otherwise its second.
  size_t AddChoice(Definition node, size_t block);
  void AddOutput(const OutputInfo& info, size_t value);
  // Notes in the interface which inputs the node may change. AddNode does so itself.
  void MarkModifiedInputs(const Definition& node);

  // Every value is defined before it is used.
  std::vector<Definition> definitions;
  // The graph's own comes first, with the interface for its parameters and results.
  std::vector<Block> blocks = {Block()};
  // For each value: its definition, and a number that no other graph's has, unless it is a copy.
  std::vector<size_t> definition_of;
  std::vector<uint64_t> value_ids;
  // For the values to which some node appends: the axis, which may count from the end.
  std::map<size_t, int64_t> growing_axes;
  Interface interface;
  ModelMetadata metadata;

 private:
  size_t Define(Definition definition);
};

// The way into the public handle, for the readers of model files.
struct SourceBridge {
  static const Source& Of(const Graph& graph) { return graph.source(); }
  static Source& ToChange(Graph& graph) { return graph.OwnSource(); }
};

}  // namespace dnnl_ops::graph
