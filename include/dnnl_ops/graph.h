// Networks of registered operators: build, compile, run. See docs/graph.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

namespace graph {
struct Source;
struct SourceBridge;
class Engine;
}  // namespace graph

/// What an input must be like. A size of -1, an unknown shape and a type of -1 allow any.
struct InputInfo {
  std::string name;
  TShape shape = TShape::Unknown();
  int dtype = -1;
  /// What a file calls each size, such as "batch", or "" for none. Empty unless a file gave a
  /// shape.
  std::vector<std::string> size_names = {};
  /// Whether a run with CompileOptions::is_train may change it in place.
  bool is_modified = false;
};
/// What a file says of an output, which may be nothing but its name. Runs are not checked against
/// it.
using OutputInfo = InputInfo;

/// What an ONNX file says of itself.
struct ModelMetadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;
};

struct GradientGraphs;

/// A description of a network, which computes nothing. Copies are independent.
class DNNL_OPS_API Graph {
 public:
  /// An array of the graph that returned it, and of that graph's copies.
  class Value {
   private:
    friend class Graph;
    size_t index_ = 0;
    uint64_t id_ = 0;
  };

  Value AddInput(const std::string& name, const TShape& shape = TShape::Unknown(), int dtype = -1);
  /// Copies the values. Arrays that change, such as weights in training, must be inputs.
  /// Without `copy` it keeps the array itself, which must be plain and must never change again.
  /// Graphs that keep the same array share its folded and packed forms.
  Value AddConstant(const NDArray& array, const std::string& name = "", bool copy = true);
  /// Returns the operator's outputs, hidden ones last. Backward operators are ordinary nodes.
  /// Shapes and types are checked when they are known, by CompiledGraph::Run. Of `attrs` it reads
  /// the operator, the name and the dictionary.
  ///
  /// `computed` gives attributes that are numbers or tuples their values from small arrays of the
  /// graph, such as those that `shape_array` and arithmetic make of its inputs' sizes.
  std::vector<Value> AddNode(const NodeAttrs& attrs, const std::vector<Value>& inputs,
                             const std::map<std::string, Value>& computed = {});
  void AddOutput(const std::string& name, Value value);

  /// Adds the backward pass, and returns a gradient for each of `inputs`, which may be any floating
  /// values. They are those of the sum of all outputs' elements, weighted by `output_gradients` if
  /// there are any: one for each output, of its shape and type. Nothing is computed or kept for
  /// other gradients. Throws, and changes nothing, if a node between the two has no gradient.
  ///
  /// From then on the graph's batch norms update their running statistics in the forward pass.
  std::vector<Value> AddGradients(const std::vector<Value>& outputs,
                                  const std::vector<Value>& inputs,
                                  const std::vector<Value>& output_gradients = {});
  /// The same as two graphs, for a host that runs the passes apart. It takes the names of the
  /// inputs that need gradients, and of the outputs that will be given one.
  GradientGraphs Differentiate(const std::vector<std::string>& outputs,
                               const std::vector<std::string>& inputs) const;

  const std::vector<InputInfo>& inputs() const;
  /// The inputs of an ONNX file that have an initializer. They are constants unless a run names
  /// them.
  const std::vector<InputInfo>& overridable_inputs() const;
  const std::vector<OutputInfo>& outputs() const;
  const std::vector<std::string>& output_names() const;
  const ModelMetadata& metadata() const;

 private:
  friend struct graph::SourceBridge;
  const graph::Source& source() const;
  graph::Source& OwnSource();
  Value ValueAt(size_t index) const;
  size_t IndexOf(Value value) const;
  std::vector<size_t> IndicesOf(const std::vector<Value>& values) const;

  std::shared_ptr<graph::Source> source_;
};

/// Compile both with the same `is_train`. Any number of forward runs may await their backward runs.
struct GradientGraphs {
  /// Takes the graph's inputs. Gives its outputs, and then what else the backward pass reads.
  Graph forward;
  /// Takes the gradients of the chosen outputs, and then the saved arrays. Gives the gradients of
  /// the chosen inputs. A gradient has its array's name with "_grad" appended.
  Graph backward;
  /// Where each saved array is, counting through a forward run's inputs and then its outputs.
  std::vector<size_t> saved;
};

struct CompileOptions {
  /// As in OpContext. Batch norm then changes the inputs that hold its running statistics.
  bool is_train = false;
  std::optional<MathMode> math_mode = std::nullopt;
  /// False runs every node as it was given, into memory of its own.
  bool optimize = true;
  Threads threads = {};
  /// Asked on the running thread before each turn of a Loop or a Scan. If it returns true or
  /// throws, the run ends with an error.
  std::function<bool()> should_stop = nullptr;
};

/// What one run did, after all passes. The names in it are for people, and may change.
struct RunReport {
  struct Operand {
    Layout layout;
    int dtype = kFloat32;
    /// Of the input, constant or node that it stems from.
    std::string name;
    bool is_constant = false;
    /// For a step's input: the earlier steps that wrote it.
    std::vector<size_t> writers;
  };
  struct Step {
    std::string name;
    /// The main name. A reorder is a `_copy`.
    std::string op;
    std::map<std::string, std::string> attributes;
    bool is_reorder = false;
    std::vector<Operand> inputs;
    /// Without those that nothing reads.
    std::vector<Operand> outputs;
    std::vector<std::string> kernels;
    /// From the start of the first step.
    double start_seconds = 0;
    double seconds = 0;
  };

  std::vector<Step> steps;
  std::vector<Operand> outputs;
  /// The memory that all intermediate arrays share.
  size_t arena_bytes = 0;
  /// What came before the steps. The first is 0 unless this run compiled, and the second is next to
  /// nothing if the inputs were like those of the run before.
  double compile_seconds = 0;
  double sizing_seconds = 0;
};

/// A graph that can run. The first run compiles it, for inputs of any size. Any number of threads
/// may run it, and its copies, at once; they share the weights.
class DNNL_OPS_API CompiledGraph {
 public:
  explicit CompiledGraph(const Graph& graph, const CompileOptions& options = {});

  /// Takes the inputs in the order of inputs(), and returns new arrays in that of output_names().
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, RunReport* report = nullptr) const;
  /// As Run, but writes each output into its entry of `outputs`, unless that is none. An entry has
  /// the output's shape and type, and shares no memory with an input or with another entry. It
  /// costs a copy only if it has another layout than Run would give.
  std::vector<NDArray> RunInto(const std::vector<NDArray>& inputs,
                               const std::vector<NDArray>& outputs) const;
  /// The names may include overridable inputs.
  std::vector<NDArray> RunNamed(const std::map<std::string, NDArray>& inputs,
                                RunReport* report = nullptr) const;

  /// The same graph, computing only these outputs, and taking the `overridden` inputs after the
  /// others. It shares the weights, and what it compiles is kept for the next such call.
  CompiledGraph Select(const std::vector<std::string>& outputs,
                       const std::vector<std::string>& overridden = {}) const;
  /// The same graph, in which the random numbers of each run follow from `seed` and their node's
  /// name. It shares all that is compiled, and costs no more than a copy of the handle. The runs of
  /// a Stream of it go on along one sequence, which Reset starts again.
  CompiledGraph WithSeed(uint64_t seed) const;

  const std::vector<InputInfo>& inputs() const;
  const std::vector<InputInfo>& overridable_inputs() const;
  const std::vector<OutputInfo>& outputs() const;
  const std::vector<std::string>& output_names() const;
  const ModelMetadata& metadata() const;

 private:
  friend class Stream;
  explicit CompiledGraph(std::shared_ptr<graph::Engine> engine) : engine_(std::move(engine)) {}

  std::shared_ptr<graph::Engine> engine_;
  std::optional<uint64_t> seed_;
};

/// Frees the memory that graphs keep for later runs, as the end of any compiled graph does.
DNNL_OPS_API void FreeIdleMemory();

}  // namespace dnnl_ops
