// The loop of a MapKernel, for a formula that takes packs of floats, or doubles.
#pragma once

#include "kernels/eltwise/kernels.h"
#include "kernels/math/exact.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/stream.h"

namespace dnnl_ops::simd {

// Four vectors of bfloat16 come as the even elements and the odd ones, which takes no shuffle.
template <typename T>
DNNL_OPS_INLINE Pack<4> LoadFour(const T* from) {
  return Pack<4>::Of([&](int i) DNNL_OPS_ALWAYS {
    if constexpr (std::is_same_v<T, Bfloat16>) {
      BitsVec pairs;
      __builtin_memcpy(&pairs, from + i / 2 * 2 * kLanes, sizeof(pairs));
      return FromBits(i % 2 == 0 ? pairs << 16 : pairs & 0xffff0000);
    } else {
      return LoadAsFloats(from + i * kLanes);
    }
  });
}

// For bfloat16, a NaN must have a clear lower half, as has any that arithmetic makes from bfloat16.
template <typename T>
DNNL_OPS_INLINE void StorePack(T* to, const Pack<4>& values, [[maybe_unused]] bool stream) {
  if constexpr (std::is_same_v<T, float>) {
    StoreFour(to, values.part, stream);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const BitsVec odd = RoundBits<16>(ToBits(values[i + 1]));
      const Vec pairs = FromBits(RoundBits<16>(ToBits(values[i])) | odd << 16);
      auto* place = reinterpret_cast<float*>(to + i * kLanes);
      stream ? Stream(place, pairs) : Store(place, pairs);
    }
  } else {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) StoreFloatsAs(to + i * kLanes, values[i]);
  }
}

// output[i] = formula(inputs[i]...). The tail takes the same instructions as the body. Formulas
// that are seldom used are not unrolled, which keeps their code short.
template <bool kUnrolled, typename T, typename Formula, typename... Inputs>
DNNL_OPS_INLINE void MapRow(int64_t count, bool stream, const Formula& formula, T* output,
                            const Inputs*... inputs) {
  int64_t at = 0;
  if constexpr (std::is_same_v<T, double>) {
    for (; at < count; ++at) output[at] = formula(inputs[at]...);
  } else {
    if constexpr (kUnrolled) {
      stream = stream && CanStream(output);
      for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
        StorePack(output + at, formula(LoadFour(inputs + at)...), stream);
      }
    }
    for (; at < count; at += kLanes) {
      const int64_t left = Min(count - at, kLanes);
      StoreFloatsAs(output + at, formula(Pack<1>(LoadAsFloats(inputs + at, left))...)[0], left);
    }
  }
}

template <typename T>
DNNL_OPS_INLINE const T* InputRow(const MapBlock& block, int input, int64_t row) {
  return reinterpret_cast<const T*>(static_cast<const char*>(block.inputs[input]) +
                                    row * block.input_strides[input]);
}
template <typename T>
DNNL_OPS_INLINE T* OutputRow(const MapBlock& block, int64_t row) {
  return reinterpret_cast<T*>(static_cast<char*>(block.output) + row * block.output_stride);
}

// The block is a copy, which stores cannot change.
template <typename T, bool kUnrolled, int... kInputs, typename Formula>
DNNL_OPS_INLINE void Map(const MapBlock block, const Formula& formula) {
  for (int64_t row = 0; row < block.rows; ++row) {
    MapRow<kUnrolled>(block.columns, block.stream, formula, OutputRow<T>(block, row),
                      InputRow<T>(block, kInputs, row)...);
  }
}

// What elements of T are computed in.
template <typename T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace dnnl_ops::simd
