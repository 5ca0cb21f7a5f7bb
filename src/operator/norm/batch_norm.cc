#include <cmath>
#include <cstring>
#include <utility>

#include "dnnl_ops/ops/normalization.h"
#include "operator/norm/arrays.h"
#include "primitive/norm/channel_norm.h"

namespace dnnl_ops {
namespace norm {
namespace {

std::any Parse(Fields& fields) {
  BatchNormParam param;
  fields.Optional("eps", param.eps, "Added under the square root.");
  fields.Optional("momentum", param.momentum,
                  "moving = moving * momentum + batch * (1 - momentum).");
  fields.Optional("fix_gamma", param.fix_gamma,
                  "Takes gamma as 1, and its gradient as 0. The array is left as it is.");
  fields.Optional("use_global_stats", param.use_global_stats,
                  "Uses the moving statistics in training too, and does not update them.");
  DeclareOutputMeanVar(fields, param.output_mean_var);
  fields.Optional("axis", param.axis, "The axis of the channels.");
  fields.Optional("cudnn_off", param.cudnn_off, "Ignored.");
  fields.Optional("min_calib_range", param.min_calib_range, "Ignored.");
  fields.Optional("max_calib_range", param.max_calib_range, "Ignored.");
  fields.Optional("update_in_forward", param.update_in_forward,
                  "The forward pass updates the moving statistics, instead of the backward pass.");
  fields.Optional("unbiased_moving_var", param.unbiased_moving_var,
                  "moving_var is updated with the unbiased variance, which needs two values.");
  DeclareNoGamma(fields, param.no_gamma);
  DeclareNoBeta(fields, param.no_beta);
  fields.Optional("no_moving_stats", param.no_moving_stats,
                  "Leaves out moving_mean and moving_var, and always uses the batch's statistics.");
  fields.Fill(param);
  return param;
}

constexpr PortTable::Port kMovingMeanPort = {kMovingMean, "moving_mean:r"},
                          kMovingVarPort = {kMovingVar, "moving_var:r"};
constexpr PortTable kPorts({kDataPort, kGammaPort, kBetaPort, kMovingMeanPort, kMovingVarPort},
                           {kOutputPort, kMeanPort, kVarPort});
constexpr PortTable kBackwardPorts({kOutGradPort, kMeanPort, kVarPort, kDataPort, kGammaPort,
                                    kBetaPort, kMovingMeanPort, kMovingVarPort},
                                   {kDataGradPort, kGammaGradPort, kBetaGradPort});

const Sides& SidesOf(const BatchNormParam& param, bool backward) {
  return (backward ? kBackwardPorts : kPorts)
      .Without(param.no_gamma, param.no_beta, param.no_moving_stats);
}

bool UpdatesInTraining(const BatchNormParam& param, bool backward) {
  return !param.no_moving_stats && !param.use_global_stats && param.update_in_forward != backward;
}

bool UsesMovingStats(const Call& call) {
  const auto& param = call.param<BatchNormParam>();
  return !param.no_moving_stats && (param.use_global_stats || !call.ctx().is_train);
}

template <bool kBackward>
Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BatchNormParam>(attrs);
  CheckEps(param.eps);
  Require(std::isfinite(param.momentum), "momentum must be finite, but is ", param.momentum);
  Require(!param.no_moving_stats || !param.use_global_stats,
          "use_global_stats needs the statistics that no_moving_stats leaves out");
  const Sides& sides = SidesOf(param, kBackward);
  Signature signature = sides.signature();
  if (UpdatesInTraining(param, kBackward)) {
    const int* positions = sides.inputs.positions;
    signature.modified_inputs = 1U << positions[kMovingMean] | 1U << positions[kMovingVar];
  }
  return signature;
}

template <bool kBackward>
void Shapes(Node& node) {
  const auto& param = node.param<BatchNormParam>();
  const Sides& sides = SidesOf(param, kBackward);
  const TShape& data = DataShape(node, sides);
  const Sizes channels(data.begin() + CheckedAxis(param.axis, data), 1);
  SettleShapes(node, sides, channels, channels);
}

template <bool kBackward>
void Types(Node& node) {
  SettleTypes(node, SidesOf(node.param<BatchNormParam>(), kBackward), Float32::kAll);
}

class Problem {
 public:
  Problem(Call& call, bool backward)
      : param(call.param<BatchNormParam>()),
        arrays(call, SidesOf(param, backward)),
        form(call.Size(arrays.input(kData)) > 0 ? arrays.form() : Form::Plain()),
        fixed(UsesMovingStats(call)),
        updates(!fixed && UpdatesInTraining(param, backward)) {
    AxisShape shape = form.RowsAlong(arrays.shape(), CheckedAxis(param.axis, arrays.shape()));
    if (shape.axis == 1) shape = {1, 1, shape.size()};
    channels = shape.axis;
    const void* gamma =
        param.fix_gamma ? arrays.Filled(channels, 1) : arrays.Parameter(kGamma, channels);
    const void* beta = backward ? nullptr : arrays.Parameter(kBeta, channels);
    norm = {arrays.dtype(), 1, shape, 1, param.eps, gamma, beta};
    if (!updates) return;
    if (param.unbiased_moving_var && shape.rows() == 1) {
      call.Refuse(StrCat("unbiased_moving_var needs more than one value per channel, but data is ",
                         arrays.shape()));
    }
    moving_mean_ = call.Modify(arrays.input(kMovingMean), arrays.computed_type());
    moving_var_ = call.Modify(arrays.input(kMovingVar), arrays.computed_type());
  }

  void Update(const void* mean, const void* variance) const {
    const auto blend = [&](void* moving, const void* batch, double factor) {
      const double kept = param.momentum;
      const double taken = (1 - kept) * factor;
      arrays.Transform(
          channels, moving,
          [=](auto old, auto now) {
            using Real = decltype(old);
            return old * static_cast<Real>(kept) + now * static_cast<Real>(taken);
          },
          moving, batch);
    };
    const auto count = static_cast<double>(norm.shape.rows());
    blend(moving_mean_, mean, 1);
    blend(moving_var_, variance, param.unbiased_moving_var ? count / (count - 1) : 1);
  }

  const BatchNormParam& param;
  const Arrays arrays;
  const Form form;
  // Whether the moving statistics are the ones used.
  const bool fixed;
  const bool updates;
  int64_t channels;
  ChannelNorm norm;

 private:
  void* moving_mean_ = nullptr;
  void* moving_var_ = nullptr;
};

void Forward(Call& call) {
  const Problem problem(call, false);
  const Arrays& arrays = problem.arrays;
  const void* x = arrays.Read(kData, problem.form);
  void* y = arrays.Write(kData, problem.form);
  void* mean = arrays.Write(kMean);
  void* inverse = arrays.Write(kSpread);
  if (problem.fixed) {
    const void* moving_mean = arrays.Read(kMovingMean);
    if (mean != nullptr) {
      std::memcpy(mean, moving_mean, problem.channels * TypeSize(arrays.computed_type()));
    }
    return RunFixedChannelNorm(problem.norm, x, moving_mean, arrays.Read(kMovingVar), y, inverse);
  }
  if (!problem.updates) return RunChannelNorm(problem.norm, x, y, mean, nullptr, inverse);
  if (mean == nullptr) mean = arrays.Take(problem.channels);
  void* variance = arrays.Take(problem.channels);
  RunChannelNorm(problem.norm, x, y, mean, variance, inverse);
  problem.Update(mean, variance);
}

// An empty batch has no statistics, and leaves the moving ones as they are.
void ForwardOnEmpty(Call& call) {
  if (UsesMovingStats(call)) return Forward(call);
  for (int output = 0; output < call.output_count(); ++output) call.Broadcast(output, nullptr, 0);
}

void Backward(Call& call) {
  const Problem problem(call, true);
  const Arrays& arrays = problem.arrays;
  const double eps = problem.param.eps;
  const void* mean = arrays.Read(problem.fixed ? kMovingMean : kMean);
  const void* inverse =
      problem.fixed ? arrays.InverseDeviations(problem.channels, arrays.Read(kMovingVar), eps)
                    : arrays.Read(kSpread);
  if (problem.updates) {
    void* variance = arrays.Take(problem.channels);
    const auto recover = [eps](auto r) {
      const auto recovered = 1 / (r * r) - static_cast<decltype(r)>(eps);
      return recovered < 0 ? 0 : recovered;
    };
    arrays.Transform(problem.channels, variance, recover, inverse);
    problem.Update(mean, variance);
  }
  const void* dy = arrays.Read(kOutGrad, problem.form);
  const void* x = arrays.Read(kData, problem.form);
  void* dgamma = arrays.Write(kGamma);
  if (dgamma != nullptr && problem.param.fix_gamma) {
    arrays.Transform(problem.channels, std::exchange(dgamma, nullptr), [] { return 0; });
  }
  RunChannelNormBackward(problem.norm, problem.fixed, dy, x, mean, inverse,
                         arrays.Write(kData, problem.form), dgamma, arrays.Write(kBeta));
}

constexpr Op kOp = {
    "BatchNorm",
    "_npx_batch_norm",
    "(x - mean) / sqrt(variance + eps) * gamma + beta for each channel. In training the mean and "
    "the biased variance are the batch's, over all other axes; otherwise they are the moving ones. "
    "The output var holds 1 / sqrt(variance + eps). An empty batch has statistics of 0 and updates "
    "nothing. Floating types; beside 16-bit data the vectors are float32, or have the data's type.",
    traits::kElementwise,
    Parse,
    SignatureOf<false>,
    Shapes<false>,
    Types<false>,
    Forward,
    ForwardOnEmpty};

constexpr Op kBackwardOp = {
    "_backward_BatchNorm",
    "",
    "The gradients of BatchNorm, with is_train as it was in the forward pass. In training it also "
    "updates the moving statistics, whatever req is, unless update_in_forward is set.",
    traits::kElementwise.Backward(),
    Parse,
    SignatureOf<true>,
    Shapes<true>,
    Types<true>,
    Backward};

}  // namespace
}  // namespace norm

OpList BatchNormOperators() { return {&norm::kOp, &norm::kBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLBatchNormForward, norm::kOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLBatchNormBackward, norm::kBackwardOp)

}  // namespace dnnl_ops
