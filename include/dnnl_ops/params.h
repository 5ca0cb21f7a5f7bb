// Parsed attributes, with MXNet's field names and numbering. MakeAttrs fills them, and
// std::any_cast<const ConvolutionParam&>(attrs.parsed) reads them. See docs/operators.md.
#pragma once

#include <optional>

#include "dnnl_ops/export.h"
#include "dnnl_ops/shape.h"

namespace dnnl_ops {

namespace activation {
enum ActivationOpType { kReLU, kSigmoid, kLogSigmoid, kMish, kTanh, kSoftReLU, kSoftSign };
}
namespace leakyrelu {
enum LeakyReLUOpType { kLeakyReLU, kPReLU, kRReLU, kELU, kSELU, kGELU };
}
namespace softmaxout_enum {
enum SoftmaxOutputNormType { kNull, kBatch, kValid };
}

/// The order of the logical axes of a convolution's data, which is apart from its Layout in memory.
enum LayoutFlag { kNCHW = 0, kNHWC = 1, kNCW = 8, kNWC = 9, kNCDHW = 32, kNDHWC = 33 };

struct DNNL_OPS_API FullyConnectedParam {
  int num_hidden = 0;
  bool no_bias = false;
  bool flatten = true;
};

struct DNNL_OPS_API ConvolutionParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  int num_filter = 0;
  int num_group = 1;
  bool no_bias = false;
  std::optional<int> layout;
};

struct DNNL_OPS_API DeconvolutionParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  TShape adj;
  TShape target_shape;
  int num_filter = 0;
  int num_group = 1;
  bool no_bias = true;
  std::optional<int> layout;
};

struct DNNL_OPS_API ActivationParam {
  int act_type = activation::kReLU;
};

struct DNNL_OPS_API LeakyReLUParam {
  int act_type = leakyrelu::kLeakyReLU;
  float slope = 0.25f;
  float lower_bound = 0.125f;
  float upper_bound = 0.334f;
};

struct DNNL_OPS_API SoftmaxParam {
  int axis = -1;
  std::optional<double> temperature;
  std::optional<int> dtype;
  std::optional<bool> use_length = false;
};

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

struct DNNL_OPS_API ElementWiseSumParam {
  int num_args = 2;
};

struct DNNL_OPS_API ConcatParam {
  int num_args = 0;
  int dim = 1;
};

struct DNNL_OPS_API DotParam {
  bool transpose_a = false;
  bool transpose_b = false;
};

struct DNNL_OPS_API LayerNormParam {
  int axis = -1;
  float eps = 1e-5f;
  bool output_mean_var = false;
};

struct DNNL_OPS_API TransposeParam {
  TShape axes;
};

struct DNNL_OPS_API ReshapeParam {
  TShape shape;
  bool reverse = false;
  TShape target_shape;
  bool keep_highest = false;
};

struct DNNL_OPS_API ExpandDimParam {
  int axis = 0;
};

}  // namespace dnnl_ops
