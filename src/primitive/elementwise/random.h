// Random arrays of any type. Element i depends on `seed` and i alone.
#pragma once

#include <cstdint>

namespace dnnl_ops {

// Values between the bounds.
void RunUniform(int dtype, uint64_t seed, double low, double high, void* dst, int64_t count);

void RunNormal(int dtype, uint64_t seed, double mean, double deviation, void* dst, int64_t count);

// Zero with the given chance, which is rounded to a multiple of 2^-24, and otherwise `value`.
void RunBernoulli(int dtype, uint64_t seed, double zero_chance, double value, void* dst,
                  int64_t count);

}  // namespace dnnl_ops
