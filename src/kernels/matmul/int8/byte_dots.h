// The instructions that add products of bytes to lanes of 32 bits. For *.simd.cc files.
//
// They are spelt out, since no file is compiled for them: the compiler could then use them
// anywhere.
#pragma once

#include "kernels/matmul/int8/words.h"

namespace dnnl_ops::simd {

#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
#define DNNL_OPS_HAS_BYTE_DOTS

// Without the prefix an assembler takes AVX-512's encoding, even for vectors of 256 bits. With it
// there are 16 registers, also where the builder's flags allow 32.
#if defined(DNNL_OPS_BUILD_AVX2)
#define DNNL_OPS_VNNI(name, sum, a, b) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define DNNL_OPS_VNNI(name, sum, a, b) asm(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

// Adds the four products in each lane. It needs kVnni.
DNNL_OPS_INLINE BitsVec AddByteDots(BitsVec sum, BitsVec unsigned_bytes, BitsVec signed_bytes) {
  DNNL_OPS_VNNI("vpdpbusd", sum, unsigned_bytes, signed_bytes);
  return sum;
}

// AddPairProducts in one instruction. It needs kVnni.
DNNL_OPS_INLINE BitsVec AddWordDots(BitsVec sum, BitsVec a, BitsVec b) {
  DNNL_OPS_VNNI("vpdpwssd", sum, a, b);
  return sum;
}

#undef DNNL_OPS_VNNI

#elif defined(DNNL_OPS_BUILD_NEON)
#define DNNL_OPS_HAS_BYTE_DOTS

// Assemblers refuse the names of instructions that the file is not built for, so these are given as
// numbers. The symbols turn a register's name into its number.
asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".set .Lnumber_of_v\\n, \\n\n"
    ".endr");
#define DNNL_OPS_ENCODED(opcode) \
  ".inst " opcode " | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"

// Four bytes in the first lane of a register. They are never taken as a number.
using FourBytes = float;

// Both are volatile to keep their order. GCC would otherwise load far ahead, and spill the sums.

// `sdot` by element: adds each lane's four products with `four`. All are signed. It needs kDotProd.
DNNL_OPS_INLINE BitsVec AddByteDots(BitsVec sum, BitsVec bytes, FourBytes four) {
  asm volatile(DNNL_OPS_ENCODED("0x4f80e000") : "+w"(sum) : "w"(bytes), "w"(four));
  return sum;
}

// `smmla`: each half of `rows` times each half of `columns`, as eight signed bytes. Each half of
// the sum has one row's two results. It needs kI8mm.
DNNL_OPS_INLINE BitsVec AddByteMatrices(BitsVec sum, BitsVec rows, BitsVec columns) {
  asm volatile(DNNL_OPS_ENCODED("0x4e80a400") : "+w"(sum) : "w"(rows), "w"(columns));
  return sum;
}

#undef DNNL_OPS_ENCODED

// Eight bytes of each of two rows, for AddByteMatrices.
DNNL_OPS_INLINE BitsVec LoadTwoRows(const void* first, const void* second) {
  return reinterpret_cast<BitsVec>(vcombine_u8(vld1_u8(static_cast<const uint8_t*>(first)),
                                               vld1_u8(static_cast<const uint8_t*>(second))));
}

// From two steps of the depth with a lane for each column, to two operands of AddByteMatrices.
template <typename Vector>
DNNL_OPS_INLINE void PairColumns(Vector& first, Vector& second) {
  const Vector left = __builtin_shufflevector(first, second, 0, 4, 1, 5);
  second = __builtin_shufflevector(first, second, 2, 6, 3, 7);
  first = left;
}

// From two rows of four sums to two squares of AddByteMatrices, or back.
DNNL_OPS_INLINE void SwapHalves(BitsVec& first, BitsVec& second) {
  const BitsVec lower = __builtin_shufflevector(first, second, 0, 1, 4, 5);
  second = __builtin_shufflevector(first, second, 2, 3, 6, 7);
  first = lower;
}

#endif

}  // namespace dnnl_ops::simd
