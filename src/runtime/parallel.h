// The one way to use threads. Workers never wait for one another, so they may run in any order, on
// a smaller team or on a host's pool. Each adopts the caller's rounding and flush mode, and an
// exception from one is rethrown to the caller.
#pragma once

#include <cstdint>

#include "base/integer.h"

namespace dnnl_ops {

// How many workers a job deserves that takes about `cycles` on one core: 1 for a small job or from
// inside a worker. It may steer how outputs are divided, never the order of a sum.
int WorkersFor(int64_t cycles);

void RunWorkersErased(int workers, void (*call)(const void* body, int worker), const void* body);

// Calls body(0) ... body(workers - 1).
template <typename Body>
void RunWorkers(int workers, const Body& body) {
  if (workers == 1) return body(0);
  RunWorkersErased(
      workers, [](const void* erased, int worker) { (*static_cast<const Body*>(erased))(worker); },
      &body);
}

// Calls body(begin, end) on even parts of [0, count). `cycles` is the cost of the whole.
template <typename Body>
void ParallelFor(int64_t count, int64_t cycles, const Body& body) {
  if (count <= 0) return;
  const int workers = static_cast<int>(Min(WorkersFor(cycles), count));
  if (workers == 1) return body(int64_t{0}, count);
  RunWorkers(workers, [&](int worker) {
    const Range part = EvenPart(count, workers, worker);
    body(part.begin, part.end);
  });
}

}  // namespace dnnl_ops
