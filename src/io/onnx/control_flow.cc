// If, Loop and Scan, which run their subgraphs between the stages of the graph round them.
#include <algorithm>

#include "io/onnx/arrays.h"
#include "io/onnx/rules.h"

namespace dnnl_ops::io::onnx {
namespace {

using graph::Action;
using graph::BlockCall;
using graph::Data;

// The source has its own node for a choice, which can become part of a stage.
Action If(const NodeReader& reader) {
  Require(reader.node.inputs.size() == 1 && !reader.node.inputs[0].empty(), "it has no condition");
  for (const char* name : {"then_branch", "else_branch"}) {
    const OnnxGraph& branch = reader.Subgraph(name);
    Require(branch.inputs.empty() && branch.outputs.size() == reader.node.outputs.size(), "its ",
            name, " must have no input and ", reader.node.outputs.size(), " outputs, but has ",
            branch.inputs.size(), " and ", branch.outputs.size());
  }
  return nullptr;
}

// The results of a body that are collected from turn to turn.
class Collected {
 public:
  explicit Collected(std::vector<OutputInfo> declared)
      : declared_(std::move(declared)), turns_(declared_.size()) {}

  // Takes them from the end of `results`, and leaves what is carried to the next turn.
  void Take(Data* results) {
    const size_t first = results->size() - turns_.size();
    for (size_t i = 0; i < turns_.size(); ++i)
      turns_[i].push_back(ArrayIn(*results, first + i, "its body's output"));
    results->resize(first);
    // What held for this turn's arrays says nothing of the next one's.
    for (graph::Datum& carried : *results) carried.facts = {};
  }

  NDArray Stack(size_t index, int64_t axis, bool reverses) {
    std::vector<NDArray>& parts = turns_[index];
    if (reverses) std::reverse(parts.begin(), parts.end());
    if (!parts.empty()) return Stacked(parts, CheckedOnnxAxis(axis, parts[0].shape().ndim() + 1));
    // Without a turn, only the file can tell the other sizes and the type.
    const OutputInfo& info = declared_[index];
    Integers sizes(info.shape.begin(), info.shape.end());
    std::replace(sizes.begin(), sizes.end(), -1, 0);
    sizes.insert(sizes.begin() + CheckedOnnxAxis(axis, static_cast<int>(sizes.size()) + 1), 0);
    return NDArray(TShape(sizes.begin(), sizes.end()), info.dtype < 0 ? kFloat32 : info.dtype);
  }
  size_t size() const { return turns_.size(); }

 private:
  std::vector<OutputInfo> declared_;
  std::vector<std::vector<NDArray>> turns_;
};

// The outputs of a body that has `inputs` inputs and carries `carried` values.
std::vector<OutputInfo> CollectedOutputsOf(const NodeReader& reader, size_t inputs,
                                           size_t carried) {
  const OnnxGraph& body = reader.Subgraph("body");
  Require(body.inputs.size() == inputs && body.outputs.size() >= carried, "its body must have ",
          inputs, " inputs and at least ", carried, " outputs, but has ", body.inputs.size(),
          " and ", body.outputs.size());
  return {body.outputs.begin() + static_cast<ptrdiff_t>(carried), body.outputs.end()};
}

// The body takes the turn's number, the condition and the state, and gives the last two anew.
Action Loop(const NodeReader& reader) {
  const size_t count = std::max<size_t>(reader.node.inputs.size(), 2);
  return [count, declared = CollectedOutputsOf(reader, count, count - 1), name = reader.node.name](
             Data state, BlockCall run) {
    state.resize(count);
    const int64_t turns = state[0].is_array() ? IntegerIn(state, 0) : INT64_MAX;
    if (!state[1].is_array()) state[1] = {ScalarArray(1, kBool)};
    state.erase(state.begin());
    for (graph::Datum& carried : state) carried.facts = {};
    Collected collected(declared);
    for (int64_t turn = 0; turn < turns && graph::IsTrue(state[0], name); ++turn) {
      state.insert(state.begin(), {ScalarArray(turn, kInt64)});
      state = run(0, state);
      collected.Take(&state);
    }
    state.erase(state.begin());
    for (size_t i = 0; i < collected.size(); ++i) state.push_back({collected.Stack(i, 0, false)});
    return state;
  };
}

// An entry for each of `count` arrays, or zeros.
Integers ListOf(const NodeReader& reader, const char* name, size_t count) {
  Integers list = reader.Has(name) ? reader.Ints(name) : Integers(count, 0);
  Require(list.size() == count, "its ", name, " must have ", count, " entries, not ", list.size());
  return list;
}

Action Scan(const NodeReader& reader) {
  Require(reader.opset >= 9, "the form of opset 8, which has a batch axis, is not supported");
  const size_t count = reader.node.inputs.size();
  const auto scanned = static_cast<size_t>(reader.Int("num_scan_inputs"));
  Require(scanned >= 1 && scanned <= count, "num_scan_inputs must be from 1 to ", count);
  const size_t carried = count - scanned;
  const std::vector<OutputInfo> declared = CollectedOutputsOf(reader, count, carried);
  return [=, input_axes = ListOf(reader, "scan_input_axes", scanned),
          input_directions = ListOf(reader, "scan_input_directions", scanned),
          output_axes = ListOf(reader, "scan_output_axes", declared.size()),
          output_directions = ListOf(reader, "scan_output_directions", declared.size())](
             Data state, BlockCall run) {
    std::vector<NDArray> sources;
    for (size_t i = 0; i < scanned; ++i) {
      const NDArray& source = ArrayIn(state, carried + i, "its input");
      sources.push_back(
          WithAxisFirst(source, CheckedOnnxAxis(input_axes[i], source.shape().ndim())));
      Require(sources[i].shape()[0] == sources[0].shape()[0], "it scans arrays of lengths ",
              sources[0].shape()[0], " and ", sources[i].shape()[0]);
    }
    state.resize(carried);
    for (graph::Datum& each : state) each.facts = {};
    Collected collected(declared);
    for (dim_t turn = 0, turns = sources[0].shape()[0]; turn < turns; ++turn) {
      for (size_t i = 0; i < scanned; ++i)
        state.push_back({sources[i].At(input_directions[i] != 0 ? turns - 1 - turn : turn)});
      state = run(0, state);
      collected.Take(&state);
    }
    for (size_t i = 0; i < collected.size(); ++i)
      state.push_back({collected.Stack(i, output_axes[i], output_directions[i] != 0)});
    return state;
  };
}

}  // namespace

LoweringRules ControlFlowRules() {
  return {
      // The importer takes these two itself.
      {"Constant", 0, "value value_float value_floats value_int value_ints", nullptr},
      {"Identity", 1, "", nullptr},
      {"If", 1, "then_branch else_branch", nullptr, false, If},
      {"Loop", kAnyCount, "body", nullptr, false, Loop},
      {"Scan", kAnyCount,
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       nullptr, false, Scan},
  };
}

}  // namespace dnnl_ops::io::onnx
