#include <utility>

#include "kernels/eltwise/formulas.h"
#include "kernels/eltwise/kernels.h"
#include "kernels/simd/stream.h"

namespace dnnl_ops {
namespace simd {
namespace {

DNNL_OPS_INLINE Pack<4> LoadFour(const float* from) {
  return Pack<4>::Of([&](int i) DNNL_OPS_ALWAYS { return Load(from + i * kLanes); });
}

// output[i] = formula(inputs[kInputs][i]...). The tail takes the same instructions as the body.
template <typename T, int... kInputs, typename Formula>
DNNL_OPS_INLINE void Map(const EltwiseArrays& arrays, const Formula& formula) {
  const T* const inputs[] = {static_cast<const T*>(arrays.inputs[kInputs])...};
  T* const output = static_cast<T*>(arrays.output);
  const int64_t count = arrays.count;
  int64_t at = 0;
  if constexpr (sizeof(T) == sizeof(double)) {
    for (; at < count; ++at) output[at] = formula(inputs[kInputs][at]...);
  } else {
    const bool stream = arrays.stream && CanStream(output);
    for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
      StoreFour(output + at, formula(LoadFour(inputs[kInputs] + at)...).part, stream);
    }
    if (stream) EndStreaming();
    for (; at < count; at += kLanes) {
      const int64_t left = count - at;
      StoreUpTo(output + at, formula(Pack<1>(LoadUpTo(inputs[kInputs] + at, left))...)[0], left);
    }
  }
}

template <typename T, EltwiseKind kKind>
void Forward(const EltwiseArrays& arrays, double slope) {
  Map<T, 0>(arrays,
            [slope](auto x) DNNL_OPS_ALWAYS { return Activate<kKind, decltype(x)>(x, slope); });
}

template <typename T, EltwiseKind kKind>
void Backward(const EltwiseArrays& arrays, double slope) {
  Map<T, 0, 1>(arrays, [slope](auto dy, auto saved) DNNL_OPS_ALWAYS {
    return Gradient<kKind, decltype(dy)>(dy, saved, slope);
  });
}

template <typename T>
void ScaledDifference(const EltwiseArrays& arrays, double constant, double scale) {
  if (arrays.inputs[1] == nullptr) {
    Map<T, 0>(arrays, [=](auto a) DNNL_OPS_ALWAYS { return (a - constant) * scale; });
  } else {
    Map<T, 0, 1>(arrays, [=](auto a, auto b) DNNL_OPS_ALWAYS { return (a - b) * scale; });
  }
}

// MurmurHash3's finaliser: each bit of the input flips about half of the output's.
DNNL_OPS_INLINE BitsVec Scramble(BitsVec bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

template <typename T>
void Uniform(uint64_t key, double low, double high, void* dst, int64_t count) {
  T* values = static_cast<T*>(dst);
  for (int64_t at = 0; at < count; at += kLanes) {
    const BitsVec counter =
        reinterpret_cast<BitsVec>(LaneIndices()) + static_cast<uint32_t>(at + key);
    const BitsVec bits = Scramble(Scramble(counter) ^ static_cast<uint32_t>(key >> 32));
    const Vec unit = __builtin_convertvector(reinterpret_cast<IntVec>(bits >> 8), Vec) * 0x1p-24f;
    if constexpr (sizeof(T) == sizeof(float)) {
      StoreUpTo(values + at, unit * static_cast<T>(high - low) + static_cast<T>(low), count - at);
    } else {
      for (int lane = 0; lane < Min(kLanes, count - at); ++lane) {
        values[at + lane] = unit[lane] * (high - low) + low;
      }
    }
  }
}

template <typename T, int... kKinds>
constexpr EltwiseKernels MakeKernels(std::integer_sequence<int, kKinds...>) {
  return {{&Forward<T, static_cast<EltwiseKind>(kKinds)>...},
          {&Backward<T, static_cast<EltwiseKind>(kKinds)>...},
          &ScaledDifference<T>,
          &Uniform<T>};
}

template <typename T>
constexpr EltwiseKernels kKernels =
    MakeKernels<T>(std::make_integer_sequence<int, kEltwiseKinds>());

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(EltwiseKernels)

}  // namespace dnnl_ops
