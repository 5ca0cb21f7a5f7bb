// MXNet's names for dnnl_ops, so that an MXNet call site compiles as it is. They are those of
// apache/mxnet at commit 5e04608ea5 (October 2021). Include this in place of MXNet's and oneDNN's
// headers, not beside them. It needs dmlc-core's headers, for CHECK and LOG.
#pragma once

#include <vector>

#include "dnnl_ops/mxnet_compat/host.h"

namespace mxnet::op {

using dnnl_ops::ActivationParam;
using dnnl_ops::BatchNormParam;
using dnnl_ops::ConcatParam;
using dnnl_ops::ConvolutionParam;
using dnnl_ops::DeconvolutionParam;
using dnnl_ops::DotParam;
using dnnl_ops::ElementWiseSumParam;
using dnnl_ops::ExpandDimParam;
using dnnl_ops::FullyConnectedParam;
using dnnl_ops::LayerNormParam;
using dnnl_ops::LeakyReLUParam;
using dnnl_ops::LRNParam;
using dnnl_ops::PoolingParam;
using dnnl_ops::ReshapeParam;
using dnnl_ops::RNNParam;
using dnnl_ops::SliceParam;
using dnnl_ops::SoftmaxOutputParam;
using dnnl_ops::SoftmaxParam;
using dnnl_ops::TransposeParam;

using dnnl_ops::DNNLActivationBackward;
using dnnl_ops::DNNLActivationForward;
using dnnl_ops::DNNLBatchDotForward;
using dnnl_ops::DNNLBatchNormBackward;
using dnnl_ops::DNNLBatchNormForward;
using dnnl_ops::DNNLConcatBackward;
using dnnl_ops::DNNLConcatForward;
using dnnl_ops::DNNLConvolutionBackward;
using dnnl_ops::DNNLConvolutionForward;
using dnnl_ops::DNNLCopy;
using dnnl_ops::DNNLDeconvolutionBackward;
using dnnl_ops::DNNLDeconvolutionForward;
using dnnl_ops::DNNLFCBackward;
using dnnl_ops::DNNLFCForward;
using dnnl_ops::DNNLLayerNormBackward;
using dnnl_ops::DNNLLayerNormForward;
using dnnl_ops::DNNLLeakyReluBackward;
using dnnl_ops::DNNLLeakyReluForward;
using dnnl_ops::DNNLLogSoftmaxBackward;
using dnnl_ops::DNNLLogSoftmaxForward;
using dnnl_ops::DNNLLRNBackward;
using dnnl_ops::DNNLLRNForward;
using dnnl_ops::DNNLPoolingBackward;
using dnnl_ops::DNNLPoolingForward;
using dnnl_ops::DNNLReshapeForward;
using dnnl_ops::DNNLRNNBackward;
using dnnl_ops::DNNLRNNForward;
using dnnl_ops::DNNLSoftmaxBackward;
using dnnl_ops::DNNLSoftmaxForward;
using dnnl_ops::DNNLSoftmaxOutputForward;
using dnnl_ops::DNNLSum;
using dnnl_ops::DNNLSumForward;
using dnnl_ops::DNNLTransposeForward;

namespace fullc {
enum FullyConnectedOpInputs { kData, kWeight, kBias };
enum FullyConnectedOpOutputs { kOut };
}  // namespace fullc
namespace conv {
enum ConvolutionOpInputs { kData, kWeight, kBias };
enum ConvolutionOpOutputs { kOut };
}  // namespace conv
namespace deconv {
enum DeconvolutionOpInputs { kData, kWeight, kBias };
enum DeconvolutionOpOutputs { kOut };
}  // namespace deconv
namespace activation {
using namespace dnnl_ops::activation;
enum ActivationOpInputs { kData };
enum ActivationOpOutputs { kOut };
template <typename = void>
int GradNumInputs(int act_type) {
  return act_type == kReLU ? 2 : 3;
}
}  // namespace activation
namespace leakyrelu {
using namespace dnnl_ops::leakyrelu;
enum LeakyReLUOpInputs { kData, kGamma };
enum LeakyReLUOpOutputs { kOut, kMask };
}  // namespace leakyrelu
namespace softmaxout_enum {
using namespace dnnl_ops::softmaxout_enum;
enum SoftmaxOutputOpInputs { kData, kLabel };
enum SoftmaxOutputOpOutputs { kOut };
}  // namespace softmaxout_enum
namespace concat_enum {
enum ConcatOpInputs { kData0, kData1, kData2, kData3, kData4 };
enum ConcatOpOutputs { kOut };
}  // namespace concat_enum
namespace layernorm {
enum LayerNormOpInputs { kData, kGamma, kBeta };
enum LayerNormOpOutputs { kOut, kMean, kStd };
}  // namespace layernorm
namespace batchnorm {
enum BatchNormOpInputs { kData, kGamma, kBeta, kInMovingMean, kInMovingVar };
enum BatchNormOpOutputs { kOut, kMean, kVar };
enum BatchNormOpAuxiliary { kMovingMean, kMovingVar };
inline constexpr int DEFAULT_AXIS = 1;
inline constexpr bool disable_mkl = false;
}  // namespace batchnorm
namespace pool_enum {
using namespace dnnl_ops::pool_enum;
enum PoolingOpInputs { kData };
enum PoolingOpOutputs { kOut, kMask };
}  // namespace pool_enum
namespace lrn_enum {
enum LRNInputs { kData };
enum LRNOutputs { kOut, kTmpNorm };
}  // namespace lrn_enum
namespace rnn_enum {
using namespace dnnl_ops::rnn_enum;
enum RNNOpInputs { kData, kParams, kState, kStateCell, kSequenceLength };
enum RNNOpOutputs { kOut, kStateOut, kStateCellOut };
}  // namespace rnn_enum

// MXNet defines some predicates beside their call sites. Those are templates here, so that a call
// site may bring its own.
template <typename = void>
bool SupportDNNLFC(const NDArray& input) {
  return SupportDNNL(input);
}
template <typename = void>
bool SupportDNNLBN(const NDArray& input, const BatchNormParam&) {
  return SupportDNNL(input);
}
template <typename = void>
bool SupportDNNLSum(const NDArray&) {
  return true;
}
template <typename = void>
bool SupportDNNLConcat(const std::vector<NDArray>&) {
  return true;
}

inline bool SupportDNNLConv(const ConvolutionParam&, const NDArray& input) {
  return SupportDNNL(input);
}
inline bool SupportDNNLDeconv(const DeconvolutionParam&, const NDArray& input) {
  return SupportDNNL(input);
}
inline bool SupportDNNLAct(const ActivationParam&, const NDArray& input) {
  return SupportDNNL(input);
}
inline bool SupportDNNLAct(const ActivationParam&) { return true; }
inline bool SupportDNNLLeakyRelu(const LeakyReLUParam& param) {
  return param.act_type != leakyrelu::kPReLU && param.act_type != leakyrelu::kRReLU;
}
inline bool SupportDNNLLeakyRelu(const LeakyReLUParam& param, const NDArray& input) {
  return SupportDNNLLeakyRelu(param) && SupportDNNL(input);
}
inline bool SupportDNNLSoftmax(const SoftmaxParam& param, const NDArray& input, const NDArray&) {
  return !param.use_length.value_or(false) && SupportDNNL(input);
}
inline bool SupportDNNLLogSoftmax(const SoftmaxParam& param, const NDArray& input,
                                  const NDArray& output) {
  return SupportDNNLSoftmax(param, input, output);
}
inline bool SupportDNNLSoftmaxOutput(const SoftmaxOutputParam&) { return true; }
inline bool SupportDNNLBatchDot(const std::vector<NDArray>&, const NDArray& output) {
  return SupportDNNL(output);
}
inline bool SupportDNNLLayerNorm(const LayerNormParam&, const std::vector<NDArray>& inputs) {
  return SupportDNNL(inputs.at(0));
}
inline bool SupportDNNLTranspose(const TransposeParam&, const NDArray&) { return true; }
inline bool SupportDNNLReshape(const NDArray&, const NDArray&) { return true; }

/// The two together tell a call site whether the operator has a workspace among its arrays, so they
/// leave out what MXNet runs without one: sums, norms, and maxima of channels-last axes or no
/// kernel.
inline bool DNNLRequireWorkspace(const PoolingParam& param) {
  return param.pool_type != pool_enum::kAvgPooling;
}
inline bool SupportDNNLPooling(const PoolingParam& param) {
  const int layout = param.layout.value_or(mshadow::kNCHW);
  return !DNNLRequireWorkspace(param) ||
         (param.pool_type == pool_enum::kMaxPooling && param.kernel.ndim() > 0 &&
          (layout == mshadow::kNCW || layout == mshadow::kNCHW || layout == mshadow::kNCDHW));
}
inline bool SupportDNNLPooling(const PoolingParam& param, const NDArray& input) {
  return SupportDNNLPooling(param) && SupportDNNL(input);
}
inline bool SupportDNNLRnn(int dtype) {
  return dtype == mshadow::kFloat32 || dtype == mshadow::kFloat64;
}
inline bool SupportDNNLRnn(const NDArray& input) { return SupportDNNLRnn(input.dtype()); }
inline bool SupportDNNLRnn(const RNNParam&, int dtype) { return SupportDNNLRnn(dtype); }

// The functions that MXNet calls in another form than dnnl_ops.

/// Neither touches the workspace: the backward pass finds the maxima again.
inline void DNNLPoolingCompute(const OpContext& ctx, const PoolingParam& param,
                               const NDArray& input, OpReqType req, const NDArray& output,
                               const NDArray* /*workspace*/) {
  DNNLPoolingForward({nullptr, "", {}, param}, ctx, {input}, {req}, {output});
}
inline void DNNLPoolingGradCompute(const OpContext& ctx, const PoolingParam& param,
                                   const NDArray& out_grad, const NDArray& input,
                                   const NDArray* /*workspace*/, OpReqType req,
                                   const NDArray& in_grad) {
  // Only a norm's gradient reads more than the output's shape.
  NDArray output = out_grad;
  if (param.pool_type == pool_enum::kLpPooling) {
    output = NDArray(out_grad.shape(), out_grad.dtype());
    DNNLPoolingCompute(ctx, param, input, kWriteTo, output, nullptr);
  }
  DNNLPoolingBackward({nullptr, "", {}, param}, ctx, {out_grad, input, output}, {req}, {in_grad});
}

inline void DNNLLRNForward(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                           const OpReqType& req, const NDArray& output) {
  dnnl_ops::DNNLLRNForward(attrs, ctx, {input}, {req}, {output});
}

inline void DNNLSlice(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                      const OpReqType& req, const NDArray& output) {
  dnnl_ops::DNNLSliceForward(attrs, ctx, {input}, {req}, {output});
}

/// With `fuse_relu` these serve BatchNormWithReLU. Its fourth output, a workspace of the data's
/// shape, is the backward function's ninth input.
template <typename DType>
void DNNLBatchNormForward(const NodeAttrs& attrs, const OpContext& ctx,
                          const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                          const std::vector<NDArray>& outputs, bool fuse_relu) {
  if (!fuse_relu) return dnnl_ops::DNNLBatchNormForward(attrs, ctx, inputs, req, outputs);
  CHECK_EQ(outputs.size(), 4U);
  CHECK_EQ(req.size(), 4U);
  const NDArray y(outputs[0].shape(), outputs[0].dtype());
  dnnl_ops::DNNLBatchNormForward(attrs, ctx, inputs, {kWriteTo, req[1], req[2]},
                                 {y, outputs[1], outputs[2]});
  DNNLActivationForward({nullptr, "", {}, ActivationParam{activation::kReLU}}, ctx, y, kWriteTo, y);
  DNNLCopy({}, ctx, y, req[0], outputs[0]);
  if (req[3] != kNullOp) DNNLCopy({}, ctx, y.AsType(outputs[3].dtype()), kWriteTo, outputs[3]);
}
template <typename DType>
void DNNLBatchNormBackward(const NodeAttrs& attrs, const OpContext& ctx,
                           std::vector<NDArray> inputs, const std::vector<OpReqType>& req,
                           const std::vector<NDArray>& outputs, bool fuse_relu) {
  if (fuse_relu) {
    CHECK_EQ(inputs.size(), 9U);
    const NDArray y = inputs[8].AsType(inputs[0].dtype());
    DNNLActivationBackward({nullptr, "", {}, ActivationParam{activation::kReLU}}, ctx,
                           {inputs[0], y}, {kWriteTo}, {y});
    inputs[0] = y;
    inputs.pop_back();
  }
  dnnl_ops::DNNLBatchNormBackward(attrs, ctx, inputs, req, outputs);
}

/// The state of an RNN node. It keeps the workspace of its latest forward pass in training.
class DNNLRnnOp {
 public:
  /// It takes data of any size, whatever these three say.
  DNNLRnnOp(const RNNParam& param, dim_t /*steps*/, dim_t /*batch*/, dim_t /*features*/) {
    attrs_.parsed = param;
  }

  void Forward(const OpContext& ctx, const std::vector<NDArray>& inputs, std::vector<OpReqType> req,
               std::vector<NDArray> outputs) {
    keeps_workspace() = ctx.is_train || ctx.need_grad;
    if (keeps_workspace()) {
      std::vector<TShape> shapes;
      std::vector<int> types;
      for (const NDArray& input : inputs) {
        shapes.push_back(input.shape());
        types.push_back(input.dtype());
      }
      const TShape shape = dnnl_ops::InferShape(attrs_, &shapes).back();
      const int dtype = dnnl_ops::InferType(attrs_, &types).back();
      if (workspace_.is_none() || workspace_.shape() != shape || workspace_.dtype() != dtype)
        workspace_ = NDArray(shape, dtype);
      outputs.push_back(workspace_);
      req.push_back(kWriteTo);
    }
    DNNLRNNForward(attrs_, ctx, inputs, req, outputs);
  }

  void Backward(const OpContext& ctx, std::vector<NDArray> inputs,
                const std::vector<OpReqType>& req, const std::vector<NDArray>& outputs) {
    if (keeps_workspace()) inputs.push_back(workspace_);
    DNNLRNNBackward(attrs_, ctx, inputs, req, outputs);
  }

 private:
  bool& keeps_workspace() { return std::any_cast<RNNParam&>(attrs_.parsed).output_workspace; }

  // The struct replaces these attributes, which only name the operator.
  NodeAttrs attrs_ =
      dnnl_ops::MakeAttrs("RNN", {{"mode", "lstm"}, {"state_size", "1"}, {"num_layers", "1"}});
  NDArray workspace_;
};

}  // namespace mxnet::op
