// What MXNet's resizing operators take from Resize, and give to the DNNLResampling functions.
#pragma once

#include "dnnl_ops/ops/resampling.h"
#include "operator/window/spatial.h"

namespace dnnl_ops {

// The size of an axis after scaling, with its fraction.
double ScaledSize(double input, double scale);

// The attributes must have been checked.
Spatial DescribeResize(const ResizeParam& param, const TShape& data);

// From input 0 to output 0.
void ResizeForward(Call& call, Spatial spatial);
void ResizeBackward(Call& call, Spatial spatial);

extern const Op kBilinearResizeOp;
extern const Op kBilinearResizeBackwardOp;
extern const Op kUpSamplingOp;
extern const Op kUpSamplingBackwardOp;

}  // namespace dnnl_ops
