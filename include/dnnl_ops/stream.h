// Runs of a graph that hand their state on, as in generating text. See docs/generation.md.
#pragma once

#include "dnnl_ops/graph.h"

namespace dnnl_ops {

namespace graph {
class StreamState;
}

/// It owns what some outputs give to some inputs of the next run, and appends to a cache of keys
/// and values in place. Any number of streams share a graph's weights, and each serves one thread
/// at a time. A call that throws leaves the state as it was, but for cached positions that a
/// short mask told GroupQueryAttention to overwrite.
class DNNL_OPS_API Stream {
 public:
  /// `carried` gives an output's name the input that it feeds. Without it the usual names are
  /// paired, such as present.* with past_key_values.*.
  explicit Stream(const CompiledGraph& graph,
                  const std::map<std::string, std::string>& carried = {});
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// Takes the inputs in the order of inputs(), and returns new arrays in that of output_names().
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, RunReport* report = nullptr);
  /// The names may include carried inputs, whose values then replace the state. Otherwise
  /// those start empty, or as zeros if they do not grow.
  std::vector<NDArray> RunNamed(const std::map<std::string, NDArray>& inputs,
                                RunReport* report = nullptr);

  /// The positions in the caches that grow, or in the shortest of them. 0 if there are none.
  dim_t length() const;
  /// Keeps the first positions of each such cache, from 0 to length(). Other state stays.
  void Truncate(dim_t length);
  /// Starts again, and frees the state.
  void Reset();

  /// These two leave out what is carried.
  const std::vector<InputInfo>& inputs() const;
  const std::vector<std::string>& output_names() const;
  const std::map<std::string, std::string>& carried() const;

 private:
  graph::StreamState& state() const;

  std::unique_ptr<graph::StreamState> state_;
};

}  // namespace dnnl_ops
