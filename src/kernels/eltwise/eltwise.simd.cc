#include <utility>

#include "kernels/eltwise/formulas.h"
#include "kernels/eltwise/kernels.h"

namespace dnnl_ops {
namespace simd {
namespace {

constexpr int kInFlight = 4;

DNNL_OPS_INLINE Pack<kInFlight> LoadPack(const float* from) {
  return Pack<kInFlight>::Of([&](int i) DNNL_OPS_ALWAYS { return Load(from + i * kLanes); });
}

// dst[i] = formula(sources[i]...). The tail goes through the same instructions as the body.
template <typename Formula, typename... Sources>
DNNL_OPS_INLINE void Map(const Formula& formula, int64_t count, float* dst, Sources... sources) {
  int64_t at = 0;
  for (; at + kInFlight * kLanes <= count; at += kInFlight * kLanes) {
    const Pack<kInFlight> result = formula(LoadPack(sources + at)...);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kInFlight; ++i) Store(dst + at + i * kLanes, result[i]);
  }
  for (; at < count; at += kLanes) {
    StoreUpTo(dst + at, formula(Pack<1>(LoadUpTo(sources + at, count - at))...)[0], count - at);
  }
}

template <typename Formula, typename... Sources>
DNNL_OPS_INLINE void Map(const Formula& formula, int64_t count, double* dst, Sources... sources) {
  for (int64_t at = 0; at < count; ++at) dst[at] = formula(sources[at]...);
}

template <typename T, EltwiseKind kKind>
void Forward(double slope, const void* x, void* y, int64_t count) {
  Map([slope](auto value)
          DNNL_OPS_ALWAYS { return Activate<kKind, decltype(value)>(value, slope); },
      count, static_cast<T*>(y), static_cast<const T*>(x));
}

template <typename T, EltwiseKind kKind>
void Backward(double slope, const void* dy, const void* saved, void* dx, int64_t count) {
  Map([slope](auto gradient, auto value)
          DNNL_OPS_ALWAYS { return Gradient<kKind, decltype(value)>(gradient, value, slope); },
      count, static_cast<T*>(dx), static_cast<const T*>(dy), static_cast<const T*>(saved));
}

template <typename T>
void ScaledDifference(const void* a, const void* b, double constant, double scale, void* dst,
                      int64_t count) {
  if (b == nullptr) {
    return Map([=](auto value) DNNL_OPS_ALWAYS { return (value - constant) * scale; }, count,
               static_cast<T*>(dst), static_cast<const T*>(a));
  }
  Map([=](auto value, auto target) DNNL_OPS_ALWAYS { return (value - target) * scale; }, count,
      static_cast<T*>(dst), static_cast<const T*>(a), static_cast<const T*>(b));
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

DNNL_OPS_DEFINE_KERNELS(EltwiseKernels, simd::kKernels)

}  // namespace dnnl_ops
