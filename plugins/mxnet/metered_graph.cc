#include "metered_graph.h"

#include <algorithm>
#include <utility>

namespace dnnl_ops::plugin {
namespace {

constexpr size_t kBytesOfAStep = 8192;

// All are dense.
bool Overlap(const Arrays& some, const Arrays& others) {
  using Range = std::pair<uintptr_t, uintptr_t>;
  const auto range_of = [](const NDArray& array) {
    const auto begin = reinterpret_cast<uintptr_t>(array.Read().raw());
    return Range{begin, begin + BytesOf(array)};
  };
  std::vector<Range> ranges(some.size());
  std::transform(some.begin(), some.end(), ranges.begin(), range_of);
  return !ranges.empty() && std::any_of(others.begin(), others.end(), [&](const NDArray& array) {
    const Range other = range_of(array);
    return std::any_of(ranges.begin(), ranges.end(), [&](const Range& range) {
      return range.first < other.second && other.first < range.second;
    });
  });
}

}  // namespace

size_t BytesOf(const NDArray& array) { return array.shape().Size() * TypeSize(array.dtype()); }

Arrays MeteredGraph::Run(const Arrays& inputs, const Arrays& targets,
                         std::optional<uint64_t> seed) {
  const CompiledGraph graph = seed ? compiled_.WithSeed(*seed) : compiled_;
  size_t input_bytes = 1;
  for (const NDArray& input : inputs) input_bytes += BytesOf(input);
  // Larger inputs than ever before may enlarge the memory that the graph keeps.
  const bool may_grow = input_bytes > largest_input_bytes_;
  if (!may_grow && !Overlap(targets, inputs)) {
    Arrays outputs = targets;
    outputs.resize(graph.output_names().size());
    return graph.RunInto(inputs, outputs);
  }
  Arrays outputs = may_grow ? RunAndCharge(graph, inputs) : graph.Run(inputs);
  if (may_grow) largest_input_bytes_ = input_bytes;
  for (size_t i = 0; i < targets.size(); ++i)
    outputs[i].SyncCopyToCPU(targets[i].Write().raw(), targets[i].shape().Size());
  return outputs;
}

Arrays MeteredGraph::RunAndCharge(const CompiledGraph& graph, const Arrays& inputs) {
  RunReport report;
  Arrays outputs = graph.Run(inputs, &report);
  size_t bytes = report.arena_bytes + report.steps.size() * kBytesOfAStep;
  for (const NDArray& output : outputs) bytes += BytesOf(output);
  owner_.bytes += bytes - working_bytes_.exchange(bytes);
  return outputs;
}

}  // namespace dnnl_ops::plugin
