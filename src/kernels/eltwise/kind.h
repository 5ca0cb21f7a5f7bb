#pragma once

#include <cstdint>

namespace dnnl_ops {

// Only kLeaky and kElu use the slope.
enum class EltwiseKind : int32_t {
  // The gradient is computed from the output y.
  kRelu,
  kSigmoid,
  kTanh,
  kSoftRelu,
  kLogSigmoid,
  // The gradient is computed from the input x.
  kSoftSign,
  kMish,
  kLeaky,
  kElu,
  kSelu,
  kGelu,
};

constexpr int kEltwiseKinds = static_cast<int>(EltwiseKind::kGelu) + 1;

constexpr bool GradientReadsOutput(EltwiseKind kind) { return kind < EltwiseKind::kSoftSign; }

}  // namespace dnnl_ops
