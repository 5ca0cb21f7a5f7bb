// A compiled graph that tells the cache how much memory it keeps.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "cache.h"
#include "dnnl_ops/graph.h"

namespace dnnl_ops::plugin {

using Arrays = std::vector<NDArray>;

size_t BytesOf(const NDArray& array);

class MeteredGraph {
 public:
  // `owner` is charged, and must outlive it.
  MeteredGraph(const Graph& graph, bool is_train, Cached* owner)
      : compiled_(graph, {is_train}), owner_(*owner) {}

  // The first outputs go into `targets`, which are plain and may overlap the inputs.
  Arrays Run(const Arrays& inputs, const Arrays& targets = {},
             std::optional<uint64_t> seed = std::nullopt);

 private:
  Arrays RunAndCharge(const CompiledGraph& graph, const Arrays& inputs);

  const CompiledGraph compiled_;
  Cached& owner_;
  std::atomic<size_t> largest_input_bytes_{0};
  std::atomic<size_t> working_bytes_{0};
};

}  // namespace dnnl_ops::plugin
