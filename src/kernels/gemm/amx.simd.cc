#include "kernels/gemm/amx.h"

#include "kernels/simd/epilogue.h"
#if defined(DNNL_OPS_BUILD_AVX512)
#include "kernels/simd/amx.h"
#endif

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

#if defined(DNNL_OPS_BUILD_AVX512)
void RunPanel(const TileArgs& shared, int64_t rows, int64_t prefetch_floats) {
  const TileArgs args = shared;  // Stores of vectors could alias the original.
  const AmxPanel panel{args.a, args.a_stride, args.b,        CeilDiv(args.columns, kLanes),
                       rows,   args.depth,    args.prefetch, prefetch_floats};
  MultiplyOnAmx<AmxForm::kBfloat16Pairs>(
      panel, [args](int64_t row, const float* sums) DNNL_OPS_ALWAYS {
        float* c = args.c + row * args.c_stride;
        for (int64_t at = 0; at < args.columns; at += kLanes) {
          const int64_t count = Min(kLanes, args.columns - at);
          Vec value = Load(sums + at);
          if (args.bias != nullptr) value += LoadFirst(args.bias + at, count);
          if (args.accumulate != 0)
            value += LoadFirst(AtDistance(c + at, args.addend_distance), count);
          if (args.bounds != nullptr) value = Clamped(value, args.bounds);
          StoreFirst(c + at, value, count);
        }
      });
}

constexpr AmxKernels kKernels{&RunPanel};
#else
constexpr AmxKernels kKernels{};
#endif

}  // namespace

template <>
const AmxKernels& AmxKernels::For<kIsa>() {
  return kKernels;
}

}  // namespace dnnl_ops::brgemm
