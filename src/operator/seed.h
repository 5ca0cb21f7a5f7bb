#pragma once

#include <cstdint>

namespace dnnl_ops {

// The seed of one call's random numbers, from the sequence that SetRandomSeed restarts.
uint64_t NextRandomSeed();

}  // namespace dnnl_ops
