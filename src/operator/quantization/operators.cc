#include "operator/quantization/operators.h"

#include "dnnl_ops/ops/quantization.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

using namespace quantization;

template <typename RangeParam>
const Op& FormOf(const NodeAttrs& attrs, const Op& linear, const Op& range) {
  return std::any_cast<RangeParam>(&attrs.parsed) != nullptr ? range : linear;
}

}  // namespace

OpList QuantizationOperators() {
  return {&kQuantizeLinear,     &kDequantizeLinear, &kRequantizeLinear,  &kDynamicQuantizeLinear,
          &kAddLinear,          &kPoolingLinear,    &kConvolutionLinear, &kFullyConnectedLinear,
          &kQuantizeRange,      &kDequantizeRange,  &kRequantizeRange,   &kConvolutionRange,
          &kFullyConnectedRange};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLQuantizeForward,
                         FormOf<QuantizeV2Param>(attrs, kQuantizeLinear, kQuantizeRange))
DNNL_OPS_DEFINE_FUNCTION(DNNLDequantizeForward,
                         FormOf<DequantizeParam>(attrs, kDequantizeLinear, kDequantizeRange))
DNNL_OPS_DEFINE_FUNCTION(DNNLRequantizeForward,
                         FormOf<RequantizeParam>(attrs, kRequantizeLinear, kRequantizeRange))
DNNL_OPS_DEFINE_FUNCTION(DNNLDynamicQuantizeForward, kDynamicQuantizeLinear)
DNNL_OPS_DEFINE_FUNCTION(DNNLQuantizedAddForward, kAddLinear)
DNNL_OPS_DEFINE_FUNCTION(DNNLQuantizedPoolingForward, kPoolingLinear)
DNNL_OPS_DEFINE_FUNCTION(DNNLQuantizedConvolutionForward,
                         FormOf<ConvolutionParam>(attrs, kConvolutionLinear, kConvolutionRange))
DNNL_OPS_DEFINE_FUNCTION(DNNLQuantizedFCForward,
                         FormOf<FullyConnectedParam>(attrs, kFullyConnectedLinear,
                                                     kFullyConnectedRange))

}  // namespace dnnl_ops
