// Resizing by nearest neighbours and by linear or cubic interpolation.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace resize_enum {
enum Mode { kNearest, kLinear, kCubic };
enum Coordinates {
  kHalfPixel,
  kHalfPixelOrZero,
  kHalfPixelSymmetric,
  kAlignCorners,
  kAsymmetric,
  kHalfPixelForNearest,
  kRegion
};
enum Rounding { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
}  // namespace resize_enum

struct DNNL_OPS_API ResizeParam {
  TShape sizes;
  std::vector<double> scales;
  int mode = resize_enum::kNearest;
  int coordinates = resize_enum::kHalfPixel;
  int rounding = resize_enum::kRoundPreferFloor;
  bool float32_coordinates = false;
  bool antialias = false;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  std::vector<double> region = {};
  double extrapolation_value = 0;
};

namespace up_enum {
enum UpSamplingType { kNearest, kBilinear };
enum UpSamplingMultiInputMode { kConcat, kSum };
}  // namespace up_enum

struct DNNL_OPS_API UpSamplingParam {
  int scale = 1;
  int num_filter = 0;
  int sample_type = up_enum::kNearest;
  int num_args = 1;
  int multi_input_mode = up_enum::kConcat;
};

namespace bilinear_resize {
enum Mode { kSize, kOddScale, kLike, kToEvenDown, kToEvenUp, kToOddDown, kToOddUp };
}  // namespace bilinear_resize

struct DNNL_OPS_API BilinearSampleParam {
  int height = 1;
  int width = 1;
  std::optional<float> scale_height;
  std::optional<float> scale_width;
  int mode = bilinear_resize::kSize;
  bool align_corners = true;
};

/// Resize: x -> y. _contrib_BilinearResize2D: x, [like] -> y. UpSampling: x0, x1, ... -> y.
/// The attributes say which.
DNNL_OPS_API OperatorFunction DNNLResamplingForward;
/// dy and the forward's inputs, of which only the shapes count -> their gradients.
/// The last two also take dy alone.
DNNL_OPS_API OperatorFunction DNNLResamplingBackward;

}  // namespace dnnl_ops
