#include "operator/matmul/fully_connected_rules.h"

#include <algorithm>

#include "base/error.h"
#include "operator/affine.h"
#include "operator/attributes.h"

namespace dnnl_ops {
namespace {

using namespace affine;

// Settles the weight, which follows the data among the inputs, and writes the output's sizes.
Sizes ProductShape(const FullyConnectedParam& param, Node& node, int data,
                   dim_t (&sizes)[TShape::kMaxRank]) {
  const TShape& shape = node.Shape(data);
  Require(shape.ndim() >= 1, "data must have at least one axis, but has shape ", shape);
  const int axis = FullyConnectedRules::FeatureAxis(param, shape);
  const dim_t hidden = param.num_hidden;
  node.InputShapeIs(data + 1, {hidden, static_cast<dim_t>(shape.ProdShape(axis, shape.ndim()))});
  std::copy_n(shape.begin(), axis, sizes);
  sizes[axis] = hidden;
  return {sizes, axis + 1};
}

// A bias may also be a column.
Sizes BiasShape(const TShape* given, const dim_t (&column)[2]) {
  return {column, given && given->ndim() == 2 ? 2 : 1};
}

}  // namespace

void FullyConnectedRules::Declare(Fields& fields, FullyConnectedParam& param) {
  fields.Required("num_hidden", param.num_hidden, "The number of output features.");
  fields.Optional("no_bias", param.no_bias, "Leaves out the bias.");
  fields.Optional("flatten", param.flatten,
                  "Takes all axes after the first as the features, instead of the last.");
}

void FullyConnectedRules::Check(const FullyConnectedParam& param) {
  Require(param.num_hidden >= 1, "num_hidden must be at least 1, not ", param.num_hidden);
}

void FullyConnectedRules::ForwardShapesOf(const FullyConnectedParam& param, Node& node, int sum) {
  dim_t sizes[TShape::kMaxRank];
  const Sizes output = ProductShape(param, node, kData, sizes);
  if (!param.no_bias) {
    node.InputShapeIs(kBias, BiasShape(node.FindShape(kBias), {param.num_hidden, 1}));
  }
  if (sum != kNoSum) node.InputShapeIs(sum, output);
  node.OutputShapeIs(0, output);
}

void FullyConnectedRules::BackwardShapes(Node& node) {
  dim_t sizes[TShape::kMaxRank];
  node.InputShapeIs(kOutGrad,
                    ProductShape(node.param<FullyConnectedParam>(), node, kSavedData, sizes));
  const TShape& weight = node.Shape(kSavedWeight);
  node.OutputShapeIs(kDataGrad, node.Shape(kSavedData));
  node.OutputShapeIs(kWeightGrad, weight);
  if (node.output_count() > kBiasGrad) {
    node.OutputShapeIs(kBiasGrad, BiasShape(node.FindOutputShape(kBiasGrad), {weight[0], 1}));
  }
}

}  // namespace dnnl_ops
