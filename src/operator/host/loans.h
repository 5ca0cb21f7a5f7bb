// Handles on a call's memory, for a host's function. That memory may be scratch or a graph's arena,
// so a handle or a view that the host keeps is moved to memory of its own when the loan ends.
#pragma once

#include <memory>
#include <vector>

#include "dnnl_ops/ndarray.h"
#include "runtime/memory.h"

namespace dnnl_ops {

class Loans {
 public:
  // The layout is dense. Null `memory` gives a new array.
  void Lend(const void* memory, const Layout& layout, int dtype);
  void LendNothing();
  // Once the function has returned or thrown.
  void End();

  const std::vector<NDArray>& arrays() const { return arrays_; }

 private:
  std::vector<NDArray> arrays_;
  // What each array's storage holds as its owner, and null where it has its own memory.
  std::vector<std::shared_ptr<Buffer>> owners_;
};

}  // namespace dnnl_ops
