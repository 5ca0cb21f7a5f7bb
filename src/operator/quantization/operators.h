// The quantized operators, in their two forms.
#pragma once

#include "operator/op.h"

namespace dnnl_ops::quantization {

// With scales and zero points.
extern const Op kQuantizeLinear;
extern const Op kDequantizeLinear;
extern const Op kRequantizeLinear;
extern const Op kDynamicQuantizeLinear;
extern const Op kAddLinear;
extern const Op kPoolingLinear;
extern const Op kConvolutionLinear;
extern const Op kFullyConnectedLinear;

// With ranges.
extern const Op kQuantizeRange;
extern const Op kDequantizeRange;
extern const Op kRequantizeRange;
extern const Op kConvolutionRange;
extern const Op kFullyConnectedRange;

}  // namespace dnnl_ops::quantization
