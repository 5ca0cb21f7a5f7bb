// 8-bit inference. Most functions serve two operators, and the attributes say which: one whose
// arrays come with scales and zero points, and MXNet's, whose arrays come with ranges.
#pragma once

#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/fused.h"
#include "dnnl_ops/ops/matmul.h"

namespace dnnl_ops {

struct DNNL_OPS_API QuantizeLinearParam {
  int axis = 1;
  std::optional<int> out_type;
  bool use_reciprocal = false;
};

struct DNNL_OPS_API DequantizeLinearParam {
  int axis = 1;
  std::optional<int> out_type;
};

struct DNNL_OPS_API RequantizeLinearParam {
  int axis = 1;
};

/// The out_type of MXNet's quantize_v2 and requantize, which is not a type flag.
enum QuantizeOutType { kQuantizeAuto = 0, kQuantizeInt8 = 1, kQuantizeUint8 = 2 };

struct DNNL_OPS_API QuantizeV2Param {
  int out_type = kQuantizeInt8;
  std::optional<float> min_calib_range;
  std::optional<float> max_calib_range;
};

struct DNNL_OPS_API DequantizeParam {
  int out_type = kFloat32;
};

struct DNNL_OPS_API RequantizeParam : QuantizeV2Param {};

/// QuantizeLinear: x, scale, [zero_point] -> q.
/// _contrib_quantize_v2: x -> q, min, max.
DNNL_OPS_API OperatorFunction DNNLQuantizeForward;
/// DequantizeLinear: q, scale, [zero_point] -> x.
/// _contrib_dequantize: q, min, max -> x.
DNNL_OPS_API OperatorFunction DNNLDequantizeForward;
/// RequantizeLinear: q, scale, zero_point, output_scale, output_zero_point -> q'.
/// _contrib_requantize: q, min, max -> q', min', max'.
DNNL_OPS_API OperatorFunction DNNLRequantizeForward;

struct DNNL_OPS_API DynamicQuantizeLinearParam {};
/// DynamicQuantizeLinear: x -> q, scale, zero_point.
DNNL_OPS_API OperatorFunction DNNLDynamicQuantizeForward;

struct DNNL_OPS_API QuantizedAddParam {
  bool with_relu = false;
};
/// QuantizedAdd: a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point -> y.
DNNL_OPS_API OperatorFunction DNNLQuantizedAddForward;

/// QuantizedPooling, with a PoolingParam: x, scale, zero_point, [y_scale, y_zero_point] -> y.
DNNL_OPS_API OperatorFunction DNNLQuantizedPoolingForward;

/// What a quantized layer makes of its sums.
struct DNNL_OPS_API QuantizedOutputParam {
  int out_type = kInt32;
  bool with_relu = false;
  /// A sum is for a float32 or 8-bit output, and an activation for a float32 one.
  FusionParam fusion = {};
};

struct DNNL_OPS_API QuantizedConvolutionParam : ConvolutionParam, QuantizedOutputParam {};
struct DNNL_OPS_API QuantizedFullyConnectedParam : FullyConnectedParam, QuantizedOutputParam {};

/// QuantizedConvolution: x, weight, [bias], x_zero_point, weight_zero_point -> y. Unless y is
/// int32, x_scale and weight_scale follow, and if it has 8 bits, then y_scale and y_zero_point.
/// With with_sum the sum is next, and if it has 8 bits, then its scale and zero point and those to
/// which the product is rounded first.
/// _contrib_quantized_conv: x, weight, [bias], the min and max of each -> y, min, max.
DNNL_OPS_API OperatorFunction DNNLQuantizedConvolutionForward;
/// QuantizedFullyConnected and _contrib_quantized_fully_connected, likewise.
DNNL_OPS_API OperatorFunction DNNLQuantizedFCForward;

}  // namespace dnnl_ops
