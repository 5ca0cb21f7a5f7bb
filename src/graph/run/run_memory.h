// The memory of runs, which all graphs of the process share. Fresh memory costs a page fault and a
// clearing for each page, which was 8% of a ResNet-18 step, so it is kept for later runs.
#pragma once

#include <cstddef>
#include <list>

#include "dnnl_ops/ndarray.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {

// Memory is kept only while one of these lives, and the end of any frees all that is idle.
class RunMemoryUser {
 public:
  RunMemoryUser();
  RunMemoryUser(const RunMemoryUser&) = delete;
  RunMemoryUser& operator=(const RunMemoryUser&) = delete;
  ~RunMemoryUser();
};

// Borrows memory for a run's intermediate arrays. Once warm, it allocates nothing.
class ArenaLoan {
 public:
  explicit ArenaLoan(size_t bytes);
  ArenaLoan(const ArenaLoan&) = delete;
  ArenaLoan& operator=(const ArenaLoan&) = delete;
  ~ArenaLoan();

  char* data() const { return static_cast<char*>(loan_.front().data()); }

 private:
  std::list<Buffer> loan_;
};

// An ordinary array, dense and not initialized. If it is large, it takes the memory of an earlier
// result that has been dropped.
NDArray NewResult(const Layout& layout, int dtype);

}  // namespace dnnl_ops::graph
