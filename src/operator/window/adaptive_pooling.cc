#include "dnnl_ops/ops/pooling.h"
#include "operator/prelude.h"
#include "operator/window/maxima.h"

namespace dnnl_ops {
namespace {

using namespace pool_enum;

std::any Parse(Fields& fields) {
  AdaptivePoolingParam param;
  fields.Optional("output_size", param.output_size,
                  "The output's size along each spatial axis. One entry stands for all axes, and "
                  "none for size 1.");
  fields.Optional("pool_type", param.pool_type, "How a window is combined.",
                  {{"max", kMaxPooling}, {"avg", kAvgPooling}});
  DeclareIndices(fields, param.indices);
  fields.Fill(param);
  return param;
}

const AdaptivePoolingParam& CheckedParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<AdaptivePoolingParam>(attrs);
  Require(param.pool_type == kMaxPooling || param.pool_type == kAvgPooling,
          "pool_type must be max or avg");
  CheckIndices(param.indices, param.pool_type);
  Require(param.indices != kWindow, "indices=window needs windows of one size; use indices=plane");
  for (const dim_t size : param.output_size) {
    Require(size >= 1, "the entries of output_size ", param.output_size, " must be at least 1");
  }
  return param;
}

Spatial Describe(const Node& node, const TShape& data) {
  const auto& param = node.param<AdaptivePoolingParam>();
  const TShape& sizes = param.output_size;
  Spatial spatial(data);
  Require(sizes.ndim() <= 1 || sizes.ndim() == spatial.rank(), "output_size ", sizes,
          " must have at most one entry, or one for each spatial axis of data ", data);
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    AxisMap& map = spatial[axis];
    if (sizes.ndim() > 0) map.output = sizes[sizes.ndim() > 1 ? axis : 0];
    dim_t product = 0;
    Require(!__builtin_mul_overflow(map.input, map.output, &product), "output_size ", sizes,
            " is too large for data ", data);
    if (map.input % map.output == 0) {
      map.kernel = map.stride = map.input / map.output;
    } else {
      map.kind = AxisMap::Kind::kAdaptive;
    }
    if (param.pool_type == kAvgPooling) map.divisor = AxisMap::Divisor::kTapsInside;
  }
  return spatial;
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  return PoolingSignature(CheckedParam(attrs).indices);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const auto& param = CheckedParam(attrs);
  const int inputs = param.indices == kNoIndices ? 2 : 3;
  return {{"out_grad data indices", inputs, param.pool_type == kAvgPooling ? 1 : inputs},
          {"data_grad", 1}};
}

void ForwardShapes(Node& node) { PoolingShapes(node, Describe(node, node.Shape(0))); }

void BackwardShapes(Node& node) {
  PoolingBackwardShapes(node, Describe(node, ForwardInputShape(node, 0)));
}

void ForwardTypes(Node& node) { PoolingTypes(node, node.param<AdaptivePoolingParam>().indices); }

void BackwardTypes(Node& node) {
  PoolingBackwardTypes(node, node.param<AdaptivePoolingParam>().indices);
}

void Forward(Call& call) {
  const auto& param = call.param<AdaptivePoolingParam>();
  Spatial spatial = Describe(call, call.Shape(0));
  const Form form = spatial.Bind(call, 0);
  if (param.pool_type == kMaxPooling) return MaxForward(call, spatial.problem, form, param.indices);
  RunSumPooling(spatial.problem, call.Read(0, form), call.Write(0, form));
}

void Backward(Call& call) {
  const auto& param = call.param<AdaptivePoolingParam>();
  const TShape data = ForwardInputShape(call, 0);
  Spatial spatial = Describe(call, data);
  const Form form = spatial.Bind(call, ModelInput(call));
  if (param.pool_type == kMaxPooling) {
    return MaxBackward(call, spatial.problem, form, param.indices);
  }
  RunWindowsTransposed(spatial.problem, call.Read(0, form), call.Write(0, form));
}

constexpr Op kAdaptivePoolingOp = {
    "AdaptivePooling",
    "_contrib_AdaptiveAvgPooling2D",
    "Pools 1 to 3 spatial axes to a given size. Along an axis, output i combines inputs floor(i * "
    "in / out) to ceil((i + 1) * in / out) - 1. Types, NaN and ties are as for Pooling.",
    traits::kInherit,
    Parse,
    ForwardSignature,
    ForwardShapes,
    ForwardTypes,
    Forward};

constexpr Op kAdaptivePoolingBackwardOp = {
    "_backward_AdaptivePooling",
    "_backward_contrib_AdaptiveAvgPooling2D _backward__contrib_AdaptiveAvgPooling2D",
    "The gradient of AdaptivePooling, by the rules of _backward_Pooling. An average needs only the "
    "shape of data, which may be left out if data_grad is given.",
    traits::kInherit.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    BackwardTypes,
    Backward};

}  // namespace

OpList AdaptivePoolingOperators() { return {&kAdaptivePoolingOp, &kAdaptivePoolingBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLAdaptivePoolingForward, kAdaptivePoolingOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLAdaptivePoolingBackward, kAdaptivePoolingBackwardOp)

}  // namespace dnnl_ops
