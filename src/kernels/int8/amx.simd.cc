#include "kernels/int8/amx.h"

#include "kernels/int8/byte_output.h"
#if defined(DNNL_OPS_BUILD_AVX512)
#include "kernels/simd/amx.h"
#endif

namespace dnnl_ops::int8 {
namespace {

using namespace simd;

#if defined(DNNL_OPS_BUILD_AVX512)
AmxPanel PanelOf(const ProductArgs& args) {
  const int64_t vectors = CeilDiv(args.columns, kLanes);
  const int64_t units = vectors * kLanes * args.units;
  return {args.a, args.a_stride, args.b, vectors, args.rows, args.units, args.b + units, units};
}

void MultiplyToSums(const ProductArgs args) {
  MultiplyOnAmx<AmxForm::kBytes>(
      PanelOf(args), [args](int64_t row, const float* sums) DNNL_OPS_ALWAYS {
        for (int64_t at = 0; at < args.columns; at += kLanes) {
          StoreBits(args.c + row * args.c_stride + at,
                    LoadBits(args.start + row * args.start_stride + at) + LoadBits(sums + at));
        }
      });
}

template <int kVectors, bool kBiased>
void MultiplyToBytes(const ProductArgs args) {
  const ByteOutput output(*args.epilogue);
  Vec scales[kVectors];
  Vec biases[kVectors] = {};
  DNNL_OPS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    scales[i] = Load(args.epilogue->scales + args.first_column + i * kLanes);
    if constexpr (kBiased) biases[i] = Load(args.epilogue->biases + args.first_column + i * kLanes);
  }
  MultiplyOnAmx<AmxForm::kBytes>(
      PanelOf(args), [=](int64_t row, const float* sums) DNNL_OPS_ALWAYS {
        const Sum* start = args.start + row * args.start_stride;
        IntVec rounded[4] = {};
        DNNL_OPS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          const BitsVec sum = LoadBits(start + i * kLanes) + LoadBits(sums + i * kLanes);
          rounded[i] = RoundToInts(Scale<kBiased>(sum, scales[i], biases[i]));
        }
        StoreFirstBytes(args.dst + row * args.dst_stride, output(rounded), args.columns);
      });
}

template <int kVectors = PanelVectors(kIsa)>
void Multiply(const ProductArgs& args) {
  if (args.epilogue == nullptr) return MultiplyToSums(args);
  if constexpr (kVectors > 1) {
    if (args.columns <= (kVectors - 1) * kLanes) return Multiply<kVectors - 1>(args);
  }
  args.epilogue->biases != nullptr ? MultiplyToBytes<kVectors, true>(args)
                                   : MultiplyToBytes<kVectors, false>(args);
}

constexpr AmxKernels kKernels{&Multiply<>};
#else
constexpr AmxKernels kKernels{};
#endif

}  // namespace

template <>
const AmxKernels& AmxKernels::For<kIsa>() {
  return kKernels;
}

}  // namespace dnnl_ops::int8
