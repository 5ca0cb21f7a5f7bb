#include "kernels/quantization/epilogue.h"

#include "kernels/epilogue.h"
#include "kernels/quantization/byte_output.h"

namespace dnnl_ops {
namespace simd {
namespace {

using int8::ByteAddition;
using int8::ByteForm;
using int8::ByteTerm;
using int8::ByteWindow;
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

// So few rows are still in L1 for the activation, even if their stride is a power of two.
constexpr int64_t kActivatedRows = 8;

void FinishFloats(const Epilogue epilogue, const SumBlock block, const float* other, float* dst,
                  int64_t stride) {
  const Vec lowest = Splat(epilogue.relu ? 0 : -__builtin_inff());
  const float* scales = epilogue.scales + block.first_column;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto finish = [&](int64_t at, int64_t count) DNNL_OPS_ALWAYS {
      const auto sum = LoadBits<IntVec>(block.sums + row * block.stride + at);
      Vec value = __builtin_convertvector(sum, Vec) * Load(scales + at);
      if (epilogue.biases != nullptr) value += Load(epilogue.biases + block.first_column + at);
      if (other != nullptr) value += LoadUpTo(other + row * stride + at, count);
      StoreUpTo(dst + row * stride + at, Maximum(lowest, value), count);
    };
    int64_t at = 0;
    for (; at + kLanes <= block.columns; at += kLanes) finish(at, kLanes);
    if (at < block.columns) finish(at, block.columns - at);
    const int64_t waiting = row % kActivatedRows + 1;
    if (epilogue.activation != nullptr && (waiting == kActivatedRows || row + 1 == block.rows))
      epilogue.activation->Apply(dst + (row + 1 - waiting) * stride, waiting, block.columns,
                                 stride);
  }
}

class ByteAdder {
 public:
  DNNL_OPS_ALWAYS explicit ByteAdder(const ByteAddition& addition)
      : terms_{addition.terms[0], addition.terms[1]}, output_(addition.output) {}

  DNNL_OPS_ALWAYS ByteVec operator()(ByteVec lhs, ByteVec rhs) const {
    Vec left[4];
    Vec right[4];
    Widen(terms_[0], lhs, left);
    Widen(terms_[1], rhs, right);
    IntVec rounded[4];
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) rounded[i] = RoundToInts(AddBias(left[i], right[i]));
    return output_(rounded);
  }

 private:
  DNNL_OPS_INLINE void Widen(const ByteTerm& term, ByteVec bytes, Vec (&values)[4]) {
    uint8_t stored[kBytes];
    StoreBits(stored, bytes ^ SplatByte(term.flip));
    asm("" : "+m"(stored));  // Widening loads are cheaper than shuffles.
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const IntVec steps = LoadConverted<uint8_t, int32_t>(stored + i * kLanes, kLanes) - term.zero;
      values[i] = __builtin_convertvector(steps, Vec) * term.scale;
    }
  }

  ByteTerm terms_[2];
  ByteOutput output_;
};

DNNL_OPS_INLINE ByteVec LoadFirstBytes(const uint8_t* from, int64_t count) {
  ByteVec bytes{};
  CopyFew<kBytes>(&bytes, from, count);
  return bytes;
}

void Add(const ByteAddition& addition, const uint8_t* lhs, const uint8_t* rhs, uint8_t* dst,
         int64_t count) {
  const ByteAdder add(addition);
  int64_t at = 0;
  for (; at + kBytes <= count; at += kBytes)
    StoreBits(dst + at, add(LoadBits<ByteVec>(lhs + at), LoadBits<ByteVec>(rhs + at)));
  if (const int64_t left = count - at; left > 0) {
    StoreFirstBytes(dst + at, add(LoadFirstBytes(lhs + at, left), LoadFirstBytes(rhs + at, left)),
                    left);
  }
}

// Up to four vectors of channels from `at`.
template <bool kWhole>
DNNL_OPS_INLINE void SumWindowFrom(const ByteWindow& window, int64_t at, const ByteForm* form,
                                   void* dst) {
  const int64_t count = kWhole ? kBytes : window.channels - at;
  const auto [flip, zero, scale] = window.term;
  const auto taps = static_cast<int32_t>(window.counts[0] * window.counts[1] * window.counts[2]);
  IntVec sums[4] = {};
  const auto add_taps = [&](int32_t flipped) DNNL_OPS_ALWAYS {
    for (int64_t z = 0; z < window.counts[0]; ++z) {
      for (int64_t y = 0; y < window.counts[1]; ++y) {
        const uint8_t* tap = window.first + at + z * window.steps[0] + y * window.steps[1];
        for (int64_t x = 0; x < window.counts[2]; ++x, tap += window.steps[2]) {
          uint8_t tail[kBytes];
          if (!kWhole) StoreBits(tail, LoadFirstBytes(tap, count));
          const uint8_t* from = kWhole ? tap : tail;
          DNNL_OPS_UNROLL
          for (int i = 0; i < 4; ++i)
            sums[i] += LoadConverted<uint8_t, int32_t>(from + i * kLanes, kLanes) ^ flipped;
        }
      }
    }
  };
  kWhole&& flip == 0 ? add_taps(0) : add_taps(flip);
  IntVec rounded[4];
  DNNL_OPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Vec value = __builtin_convertvector(sums[i] - taps * zero, Vec) * scale;
    rounded[i] = RoundToInts(Minimum(value, Splat(1024)));
    if (form == nullptr && i * kLanes < count)
      StoreUpTo(static_cast<float*>(dst) + at + i * kLanes, value, count - i * kLanes);
  }
  if (form != nullptr)
    StoreFirstBytes(static_cast<uint8_t*>(dst) + at, ByteOutput(*form)(rounded), count);
}

void SumWindow(const ByteWindow& window, const ByteForm* form, void* dst) {
  if (window.channels < kBytes) return SumWindowFrom<false>(window, 0, form, dst);
  // The last vectors overlap the ones before, which is cheaper than partial loads.
  for (int64_t at = 0; at < window.channels; at += kBytes)
    SumWindowFrom<true>(window, Min(at, window.channels - kBytes), form, dst);
}

// Up to four vectors of columns from `at`, whose scales stay in registers.
template <bool kBiased, bool kWhole>
void FinishBytes(const Epilogue& epilogue, const SumBlock block, int64_t at, const uint8_t* other,
                 uint8_t* dst, int64_t stride) {
  const ByteOutput output(epilogue.bytes);
  const int64_t count = block.columns - at;
  Vec scales[4];
  Vec biases[4] = {};
  DNNL_OPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    scales[i] = Load(epilogue.scales + block.first_column + at + i * kLanes);
    if constexpr (kBiased) biases[i] = Load(epilogue.biases + block.first_column + at + i * kLanes);
  }
  // finish(bytes, offset) gives what is stored.
  const auto for_each_row = [&](const auto& finish) DNNL_OPS_ALWAYS {
    const Sum* sums = block.sums + at;
    for (int64_t row = 0; row < block.rows; ++row, sums += block.stride, at += stride) {
      IntVec rounded[4];
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        rounded[i] = RoundToInts(Scale<kBiased>(LoadBits(sums + i * kLanes), scales[i], biases[i]));
      }
      const ByteVec bytes = finish(output(rounded), at);
      kWhole ? StoreBits(dst + at, bytes) : StoreFirstBytes(dst + at, bytes, count);
    }
  };
  if (other == nullptr)
    return for_each_row([](ByteVec bytes, int64_t) DNNL_OPS_ALWAYS { return bytes; });
  const ByteAdder add(epilogue.addition);
  for_each_row([&](ByteVec bytes, int64_t offset) DNNL_OPS_ALWAYS {
    return add(bytes,
               kWhole ? LoadBits<ByteVec>(other + offset) : LoadFirstBytes(other + offset, count));
  });
}

template <bool kBiased>
void FinishBytes(const Epilogue& epilogue, const SumBlock& block, const uint8_t* other,
                 uint8_t* dst, int64_t stride) {
  int64_t at = 0;
  for (; at + kBytes <= block.columns; at += kBytes) {
    FinishBytes<kBiased, true>(epilogue, block, at, other, dst, stride);
  }
  if (at < block.columns) FinishBytes<kBiased, false>(epilogue, block, at, other, dst, stride);
}

void Finish(const Epilogue& epilogue, const SumBlock& block, void* dst, int64_t first_row,
            int64_t stride) {
  const int64_t first = first_row * stride + block.first_column;
  const bool adds = epilogue.sum != nullptr;
  if (epilogue.dtype == kInt32)
    return FinishIntegers(epilogue, block, static_cast<float*>(dst) + first, stride);
  if (epilogue.dtype == kFloat32) {
    return FinishFloats(epilogue, block,
                        adds ? static_cast<const float*>(epilogue.sum) + first : nullptr,
                        static_cast<float*>(dst) + first, stride);
  }
  const uint8_t* other = adds ? static_cast<const uint8_t*>(epilogue.sum) + first : nullptr;
  uint8_t* bytes = static_cast<uint8_t*>(dst) + first;
  epilogue.biases != nullptr ? FinishBytes<true>(epilogue, block, other, bytes, stride)
                             : FinishBytes<false>(epilogue, block, other, bytes, stride);
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::EpilogueKernels, &simd::Finish, &simd::Add, &simd::SumWindow)

}  // namespace dnnl_ops
