#include "dnnl_ops/ops/matmul.h"
#include "operator/affine.h"
#include "operator/fusion.h"
#include "operator/matmul/fully_connected_rules.h"
#include "operator/matmul/matrices.h"
#include "operator/prelude.h"
#include "operator/quantization/operators.h"

namespace dnnl_ops {
namespace {

using namespace affine;

using Rules = FullyConnectedRules;

bool HasNoBias(const NodeAttrs& attrs) {
  const auto& param = ParamOf<FullyConnectedParam>(attrs);
  Rules::Check(param);
  return param.no_bias;
}

int FeatureAxis(const Node& node, int data) {
  return Rules::FeatureAxis(node.param<FullyConnectedParam>(), node.Shape(data));
}

void Forward(Call& call) {
  const Matrices data = ReadMatrices(call, kData, 0, FeatureAxis(call, kData));
  WriteProduct(call, 0, data, ReadWeightMatrix(call, kWeight).Transposed(), ReadBias(call));
}

using FusedParam = FusedFullyConnectedParam;

void FusedForward(Call& call) {
  const auto& param = call.param<FusedParam>();
  Matrices data = ReadMatrices(call, kData, 0, Rules::FeatureAxis(param, call.Shape(kData)));
  Matrices weights = ReadWeightMatrix(call, kWeight).Transposed();
  const FusedOutput output(call, param, Form::Plain(), data.elements.data, weights.elements.data);
  RunMatmul(DescribeProduct(call, data, weights), data.elements.data, weights.elements,
            output.bias(), output.data(), {}, output.epilogue());
}

void Backward(Call& call) {
  const int axis = FeatureAxis(call, kSavedData);
  const Matrices out_grad = ReadMatrices(call, kOutGrad, 0, axis);
  if (call.Wants(kDataGrad)) {
    WriteProduct(call, kDataGrad, out_grad, ReadMatrices(call, kSavedWeight, 0, 1));
  }
  if (call.Wants(kWeightGrad)) {
    WriteProduct(call, kWeightGrad, out_grad.Transposed(), ReadMatrices(call, kSavedData, 0, axis));
  }
  WriteBiasGradient(call, Form::Plain(), axis);
}

}  // namespace

extern const Op kFullyConnectedOp, kFusedFullyConnectedOp;
constexpr LayerForms kForms = {&kFullyConnectedOp, &kFusedFullyConnectedOp,
                               &quantization::kFullyConnectedLinear};

constexpr Op kFullyConnectedOp = {
    "FullyConnected",
    "_npx_fully_connected",
    "data weight^T + bias. The weight is (num_hidden, features), and the bias (num_hidden) or "
    "(num_hidden, 1).",
    traits::kStridedInputs.AsLayer(kForms),
    Rules::Parse,
    [](const NodeAttrs& attrs) { return ForwardSignature(HasNoBias(attrs)); },
    [](Node& node) { Rules::ForwardShapesOf(node.param<FullyConnectedParam>(), node); },
    ForwardTypes,
    Forward,
    [](Call& call) { ForwardOnEmpty(call, FeatureAxis(call, kData)); }};

constexpr Op kFullyConnectedBackwardOp = {
    "_backward_FullyConnected",
    "",
    "The gradients of FullyConnected.",
    traits::kStridedInputs.Backward(),
    Rules::Parse,
    [](const NodeAttrs& attrs) { return BackwardSignature(HasNoBias(attrs), false); },
    Rules::BackwardShapes,
    BackwardTypes,
    Backward,
    [](Call& call) { BackwardOnEmpty(call, FeatureAxis(call, kSavedData)); }};

constexpr Op kFusedFullyConnectedOp = {
    "FusedFullyConnected",
    "",
    "activation(FullyConnected(data, weight, bias) + sum) in one pass, without a gradient. 16-bit "
    "results are rounded once, at the end.",
    traits::kStridedInputs.AsFusedLayer(kForms),
    ParseFused<FusedParam, Rules>,
    [](const NodeAttrs& attrs) {
      const auto& param = ParamOf<FusedParam>(attrs);
      Rules::Check(param);
      return FusedSignature(param, param.no_bias);
    },
    [](Node& node) {
      const auto& param = node.param<FusedParam>();
      Rules::ForwardShapesOf(param, node, SumInput(param, node));
    },
    [](Node& node) { FusedTypes(node.param<FusedParam>(), node); },
    FusedForward,
    [](Call& call) {
      const auto& param = call.param<FusedParam>();
      FusedOnEmpty(call, param, Rules::FeatureAxis(param, call.Shape(kData)));
    }};

OpList FullyConnectedOperators() {
  return {&kFullyConnectedOp, &kFullyConnectedBackwardOp, &kFusedFullyConnectedOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLFCForward, kFullyConnectedOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLFCBackward, kFullyConnectedBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLFusedFCForward, kFusedFullyConnectedOp)

}  // namespace dnnl_ops
