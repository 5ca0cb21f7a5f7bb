// The ways of combining taps of int8 and uint8, a whole register at a time.
#pragma once

#include "kernels/window/block.h"

namespace dnnl_ops::simd {
namespace {

// A whole register of T.
template <typename T>
struct Register {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from such an alias.
  typedef T Type __attribute__((vector_size(sizeof(Vec))));

  template <typename Taps>
  DNNL_OPS_INLINE Type Read(const Block<Taps>& block, int64_t byte_offset, int vector) {
    const char* from = block.template Locate<char>(block.arrays.source, byte_offset, vector);
    return reinterpret_cast<Type>(Load(reinterpret_cast<const float*>(from)));
  }
};

template <int kCount, typename Taps>
DNNL_OPS_INLINE void WriteBytes(const Block<Taps>& block, const Vec (&values)[kCount]) {
  char* first = static_cast<char*>(block.arrays.target);
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    auto* to = reinterpret_cast<float*>(first + block.At(i).target);
    block.arrays.streams ? Stream(to, values[i]) : Store(to, values[i]);
  }
}

template <typename Byte>
struct LargestByte {
  static constexpr int kMostVectors = 8;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  using Bytes = typename Register<Byte>::Type;

  template <int kCount, typename Taps>
  DNNL_OPS_INLINE bool Run(const Block<Taps>& block) {
    Bytes best[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) best[i] = Bytes{} + Byte{std::is_signed_v<Byte> ? -128 : 0};
    block.template ForEachTap<float>([&](int64_t offset, IntVec, const auto&, int) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Bytes value = Register<Byte>::Read(block, offset, i);
        const Bytes before = best[i];
        best[i] = value > before ? value : before;
      }
    });
    Vec results[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) results[i] = reinterpret_cast<Vec>(best[i]);
    WriteBytes(block, results);
    return true;
  }
};

// The saturated quotient, plus kRounder.
DNNL_OPS_INLINE Vec DivideToByte(Vec sum, double divisor, bool is_signed) {
  const Vec lowest = Splat(is_signed ? -128 : 0);
  const Vec quotient = Maximum(sum / Spread<float>(divisor), lowest);
  return Minimum(quotient, lowest + 255) + kRounder;
}

// Whole 16-bit words are added up, and their high bytes apart, which tells the sum of the low ones.
// Shifts take the sums apart and put the quotients together, so no value changes its place.
// Signed bytes are first raised by 128, and `bias` takes that back.
struct ByteSum {
  static constexpr int kMostVectors = 4;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  using Words = typename Register<uint16_t>::Type;

  // `divide` gives a quotient plus kRounder.
  template <typename Divide>
  DNNL_OPS_INLINE BitsVec Quotients(Words sums, int32_t bias, const Divide& divide) {
    const auto pairs = reinterpret_cast<BitsVec>(sums);
    const auto quotient = [&](BitsVec sum) DNNL_OPS_ALWAYS {
      return ToBits(divide(__builtin_convertvector(reinterpret_cast<IntVec>(sum) - bias, Vec)));
    };
    return (quotient(pairs & 0xffff) & 0xff) | (quotient(pairs >> 16) & 0xff) << 16;
  }

  template <int kCount, typename Taps>
  DNNL_OPS_INLINE bool Run(const Block<Taps>& block) {
    const bool is_signed = block.arrays.is_signed;
    const uint16_t signs = is_signed ? 0x8080 : 0;
    Words whole[kCount] = {};
    Words high[kCount] = {};
    block.template ForEachTap<float>([&](int64_t offset, IntVec, const auto&, int) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Words bits = Register<uint16_t>::Read(block, offset, i) ^ signs;
        whole[i] += bits;
        high[i] += bits >> 8;
      }
    });
    const int64_t taps = block.taps.Count();
    const auto bias = static_cast<int32_t>(is_signed ? 128 * taps : 0);
    const auto finish = [&](const auto& divide) DNNL_OPS_ALWAYS {
      Vec results[kCount];
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        results[i] = FromBits(Quotients(whole[i] - (high[i] << 8), bias, divide) |
                              Quotients(high[i], bias, divide) << 8);
      }
      WriteBytes(block, results);
      return true;
    };
    const double divisor = block.taps.Divisor();
    // An average cannot overflow. Over an odd number it has no ties, and over a power of two the
    // reciprocal is exact, so a product then rounds as the quotient does.
    if (divisor == static_cast<double>(taps) && (taps % 2 != 0 || (taps & (taps - 1)) == 0)) {
      const Vec reciprocal = Splat(1 / static_cast<float>(divisor));
      return finish([&](Vec sum) DNNL_OPS_ALWAYS { return Fma(sum, reciprocal, Splat(kRounder)); });
    }
    return finish([&](Vec sum) DNNL_OPS_ALWAYS { return DivideToByte(sum, divisor, is_signed); });
  }
};

// For more taps than 16 bits can take: each of the four bytes of a lane has a sum of its own.
struct LongByteSum {
  static constexpr int kMostVectors = 2;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;

  template <int kCount, typename Taps>
  DNNL_OPS_INLINE bool Run(const Block<Taps>& block) {
    const bool is_signed = block.arrays.is_signed;
    const auto signs = static_cast<int32_t>(is_signed ? 0x80808080 : 0);
    IntVec sums[kCount][4] = {};
    block.template ForEachTap<float>([&](int64_t offset, IntVec, const auto&, int) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const IntVec bits = Register<int32_t>::Read(block, offset, i) ^ signs;
        DNNL_OPS_UNROLL
        for (int byte = 0; byte < 4; ++byte) sums[i][byte] += bits >> 8 * byte & 0xff;
      }
    });
    const auto bias = static_cast<int32_t>(is_signed ? -128 * block.taps.Count() : 0);
    Vec results[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      BitsVec bytes{};
      DNNL_OPS_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        const Vec sum = __builtin_convertvector(sums[i][byte] + bias, Vec);
        const Vec quotient = DivideToByte(sum, block.taps.Divisor(), is_signed);
        bytes |= (ToBits(quotient) & 0xff) << 8 * byte;
      }
      results[i] = FromBits(bytes);
    }
    WriteBytes(block, results);
    return true;
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
