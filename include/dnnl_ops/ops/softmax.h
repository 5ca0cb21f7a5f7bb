// Softmax and the loss built on it.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API SoftmaxParam {
  int axis = -1;
  std::optional<double> temperature;
  std::optional<int> dtype;
  std::optional<bool> use_length = false;
  bool zero_masked_rows = false;
};

/// softmax. With use_length it has a second input, and goes through Invoke.
DNNL_OPS_API UnaryFunction DNNLSoftmaxForward;
/// dy, y -> dx. With dtype: dy, x, y -> dx. With use_length: dy, x, length, y -> dx, dlength.
DNNL_OPS_API OperatorFunction DNNLSoftmaxBackward;
/// log_softmax.
DNNL_OPS_API UnaryFunction DNNLLogSoftmaxForward;
/// dy, y -> dx. With dtype: dy, x, y -> dx.
DNNL_OPS_API OperatorFunction DNNLLogSoftmaxBackward;

namespace softmaxout_enum {
enum SoftmaxOutputNormType { kNull, kBatch, kValid };
}

struct DNNL_OPS_API SoftmaxOutputParam {
  float grad_scale = 1;
  float ignore_label = -1;
  bool multi_output = false;
  bool use_ignore = false;
  bool preserve_shape = false;
  int normalization = softmaxout_enum::kNull;
  bool out_grad = false;
  float smooth_alpha = 0;
};

/// SoftmaxOutput: x, label (not read) -> y.
DNNL_OPS_API OperatorFunction DNNLSoftmaxOutputForward;

}  // namespace dnnl_ops
