#include "primitive/matmul/exact_type.h"

#include <atomic>
#include <cstring>

#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

enum Misfit : uint32_t { kNoBfloat16 = 1, kNoFloat16 = 2, kNeither = 3 };

// Conversions may flush what is denormal in float32, or change a NaN, so neither fits.
uint32_t MisfitsOf(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  if (bits << 1 == 0) return 0;
  const int exponent = static_cast<int>(bits >> 23 & 0xff) - 127;
  const int unused_digits = __builtin_ctz(bits | 1U << 23);
  const bool is_bfloat16 = unused_digits >= 16 && exponent > -127 && exponent < 128;
  const bool is_float16 =
      unused_digits >= 13 && exponent - 23 + unused_digits >= -24 && exponent < 16;
  return (is_bfloat16 ? 0U : kNoBfloat16) | (is_float16 ? 0U : kNoFloat16);
}

}  // namespace

int NarrowestExactType(const MatmulDesc& desc, const float* b) {
  // Ordinary weights show themselves at once, and wake no threads.
  if (MisfitsOf(*b) == kNeither) return kFloat32;
  const bool by_rows = desc.b.column == 1;
  const int64_t lines = by_rows ? desc.k : desc.n;
  const int64_t length = by_rows ? desc.n : desc.k;
  std::atomic<uint32_t> misfits{0};
  ParallelForEach(desc.batch * lines, desc.batch * lines * length * 3, [&](int64_t index) {
    if (misfits == kNeither) return;
    const float* line =
        b + index / lines * desc.b.batch + index % lines * (by_rows ? desc.b.row : desc.b.column);
    const int64_t step = by_rows ? 1 : desc.b.row;
    uint32_t own = 0;
    for (int64_t i = 0; i < length; ++i) own |= MisfitsOf(line[i * step]);
    if ((own & ~misfits) != 0) misfits |= own;
  });
  return (misfits & kNoBfloat16) == 0  ? kBfloat16
         : (misfits & kNoFloat16) == 0 ? kFloat16
                                       : kFloat32;
}

}  // namespace dnnl_ops
