#include "dnnl_ops/ops/matmul.h"
#include "operator/ops/affine.h"
#include "operator/ops/matrices.h"
#include "operator/ops/prelude.h"

namespace dnnl_ops {
namespace {

using namespace affine;

std::any Parse(Fields& fields) {
  FullyConnectedParam param;
  fields.Required("num_hidden", param.num_hidden, "The number of output features.");
  fields.Optional("no_bias", param.no_bias, "Leaves out the bias.");
  fields.Optional("flatten", param.flatten,
                  "Takes all axes after the first as the features, instead of the last.");
  fields.Fill();
  return param;
}

bool HasNoBias(const NodeAttrs& attrs) {
  const auto& param = ParamOf<FullyConnectedParam>(attrs);
  Require(param.num_hidden >= 1, "num_hidden must be at least 1, not ", param.num_hidden);
  return param.no_bias;
}

// The first of the data's axes that hold features, which is also the output's last axis.
int FeatureAxis(const Node& node, int data) {
  return node.param<FullyConnectedParam>().flatten ? 1 : node.Shape(data).ndim() - 1;
}

// Settles the weight, which follows the data among the inputs, and writes the output's sizes.
Sizes ProductShape(Node& node, int data, dim_t (&sizes)[TShape::kMaxRank]) {
  const TShape& shape = node.Shape(data);
  Require(shape.ndim() >= 1, "data must have at least one axis, but has shape ", shape);
  const int axis = FeatureAxis(node, data);
  const dim_t hidden = node.param<FullyConnectedParam>().num_hidden;
  node.InputShapeIs(data + 1, {hidden, static_cast<dim_t>(shape.ProdShape(axis, shape.ndim()))});
  std::copy_n(shape.begin(), axis, sizes);
  sizes[axis] = hidden;
  return {sizes, axis + 1};
}

// A bias may also be a column.
Sizes BiasShape(const TShape* given, const dim_t (&column)[2]) {
  return {column, given && given->ndim() == 2 ? 2 : 1};
}

void ForwardShapes(Node& node) {
  dim_t sizes[TShape::kMaxRank];
  const Sizes output = ProductShape(node, kData, sizes);
  if (node.input_count() > kBias) {
    node.InputShapeIs(kBias, BiasShape(node.FindShape(kBias), {node.Shape(kWeight)[0], 1}));
  }
  node.OutputShapeIs(0, output);
}

void BackwardShapes(Node& node) {
  dim_t sizes[TShape::kMaxRank];
  node.InputShapeIs(kOutGrad, ProductShape(node, kSavedData, sizes));
  const TShape& weight = node.Shape(kSavedWeight);
  node.OutputShapeIs(kDataGrad, node.Shape(kSavedData));
  node.OutputShapeIs(kWeightGrad, weight);
  if (node.output_count() > kBiasGrad) {
    node.OutputShapeIs(kBiasGrad, BiasShape(node.FindOutputShape(kBiasGrad), {weight[0], 1}));
  }
}

void Forward(Call& call) {
  const Matrices data = ReadMatrices(call, kData, 0, FeatureAxis(call, kData));
  WriteProduct(call, 0, data, ReadWeightMatrix(call, kWeight).Transposed(), ReadBias(call));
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

constexpr Op kFullyConnectedOp = {
    "FullyConnected",
    "_npx_fully_connected",
    "Multiplies by the transposed weight and adds the bias.",
    Parse,
    [](const NodeAttrs& attrs) { return ForwardSignature(HasNoBias(attrs)); },
    ForwardShapes,
    ForwardTypes,
    Forward,
    [](Call& call) { ForwardOnEmpty(call, FeatureAxis(call, kData)); }};

constexpr Op kFullyConnectedBackwardOp = {
    "_backward_FullyConnected",
    "",
    "The gradients of FullyConnected.",
    Parse,
    [](const NodeAttrs& attrs) { return BackwardSignature(HasNoBias(attrs), false); },
    BackwardShapes,
    BackwardTypes,
    Backward,
    [](Call& call) { BackwardOnEmpty(call, FeatureAxis(call, kSavedData)); }};

OpList FullyConnectedOperators() { return {&kFullyConnectedOp, &kFullyConnectedBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLFCForward, kFullyConnectedOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLFCBackward, kFullyConnectedBackwardOp)

}  // namespace dnnl_ops
