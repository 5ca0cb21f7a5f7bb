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

  DNNL_OPS_INLINE Type Read(const Block& block, int64_t byte_offset, int vector) {
    const char* from = static_cast<const char*>(block.line.source) + byte_offset;
    return reinterpret_cast<Type>(
        Load(reinterpret_cast<const float*>(from + vector * block.source_gap)));
  }
};

template <int kCount>
DNNL_OPS_INLINE void WriteBytes(const Block& block, const Vec (&values)[kCount]) {
  char* first = static_cast<char*>(block.line.target) + block.target_offset;
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    auto* to = reinterpret_cast<float*>(first + i * block.target_gap);
    block.line.streams ? Stream(to, values[i]) : Store(to, values[i]);
  }
}

template <typename Byte>
constexpr int kLowestByte = std::is_signed_v<Byte> ? -128 : 0;

template <typename Byte>
struct LargestByte {
  static constexpr int kMostVectors = 8;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  using Bytes = typename Register<Byte>::Type;

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    Bytes best[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) best[i] = Bytes{} + Byte{kLowestByte<Byte>};
    block.ForEachTap<float>([&](int64_t offset, IntVec, const auto&) DNNL_OPS_ALWAYS {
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
  }
};

// The saturated quotient, plus kRounder.
template <typename Byte>
DNNL_OPS_INLINE Vec DivideToByte(Vec sum, double divisor) {
  const Vec quotient = Maximum(sum / Spread<float>(divisor), Splat(kLowestByte<Byte>));
  return Minimum(quotient, Splat(kLowestByte<Byte> + 255)) + kRounder;
}

// Whole 16-bit words are added up, and their high bytes apart, which tells the sum of the low ones.
// Shifts take the sums apart and put the quotients together, so no value changes its place.
template <typename Byte>
struct ByteSum {
  static constexpr int kMostVectors = 4;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  static constexpr bool kSigned = std::is_signed_v<Byte>;
  using Words = typename Register<uint16_t>::Type;

  // `divide` gives a quotient plus kRounder.
  template <typename Divide>
  DNNL_OPS_INLINE BitsVec Quotients(Words sums, const Divide& divide) {
    const auto pairs = reinterpret_cast<std::conditional_t<kSigned, IntVec, BitsVec>>(sums);
    const auto low = reinterpret_cast<decltype(pairs + 0)>(reinterpret_cast<BitsVec>(pairs) << 16);
    const auto quotient = [&](auto sum) DNNL_OPS_ALWAYS {
      return ToBits(divide(__builtin_convertvector(reinterpret_cast<IntVec>(sum), Vec)));
    };
    return (quotient(low >> 16) & 0xff) | (quotient(pairs >> 16) & 0xff) << 16;
  }

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    Words whole[kCount] = {};
    Words high[kCount] = {};
    block.ForEachTap<float>([&](int64_t offset, IntVec, const auto&) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Words bits = Register<uint16_t>::Read(block, offset, i);
        if (kSigned) bits ^= 0x8080;
        whole[i] += bits;
        high[i] += bits >> 8;
      }
    });
    const int64_t taps = block.line.row_count * block.window.count;
    const auto bias = static_cast<uint16_t>(kSigned ? 128 * taps : 0);
    const auto finish = [&](const auto& divide) DNNL_OPS_ALWAYS {
      Vec results[kCount];
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        results[i] = FromBits(Quotients(whole[i] - (high[i] << 8) - bias, divide) |
                              Quotients(high[i] - bias, divide) << 8);
      }
      WriteBytes(block, results);
    };
    const double divisor = block.line.divisor * block.window.divisor;
    // An average cannot overflow. Over an odd number it has no ties, and over a power of two the
    // reciprocal is exact, so a product then rounds as the quotient does.
    if (divisor == static_cast<double>(taps) && (taps % 2 != 0 || (taps & (taps - 1)) == 0)) {
      const Vec reciprocal = Splat(1 / static_cast<float>(divisor));
      return finish([&](Vec sum) DNNL_OPS_ALWAYS { return Fma(sum, reciprocal, Splat(kRounder)); });
    }
    finish([&](Vec sum) DNNL_OPS_ALWAYS { return DivideToByte<Byte>(sum, divisor); });
  }
};

// For more taps than 16 bits can take: each of the four bytes of a lane has a sum of its own.
template <typename Byte>
struct LongByteSum {
  static constexpr int kMostVectors = 2;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    IntVec sums[kCount][4] = {};
    block.ForEachTap<float>([&](int64_t offset, IntVec, const auto&) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        IntVec bits = Register<int32_t>::Read(block, offset, i);
        if (std::is_signed_v<Byte>) bits ^= static_cast<int32_t>(0x80808080);
        DNNL_OPS_UNROLL
        for (int byte = 0; byte < 4; ++byte) sums[i][byte] += bits >> 8 * byte & 0xff;
      }
    });
    const auto bias =
        static_cast<int32_t>(kLowestByte<Byte> * block.line.row_count * block.window.count);
    Vec results[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      BitsVec bytes{};
      DNNL_OPS_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        const Vec sum = __builtin_convertvector(sums[i][byte] + bias, Vec);
        const Vec quotient = DivideToByte<Byte>(sum, block.line.divisor * block.window.divisor);
        bytes |= (ToBits(quotient) & 0xff) << 8 * byte;
      }
      results[i] = FromBits(bytes);
    }
    WriteBytes(block, results);
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
