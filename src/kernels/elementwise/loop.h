// The loop of a MapKernel, for a formula that takes packs of floats, or doubles.
#pragma once

#include <utility>

#include "kernels/elementwise/kernels.h"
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

using Halves = int16_t __attribute__((vector_size(sizeof(Vec))));

// The lower half of each lane from `lower`, and the upper half from `upper`.
template <int... kHalves>
DNNL_OPS_INLINE Halves Alternate(BitsVec lower, BitsVec upper,
                                 std::integer_sequence<int, kHalves...>) {
  return __builtin_shufflevector(reinterpret_cast<Halves>(lower), reinterpret_cast<Halves>(upper),
                                 (kHalves + kHalves % 2 * 2 * kLanes)...);
}

// To bfloat16, with ties to even. The upper halves of all the floats share one vector and the lower
// halves another, so both are rounded at once.
DNNL_OPS_INLINE Vec RoundToPairs(Vec even, Vec odd) {
  using UnsignedHalves = uint16_t __attribute__((vector_size(sizeof(Vec))));
  constexpr std::make_integer_sequence<int, 2 * kLanes> kAll;
  const Halves upper = Alternate(ToBits(even) >> 16, ToBits(odd), kAll);
  const Halves lower = Alternate(ToBits(even), ToBits(odd) << 16, kAll);
  const Halves rounds_up = (lower ^ INT16_MIN) > -(upper & 1);
  return reinterpret_cast<Vec>(reinterpret_cast<UnsignedHalves>(upper) -
                               reinterpret_cast<UnsignedHalves>(rounds_up));
}

// For bfloat16, a NaN must have a clear lower half, as has any that arithmetic makes from bfloat16.
template <typename T>
DNNL_OPS_INLINE void StorePack(T* to, const Pack<4>& values, [[maybe_unused]] bool stream) {
  if constexpr (std::is_same_v<T, float>) {
    StoreFour(to, values.part, stream);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const Vec pairs = RoundToPairs(values[i], values[i + 1]);
      auto* place = reinterpret_cast<float*>(to + i * kLanes);
      stream ? Stream(place, pairs) : Store(place, pairs);
    }
  } else {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) StoreFloatsAs(to + i * kLanes, values[i]);
  }
}

// Fetching the output's lines 2 KiB ahead gained 6% on arrays in the L3 cache of a Zen 3.
template <typename T>
DNNL_OPS_INLINE void PrefetchFour(const T* output) {
  DNNL_OPS_UNROLL
  for (uint64_t line = 0; line < 4 * kLanes * sizeof(T); line += 64) {
    PrefetchInOrder(reinterpret_cast<const char*>(output) + 2048 + line);
  }
}

// How much code a formula's loop is worth.
enum class Loop {
  kShort,
  // Four vectors at a time.
  kUnrolled,
  // And a row ends in a whole vector that overlaps the one before it, which short rows need.
  kOverlapped,
};

// output[i] = formula(inputs[i]...). The tail takes the same instructions as the body.
template <Loop kLoop, typename T, typename Formula, typename... Inputs>
DNNL_OPS_INLINE void MapRow(int64_t count, bool stream, const Formula& formula, T* output,
                            const Inputs*... inputs) {
  int64_t at = 0;
  if constexpr ((std::is_same_v<Inputs, double> && ...)) {
    for (; at < count; ++at) output[at] = formula(inputs[at]...);
  } else {
    const auto vector_at = [&](int64_t first, int64_t lanes) DNNL_OPS_ALWAYS {
      return formula(Pack<1>(LoadAsFloats(inputs + first, lanes))...)[0];
    };
    [[maybe_unused]] Vec last;
    if constexpr (kLoop == Loop::kOverlapped) {
      if (count < kLanes) return StoreFloatsAs(output, vector_at(0, count), count);
      last = vector_at(count - kLanes, kLanes);  // First, since the output may be an input.
    }
    if constexpr (kLoop != Loop::kShort) {
      stream = stream && CanStream(output);
      for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
        if (!stream) PrefetchFour(output + at);
        StorePack(output + at, formula(LoadFour(inputs + at)...), stream);
      }
    }
    if constexpr (kLoop == Loop::kOverlapped) {
      if (at == count) return;
      for (; at + kLanes < count; at += kLanes) StoreFloatsAs(output + at, vector_at(at, kLanes));
      StoreFloatsAs(output + count - kLanes, last);
    } else {
      for (; at < count; at += kLanes) {
        const int64_t lanes = Min(count - at, kLanes);
        StoreFloatsAs(output + at, vector_at(at, lanes), lanes);
      }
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
template <typename T, typename Output, Loop kLoop, int... kInputs, typename Formula>
DNNL_OPS_INLINE void Map(const MapBlock block, const Formula& formula) {
  for (int64_t row = 0; row < block.rows; ++row) {
    MapRow<kLoop>(block.columns, block.stream, formula, OutputRow<Output>(block, row),
                  InputRow<T>(block, kInputs, row)...);
  }
}

// What elements of T are computed in.
template <typename T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace dnnl_ops::simd
