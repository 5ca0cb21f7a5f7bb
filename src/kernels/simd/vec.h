// The vector type that *.simd.cc files are written over. Each such file is compiled once per ISA.
//
// Vec is a compiler vector: + - * /, comparisons, ?: and [] work on it, with scalars too.
// Everything here has internal linkage, and a *.simd.cc file must keep its own code so and call no
// shared inline code (the standard library's included): the linker could otherwise hand a copy full
// of wide instructions to a caller on an older CPU.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(DNNL_OPS_BUILD_SVE256)
#include <arm_sve.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "base/integer.h"
#include "runtime/target.h"

#define DNNL_OPS_INLINE [[gnu::always_inline]] static inline
// Loops over arrays of vectors must be unrolled for the arrays to live in registers.
#define DNNL_OPS_UNROLL _Pragma("GCC unroll 64")

// Defines this build's Table::For (kernels/dispatch.h), from the table's entries or a whole table.
#define DNNL_OPS_EXPORT_KERNELS(Table, ...)     \
  template <>                                   \
  const Table& Table::For<simd::kIsa>() {       \
    static constexpr Table kTable{__VA_ARGS__}; \
    return kTable;                              \
  }

namespace dnnl_ops::simd {

// Code that depends only on the width asks DNNL_OPS_LANES, so that it serves every architecture.
#if defined(DNNL_OPS_BUILD_AVX512)
#define DNNL_OPS_LANES 16
constexpr Isa kIsa = Isa::kAvx512;
#elif defined(DNNL_OPS_BUILD_AVX2)
#define DNNL_OPS_LANES 8
constexpr Isa kIsa = Isa::kAvx2;
#elif defined(DNNL_OPS_BUILD_SVE256)
#define DNNL_OPS_LANES 8
constexpr Isa kIsa = Isa::kSve256;
#elif defined(DNNL_OPS_BUILD_RVV)
#define DNNL_OPS_LANES 4
constexpr Isa kIsa = Isa::kRvv;
#else
#define DNNL_OPS_LANES 4
#define DNNL_OPS_BUILD_BASELINE
#if defined(__aarch64__)
#define DNNL_OPS_BUILD_NEON
#endif
constexpr Isa kIsa = kBaselineIsa;
#endif

constexpr int64_t kLanes = VectorLanes(kIsa);
static_assert(kLanes == DNNL_OPS_LANES);

using Vec = float __attribute__((vector_size(kLanes * 4)));
// Also the result of a comparison: all ones where it holds.
using IntVec = int32_t __attribute__((vector_size(kLanes * 4)));
// Kernels also move smaller elements as floats, and RISC-V may fault on a lane that is not aligned.
constexpr int kLaneAlignment = kIsa == Isa::kRvv ? 1 : 4;
// Clang lowers the alignment only in a typedef.
typedef float UnalignedVec
    __attribute__((vector_size(kLanes * 4), aligned(kLaneAlignment), may_alias));

// Subtracting zero, unlike adding it, keeps the sign of -0.
DNNL_OPS_INLINE Vec Splat(float value) { return value - Vec{}; }
DNNL_OPS_INLINE Vec Load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
DNNL_OPS_INLINE void Store(float* to, Vec value) { *reinterpret_cast<UnalignedVec*>(to) = value; }

// Stops the compiler from loading a value again for each of its uses.
DNNL_OPS_INLINE void KeepInRegister([[maybe_unused]] Vec& value) {
#if defined(__x86_64__)
  Vec copy = value;  // GCC would keep a whole array in memory if an element were the operand.
  asm("" : "+v"(copy));
  value = copy;
#endif
}

// 0, 1, 2, ...
DNNL_OPS_INLINE IntVec LaneIndices() {
  IntVec indices{};
  DNNL_OPS_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) indices[lane] = lane;
  return indices;
}

// Fma is a * b + c, rounded once where the ISA can.
// LoadFirst and StoreFirst touch only the first `count` floats, 0 to kLanes; the rest load as zero.
// PickInQuads gives each lane the one that `index` (0 to 3) names within its own group of four.
#if defined(DNNL_OPS_BUILD_AVX512)

DNNL_OPS_INLINE __mmask16 FirstLanes(int64_t count) {
  return static_cast<__mmask16>((1U << count) - 1);
}
DNNL_OPS_INLINE Vec Fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
DNNL_OPS_INLINE Vec LoadFirst(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(FirstLanes(count), from);
}
DNNL_OPS_INLINE void StoreFirst(float* to, Vec value, int64_t count) {
  _mm512_mask_storeu_ps(to, FirstLanes(count), value);
}
DNNL_OPS_INLINE Vec PickInQuads(Vec value, IntVec index) {
  return _mm512_maskz_permutevar_ps(0xffff, value, reinterpret_cast<__m512i>(index));
}

#elif defined(DNNL_OPS_BUILD_AVX2)

DNNL_OPS_INLINE Vec Fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
DNNL_OPS_INLINE Vec LoadFirst(const float* from, int64_t count) {
  const IntVec mask = LaneIndices() < static_cast<int32_t>(count);
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(mask));
}
// In pieces, because a masked store is microcoded on AMD up to Zen 3.
DNNL_OPS_INLINE void StoreFirst(float* to, Vec value, int64_t count) {
  if (count == kLanes) return Store(to, value);
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(value, 1);
    to += 4;
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    to += 2;
  }
  if ((count & 1) != 0) _mm_store_ss(to, rest);
}
DNNL_OPS_INLINE Vec PickInQuads(Vec value, IntVec index) {
  return _mm256_permutevar_ps(value, reinterpret_cast<__m256i>(index));
}

#elif defined(DNNL_OPS_BUILD_NEON)

DNNL_OPS_INLINE Vec Fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
DNNL_OPS_INLINE Vec LoadFirst(const float* from, int64_t count) {
  if (count == kLanes) return Load(from);
  float odd = 0;
  if ((count & 1) != 0) __builtin_memcpy(&odd, from + count - 1, sizeof(odd));
  if ((count & 2) == 0) return Vec{odd, 0, 0, 0};
  float32x2_t pair;
  __builtin_memcpy(&pair, from, sizeof(pair));
  return vcombine_f32(pair, float32x2_t{odd, 0});
}
DNNL_OPS_INLINE void StoreFirst(float* to, Vec value, int64_t count) {
  if (count == kLanes) return Store(to, value);
  float32x2_t rest = vget_low_f32(value);
  if ((count & 2) != 0) {
    __builtin_memcpy(to, &rest, sizeof(rest));
    rest = vget_high_f32(value);
  }
  const float odd = rest[0];
  if ((count & 1) != 0) __builtin_memcpy(to + count - 1, &odd, sizeof(odd));
}
DNNL_OPS_INLINE Vec PickInQuads(Vec value, IntVec index) {
  const auto bytes = reinterpret_cast<uint8x16_t>(index * 0x04040404 + 0x03020100);
  return reinterpret_cast<Vec>(vqtbl1q_u8(reinterpret_cast<uint8x16_t>(value), bytes));
}

#elif defined(DNNL_OPS_BUILD_SVE256)

// SVE's types have no size. These have, and convert both to them and to the compiler's vectors.
typedef svfloat32_t SveFloats __attribute__((arm_sve_vector_bits(256)));
typedef svint32_t SveInts __attribute__((arm_sve_vector_bits(256)));
DNNL_OPS_INLINE svfloat32_t ToSve(Vec value) { return SveFloats(value); }
DNNL_OPS_INLINE svint32_t ToSve(IntVec value) { return SveInts(value); }
DNNL_OPS_INLINE Vec FromSve(svfloat32_t value) { return Vec(SveFloats(value)); }
DNNL_OPS_INLINE IntVec FromSve(svint32_t value) { return IntVec(SveInts(value)); }

DNNL_OPS_INLINE svbool_t AllLanes() { return svptrue_b8(); }
DNNL_OPS_INLINE svbool_t FirstLanes(int64_t count) { return svwhilelt_b32(int64_t{0}, count); }
DNNL_OPS_INLINE Vec Fma(Vec a, Vec b, Vec c) {
  return FromSve(svmla_x(AllLanes(), ToSve(c), ToSve(a), ToSve(b)));
}
DNNL_OPS_INLINE Vec LoadFirst(const float* from, int64_t count) {
  return FromSve(svld1(FirstLanes(count), from));
}
DNNL_OPS_INLINE void StoreFirst(float* to, Vec value, int64_t count) {
  svst1(FirstLanes(count), to, ToSve(value));
}
// Gives each lane the one that `index` names, or zero if there is none.
DNNL_OPS_INLINE Vec PickInVector(Vec value, IntVec index) {
  return FromSve(svtbl(ToSve(value), svreinterpret_u32(ToSve(index))));
}
DNNL_OPS_INLINE Vec PickInQuads(Vec value, IntVec index) {
  return PickInVector(value, index + IntVec{0, 0, 0, 0, 4, 4, 4, 4});
}

#else

DNNL_OPS_INLINE Vec Fma(Vec a, Vec b, Vec c) {
#if defined(DNNL_OPS_BUILD_RVV)
  return __builtin_elementwise_fma(a, b, c);
#else
  return a * b + c;
#endif
}
DNNL_OPS_INLINE Vec LoadFirst(const float* from, int64_t count) {
  return Vec{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
             count > 3 ? from[3] : 0};
}
DNNL_OPS_INLINE void StoreFirst(float* to, Vec value, int64_t count) {
  DNNL_OPS_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = value[lane];
  }
}
DNNL_OPS_INLINE Vec PickInQuads(Vec value, IntVec index) {
  return Vec{value[index[0]], value[index[1]], value[index[2]], value[index[3]]};
}

#endif

// a * b + c for an `a` that several vectors are multiplied by.
DNNL_OPS_INLINE Vec FmaByScalar(float a, Vec b, Vec c) {
#if defined(DNNL_OPS_BUILD_NEON)
  // Compilers would spread `a` over a register first, which costs a vector instruction.
  asm("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(b), "w"(a));
  return c;
#else
  return Fma(Splat(a), b, c);
#endif
}

// For loops whose last vector may be partial: `left` is the number of floats left, at least 1.
DNNL_OPS_INLINE Vec LoadUpTo(const float* from, int64_t left) {
  return left >= kLanes ? Load(from) : LoadFirst(from, left);
}
DNNL_OPS_INLINE void StoreUpTo(float* to, Vec value, int64_t left) {
  left >= kLanes ? Store(to, value) : StoreFirst(to, value, left);
}

// Adds the lanes pairwise, in a fixed order.
DNNL_OPS_INLINE float SumLanes(Vec value) {
  using Quad = float __attribute__((vector_size(16)));
#if DNNL_OPS_LANES == 16
  const auto half = __builtin_shufflevector(value, value, 0, 1, 2, 3, 4, 5, 6, 7) +
                    __builtin_shufflevector(value, value, 8, 9, 10, 11, 12, 13, 14, 15);
#elif DNNL_OPS_LANES == 8
  const Vec half = value;
#endif
#if DNNL_OPS_LANES >= 8
  Quad quad = __builtin_shufflevector(half, half, 0, 1, 2, 3) +
              __builtin_shufflevector(half, half, 4, 5, 6, 7);
#else
  Quad quad = value;
#endif
  quad += __builtin_shufflevector(quad, quad, 2, 3, 2, 3);
  return quad[0] + quad[1];
}

}  // namespace dnnl_ops::simd
