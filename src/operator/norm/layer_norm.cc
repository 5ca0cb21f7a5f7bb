// LayerNorm and RMSNorm.
#include "primitive/norm/layer_norm.h"

#include "dnnl_ops/ops/normalization.h"
#include "operator/norm/arrays.h"

namespace dnnl_ops {
namespace norm {
namespace {

template <typename Param>
constexpr bool kCentred = std::is_same_v<Param, LayerNormParam>;

template <typename Param>
std::any Parse(Fields& fields) {
  Param param;
  fields.Optional("axis", param.axis, "The axis to normalise over.");
  DeclareEps(fields, param.eps);
  if constexpr (kCentred<Param>) DeclareOutputMeanVar(fields, param.output_mean_var);
  fields.Optional("trailing_axes", param.trailing_axes,
                  "Normalises over all axes from `axis` on, whose shape the parameters then have.");
  DeclareSaveInverse(fields, param.save_inverse);
  fields.Optional("float32_stats", param.float32_stats,
                  "Beside 16-bit data, infers float32 for the statistics instead of gamma's type.");
  DeclareNoGamma(fields, param.no_gamma);
  if constexpr (kCentred<Param>) DeclareNoBeta(fields, param.no_beta);
  fields.Fill(param);
  return param;
}

constexpr PortTable::Port kRmsPort = {kSpread, "rms:h"};
constexpr PortTable kRmsPorts({kDataPort, kGammaPort}, {kOutputPort, kRmsPort});
constexpr PortTable kRmsBackwardPorts({kOutGradPort, kDataPort, kGammaPort, kRmsPort},
                                      {kDataGradPort, kGammaGradPort});

const Sides& SidesOf(const LayerNormParam& param, bool backward) {
  return (backward ? kUsualBackwardPorts : kUsualPorts).Without(param.no_gamma, param.no_beta);
}
const Sides& SidesOf(const RMSNormParam& param, bool backward) {
  return (backward ? kRmsBackwardPorts : kRmsPorts).Without(param.no_gamma, false);
}

// The axes that are normalised.
struct Axes {
  template <typename Param>
  Axes(const Param& param, const TShape& shape)
      : begin(CheckedAxis(param.axis, shape)),
        end(param.trailing_axes ? shape.ndim() : begin + 1) {}

  int begin;
  int end;
};

template <typename Param, bool kBackward>
Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  CheckEps(param.eps);
  return SidesOf(param, kBackward).signature();
}

template <typename Param, bool kBackward>
void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  const Sides& sides = SidesOf(param, kBackward);
  const TShape& data = DataShape(node, sides);
  const Axes axes(param, data);
  dim_t statistic[TShape::kMaxRank];
  for (int i = 0; i < data.ndim(); ++i) {
    statistic[i] = i >= axes.begin && i < axes.end ? 1 : data[i];
  }
  SettleShapes(node, sides, {data.begin() + axes.begin, axes.end - axes.begin},
               {statistic, data.ndim()});
}

template <typename Param, bool kBackward>
void Types(Node& node) {
  const auto& param = node.param<Param>();
  SettleTypes(node, SidesOf(param, kBackward),
              param.float32_stats ? Float32::kStatistics : Float32::kNone);
}

// The statistics take the data's form, which puts them in the order of its rows.
void RunAlong(const Arrays& arrays, Axes axes, RowNorm norm) {
  const TShape& shape = arrays.shape();
  const bool one_axis = axes.end == axes.begin + 1;
  const Form form = one_axis ? arrays.form() : Form::Plain();
  AxisShape rows = form.RowsAlong(shape, axes.begin);
  if (!one_axis) rows = {rows.outer, rows.axis * rows.inner, 1};
  norm.gamma = arrays.Parameter(kGamma, rows.axis);
  const void* x = arrays.Read(kData, form);
  if (arrays.input(kOutGrad) == kAbsent) {
    if (norm.centred) norm.beta = arrays.Parameter(kBeta, rows.axis);
    return RunLayerNorm(arrays.dtype(), rows, norm, x, arrays.Write(kData, form),
                        arrays.Write(kMean, form), arrays.Write(kSpread, form));
  }
  RunLayerNormBackward(arrays.dtype(), rows, norm, arrays.Read(kOutGrad, form), x,
                       arrays.Read(kMean, form), arrays.Read(kSpread, form),
                       arrays.Write(kData, form), arrays.Write(kGamma), arrays.Write(kBeta));
}

template <typename Param, bool kBackward>
void Run(Call& call) {
  const auto& param = call.param<Param>();
  const Arrays arrays(call, SidesOf(param, kBackward));
  RunAlong(arrays, Axes(param, arrays.shape()),
           {kCentred<Param>, param.save_inverse, param.eps, nullptr, nullptr});
}

template <typename Param, bool kBackward>
constexpr Op MakeOp(const char* name, const char* aliases, const char* description) {
  return {name,
          aliases,
          description,
          kBackward ? traits::kElementwise.Backward() : traits::kElementwise,
          Parse<Param>,
          SignatureOf<Param, kBackward>,
          Shapes<Param, kBackward>,
          Types<Param, kBackward>,
          Run<Param, kBackward>};
}

constexpr Op kLayerOp = MakeOp<LayerNormParam, false>(
    "LayerNorm", "_npx_layer_norm",
    "(x - mean) / std * gamma + beta along an axis, with std = sqrt(biased variance + eps). mean "
    "and std have the data's shape with the normalised axes set to 1. Floating types; beside "
    "16-bit data, parameters and statistics may be float32.");
constexpr Op kLayerBackwardOp =
    MakeOp<LayerNormParam, true>("_backward_LayerNorm", "", "The gradients of LayerNorm.");
constexpr Op kRmsOp = MakeOp<RMSNormParam, false>(
    "RMSNorm", "",
    "x / rms * gamma along an axis, with rms = sqrt(average of x^2 + eps). rms has the data's "
    "shape with the normalised axes set to 1. Floating types; beside 16-bit data, gamma and rms "
    "may be float32.");
constexpr Op kRmsBackwardOp =
    MakeOp<RMSNormParam, true>("_backward_RMSNorm", "", "The gradients of RMSNorm.");

}  // namespace
}  // namespace norm

OpList LayerNormOperators() {
  return {&norm::kLayerOp, &norm::kLayerBackwardOp, &norm::kRmsOp, &norm::kRmsBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLLayerNormForward, norm::kLayerOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLLayerNormBackward, norm::kLayerBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLRMSNormForward, norm::kRmsOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLRMSNormBackward, norm::kRmsBackwardOp)

}  // namespace dnnl_ops
