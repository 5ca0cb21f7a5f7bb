// BalancedFor, for workers that each make some tables first. Tables that the caller made would move
// between the cores' caches line by line on every call, which takes longer than making them again.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace dnnl_ops {

// Calls body(begin, end) on this worker's parts of [0, count). All workers give the same count.
using TakeParts = FunctionRef<void(int64_t count, FunctionRef<void(int64_t, int64_t)> body)>;

// Calls `worker` once on each of WorkersFor(cycles) workers.
void BalancedWorkers(int64_t cycles, FunctionRef<void(TakeParts)> worker);

}  // namespace dnnl_ops
