// The 8-bit layers on oneDNN, with the zero points of 0 that MakeQuantizedInputs gives them.
#include "quantized.h"

#include "dnnl_ops/ops/quantization.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

constexpr auto kInference = dnnl::prop_kind::forward_inference;

// oneDNN adds the bias after scaling.
NDArray RealBias(const Problem& problem) {
  const NDArray& given = problem.inputs[2];
  if (given.dtype() == kFloat32) return given;
  NDArray bias = given.AsType(kFloat32);
  const float data_scale = *problem.inputs[kDataScale].Read().data<float>();
  const ReadAccess scales = problem.inputs[kWeightScale].Read();
  const WriteAccess values = bias.Write();
  for (size_t i = 0; i < bias.shape().Size(); ++i) {
    values.data<float>()[i] *= data_scale * scales.data<float>()[i];
  }
  return bias;
}

// `filter_axes` is a mask of the weight's axes.
dnnl::primitive_attr Scaled(const QuantizedOutputParam& param, int filter_axes) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_scales_mask(DNNL_ARG_SRC, 0);
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, filter_axes);
  attributes.set_scales_mask(DNNL_ARG_DST, 0);
  dnnl::post_ops after;
  if (param.with_relu) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  attributes.set_post_ops(after);
  return attributes;
}

// `weight` and `bias` describe the plain arrays.
StageBuilder::Bind Bind(const Problem& problem, const Desc& weight, const Desc& bias) {
  return [&problem, weight, bias](const Descriptor& descriptor, Program& program) {
    const std::vector<NDArray>& inputs = problem.inputs;
    const auto scales = [&](int input) {
      return program.Input(inputs[input], Plain(inputs[input]));
    };
    program.Add(descriptor,
                {{DNNL_ARG_SRC, program.Input(inputs[0], descriptor.src_desc(0))},
                 {DNNL_ARG_WEIGHTS, program.Input(inputs[1], weight, descriptor.weights_desc(0))},
                 {DNNL_ARG_BIAS, program.Input(RealBias(problem), bias)},
                 {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, scales(kDataScale)},
                 {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales(kWeightScale)},
                 {DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, scales(kOutputScale)},
                 {DNNL_ARG_DST, program.Output(descriptor.dst_desc(0))}});
  };
}

}  // namespace

Contender QuantizedConvolution(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<QuantizedConvolutionParam>();
  Dims weight = DimsOf(problem.inputs[1].shape());
  const bool grouped = param.num_group > 1;
  if (grouped) {
    weight[0] /= param.num_group;
    weight.insert(weight.begin(), param.num_group);
  }
  Dims gaps = DimsOf(param.dilate);
  for (auto& gap : gaps) --gap;
  const int weight_type = problem.inputs[1].dtype();
  const Desc bias = Plain(Dims{param.num_filter});
  StageBuilder stage = blank;
  for (const DescOf layout : {Any, ChannelsLast, Blocked}) {
    stage.Offer(
        [&] {
          return dnnl::convolution_forward::primitive_desc(
              Engine(), kInference, dnnl::algorithm::convolution_direct,
              Typed(layout(DimsOf(problem.inputs[0].shape())), problem.inputs[0].dtype()),
              Typed(Any(weight), weight_type), bias,
              Typed(layout(DimsOf(problem.output_shapes[0])), param.out_type), DimsOf(param.stride),
              gaps, DimsOf(param.pad), DimsOf(param.pad), Scaled(param, grouped ? 3 : 1));
        },
        Bind(problem, Typed(Plain(weight), weight_type), bias));
  }
  return {stage.Finish()};
}

Contender QuantizedFullyConnected(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<QuantizedFullyConnectedParam>();
  const NDArray& weight = problem.inputs[1];
  const dim_t filters = param.num_hidden;
  const dim_t depth = weight.shape()[1];
  const auto rows = static_cast<dim_t>(problem.inputs[0].shape().Size()) / depth;
  const Desc x = Typed(Plain(Dims{rows, depth}), problem.inputs[0].dtype());
  const Desc y = Typed(Plain(Dims{rows, filters}), param.out_type);
  const Desc transposed = Typed(Strided({depth, filters}, {1, depth}), weight.dtype());
  const Desc bias = Plain(Dims{filters});
  const Desc bias_row = Plain(Dims{1, filters});
  StageBuilder stage = blank;
  for (const bool packed : {true, false}) {
    const auto held = [&](const Desc& plain) {
      return packed ? Typed(Any(plain.get_dims()), weight.dtype()) : plain;
    };
    stage.Offer(
        [&] {
          return dnnl::inner_product_forward::primitive_desc(
              Engine(), kInference, x, held(Plain(weight)), bias, y, Scaled(param, 1));
        },
        Bind(problem, Plain(weight), bias));
    stage.Offer(
        [&] {
          return dnnl::matmul::primitive_desc(Engine(), x, held(transposed), bias_row, y,
                                              Scaled(param, 2));
        },
        Bind(problem, transposed, bias_row));
  }
  return {stage.Finish()};
}

}  // namespace dnnl_ops::bench::onednn
