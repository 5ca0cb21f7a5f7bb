// MXNet's DNNL* functions. docs/operators.md gives each operator's meaning and attributes.
//
// The caller allocates the outputs, with their final shape and type. A backward function takes its
// forward's attributes. Calls are synchronous, and safe from any number of threads on distinct
// outputs. Misuse throws dmlc::Error, a std::runtime_error, before any output is touched.
#pragma once

#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

/// FullyConnected: x, weight, [bias] -> y.
DNNL_OPS_API void DNNLFCForward(const NodeAttrs& attrs, const OpContext& ctx,
                                const std::vector<NDArray>& inputs,
                                const std::vector<OpReqType>& req,
                                const std::vector<NDArray>& outputs);
/// dy, x, weight -> dx, dweight, [dbias].
DNNL_OPS_API void DNNLFCBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                 const std::vector<NDArray>& inputs,
                                 const std::vector<OpReqType>& req,
                                 const std::vector<NDArray>& outputs);

/// Convolution: x, weight, [bias] -> y.
DNNL_OPS_API void DNNLConvolutionForward(const NodeAttrs& attrs, const OpContext& ctx,
                                         const std::vector<NDArray>& inputs,
                                         const std::vector<OpReqType>& req,
                                         const std::vector<NDArray>& outputs);
/// dy, x, weight, [bias] -> dx, dweight, [dbias].
DNNL_OPS_API void DNNLConvolutionBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                          const std::vector<NDArray>& inputs,
                                          const std::vector<OpReqType>& req,
                                          const std::vector<NDArray>& outputs);

/// Deconvolution: x, weight, [bias] -> y.
DNNL_OPS_API void DNNLDeconvolutionForward(const NodeAttrs& attrs, const OpContext& ctx,
                                           const std::vector<NDArray>& inputs,
                                           const std::vector<OpReqType>& req,
                                           const std::vector<NDArray>& outputs);
/// dy, x, weight, [bias] -> dx, dweight, [dbias].
DNNL_OPS_API void DNNLDeconvolutionBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                            const std::vector<NDArray>& inputs,
                                            const std::vector<OpReqType>& req,
                                            const std::vector<NDArray>& outputs);

/// Activation.
DNNL_OPS_API void DNNLActivationForward(const NodeAttrs& attrs, const OpContext& ctx,
                                        const NDArray& input, const OpReqType& req,
                                        const NDArray& output);
/// dy, y, x -> dx. For relu: dy, y -> dx.
DNNL_OPS_API void DNNLActivationBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                         const std::vector<NDArray>& inputs,
                                         const std::vector<OpReqType>& req,
                                         const std::vector<NDArray>& outputs);

/// LeakyReLU. prelu and rrelu have a second array, and go through Invoke.
DNNL_OPS_API void DNNLLeakyReluForward(const NodeAttrs& attrs, const OpContext& ctx,
                                       const NDArray& input, const OpReqType& req,
                                       const NDArray& output);
/// dy, x -> dx.
DNNL_OPS_API void DNNLLeakyReluBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                        const std::vector<NDArray>& inputs,
                                        const std::vector<OpReqType>& req,
                                        const std::vector<NDArray>& outputs);

/// softmax. With use_length it has a second input, and goes through Invoke.
DNNL_OPS_API void DNNLSoftmaxForward(const NodeAttrs& attrs, const OpContext& ctx,
                                     const NDArray& input, const OpReqType& req,
                                     const NDArray& output);
/// dy, y -> dx. With dtype: dy, x, y -> dx. With use_length: dy, x, length, y -> dx, dlength.
DNNL_OPS_API void DNNLSoftmaxBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                      const std::vector<NDArray>& inputs,
                                      const std::vector<OpReqType>& req,
                                      const std::vector<NDArray>& outputs);

/// log_softmax.
DNNL_OPS_API void DNNLLogSoftmaxForward(const NodeAttrs& attrs, const OpContext& ctx,
                                        const NDArray& input, const OpReqType& req,
                                        const NDArray& output);
/// dy, y -> dx. With dtype: dy, x, y -> dx.
DNNL_OPS_API void DNNLLogSoftmaxBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                         const std::vector<NDArray>& inputs,
                                         const std::vector<OpReqType>& req,
                                         const std::vector<NDArray>& outputs);

/// SoftmaxOutput: x, label (not read) -> y.
DNNL_OPS_API void DNNLSoftmaxOutputForward(const NodeAttrs& attrs, const OpContext& ctx,
                                           const std::vector<NDArray>& inputs,
                                           const std::vector<OpReqType>& req,
                                           const std::vector<NDArray>& outputs);

/// add_n and elemwise_add: arrays of one shape -> their sum.
DNNL_OPS_API void DNNLSumForward(const NodeAttrs& attrs, const OpContext& ctx,
                                 const std::vector<NDArray>& inputs,
                                 const std::vector<OpReqType>& req,
                                 const std::vector<NDArray>& outputs);

/// out = a + b, in any mix of layouts. `out` keeps its layout, and may be `a` or `b`.
DNNL_OPS_API void DNNLSum(const Memory& a, const Memory& b, const Memory& out);

/// _copy. The output keeps its layout. Reads no attributes.
DNNL_OPS_API void DNNLCopy(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                           const OpReqType& req, const NDArray& output);

/// Concat: x0, x1, ... -> y.
DNNL_OPS_API void DNNLConcatForward(const NodeAttrs& attrs, const OpContext& ctx,
                                    const std::vector<NDArray>& inputs,
                                    const std::vector<OpReqType>& req,
                                    const std::vector<NDArray>& outputs);
/// dy, [x0, x1, ...] -> dx0, dx1, ...
DNNL_OPS_API void DNNLConcatBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                     const std::vector<NDArray>& inputs,
                                     const std::vector<OpReqType>& req,
                                     const std::vector<NDArray>& outputs);

/// batch_dot: lhs, rhs -> y.
DNNL_OPS_API void DNNLBatchDotForward(const NodeAttrs& attrs, const OpContext& ctx,
                                      const std::vector<NDArray>& inputs,
                                      const std::vector<OpReqType>& req,
                                      const std::vector<NDArray>& outputs);

/// LayerNorm: x, gamma, beta -> y, mean, std, where std is sqrt(variance + eps).
DNNL_OPS_API void DNNLLayerNormForward(const NodeAttrs& attrs, const OpContext& ctx,
                                       const std::vector<NDArray>& inputs,
                                       const std::vector<OpReqType>& req,
                                       const std::vector<NDArray>& outputs);
/// dy, x, gamma, mean, std, [beta] -> dx, dgamma, dbeta.
DNNL_OPS_API void DNNLLayerNormBackward(const NodeAttrs& attrs, const OpContext& ctx,
                                        const std::vector<NDArray>& inputs,
                                        const std::vector<OpReqType>& req,
                                        const std::vector<NDArray>& outputs);

/// transpose.
DNNL_OPS_API void DNNLTransposeForward(const NodeAttrs& attrs, const OpContext& ctx,
                                       const NDArray& input, const OpReqType& req,
                                       const NDArray& output);

/// Reshape, Flatten and expand_dims: copies in plain order. Reads no attributes.
DNNL_OPS_API void DNNLReshapeForward(const NodeAttrs& attrs, const OpContext& ctx,
                                     const NDArray& input, const OpReqType& req,
                                     const NDArray& output);

}  // namespace dnnl_ops
