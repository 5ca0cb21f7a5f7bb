// Operators that read images at places which another array gives, and col2im.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace bilinear_sampler {
enum Mode { kNearest, kLinear, kCubic };
enum PaddingMode { kZeros, kBorder, kReflection };
}  // namespace bilinear_sampler

struct DNNL_OPS_API BilinearSamplerParam {
  int mode = bilinear_sampler::kLinear;
  int padding_mode = bilinear_sampler::kZeros;
  bool align_corners = true;
};

/// BilinearSampler: x, grid -> y.
DNNL_OPS_API OperatorFunction DNNLBilinearSamplerForward;

struct DNNL_OPS_API ROIAlignParam {
  TShape pooled_size;
  double spatial_scale = 1;
  int sample_ratio = -1;
  bool aligned = false;
  bool take_max = false;
};

/// _contrib_ROIAlign: x, rois -> y.
DNNL_OPS_API OperatorFunction DNNLROIAlignForward;

struct DNNL_OPS_API ROIPoolingParam {
  TShape pooled_size;
  double spatial_scale = 1;
};

/// ROIPooling: x, rois -> y.
DNNL_OPS_API OperatorFunction DNNLROIPoolingForward;

struct DNNL_OPS_API ModulatedDeformableConvolutionParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  /// Empty means the same as `pad`.
  TShape pad_end;
  int num_filter = 0;
  int num_group = 1;
  int num_deformable_group = 1;
  bool no_bias = false;
};

/// _contrib_ModulatedDeformableConvolution: x, offset, mask, weight, [bias] -> y.
DNNL_OPS_API OperatorFunction DNNLModulatedDeformableConvolutionForward;

struct DNNL_OPS_API Col2ImParam {
  TShape output_size;
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  /// Empty means the same as `pad`.
  TShape pad_end;
};

/// col2im: columns -> image.
DNNL_OPS_API UnaryFunction DNNLCol2ImForward;

}  // namespace dnnl_ops
