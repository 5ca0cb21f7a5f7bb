// Fully connected layers whose weights have 2, 4 or 8 bits, with a scale for each block of a row.
// The arrays lie as those of ONNX Runtime's MatMulNBits. With N outputs, K features and
// B = ceil(K / block_size) blocks:
//
//   weight      uint8 (N, B, ceil(block_size * bits / 8)), with a byte's first code in its low bits
//   scale       (N, B)
//   zero_point  uint8 (N, ceil(B * bits / 8)), packed like the codes, or real numbers (N, B)
//
// A weight is (code - zero_point) * scale. Without zero points, each is 2^(bits - 1).
#pragma once

#include "dnnl_ops/ops/fused.h"

namespace dnnl_ops {

struct DNNL_OPS_API BlockQuantizeParam {
  int bits = 4;
  /// K or more gives each output one scale.
  int block_size = 32;
  bool with_zero_point = false;
};

/// BlockQuantize: real weights (N, K) -> codes, scale, [zero_point].
DNNL_OPS_API OperatorFunction DNNLBlockQuantizeForward;

struct DNNL_OPS_API BlockQuantizedFullyConnectedParam : BlockQuantizeParam, FusionParam {
  int num_hidden = 0;
  bool no_bias = false;
  /// Rounds each block of each row of the data to int8, unless the zero points are real.
  bool quantize_data = false;
  /// Empty, or what the 16 codes of 4 bits stand for. A weight is then code_values[code] * scale,
  /// and there are no zero points and no rounding of the data.
  std::vector<double> code_values;
};

/// BlockQuantizedFullyConnected: x (..., K), weight, scale, [zero_point], [bias], [sum] -> y.
DNNL_OPS_API OperatorFunction DNNLBlockQuantizedFCForward;

}  // namespace dnnl_ops
