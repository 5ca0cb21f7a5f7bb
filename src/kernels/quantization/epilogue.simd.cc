#include "kernels/quantization/epilogue.h"

#include "kernels/quantization/byte_output.h"

namespace dnnl_ops {
namespace simd {
namespace {

using int8::Epilogue;
using int8::Sum;
using int8::SumBlock;

void FinishIntegers(const Epilogue epilogue, const SumBlock block, float* dst, int64_t stride) {
  for (int64_t row = 0; row < block.rows; ++row, dst += stride) {
    for (int64_t at = 0; at < block.columns; at += kLanes) {
      BitsVec sum = LoadBits(block.sums + row * block.stride + at);
      if (epilogue.alpha != 1) sum *= static_cast<Sum>(epilogue.alpha);
      if (epilogue.beta != 0) {
        sum += ToBits(LoadUpTo(dst + at, block.columns - at)) * static_cast<Sum>(epilogue.beta);
      }
      if (epilogue.relu) sum = reinterpret_cast<IntVec>(sum) < 0 ? 0 : sum;
      StoreUpTo(dst + at, FromBits(sum), block.columns - at);
    }
  }
}

void FinishFloats(const Epilogue epilogue, const SumBlock block, float* dst, int64_t stride) {
  for (int64_t row = 0; row < block.rows; ++row, dst += stride) {
    for (int64_t at = 0; at < block.columns; at += kLanes) {
      const int64_t column = block.first_column + at;
      const auto sum = LoadBits<IntVec>(block.sums + row * block.stride + at);
      Vec value = __builtin_convertvector(sum, Vec) * Load(epilogue.scales + column);
      if (epilogue.biases != nullptr) value += Load(epilogue.biases + column);
      if (epilogue.relu) value = Maximum(Splat(0), value);
      StoreUpTo(dst + at, value, block.columns - at);
    }
  }
}

// Up to four vectors of columns from `at`, whose scales stay in registers.
template <bool kBiased, bool kWhole>
void FinishBytes(const Epilogue& epilogue, const SumBlock block, int64_t at, uint8_t* dst,
                 int64_t stride) {
  const ByteOutput output(epilogue);
  Vec scales[4];
  Vec biases[4] = {};
  DNNL_OPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    scales[i] = Load(epilogue.scales + block.first_column + at + i * kLanes);
    if constexpr (kBiased) biases[i] = Load(epilogue.biases + block.first_column + at + i * kLanes);
  }
  const Sum* sums = block.sums + at;
  for (int64_t row = 0; row < block.rows; ++row, sums += block.stride, dst += stride) {
    IntVec rounded[4];
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      rounded[i] = RoundToInts(Scale<kBiased>(LoadBits(sums + i * kLanes), scales[i], biases[i]));
    }
    const ByteVec bytes = output(rounded);
    if constexpr (kWhole) {
      StoreBits(dst + at, bytes);
    } else {
      StoreFirstBytes(dst + at, bytes, block.columns - at);
    }
  }
}

template <bool kBiased>
void FinishBytes(const Epilogue& epilogue, const SumBlock& block, uint8_t* dst, int64_t stride) {
  int64_t at = 0;
  for (; at + kBytes <= block.columns; at += kBytes) {
    FinishBytes<kBiased, true>(epilogue, block, at, dst, stride);
  }
  if (at < block.columns) FinishBytes<kBiased, false>(epilogue, block, at, dst, stride);
}

void Finish(const Epilogue& epilogue, const SumBlock& block, void* dst, int64_t first_row,
            int64_t stride) {
  const int64_t first = first_row * stride + block.first_column;
  if (epilogue.dtype == kInt32) {
    FinishIntegers(epilogue, block, static_cast<float*>(dst) + first, stride);
  } else if (epilogue.dtype == kFloat32) {
    FinishFloats(epilogue, block, static_cast<float*>(dst) + first, stride);
  } else if (epilogue.biases != nullptr) {
    FinishBytes<true>(epilogue, block, static_cast<uint8_t*>(dst) + first, stride);
  } else {
    FinishBytes<false>(epilogue, block, static_cast<uint8_t*>(dst) + first, stride);
  }
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::EpilogueKernels, &simd::Finish)

}  // namespace dnnl_ops
