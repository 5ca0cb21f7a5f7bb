// Pointwise, softmax and movement operators on oneDNN.
#include <algorithm>
#include <cfloat>
#include <optional>

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/softmax.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::algorithm;
using dnnl::prop_kind;

// `plain` describes the arrays.
StageBuilder::Bind BindUnary(const NDArray& x, const Desc& plain) {
  return [=](const Descriptor& descriptor, Program& program) {
    program.Add(descriptor, {{DNNL_ARG_SRC, program.Input(x, plain, descriptor.src_desc(0))},
                             {DNNL_ARG_DST, program.Output(descriptor.dst_desc(0), plain)}});
  };
}

// `role` says whether `saved` is the forward pass's source or its destination.
StageBuilder::Bind BindUnaryGradient(const NDArray& dy, int role, const NDArray& saved,
                                     const Desc& plain) {
  return [=](const Descriptor& descriptor, Program& program) {
    const Desc layout = descriptor.diff_dst_desc(0);
    program.Add(descriptor, {{DNNL_ARG_DIFF_DST, program.Input(dy, plain, layout)},
                             {role, program.Input(saved, plain, layout)},
                             {DNNL_ARG_DIFF_SRC, program.Output(layout, plain)}});
  };
}

StageBuilder::Bind BindMany(const std::vector<NDArray>& inputs) {
  return [inputs](const Descriptor& descriptor, Program& program) {
    Program::Arguments arguments = {{DNNL_ARG_DST, program.Output(descriptor.dst_desc(0))}};
    int index = 0;
    for (const NDArray& input : inputs) {
      arguments.emplace_back(DNNL_ARG_MULTIPLE_SRC + index,
                             program.Input(input, descriptor.src_desc(index)));
      ++index;
    }
    program.Add(descriptor, arguments);
  };
}

std::vector<Desc> DescsOf(const std::vector<NDArray>& arrays, DescOf layout) {
  std::vector<Desc> descs;
  descs.reserve(arrays.size());
  for (const NDArray& array : arrays) descs.push_back(layout(DimsOf(array.shape())));
  return descs;
}

std::vector<Desc> WindowsOn(const Desc& whole, const std::vector<Desc>& parts, int axis) {
  std::vector<Desc> windows;
  Dims offsets(whole.get_ndims());
  for (const Desc& part : parts) {
    windows.push_back(whole.submemory_desc(part.get_dims(), offsets));
    offsets[axis] += part.get_dims()[axis];
  }
  return windows;
}

struct Function {
  algorithm from_source;
  // The variant whose gradient is computed from the result, where there is one.
  algorithm from_result = algorithm::undef;
  float alpha = 0;
  float beta = 0;
};

std::optional<Function> FunctionOf(const Case& layer) {
  if (layer.op == "silu") return {{algorithm::eltwise_swish, algorithm::undef, 1}};
  if (layer.op == "hard_swish")
    return {{algorithm::eltwise_hardswish, algorithm::undef, 1.0f / 6, 0.5f}};
  if (layer.op == "exp") return {{algorithm::eltwise_exp, algorithm::eltwise_exp_use_dst_for_bwd}};
  if (layer.op == "clip") {
    const auto& param = layer.Get<UnaryParam>();
    return {{algorithm::eltwise_clip, algorithm::undef,
             static_cast<float>(param.a_min.value_or(-FLT_MAX)),
             static_cast<float>(param.a_max.value_or(FLT_MAX))}};
  }
  if (layer.op == "_mul_scalar") {
    return {{algorithm::eltwise_linear, algorithm::undef,
             static_cast<float>(layer.Get<BinaryParam>().scalar)}};
  }
  if (layer.op == "LeakyReLU") {
    const auto& param = layer.Get<LeakyReLUParam>();
    const auto slope = static_cast<float>(param.slope);
    switch (param.act_type) {
      case leakyrelu::kLeakyReLU:
        return {{algorithm::eltwise_relu, algorithm::eltwise_relu_use_dst_for_bwd, slope}};
      case leakyrelu::kELU:
        return {{algorithm::eltwise_elu, algorithm::eltwise_elu_use_dst_for_bwd, slope}};
      case leakyrelu::kGELU:
        return {{algorithm::eltwise_gelu_erf}};
      case leakyrelu::kGELU_TANH:
        return {{algorithm::eltwise_gelu_tanh}};
      default:
        return std::nullopt;
    }
  }
  switch (layer.Get<ActivationParam>().act_type) {
    case activation::kReLU:
      return {{algorithm::eltwise_relu, algorithm::eltwise_relu_use_dst_for_bwd}};
    case activation::kSigmoid:
      return {{algorithm::eltwise_logistic, algorithm::eltwise_logistic_use_dst_for_bwd}};
    case activation::kTanh:
      return {{algorithm::eltwise_tanh, algorithm::eltwise_tanh_use_dst_for_bwd}};
    case activation::kSoftReLU:
      return {{algorithm::eltwise_soft_relu, algorithm::undef, 1}};
    case activation::kLogSigmoid:
      return {{algorithm::eltwise_soft_relu, algorithm::undef, -1}};
    case activation::kMish:
      return {{algorithm::eltwise_mish}};
    default:
      return std::nullopt;
  }
}

}  // namespace

Contender Pointwise(const Problem& problem, const StageBuilder& blank) {
  const std::optional<Function> function = FunctionOf(problem.layer);
  if (!function) return {};
  const Desc data = Plain(problem.inputs[0]);
  const auto forward = [&](prop_kind purpose, algorithm kind) {
    return dnnl::eltwise_forward::primitive_desc(Engine(), purpose, kind, data, data,
                                                 function->alpha, function->beta, Attributes());
  };
  StageBuilder stage = blank;
  if (problem.pass == Pass::kForward) {
    stage.Offer([&] { return forward(prop_kind::forward_inference, function->from_source); },
                BindUnary(problem.inputs[0], data));
    return {stage.Finish()};
  }
  const auto offer_backward = [&](algorithm kind, int role, const NDArray& saved) {
    stage.Offer(
        [&] {
          return dnnl::eltwise_backward::primitive_desc(
              Engine(), kind, data, data, data, function->alpha, function->beta,
              forward(prop_kind::forward_training, kind), Attributes());
        },
        BindUnaryGradient(problem.output_gradient, role, saved, data));
  };
  offer_backward(function->from_source, DNNL_ARG_SRC, problem.inputs[0]);
  if (function->from_result != algorithm::undef && function->alpha >= 0) {
    offer_backward(function->from_result, DNNL_ARG_DST, problem.outputs[0]);
  }
  return {stage.Finish()};
}

Contender Softmax(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<SoftmaxParam>();
  if (param.temperature.value_or(1) != 1) return {};
  const NDArray& x = problem.inputs[0];
  const algorithm kind =
      problem.layer.op == "softmax" ? algorithm::softmax_accurate : algorithm::softmax_log;
  StageBuilder stage = blank;
  const auto offer = [&](const Desc& plain, const Desc& data, int axis) {
    const auto forward = [&](prop_kind purpose) {
      return dnnl::softmax_forward::primitive_desc(Engine(), purpose, kind, data, data, axis,
                                                   Attributes());
    };
    if (problem.pass == Pass::kForward) {
      stage.Offer([&] { return forward(prop_kind::forward_inference); }, BindUnary(x, plain));
    } else {
      stage.Offer(
          [&] {
            return dnnl::softmax_backward::primitive_desc(Engine(), kind, data, data, data, axis,
                                                          forward(prop_kind::forward_training),
                                                          Attributes());
          },
          BindUnaryGradient(problem.output_gradient, DNNL_ARG_DST, problem.outputs[0], plain));
    }
  };
  const int axis = AxisOf(param.axis, x.shape());
  for (const DescOf layout : LayoutsFor(problem.layer)) {
    offer(Plain(x), layout(DimsOf(x.shape())), axis);
  }
  if (axis == 1 && MayChooseLayout(problem.layer)) {
    // Channels-last data again, described as rows, for which the reference code has a faster loop.
    const dim_t channels = x.shape()[1];
    const auto pixels = static_cast<dim_t>(x.shape().ProdShape(2, x.shape().ndim()));
    const Dims rows = {x.shape()[0], pixels, channels};
    offer(Strided(rows, {channels * pixels, 1, pixels}), Plain(rows), 2);
  }
  return {stage.Finish()};
}

Contender Transpose(const Problem& problem, const StageBuilder& blank) {
  const NDArray& x = problem.inputs[0];
  const Layout view = x.Transpose(problem.layer.Get<TransposeParam>().axes).layout();
  const Desc from = Strided(DimsOf(view.shape()), DimsOf(view.strides()));
  const Desc to = Plain(DimsOf(view.shape()));
  StageBuilder stage = blank;
  stage.Offer(
      [&] { return dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, Attributes()); },
      [&](const Descriptor& descriptor, Program& program) {
        program.Add(descriptor, {{DNNL_ARG_FROM, program.Input(x, from, from)},
                                 {DNNL_ARG_TO, program.Output(to)}});
      });
  return {stage.Finish()};
}

Contender Concat(const Problem& problem, const StageBuilder& blank) {
  const std::vector<NDArray>& inputs = problem.inputs;
  const int axis = AxisOf(problem.layer.Get<ConcatParam>().dim, inputs[0].shape());
  StageBuilder stage = blank;
  for (const DescOf layout : LayoutsFor(problem.layer)) {
    const Desc whole = layout(DimsOf(problem.output_shapes[0]));
    const std::vector<Desc> parts = DescsOf(inputs, layout);
    if (problem.pass == Pass::kForward) {
      stage.Offer(
          [&] { return dnnl::concat::primitive_desc(Engine(), whole, axis, parts, Attributes()); },
          BindMany(inputs));
      continue;
    }
    // The gradient is a reorder out of each part's window on dy.
    stage.Offer(
        [&] {
          return dnnl::reorder::primitive_desc(Engine(), WindowsOn(whole, parts, axis)[0], Engine(),
                                               parts[0], Attributes());
        },
        [&problem, whole, parts, axis](const Descriptor& /*first*/, Program& program) {
          void* dy = program.Input(problem.output_gradient, whole).get_data_handle();
          const std::vector<Desc> sources = WindowsOn(whole, parts, axis);
          for (size_t index = 0; index < parts.size(); ++index) {
            program.AddReorder({sources[index], Engine(), dy}, program.Output(parts[index]));
          }
        });
  }
  return {stage.Finish()};
}

Contender Sum(const Problem& problem, const StageBuilder& blank) {
  const std::vector<NDArray>& inputs = problem.inputs;
  const Desc data = Plain(inputs[0]);
  StageBuilder stage = blank;
  stage.Offer(
      [&] {
        return dnnl::sum::primitive_desc(Engine(), data, std::vector<float>(inputs.size(), 1),
                                         DescsOf(inputs, Plain), Attributes());
      },
      BindMany(inputs));
  if (inputs.size() == 2) {
    stage.Offer(
        [&] {
          return dnnl::binary::primitive_desc(Engine(), algorithm::binary_add, data, data, data,
                                              Attributes());
        },
        [&](const Descriptor& descriptor, Program& program) {
          program.Add(descriptor, {{DNNL_ARG_SRC_0, program.Input(inputs[0], data)},
                                   {DNNL_ARG_SRC_1, program.Input(inputs[1], data)},
                                   {DNNL_ARG_DST, program.Output(data)}});
        });
  }
  return {stage.Finish()};
}

}  // namespace dnnl_ops::bench::onednn
