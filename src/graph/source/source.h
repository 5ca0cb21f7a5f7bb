// A graph as it was given, before any shape is known.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Adds to a program what one node stands for, and returns its outputs. It runs for each plan, so it
// knows the inputs' shapes and may ask for their values. An input that was left out is null.
using Expansion = std::function<Values(Program& program, const Values& inputs)>;

struct Source {
  // In place of a value's index: an optional input that is left out.
  static constexpr size_t kAbsent = ~size_t{0};

  struct Definition {
    enum class Kind { kInput, kConstant, kNode };
    Kind kind;
    std::string name;
    // The values that it defines are [first, first + count).
    size_t first;
    size_t count;
    NDArray constant = {};
    std::vector<size_t> inputs = {};
    Expansion expand = nullptr;
  };

  // Each returns the index of its first value.
  size_t AddInput(const InputInfo& info);
  // The array must never change, and be able to keep packs.
  size_t AddConstant(const std::string& name, const NDArray& array);
  size_t AddNode(const NodeAttrs& given, std::vector<size_t> arguments);
  size_t AddNode(const std::string& name, std::vector<size_t> arguments, size_t output_count,
                 Expansion expand);
  void AddOutput(const std::string& name, size_t value);

  // Every value is defined before it is used.
  std::vector<Definition> definitions;
  // For each value, a number that no other graph's has, unless it is a copy.
  std::vector<uint64_t> value_ids;
  std::vector<InputInfo> inputs;
  std::vector<std::string> output_names;
  std::vector<size_t> outputs;

 private:
  size_t Define(Definition definition);
};

// The way into the public handle, for the readers of model files.
struct SourceBridge {
  static const Source& Of(const Graph& graph) { return graph.source(); }
  static Source& ToChange(Graph& graph) { return graph.OwnSource(); }
};

// Expands the nodes on inputs like these. Inputs that are `fixed` become
// constants.
void Specialize(const Source& source, const std::vector<NDArray>& inputs,
                const std::vector<bool>& fixed, Program& program);

}  // namespace dnnl_ops::graph
