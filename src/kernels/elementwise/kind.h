// The functions that elementwise kernels compute. p and q are a call's two constants.
#pragma once

#include <cstdint>

namespace dnnl_ops {

enum class EltwiseKind : int32_t {
  // The gradient is computed from the output y.
  kRelu,
  kSigmoid,
  kTanh,
  kSoftRelu,
  kLogSigmoid,
  kSqrt,
  kExp,
  kTan,
  // The gradient is computed from the input x.
  kSoftSign,
  kMish,
  kLeaky,  // With slope p.
  kElu,    // With slope p.
  kSelu,
  kGelu,
  kTanhGelu,
  kSilu,
  kHardSwish,
  kHardSigmoid,  // p x + q, clipped to [0, 1].
  kClip,         // To [p, q]. NaN stands for no bound.
  kOpenClip,     // The same, without a gradient at the bounds.
  kThreshold,    // x <= p ? q : x
  kAbs,
  kNegative,
  kSquare,
  kRsqrt,
  kReciprocal,
  kExpm1,
  kLog,
  kLog1p,
  kLog2,
  kLog10,
  kErf,
  kSin,
  kCos,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // Steps, which have no gradient kernel.
  kSign,
  kFloor,
  kCeil,
  kTrunc,
  kRoundTiesAway,
  kRoundTiesDown,
  kRoundTiesEven,
  kInvert,  // -1 - x, which flips every bit of an integer.
  kIsZero,
  kIsNan,
  kIsInf,
};

constexpr int kEltwiseKinds = static_cast<int>(EltwiseKind::kIsInf) + 1;

constexpr bool GradientReadsOutput(EltwiseKind kind) { return kind < EltwiseKind::kSoftSign; }
constexpr bool IsStep(EltwiseKind kind) { return kind >= EltwiseKind::kSign; }

// Functions of a and b.
enum class BinaryKind : int32_t {
  // These are so cheap that they have kernels for 16-bit types, and for one b to a row.
  kAdd,  // a + p b
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kPrelu,

  kScaledMul,  // a (b p)
  kPower,
  kFlooredMod,  // Both remainders give p where b is 0.
  kTruncatedMod,
  // These give 1 or 0.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kXor,

  // These take only integers, and so have no place in the tables of floating kernels.
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
};

constexpr int kBinaryKinds = static_cast<int>(BinaryKind::kXor) + 1;
constexpr int kCheapBinaryKinds = static_cast<int>(BinaryKind::kScaledMul);
constexpr int kComparisons = 4;

constexpr bool IsCheap(BinaryKind kind) { return kind < BinaryKind::kScaledMul; }
constexpr bool IsBitwise(BinaryKind kind) { return kind >= BinaryKind::kBitAnd; }
constexpr bool IsPredicate(BinaryKind kind) {
  return kind >= BinaryKind::kEqual && !IsBitwise(kind);
}

// dy times a partial derivative of a binary function, from dy, a and b.
enum class PartialKind : int32_t {
  kDivisor,
  kGreater,  // dy where a > b. A tie takes the share p, and NaN the share q.
  kPreluData,
  kPreluSlope,
  kBase,
  kExponent,
  kFlooredModulus,
  kTruncatedModulus,
};

constexpr int kPartialKinds = static_cast<int>(PartialKind::kTruncatedModulus) + 1;

}  // namespace dnnl_ops
