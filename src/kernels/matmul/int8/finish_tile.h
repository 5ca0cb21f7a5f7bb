// From a tile of sums in registers to rows of bytes. For *.simd.cc files.
#pragma once

#include "kernels/matmul/int8/tiles.h"
#include "kernels/quantization/byte_output.h"

namespace dnnl_ops::simd {
namespace {

// One of kParts equal parts of a vector, of which `count` bytes are stored.
template <int kParts>
DNNL_OPS_INLINE void StorePartOfBytes(uint8_t* to, ByteVec bytes, int part, int64_t count) {
  if constexpr (kParts == 1) {
    StoreFirstBytes(to, bytes, count);
  } else {
    using Part = LanesOf<std::conditional_t<kParts == 2, uint16_t, uint8_t>>;
    Part own;
    __builtin_memcpy(&own, reinterpret_cast<const char*>(&bytes) + part * sizeof(own), sizeof(own));
#if defined(DNNL_OPS_BUILD_AVX512)
    const __mmask32 mask = _bzhi_u32(~0U, count);
    asm("vmovdqu8 %1, %0%{%2%}"
        : "+m"(*reinterpret_cast<uint8_t(*)[sizeof(own)]>(to))
        : "v"(own), "Yk"(mask));
#else
    if (__builtin_expect(count == sizeof(own), 1)) {
      __builtin_memcpy(to, &own, sizeof(own));
    } else {
      const Part few = own;  // A copy, so that only this branch goes through memory.
      CopyFew<sizeof(few)>(to, &few, count);
    }
#endif
  }
}

// In shallow layers, storing the sums and loading them again would cost a fifth of the time.
// The tile starts at column `first` of the epilogue, and row i of it goes to row_of(i).
template <int kRows, int kVectors, typename RowOf>
DNNL_OPS_INLINE void FinishTile(const int8::Epilogue& epilogue, const BitsVec (*sums)[kVectors],
                                int64_t first, int64_t columns, const RowOf& row_of) {
  Vec values[kRows][kVectors];
  DNNL_OPS_UNROLL
  for (int j = 0; j < kVectors; ++j) {
    const Vec scale = Load(epilogue.scales + first + j * kLanes);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) values[i][j] = Scale<false>(sums[i][j], scale, Vec{});
  }
  if (epilogue.biases != nullptr) {
    DNNL_OPS_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const Vec bias = Load(epilogue.biases + first + j * kLanes);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) values[i][j] = AddBias(values[i][j], bias);
    }
  }
  const ByteOutput output(epilogue.bytes);
  // A vector of bytes holds so many rows of the tile.
  constexpr int kTogether = 4 / kVectors;
  constexpr int kApart = 4 / kTogether;
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows; i += kTogether) {
    IntVec rounded[4] = {};
    DNNL_OPS_UNROLL
    for (int part = 0; part < 4; ++part) {
      const int row = i + part / kApart, j = part % kApart;
      if (row < kRows && j < kVectors) rounded[part] = RoundToInts(values[row][j]);
    }
    const ByteVec bytes = output(rounded);
    DNNL_OPS_UNROLL
    for (int part = 0; part < kTogether; ++part) {
      if (i + part < kRows) StorePartOfBytes<kTogether>(row_of(i + part), bytes, part, columns);
    }
  }
}

}  // namespace
}  // namespace dnnl_ops::simd
