// GroupNorm, and InstanceNorm, whose groups are single channels.
#include <cmath>

#include "dnnl_ops/ops/normalization.h"
#include "operator/norm/arrays.h"
#include "primitive/movement/reorder.h"
#include "primitive/norm/channel_norm.h"
#include "primitive/reduction/reduce.h"

namespace dnnl_ops {
namespace norm {
namespace {

std::any ParseGroup(Fields& fields) {
  GroupNormParam param;
  fields.Optional("num_groups", param.num_groups, "Into how many groups the channels are split.");
  DeclareEps(fields, param.eps);
  DeclareOutputMeanVar(fields, param.output_mean_var);
  DeclareSaveInverse(fields, param.save_inverse);
  DeclareNoGamma(fields, param.no_gamma);
  DeclareNoBeta(fields, param.no_beta);
  fields.Fill(param);
  return param;
}

std::any ParseInstance(Fields& fields) {
  InstanceNormParam param;
  DeclareEps(fields, param.eps);
  DeclareNoGamma(fields, param.no_gamma);
  DeclareNoBeta(fields, param.no_beta);
  fields.Fill(param);
  return param;
}

constexpr PortTable kInstancePorts({kDataPort, kGammaPort, kBetaPort},
                                   {kOutputPort, kMeanPort, kVarPort});
constexpr PortTable kInstanceBackwardPorts({kOutGradPort, kMeanPort, kVarPort, kDataPort,
                                            kGammaPort, kBetaPort},
                                           {kDataGradPort, kGammaGradPort, kBetaGradPort});

enum class Saved { kVariance, kDeviation, kInverse };

// The attributes of either operator.
struct Rule {
  Rule(const GroupNormParam& param, bool backward)
      : sides(
            (backward ? kUsualBackwardPorts : kUsualPorts).Without(param.no_gamma, param.no_beta)),
        num_groups(param.num_groups),
        eps(param.eps),
        saved(param.save_inverse ? Saved::kInverse : Saved::kDeviation) {}
  Rule(const InstanceNormParam& param, bool backward)
      : sides((backward ? kInstanceBackwardPorts : kInstancePorts)
                  .Without(param.no_gamma, param.no_beta)),
        eps(param.eps),
        saved(Saved::kVariance) {}

  dim_t Groups(const TShape& data) const { return num_groups ? *num_groups : data[1]; }

  // Whether gamma and beta have a number for each group, instead of each channel.
  bool SharesParameters(const Node& node, const TShape& data) const {
    for (const Role role : {kGamma, kBeta}) {
      const int input = sides.inputs.positions[role];
      const bool given = input != kAbsent && input < node.input_count();
      const int output = sides.outputs.positions[role];
      const TShape* shape = given               ? node.FindShape(input)
                            : output != kAbsent ? node.FindOutputShape(output)
                                                : nullptr;
      if (shape == nullptr) continue;
      return shape->ndim() == 1 && (*shape)[0] == Groups(data) && Groups(data) != data[1];
    }
    return false;
  }

  const Sides& sides;
  std::optional<int> num_groups;
  double eps;
  Saved saved;
};

void SettleShapes(Node& node, const Rule& rule) {
  const TShape& data = DataShape(node, rule.sides);
  Require(data.ndim() >= 2, "data has shape ", data, ", but needs a batch and a channel axis");
  const dim_t groups = rule.Groups(data);
  Require(!rule.num_groups || data[1] % groups == 0, "data ", data, " has ", data[1],
          " channels, which cannot be split evenly into num_groups=", groups, " groups");
  SettleShapes(node, rule.sides, {rule.SharesParameters(node, data) ? groups : data[1]},
               {data[0], groups});
}

class Problem {
 public:
  Problem(Call& call, const Rule& rule)
      : rule_(rule),
        arrays_(call, rule.sides),
        form_(arrays_.form().is_channels_last() ? Form::ChannelsLast() : Form::Plain()),
        groups_(rule.Groups(arrays_.shape())),
        shared_(rule.SharesParameters(call, arrays_.shape())) {
    const TShape& data = arrays_.shape();
    AxisShape sample = form_.RowsAlong(data, 1);
    sample.outer /= data[0];
    norm_ = {arrays_.dtype(), data[0], sample, data[1] / groups_, rule.eps, nullptr, nullptr};
    norm_.gamma = ByChannel(kGamma);
  }

  void Forward() {
    norm_.beta = ByChannel(kBeta);
    const void* x = arrays_.Read(kData, form_);
    void* spread = arrays_.Write(kSpread);
    const bool inverse = rule_.saved == Saved::kInverse;
    RunChannelNorm(norm_, x, arrays_.Write(kData, form_), arrays_.Write(kMean),
                   inverse ? nullptr : spread, inverse ? spread : nullptr);
    if (spread == nullptr || rule_.saved != Saved::kDeviation) return;
    const auto root = [eps = rule_.eps](auto variance) { return std::sqrt(variance + eps); };
    arrays_.Transform(norm_.samples * groups_, spread, root, spread);
  }

  void Backward() const {
    const void* dy = arrays_.Read(kOutGrad, form_);
    const void* x = arrays_.Read(kData, form_);
    void* gradients[2] = {arrays_.Write(kGamma), arrays_.Write(kBeta)};
    void* by_channel[2];
    for (int i = 0; i < 2; ++i) {
      const bool needs_room = shared_ && gradients[i] != nullptr;
      by_channel[i] = needs_room ? arrays_.Take(norm_.shape.axis) : gradients[i];
    }
    RunChannelNormBackward(norm_, false, dy, x, arrays_.Read(kMean), Inverses(),
                           arrays_.Write(kData, form_), by_channel[0], by_channel[1]);
    const int type = arrays_.computed_type();
    for (int i = 0; i < 2; ++i) {
      if (by_channel[i] == gradients[i]) continue;
      RunReduceSum(type, by_channel[i], Layout::Plain({groups_, norm_.group}), type, gradients[i],
                   {groups_, 1});
    }
  }

 private:
  const void* ByChannel(Role role) const {
    if (!shared_ || arrays_.input(role) == kAbsent)
      return arrays_.Parameter(role, norm_.shape.axis);
    const TShape shape = {groups_, norm_.group};
    void* repeated = arrays_.Take(norm_.shape.axis);
    RunReorder(arrays_.computed_type(), arrays_.Read(role), Layout::Strided(shape, {1, 0}),
               repeated, Layout::Plain(shape));
    return repeated;
  }

  const void* Inverses() const {
    const int64_t count = norm_.samples * groups_;
    const void* spread = arrays_.Read(kSpread);
    if (rule_.saved == Saved::kInverse) return spread;
    if (rule_.saved == Saved::kVariance) return arrays_.InverseDeviations(count, spread, rule_.eps);
    void* inverses = arrays_.Take(count);
    arrays_.Transform(
        count, inverses, [](auto deviation) { return 1 / deviation; }, spread);
    return inverses;
  }

  const Rule& rule_;
  Arrays arrays_;
  Form form_;
  dim_t groups_;
  bool shared_;
  ChannelNorm norm_;
};

template <typename Param, bool kBackward>
constexpr Op MakeOp(const char* name, const char* aliases, const char* description) {
  return {name,
          aliases,
          description,
          kBackward ? traits::kInherit.Backward() : traits::kInherit,
          std::is_same_v<Param, GroupNormParam> ? ParseGroup : ParseInstance,
          [](const NodeAttrs& attrs) {
            const Rule rule(ParamOf<Param>(attrs), kBackward);
            CheckEps(rule.eps);
            const int groups = rule.num_groups.value_or(1);
            Require(groups > 0, "num_groups must be at least 1, but is ", groups);
            return rule.sides.signature();
          },
          [](Node& node) { SettleShapes(node, Rule(node.param<Param>(), kBackward)); },
          [](Node& node) {
            SettleTypes(node, Rule(node.param<Param>(), kBackward).sides, Float32::kNone);
          },
          [](Call& call) {
            const Rule rule(call.param<Param>(), kBackward);
            kBackward ? Problem(call, rule).Backward() : Problem(call, rule).Forward();
          }};
}

constexpr Op kGroupOp = MakeOp<GroupNormParam, false>(
    "GroupNorm", "_npx_group_norm",
    "(x - mean) / std * gamma + beta for data (N, C, ...), with a mean and a std = sqrt(biased "
    "variance + eps) for each sample and group of adjacent channels. They are (N, num_groups). "
    "gamma and beta are both (C), or both (num_groups). Floating types; beside 16-bit data, "
    "parameters and statistics may be float32.");
constexpr Op kGroupBackwardOp =
    MakeOp<GroupNormParam, true>("_backward_GroupNorm", "", "The gradients of GroupNorm.");
constexpr Op kInstanceOp = MakeOp<InstanceNormParam, false>(
    "InstanceNorm", "_npx_instance_norm",
    "(x - mean) / sqrt(var + eps) * gamma + beta for data (N, C, ...), with a mean and a biased "
    "variance for each sample and channel. They are (N, C), and gamma and beta are (C). Floating "
    "types; beside 16-bit data, parameters and statistics may be float32.");
constexpr Op kInstanceBackwardOp =
    MakeOp<InstanceNormParam, true>("_backward_InstanceNorm", "", "The gradients of InstanceNorm.");

}  // namespace
}  // namespace norm

OpList GroupNormOperators() {
  return {&norm::kGroupOp, &norm::kGroupBackwardOp, &norm::kInstanceOp, &norm::kInstanceBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLGroupNormForward, norm::kGroupOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGroupNormBackward, norm::kGroupBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLInstanceNormForward, norm::kInstanceOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLInstanceNormBackward, norm::kInstanceBackwardOp)

}  // namespace dnnl_ops
