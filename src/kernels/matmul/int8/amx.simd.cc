#include "kernels/matmul/int8/amx.h"

#include "kernels/quantization/byte_output.h"
#if defined(DNNL_OPS_BUILD_AVX512)
#include "kernels/amx/product.h"
#endif

namespace dnnl_ops::int8 {
namespace {

using namespace simd;

#if defined(DNNL_OPS_BUILD_AVX512)
DNNL_OPS_INLINE void FinishSums(const ProductArgs& args, const amx::Sums& sums) {
  const float* from = sums.first;
  for (int64_t row = sums.rows.begin; row < sums.rows.end; ++row, from += amx::kPanel) {
    for (int64_t at = 0; at < Min(amx::kPanel, args.columns - sums.column); at += kLanes) {
      StoreBits(
          args.c + row * args.c_stride + sums.column + at,
          LoadBits(args.start + row * args.start_stride + sums.column + at) + LoadBits(from + at));
    }
  }
}

// Two rows at a time, which fill a vector of bytes.
template <bool kBiased, bool kWide>
DNNL_OPS_INLINE void FinishBytes(const ProductArgs& args, const Epilogue& epilogue,
                                 const ByteOutput& output, const amx::Sums& sums) {
  constexpr int kVectors = kWide ? 2 : 1;
  Vec scales[kVectors];
  Vec biases[kVectors] = {};
  DNNL_OPS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const int64_t column = args.first_column + sums.column + i * kLanes;
    scales[i] = Load(epilogue.scales + column);
    if constexpr (kBiased) biases[i] = Load(epilogue.biases + column);
  }
  const int64_t count = Min(amx::kPanel, args.columns - sums.column);
  const __mmask32 mask = _bzhi_u32(~0U, static_cast<uint32_t>(count));
  const auto store = [&](uint8_t* to, __m256i bytes) DNNL_OPS_ALWAYS {
    __builtin_prefetch(to + 2 * amx::kPanel, 1);
    // Spelt out for the reason that StoreFirstBytes is.
    asm("vmovdqu8 %1, %0%{%2%}"
        : "+m"(*reinterpret_cast<uint8_t(*)[amx::kPanel]>(to))
        : "v"(bytes), "Yk"(mask));
  };
  const float* from = sums.first;
  const Sum* start = args.start + sums.rows.begin * args.start_stride + sums.column;
  uint8_t* dst = args.dst + sums.rows.begin * args.dst_stride + sums.column;
  const auto finish = [&](int rows) DNNL_OPS_ALWAYS {
    IntVec rounded[4] = {};
    DNNL_OPS_UNROLL
    for (int row = 0; row < rows; ++row, from += amx::kPanel, start += args.start_stride) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const BitsVec sum = LoadBits(start + i * kLanes) + LoadBits(from + i * kLanes);
        rounded[2 * row + i] = RoundToInts(Scale<kBiased>(sum, scales[i], biases[i]));
      }
    }
    const auto bytes = reinterpret_cast<__m512i>(output(rounded));
    store(dst, __builtin_shufflevector(bytes, bytes, 0, 1, 2, 3));
    if (rows == 2) store(dst + args.dst_stride, __builtin_shufflevector(bytes, bytes, 4, 5, 6, 7));
    dst += 2 * args.dst_stride;
  };
  for (int64_t left = sums.rows.size(); left >= 2; left -= 2) finish(2);
  if (sums.rows.size() % 2 != 0) finish(1);
}

// The arguments are copies, which stores of vectors cannot alias.
template <bool kBiased>
void MultiplyToBytes(const ProductArgs args, const Epilogue epilogue, const amx::Product& product) {
  const ByteOutput output(epilogue.bytes);
  amx::Multiply<amx::Form::kBytes>(product, [&](const amx::Sums& sums) DNNL_OPS_ALWAYS {
    args.columns - sums.column > kLanes ? FinishBytes<kBiased, true>(args, epilogue, output, sums)
                                        : FinishBytes<kBiased, false>(args, epilogue, output, sums);
  });
}

void Multiply(const ProductArgs& args, const amx::Rows& a, bool fetches) {
  const int64_t units = RoundUp(args.columns, kLanes) * RoundUp(args.units, amx::kSide);
  const amx::Product product{a,          args.b,         args.columns,
                             args.units, args.b + units, fetches ? units : 0};
  if (args.epilogue == nullptr) {
    amx::Multiply<amx::Form::kBytes>(
        product, [args](const amx::Sums& sums) DNNL_OPS_ALWAYS { FinishSums(args, sums); });
  } else if (args.epilogue->biases != nullptr) {
    MultiplyToBytes<true>(args, *args.epilogue, product);
  } else {
    MultiplyToBytes<false>(args, *args.epilogue, product);
  }
}

constexpr AmxKernels kKernels{&Multiply};
#else
constexpr AmxKernels kKernels{};
#endif

}  // namespace

DNNL_OPS_EXPORT_KERNELS(AmxKernels, kKernels)

}  // namespace dnnl_ops::int8
