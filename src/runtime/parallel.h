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

// In how many parts to take a long sum, so that threads can share it: a power of two that follows
// from the shape alone, and whose partial sums take bounded memory.
int64_t SumParts(int64_t worthwhile_parts, int64_t floats_per_part);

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

void BalanceErased(int64_t count, int workers, int64_t grain,
                   void (*call)(const void* body, int64_t begin, int64_t end), const void* body);

// The same, but a worker that finishes early takes over the end of another's part, so that a core
// which is slow or shared holds nobody up. Each worker calls `body` a few times. Parts are cut
// again only at multiples of `grain`, which should be large enough to pay for a call.
template <typename Body>
void BalancedFor(int64_t count, int64_t cycles, int64_t grain, const Body& body) {
  constexpr int64_t kLeastCyclesPerGrain = 20000;
  const int workers = static_cast<int>(Min(WorkersFor(cycles), count));
  if (workers <= 1 || count > INT32_MAX) return ParallelFor(count, cycles, body);
  BalanceErased(
      count, workers, RoundUp(CeilDiv(kLeastCyclesPerGrain * count, cycles), grain),
      [](const void* erased, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(erased))(begin, end);
      },
      &body);
}

// For a range of a flattened (outer, inner) grid: calls body(outer index, range of inner indices).
template <typename Body>
void ForEachOuter(int64_t begin, int64_t end, int64_t inner, const Body& body) {
  for (int64_t outer = begin == 0 ? 0 : begin / inner; outer * inner < end; ++outer) {
    body(outer, Range{Max(0, begin - outer * inner), Min(inner, end - outer * inner)});
  }
}

// Calls body(piece) for pieces of `whole` that have `size` elements, but for the last.
template <typename Body>
void ForEachPiece(Range whole, int64_t size, const Body& body) {
  for (int64_t begin = whole.begin; begin < whole.end; begin += size) {
    body(Range{begin, Min(whole.end, begin + size)});
  }
}

// ParallelFor and BalancedFor for a body that takes one index.
template <typename Body>
void ParallelForEach(int64_t count, int64_t cycles, const Body& body) {
  ParallelFor(count, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}
template <typename Body>
void BalancedForEach(int64_t count, int64_t cycles, int64_t grain, const Body& body) {
  BalancedFor(count, cycles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

// The same over an (outer, inner) grid, for a body that takes what ForEachOuter gives.
template <typename Body>
void ParallelForOuter(int64_t outer, int64_t inner, int64_t cycles, const Body& body) {
  ParallelFor(outer * inner, cycles,
              [&](int64_t begin, int64_t end) { ForEachOuter(begin, end, inner, body); });
}
template <typename Body>
void BalancedForOuter(int64_t outer, int64_t inner, int64_t cycles, int64_t grain,
                      const Body& body) {
  BalancedFor(outer * inner, cycles, grain,
              [&](int64_t begin, int64_t end) { ForEachOuter(begin, end, inner, body); });
}

}  // namespace dnnl_ops
