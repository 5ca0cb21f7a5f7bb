// The instructions of Intel's matrix unit. For *.simd.cc files built for AVX-512. They are spelt
// out, since no file is compiled for AMX.
#pragma once

#include "kernels/amx/operands.h"
#include "kernels/simd/vec.h"

namespace dnnl_ops::amx {
namespace {

enum class Form { kBytes, kBfloat16Pairs };

// Two by two registers of sums, two of A and two of B.
// Other libraries shape the registers too, so a shape lasts for one product. Releasing them also
// spares the system 8 KiB at each switch of threads.
class Registers {
 public:
  static constexpr int kSums = 0, kA = 4, kB = 6;

  explicit Registers(int64_t height) {
    struct alignas(64) {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t row_bytes[16] = {};
      uint8_t rows[16] = {};
    } shapes;
    for (int i = 0; i < 8; ++i) {
      shapes.row_bytes[i] = kSide * sizeof(float);
      shapes.rows[i] = static_cast<uint8_t>(i < kB ? height : kSide);
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers() { asm volatile("tilerelease"); }

  template <int kTo>
  DNNL_OPS_INLINE void Zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTo));
  }
  // B is read past L1, which A and the sums are left to fill.
  template <int kTo>
  DNNL_OPS_INLINE void Load(const float* from, int64_t stride) {
    if constexpr (kTo < kB) {
      asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTo) : "memory");
    } else {
      asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2"
                   :
                   : "r"(from), "r"(stride), "i"(kTo)
                   : "memory");
    }
  }
  template <int kFrom>
  DNNL_OPS_INLINE void Store(float* to,
                             int64_t stride) {  // NOLINT(readability-non-const-parameter)
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(kFrom) : "memory");
  }
  template <Form kForm, int kRow, int kColumn>
  DNNL_OPS_INLINE void AddProduct() {
    constexpr int kTo = kSums + 2 * kRow + kColumn;
    if constexpr (kForm == Form::kBytes) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "i"(kTo), "i"(kA + kRow), "i"(kB + kColumn));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "i"(kTo), "i"(kA + kRow), "i"(kB + kColumn));
    }
  }
};

}  // namespace
}  // namespace dnnl_ops::amx
