#pragma once

#include <cstdint>
#include <vector>

#include "cases.h"

namespace dnnl_ops::bench {

// Plausible layers of all families, at sizes that nobody tuned for. A seed gives the same cases on
// every machine.
std::vector<Case> RandomCases(int count, uint64_t seed);

}  // namespace dnnl_ops::bench
