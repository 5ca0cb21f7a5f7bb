// What a source must run for one choice of inputs and outputs, and how long each value is needed.
#pragma once

#include <unordered_map>
#include <vector>

#include "graph/source/source.h"

namespace dnnl_ops::graph {

class Script {
 public:
  struct LiveBlock {
    // Without the nodes that nothing needs, and those of static values.
    std::vector<size_t> nodes;
    std::vector<size_t> results;
    // The last of those nodes that reads each value. For a result, and for what an outer block
    // defines, it is past the end.
    std::unordered_map<size_t, size_t> last_reader;
  };

  // The source must outlive it.
  Script(const Source& source, const Interface& interface, const CompileOptions& options);

  const Source& source() const { return source_; }
  const LiveBlock& block(size_t index) const { return blocks_[index]; }
  // Whether a value follows from the constants alone. Each stage that reads it expands it anew, so
  // that passes see how it is made.
  bool IsStatic(size_t value) const { return is_static_[value]; }
  // A node's inputs, and the values from outside that its blocks read.
  std::vector<size_t> ReadsOf(size_t definition) const;
  // Whether some node changes a state, so that none may run ahead of another.
  bool keeps_order() const { return keeps_order_; }

 private:
  // Returns the values from outside that it reads.
  std::vector<size_t> Analyse(size_t index, const std::vector<size_t>& results,
                              const CompileOptions& options);

  const Source& source_;
  std::vector<bool> is_static_;
  std::vector<LiveBlock> blocks_;
  std::unordered_map<size_t, std::vector<size_t>> captures_;
  bool keeps_order_ = false;
};

}  // namespace dnnl_ops::graph
