// MXNet's names for dnnl_ops, so that an MXNet call site compiles as it is. Include this in place
// of MXNet's and oneDNN's headers, not beside them. It needs dmlc-core's headers, for CHECK and
// LOG.
#pragma once

// With stack traces, dmlc-core would need its library.
#ifndef DMLC_LOG_STACK_TRACE
#define DMLC_LOG_STACK_TRACE 0
#endif
#include <dmlc/logging.h>

#include <any>
#include <vector>

#include "dnnl_ops/dnnl_ops.h"

namespace dnnl {
using memory = dnnl_ops::Memory;
}

namespace nnvm {

using dnnl_ops::dim_t;
using dnnl_ops::NodeAttrs;
using dnnl_ops::Op;

template <typename T>
const T& get(const std::any& parsed) {
  const T* value = std::any_cast<T>(&parsed);
  if (value == nullptr) throw dmlc::Error("nnvm::get: the attributes are another operator's");
  return *value;
}

}  // namespace nnvm

namespace mshadow {

using index_t = dnnl_ops::dim_t;
using dnnl_ops::kBfloat16;
using dnnl_ops::kBool;
using dnnl_ops::kFloat16;
using dnnl_ops::kFloat32;
using dnnl_ops::kFloat64;
using dnnl_ops::kInt32;
using dnnl_ops::kInt64;
using dnnl_ops::kInt8;
using dnnl_ops::kUint8;
using dnnl_ops::TypeFlag;

using dnnl_ops::kNCDHW;
using dnnl_ops::kNCHW;
using dnnl_ops::kNCW;
using dnnl_ops::kNDHWC;
using dnnl_ops::kNHWC;
using dnnl_ops::kNWC;
using dnnl_ops::LayoutFlag;

}  // namespace mshadow

namespace mxnet {

using dnnl_ops::Context;
using dnnl_ops::dim_t;
using dnnl_ops::NDArray;
using dnnl_ops::NodeAttrs;
using dnnl_ops::OpContext;
using dnnl_ops::TBlob;
using dnnl_ops::TShape;
using mshadow::index_t;

using dnnl_ops::kAddTo;
using dnnl_ops::kNullOp;
using dnnl_ops::kWriteInplace;
using dnnl_ops::kWriteTo;
using dnnl_ops::OpReqType;

/// Calls are synchronous, so there is never anything to submit.
struct DNNLStream {
  static DNNLStream* Get() {
    static DNNLStream stream;
    return &stream;
  }
  void Submit(bool /*cleanup*/ = true) {}
};

/// The functions take views of any layout themselves, so this only calls.
template <typename Function>
void DNNLRun(Function function, const NodeAttrs& attrs, const OpContext& ctx,
             const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
             const std::vector<NDArray>& outputs) {
  function(attrs, ctx, inputs, req, outputs);
}
template <typename Function>
void DNNLRun(Function function, const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
             const OpReqType& req, const NDArray& output) {
  function(attrs, ctx, input, req, output);
}

/// Runs the host's own operator, which takes TBlobs, on plain copies.
template <typename Function>
void FallBackCompute(Function function, const NodeAttrs& attrs, const OpContext& ctx,
                     const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                     const std::vector<NDArray>& outputs) {
  std::vector<NDArray> copies;
  const auto blobs = [&](const std::vector<NDArray>& arrays) {
    std::vector<TBlob> result;
    for (const NDArray& array : arrays) {
      copies.push_back(array.is_none() ? array
                                       : array.Reorder(dnnl_ops::Layout::Plain(array.shape())));
      result.push_back(array.is_none() ? TBlob() : copies.back().data());
    }
    return result;
  };
  const std::vector<TBlob> output_blobs = blobs(outputs);
  function(attrs, ctx, blobs(inputs), req, output_blobs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (req.at(i) != kNullOp) outputs[i].CopyFrom(*copies[i].GetDNNLData());
  }
}

/// The predicates say what dnnl_ops takes, which is any rank, axis and view. What is left to ask is
/// the type, and whether an operator has more arrays than its DNNL* function.
inline bool SupportDNNL(const NDArray& input) {
  const int dtype = input.dtype();
  return dtype == mshadow::kFloat32 || dtype == mshadow::kFloat64 || dtype == mshadow::kFloat16 ||
         dtype == mshadow::kBfloat16;
}

namespace op {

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

inline bool SupportDNNLFC(const NDArray& input) { return SupportDNNL(input); }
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
inline bool SupportDNNLSum(const NDArray&) { return true; }
inline bool SupportDNNLConcat(const std::vector<NDArray>&) { return true; }
inline bool SupportDNNLTranspose(const TransposeParam&, const NDArray&) { return true; }
inline bool SupportDNNLReshape(const NDArray&, const NDArray&) { return true; }

}  // namespace op
}  // namespace mxnet

// MXNet's debugging aid, which compares its two paths. There is one here.
#define DNNL_OPCHECK_INIT(...) static_cast<void>(0)
#define DNNL_OPCHECK_RUN(...) static_cast<void>(0)
