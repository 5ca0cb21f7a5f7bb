#include "kernels/matmul/amx.h"

#include "kernels/epilogue.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/pack.h"
#if defined(DNNL_OPS_BUILD_AVX512)
#include "kernels/amx/product.h"
#endif

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

#if defined(DNNL_OPS_BUILD_AVX512)
DNNL_OPS_INLINE void StoreTwo(float* to, const Vec (&values)[2], int64_t count) {
  StoreUpTo(to, values[0], count);
  if (count > kLanes) StoreUpTo(to + kLanes, values[1], count - kLanes);
}

DNNL_OPS_INLINE void StoreTwo(Bfloat16* to, const Vec (&values)[2], int64_t count) {
  __m512i rounded;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(values[0]), "v"(values[1]));
  const __mmask32 mask = _bzhi_u32(~0U, static_cast<uint32_t>(count));
  // Spelt out for the reason that StoreFirstBytes is.
  asm("vmovdqu16 %1, %0%{%2%}"
      : "+m"(*reinterpret_cast<uint16_t(*)[amx::kPanel]>(to))
      : "v"(rounded), "Yk"(mask));
}

template <typename T>
[[gnu::noinline]] void Finish(const TileArgs& shared, const amx::Sums sums) {
  const TileArgs args = shared;  // Stores of vectors could alias the original.
  const int64_t count = Min(amx::kPanel, args.columns - sums.column);
  const int64_t counts[2] = {Min(kLanes, count), count - kLanes};
  Vec biases[2] = {};
  for (int i = 0; i < 2 && args.bias != nullptr && counts[i] > 0; ++i) {
    biases[i] = LoadFirst(args.bias + sums.column + i * kLanes, counts[i]);
  }
  T* c = reinterpret_cast<T*>(args.c) + sums.rows.begin * args.c_stride + sums.column;
  const float* from = sums.first;
  for (int64_t row = 0; row < sums.rows.size(); ++row, c += args.c_stride, from += amx::kPanel) {
    __builtin_prefetch(c + amx::kPanel, 1);
    if constexpr (sizeof(T) == sizeof(float)) __builtin_prefetch(c + amx::kPanel + kLanes, 1);
    Vec values[2] = {};
    DNNL_OPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (counts[i] <= 0) continue;
      values[i] = Load(from + i * kLanes) + biases[i];
      if (args.accumulate != 0)
        values[i] += LoadAsFloats(AtDistance(c + i * kLanes, args.addend_distance), counts[i]);
      if (args.bounds != nullptr) values[i] = Clamped(values[i], args.bounds);
    }
    StoreTwo(c, values, count);
  }
}

template <typename T>
void Run(const TileArgs& args, const amx::Rows& a, int64_t prefetch_floats) {
  amx::Multiply<amx::Form::kBfloat16Pairs>(
      {a, args.b, args.columns, args.depth, args.prefetch, prefetch_floats},
      [&](const amx::Sums& sums) { Finish<T>(args, sums); });
}

constexpr AmxKernels kKernels{&Run<float>, &Run<Bfloat16>};
#else
constexpr AmxKernels kKernels{};
#endif

}  // namespace

DNNL_OPS_EXPORT_KERNELS(AmxKernels, kKernels)

}  // namespace dnnl_ops::brgemm
