// Pooling, resampling and LRN on oneDNN.
#include <algorithm>

#include "dnnl_ops/ops/lrn.h"
#include "dnnl_ops/ops/pooling.h"
#include "dnnl_ops/ops/resampling.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::algorithm;
using dnnl::prop_kind;

// Offers each layout. `forward(purpose, x, y)` and `backward(x, y, forward's descriptor)` describe
// the primitives. A gradient reads the workspace of a forward pass that ran beforehand.
template <typename Forward, typename Backward>
Contender OfferLayouts(const Problem& problem, StageBuilder stage, const Forward& forward,
                       const Backward& backward) {
  const NDArray& data = problem.inputs[0];
  const bool is_forward = problem.pass == Pass::kForward;
  const prop_kind purpose = is_forward && !problem.layer.trains ? prop_kind::forward_inference
                                                                : prop_kind::forward_training;
  for (const DescOf layout : {DescOf{Plain}, ChannelsLast, Blocked}) {
    const Desc x = Typed(layout(DimsOf(data.shape())), data.dtype());
    const Desc y = Typed(layout(DimsOf(problem.output_shapes[0])), data.dtype());
    const auto bind = [=](const Descriptor& descriptor, Program& program) {
      const Descriptor ahead = forward(purpose, x, y);
      const dnnl::memory source = program.Input(data, x);
      const dnnl::memory workspace = program.Temporary(ahead.workspace_desc());
      if (is_forward) {
        return program.Add(descriptor, {{DNNL_ARG_SRC, source},
                                        {DNNL_ARG_DST, program.Output(y)},
                                        {DNNL_ARG_WORKSPACE, workspace}});
      }
      dnnl::stream stream(Engine());
      dnnl::primitive(ahead.get())
          .execute(stream, {{DNNL_ARG_SRC, source},
                            {DNNL_ARG_DST, program.Temporary(y)},
                            {DNNL_ARG_WORKSPACE, workspace},
                            {DNNL_ARG_SCRATCHPAD, program.Temporary(ahead.scratchpad_desc())}});
      stream.wait();
      program.Add(descriptor, {{DNNL_ARG_SRC, source},
                               {DNNL_ARG_DIFF_DST, program.Input(problem.output_gradient, y)},
                               {DNNL_ARG_WORKSPACE, workspace},
                               {DNNL_ARG_DIFF_SRC, program.Output(x)}});
    };
    stage.Offer(
        [&]() -> Descriptor {
          if (is_forward) return forward(purpose, x, y);
          return backward(x, y, forward(purpose, x, y));
        },
        bind);
  }
  return {stage.Finish()};
}

}  // namespace

Contender Pooling(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<PoolingParam>();
  if (param.pool_type > pool_enum::kAvgPooling || param.auto_pad != kNoAutoPad ||
      param.divisor_override || param.layout) {
    return {};
  }
  const algorithm kind = param.pool_type == pool_enum::kMaxPooling ? algorithm::pooling_max
                         : param.count_include_pad.value_or(true)
                             ? algorithm::pooling_avg_include_padding
                             : algorithm::pooling_avg_exclude_padding;
  const TShape& x = problem.inputs[0].shape();
  Dims kernel, stride, gaps, before, after;
  for (int axis = 0; axis + 2 < x.ndim(); ++axis) {
    const auto entry = [&](const TShape& tuple, dim_t otherwise) {
      return tuple.ndim() > 0 && !param.global_pool ? tuple[axis] : otherwise;
    };
    kernel.push_back(entry(param.kernel, x[axis + 2]));
    stride.push_back(entry(param.stride, 1));
    gaps.push_back(entry(param.dilate, 1) - 1);
    before.push_back(entry(param.pad, 0));
    const dim_t covered = (problem.output_shapes[0][axis + 2] - 1) * stride[axis] +
                          (kernel[axis] - 1) * (gaps[axis] + 1) + 1;
    after.push_back(std::max<dim_t>(covered - before[axis] - x[axis + 2], 0));
  }
  return OfferLayouts(
      problem, blank,
      [&](prop_kind purpose, const Desc& src, const Desc& dst) {
        return dnnl::pooling_forward::primitive_desc(Engine(), purpose, kind, src, dst, stride,
                                                     kernel, gaps, before, after, Attributes());
      },
      [&](const Desc& src, const Desc& dst, const auto& hint) {
        return dnnl::pooling_backward::primitive_desc(Engine(), kind, src, dst, stride, kernel,
                                                      gaps, before, after, hint, Attributes());
      });
}

// oneDNN has half-pixel coordinates alone, and no filters.
Contender Resize(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<ResizeParam>();
  if (param.coordinates != resize_enum::kHalfPixel || param.mode == resize_enum::kCubic ||
      param.antialias)
    return {};
  const algorithm kind = param.mode == resize_enum::kLinear ? algorithm::resampling_linear
                                                            : algorithm::resampling_nearest;
  return OfferLayouts(
      problem, blank,
      [&](prop_kind purpose, const Desc& src, const Desc& dst) {
        return dnnl::resampling_forward::primitive_desc(Engine(), purpose, kind, src, dst,
                                                        Attributes());
      },
      [&](const Desc& src, const Desc& dst, const auto& hint) {
        return dnnl::resampling_backward::primitive_desc(Engine(), kind, src, dst, hint,
                                                         Attributes());
      });
}

Contender Lrn(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<LRNParam>();
  constexpr algorithm kKind = algorithm::lrn_across_channels;
  return OfferLayouts(
      problem, blank,
      [&](prop_kind purpose, const Desc& src, const Desc& dst) {
        return dnnl::lrn_forward::primitive_desc(Engine(), purpose, kKind, src, dst, param.nsize,
                                                 param.alpha, param.beta, param.knorm,
                                                 Attributes());
      },
      [&](const Desc& src, const Desc& dst, const auto& hint) {
        return dnnl::lrn_backward::primitive_desc(Engine(), kKind, src, dst, src, param.nsize,
                                                  param.alpha, param.beta, param.knorm, hint,
                                                  Attributes());
      });
}

}  // namespace dnnl_ops::bench::onednn
