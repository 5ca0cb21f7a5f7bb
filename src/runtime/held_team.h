// Keeps OpenMP's team for a series of parallel regions, so that each wakes only the workers that it
// needs.
//
// OpenMP cannot do that by itself. A region wakes and joins every thread of its team, and GNU's
// runtime ends the threads that a smaller team leaves out. So the whole series runs inside a single
// OpenMP region, on the same threads that the host uses:
//
//   member 0, the caller:  serial code | post an order | its tasks | wait for the others | ...
//   member i:              wait for an order that names it | its tasks | report | ...
//
// A member that no order names goes to sleep, and nobody waits for it until the series ends.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "runtime/read_ahead.h"

namespace dnnl_ops {

// One for each series that is run again and again, such as a graph's steps.
class TeamHolder {
 public:
  // Calls `series` on this thread. The team is held if the run before had enough regions to pay for
  // it, and if this one's would go to OpenMP.
  void Run(FunctionRef<void()> series);

 private:
  int64_t regions_ = 0;
  // For each member.
  std::vector<ReadAhead> reads_;
};

}  // namespace dnnl_ops
