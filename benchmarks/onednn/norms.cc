// Normalisations and reductions on oneDNN.
#include <algorithm>
#include <cmath>
#include <optional>

#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/reduction.h"
#include "onednn/families.h"
#include "operators.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::prop_kind;
using Flags = dnnl::normalization_flags;

const Flags kAffine = Flags::use_scale | Flags::use_shift;

// oneDNN saves the variance, where dnnl_ops saves `spread`, which is (variance + eps)^power.
NDArray VarianceOf(const NDArray& spread, float power, float eps) {
  NDArray variance = spread.AsType(kFloat32).Reorder(Layout::Plain(spread.shape()));
  const WriteAccess access = variance.Write();
  std::for_each_n(access.data<float>(), variance.shape().Size(),
                  [=](float& value) { value = std::pow(value, 1 / power) - eps; });
  return variance;
}

// What a normalisation takes beside its data, all in float32.
struct Vectors {
  Vectors(const Problem& problem, const Dims& statistic_dims) : statistic(Plain(statistic_dims)) {
    for (size_t i = 1; i < std::min<size_t>(problem.inputs.size(), 3); ++i) {
      parameters.push_back(problem.inputs[i].AsType(kFloat32));
    }
  }

  Desc statistic;
  // gamma, and beta if there is one.
  std::vector<NDArray> parameters;
  // Each is NDArray() unless the primitive reads it.
  NDArray mean;
  NDArray variance;
};

// `plain` describes the problem's arrays, and `data` is the layout that oneDNN gets them in.
StageBuilder::Bind BindNorm(const Problem& problem, const Vectors& vectors, const Desc& plain,
                            const Desc& data) {
  return [=, &problem](const Descriptor& descriptor, Program& program) {
    const Desc float_plain = Typed(plain, kFloat32);
    const Desc parameter = Plain(vectors.parameters[0]);
    const bool forward = problem.pass == Pass::kForward;
    Program::Arguments arguments = {
        {DNNL_ARG_SRC, program.Input(problem.inputs[0], plain, data)},
        {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, program.Output(data, float_plain)},
        {DNNL_ARG_SCALE, program.Input(vectors.parameters[0], parameter)}};
    const bool shifts = vectors.parameters.size() > 1;
    if (!forward) {
      arguments.emplace_back(DNNL_ARG_DIFF_DST,
                             program.Input(problem.output_gradient, plain, data));
      arguments.emplace_back(DNNL_ARG_DIFF_SCALE, program.Output(parameter));
      if (shifts) arguments.emplace_back(DNNL_ARG_DIFF_SHIFT, program.Output(parameter));
    } else if (shifts) {
      arguments.emplace_back(DNNL_ARG_SHIFT, program.Input(vectors.parameters[1], parameter));
    }
    for (const int role : {DNNL_ARG_MEAN, DNNL_ARG_VARIANCE}) {
      const NDArray& given = role == DNNL_ARG_MEAN ? vectors.mean : vectors.variance;
      if (!given.is_none()) {
        arguments.emplace_back(role, program.Input(given, vectors.statistic));
      } else if (forward && problem.layer.trains && (shifts || role == DNNL_ARG_VARIANCE)) {
        arguments.emplace_back(role, program.Temporary(vectors.statistic));
      }
    }
    program.Add(descriptor, arguments);
  };
}

// Offers a forward primitive_desc(purpose), or the backward one(hint). In inference oneDNN is
// spared writing the statistics.
template <typename Forward, typename Backward>
void OfferPass(const Problem& problem, const Forward& forward, const Backward& backward,
               const StageBuilder::Bind& bind, StageBuilder& stage) {
  stage.Offer(
      [&]() -> Descriptor {
        if (problem.pass != Pass::kForward) return backward(forward(prop_kind::forward_training));
        return forward(problem.layer.trains ? prop_kind::forward_training
                                            : prop_kind::forward_inference);
      },
      bind);
}

std::vector<Desc> LayoutsOf(const NDArray& x) {
  std::vector<Desc> layouts;
  for (const DescOf layout : {DescOf{Plain}, ChannelsLast, Blocked}) {
    layouts.push_back(Typed(layout(DimsOf(x.shape())), x.dtype()));
  }
  return layouts;
}

void OfferBatchNorm(const Problem& problem, const Vectors& vectors, float eps, Flags flags,
                    StageBuilder& stage) {
  for (const Desc& data : LayoutsOf(problem.inputs[0])) {
    OfferPass(
        problem,
        [&](prop_kind purpose) {
          return dnnl::batch_normalization_forward::primitive_desc(Engine(), purpose, data, data,
                                                                   eps, flags, Attributes());
        },
        [&](const auto& hint) {
          return dnnl::batch_normalization_backward::primitive_desc(
              Engine(), prop_kind::backward, data, data, data, eps, flags, hint, Attributes());
        },
        BindNorm(problem, vectors, Plain(problem.inputs[0]), data), stage);
  }
}

template <typename Param>
Contender RowNorm(const Problem& problem, Flags flags, StageBuilder stage) {
  const auto& param = problem.layer.Get<Param>();
  const NDArray& x = problem.inputs[0];
  const int last = x.shape().ndim() - 1;
  if ((param.axis != last && param.axis != -1) || param.no_gamma) return {};
  const auto rows = static_cast<dim_t>(x.shape().ProdShape(0, last));
  const Desc data = Typed(Plain({rows, x.shape()[last]}), x.dtype());
  const auto eps = static_cast<float>(param.eps);
  Vectors vectors(problem, {rows});
  if (problem.pass != Pass::kForward) {
    if (problem.outputs.size() > 2) vectors.mean = problem.outputs[1].AsType(kFloat32);
    vectors.variance =
        VarianceOf(problem.outputs.back(), param.save_inverse ? -0.5 : 0.5, param.eps);
  }
  OfferPass(
      problem,
      [&](prop_kind purpose) {
        return dnnl::layer_normalization_forward::primitive_desc(
            Engine(), purpose, data, data, vectors.statistic, eps, flags, Attributes());
      },
      [&](const auto& hint) {
        return dnnl::layer_normalization_backward::primitive_desc(
            Engine(), prop_kind::backward, data, data, data, vectors.statistic, eps, flags, hint,
            Attributes());
      },
      BindNorm(problem, vectors, data, data), stage);
  return {stage.Finish()};
}

std::optional<dnnl::algorithm> AlgorithmOf(const ReduceParam& param) {
  switch (param.kind) {
    case reduce_enum::kSum:
      return dnnl::algorithm::reduction_sum;
    case reduce_enum::kMean:
      return dnnl::algorithm::reduction_mean;
    case reduce_enum::kProd:
      return dnnl::algorithm::reduction_mul;
    case reduce_enum::kMax:
      return dnnl::algorithm::reduction_max;
    case reduce_enum::kMin:
      return dnnl::algorithm::reduction_min;
    case reduce_enum::kNorm:
      return dnnl::algorithm::reduction_norm_lp_sum;
    default:
      return std::nullopt;
  }
}

}  // namespace

Contender LayerNorm(const Problem& problem, const StageBuilder& blank) {
  if (problem.layer.op == "RMSNorm") {
    return RowNorm<RMSNormParam>(problem, Flags::use_scale | Flags::rms_norm, blank);
  }
  if (problem.layer.Get<LayerNormParam>().no_beta) return {};
  return RowNorm<LayerNormParam>(problem, kAffine, blank);
}

Contender BatchNorm(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<BatchNormParam>();
  if (param.axis != 1 || param.fix_gamma || param.use_global_stats || problem.inputs.size() != 5) {
    return {};
  }
  const auto eps = static_cast<float>(param.eps);
  Vectors vectors(problem, {problem.inputs[0].shape()[1]});
  Flags flags = kAffine;
  if (problem.pass != Pass::kForward) {
    vectors.mean = problem.outputs[1];
    vectors.variance = VarianceOf(problem.outputs[2], -0.5, eps);
  } else if (!problem.layer.trains) {
    vectors.mean = problem.inputs[3];
    vectors.variance = problem.inputs[4];
    flags |= Flags::use_global_stats;
  }
  StageBuilder stage = blank;
  OfferBatchNorm(problem, vectors, eps, flags, stage);
  return {stage.Finish()};
}

Contender GroupNorm(const Problem& problem, const StageBuilder& blank) {
  const Case& layer = problem.layer;
  if (problem.inputs.size() != 3) return {};
  const bool instance = layer.op == "InstanceNorm";
  const auto eps = static_cast<float>(instance ? layer.Get<InstanceNormParam>().eps
                                               : layer.Get<GroupNormParam>().eps);
  const TShape& statistic = problem.output_shapes[1];
  Vectors vectors(problem, DimsOf(statistic));
  if (problem.pass != Pass::kForward) {
    vectors.mean = problem.outputs[1].AsType(kFloat32);
    vectors.variance = instance
                           ? VarianceOf(problem.outputs[2], 1, 0)
                           : VarianceOf(problem.outputs[2],
                                        layer.Get<GroupNormParam>().save_inverse ? -0.5 : 0.5, eps);
  }
  StageBuilder stage = blank;
  for (const Desc& data : LayoutsOf(problem.inputs[0])) {
    OfferPass(
        problem,
        [&](prop_kind purpose) {
          return dnnl::group_normalization_forward::primitive_desc(
              Engine(), purpose, data, data, statistic[1], eps, kAffine, Attributes());
        },
        [&](const auto& hint) {
          return dnnl::group_normalization_backward::primitive_desc(
              Engine(), prop_kind::backward, data, data, data, statistic[1], eps, kAffine, hint,
              Attributes());
        },
        BindNorm(problem, vectors, Plain(problem.inputs[0]), data), stage);
  }
  // One sample's instance norm is also its batch norm, which has optimised gradients.
  if (instance && statistic[0] == 1) {
    vectors.statistic = Plain(Dims{statistic[1]});
    OfferBatchNorm(problem, vectors, eps, kAffine, stage);
  }
  return {stage.Finish()};
}

Contender Reduction(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<ReduceParam>();
  const std::optional<dnnl::algorithm> algorithm = AlgorithmOf(param);
  if (!algorithm || !param.keepdims || problem.pass != Pass::kForward) return {};
  const NDArray& x = problem.inputs[0];
  const Dims dims = DimsOf(x.shape());
  const Dims result = DimsOf(problem.output_shapes[0]);
  const float power = param.kind == reduce_enum::kNorm ? static_cast<float>(param.ord) : 0;
  const auto bind = [&](const Descriptor& descriptor, Program& program) {
    program.Add(descriptor, {{DNNL_ARG_SRC, program.Input(x, descriptor.src_desc(0))},
                             {DNNL_ARG_DST, program.Output(descriptor.dst_desc(0))}});
  };
  StageBuilder stage = blank;
  for (const DescOf layout : {DescOf{Plain}, ChannelsLast, Blocked}) {
    if (layout != DescOf{Plain} && !MayChooseLayout(problem.layer)) continue;
    const Desc from = Typed(layout(dims), x.dtype());
    const Desc to = Typed(layout(result), x.dtype());
    stage.Offer(
        [&] {
          return dnnl::reduction::primitive_desc(Engine(), *algorithm, from, to, power, 0,
                                                 Attributes());
        },
        bind);
    // A mean over all pixels is also a pooling.
    if (param.kind != reduce_enum::kMean || dims.size() != 4 ||
        result != Dims{dims[0], dims[1], 1, 1}) {
      continue;
    }
    stage.Offer(
        [&] {
          return dnnl::pooling_forward::primitive_desc(
              Engine(), prop_kind::forward_inference, dnnl::algorithm::pooling_avg_include_padding,
              from, to, {1, 1}, {dims[2], dims[3]}, {0, 0}, {0, 0}, {0, 0}, Attributes());
        },
        bind);
  }
  return {stage.Finish()};
}

}  // namespace dnnl_ops::bench::onednn
