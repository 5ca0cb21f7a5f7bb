// Convolution, deconvolution and the matrix products on oneDNN.
#include <cmath>
#include <optional>

#include "dnnl_ops/ops/fused.h"
#include "dnnl_ops/ops/inverted_residual.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::algorithm;
using dnnl::prop_kind;

// A layer with weights, in oneDNN's terms.
struct Layer {
  const Problem& problem;
  Dims x;
  Dims y;
  // Describes MXNet's weight array.
  Desc weight;
  // Zero if there is none.
  Desc bias;

  Desc InType(const Desc& desc) const { return Typed(desc, problem.inputs[0].dtype()); }
};

// The part of a layer's struct that is a Base, or else a default one.
template <typename Base, typename... Params>
Base PartOf(const Problem& problem) {
  Base part;
  const auto take = [&](const Base* found) {
    if (found != nullptr) part = *found;
  };
  (take(std::any_cast<Params>(&problem.layer.attrs.parsed)), ...);
  return part;
}

FusionParam FusionOf(const Problem& problem) {
  return PartOf<FusionParam, FusedConvolutionParam, FusedDeconvolutionParam,
                FusedFullyConnectedParam>(problem);
}

// The sum is added in place, which is oneDNN's fastest way.
dnnl::primitive_attr ForwardAttributes(const FusionParam& fusion) {
  const auto value = [](const std::optional<double>& given, float usual) {
    return given ? static_cast<float>(*given) : usual;
  };
  const struct {
    algorithm kind;
    float alpha = 0;
    float beta = 0;
  } functions[] = {{algorithm::undef},
                   {algorithm::eltwise_relu},
                   {algorithm::eltwise_clip, value(fusion.activation_min, -INFINITY),
                    value(fusion.activation_max, INFINITY)},
                   {algorithm::eltwise_relu, value(fusion.activation_slope, 0.25f)},
                   {algorithm::eltwise_logistic},
                   {algorithm::eltwise_tanh},
                   {algorithm::eltwise_gelu_erf},
                   {algorithm::eltwise_gelu_tanh},
                   {algorithm::eltwise_swish, 1},
                   {algorithm::eltwise_hardswish, 1.0f / 6, 0.5f},
                   {algorithm::eltwise_hardsigmoid, value(fusion.activation_slope, 0.2f), 0.5f}};
  const auto [kind, alpha, beta] = functions[fusion.activation];
  dnnl::post_ops steps;
  if (fusion.with_sum) steps.append_sum();
  if (kind != algorithm::undef) steps.append_eltwise(kind, alpha, beta);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(Attributes().get_scratchpad_mode());
  attributes.set_post_ops(steps);
  return attributes;
}

Desc BiasOf(const Problem& problem, const Dims& dims) {
  const bool given = problem.inputs.size() > (FusionOf(problem).with_sum ? 3U : 2U);
  return given ? Typed(Plain(dims), problem.inputs[2].dtype()) : Desc();
}

StageBuilder::Bind BindForward(const Layer& layer) {
  return [layer](const Descriptor& descriptor, Program& program) {
    const std::vector<NDArray>& inputs = layer.problem.inputs;
    const Desc packed = descriptor.weights_desc(0);
    program.Add(descriptor,
                {{DNNL_ARG_SRC, program.Input(inputs[0], descriptor.src_desc(0))},
                 {DNNL_ARG_WEIGHTS, layer.problem.pass == Pass::kForward
                                        ? program.Input(inputs[1], layer.weight, packed)
                                        : program.ChangingInput(inputs[1], layer.weight, packed)},
                 {DNNL_ARG_BIAS,
                  !layer.bias.is_zero() ? program.Input(inputs[2], layer.bias) : dnnl::memory()},
                 {DNNL_ARG_DST, FusionOf(layer.problem).with_sum
                                    ? program.OutputOver(inputs.back(), descriptor.dst_desc(0))
                                    : program.Output(descriptor.dst_desc(0))}});
  };
}

StageBuilder::Bind BindDataGradient(const Layer& layer) {
  return [layer](const Descriptor& descriptor, Program& program) {
    const Problem& problem = layer.problem;
    program.Add(
        descriptor,
        {{DNNL_ARG_DIFF_DST, program.Input(problem.output_gradient, descriptor.diff_dst_desc(0))},
         {DNNL_ARG_WEIGHTS,
          program.ChangingInput(problem.inputs[1], layer.weight, descriptor.weights_desc(0))},
         {DNNL_ARG_DIFF_SRC, program.Output(descriptor.diff_src_desc(0))}});
  };
}

StageBuilder::Bind BindWeightGradient(const Layer& layer) {
  return [layer](const Descriptor& descriptor, Program& program) {
    const Problem& problem = layer.problem;
    program.Add(
        descriptor,
        {{DNNL_ARG_SRC, program.Input(problem.inputs[0], descriptor.src_desc(0))},
         {DNNL_ARG_DIFF_DST, program.Input(problem.output_gradient, descriptor.diff_dst_desc(0))},
         {DNNL_ARG_DIFF_WEIGHTS,
          program.PlainOutput(descriptor.diff_weights_desc(0), layer.weight)},
         {DNNL_ARG_DIFF_BIAS,
          !layer.bias.is_zero() ? program.Output(layer.bias) : dnnl::memory()}});
  };
}

struct Geometry {
  Dims strides;
  // Zero means dense.
  Dims dilations;
  Dims pad_low;
  Dims pad_high;
};

template <typename Param>
Geometry GeometryOf(const Param& param, const TShape& adj) {
  const auto at = [](const TShape& tuple, int axis, dim_t fallback) {
    return tuple.ndim() > 0 ? tuple[axis] : fallback;
  };
  Geometry geometry;
  for (int axis = 0; axis < param.kernel.ndim(); ++axis) {
    geometry.strides.push_back(at(param.stride, axis, 1));
    geometry.dilations.push_back(at(param.dilate, axis, 1) - 1);
    geometry.pad_low.push_back(at(param.pad, axis, 0));
    geometry.pad_high.push_back(at(param.pad, axis, 0) - at(adj, axis, 0));
  }
  return geometry;
}

// oneDNN's axes are ([groups], output, input, kernel...); a deconvolution's array has input first.
Desc WeightOf(const NDArray& weight, dim_t groups, bool transposed) {
  Dims dims = DimsOf(weight.shape());
  if (groups > 1) {
    dims[0] /= groups;
    dims.insert(dims.begin(), groups);
  }
  Dims strides = Plain(dims).get_strides();
  if (transposed) {
    const size_t first = groups > 1 ? 1 : 0;
    std::swap(dims[first], dims[first + 1]);
    std::swap(strides[first], strides[first + 1]);
  }
  return Typed(Strided(dims, strides), weight.dtype());
}

// Each part of a training step picks its own layouts, and pays for no reorder of x or dy.
template <typename Forward, typename BackwardData, typename BackwardWeights>
Contender ConvolutionStages(const Layer& layer, const Geometry& geometry,
                            const std::vector<algorithm>& algorithms, const StageBuilder& blank) {
  const Pass pass = layer.problem.pass;
  constexpr std::pair<DescOf, DescOf> kLayouts[] = {
      {Any, Any},     {ChannelsLast, ChannelsLast}, {Blocked, Blocked},
      {Plain, Plain}, {Plain, ChannelsLast},        {Plain, Blocked}};
  StageBuilder forward = blank;
  StageBuilder data_gradient = blank;
  StageBuilder weight_gradient = blank;
  const auto offer = [&](algorithm kind, const Desc& x, const Desc& weight, const Desc& y) {
    const auto describe = [&](prop_kind purpose, const Desc& from, const Desc& with,
                              const Desc& to) {
      return typename Forward::primitive_desc(
          Engine(), purpose, kind, from, with, layer.bias, to, geometry.strides, geometry.dilations,
          geometry.pad_low, geometry.pad_high, ForwardAttributes(FusionOf(layer.problem)));
    };
    if (pass == Pass::kForward || Includes(pass, Pass::kTrainForward)) {
      for (const prop_kind purpose : {prop_kind::forward_inference, prop_kind::forward_training}) {
        forward.Offer([&] { return describe(purpose, x, weight, y); }, BindForward(layer));
      }
    }
    const auto hint = [&] { return describe(prop_kind::forward_training, x, weight, y); };
    if (Includes(pass, Pass::kDataGradient)) {
      data_gradient.Offer(
          [&] {
            return typename BackwardData::primitive_desc(
                Engine(), kind, x, weight, y, geometry.strides, geometry.dilations,
                geometry.pad_low, geometry.pad_high, hint(), Attributes());
          },
          BindDataGradient(layer));
    }
    if (Includes(pass, Pass::kWeightGradient)) {
      weight_gradient.Offer(
          [&] {
            return typename BackwardWeights::primitive_desc(
                Engine(), kind, x, weight, layer.bias, y, geometry.strides, geometry.dilations,
                geometry.pad_low, geometry.pad_high, hint(), Attributes());
          },
          BindWeightGradient(layer));
    }
  };
  for (const algorithm kind : algorithms) {
    for (const auto& [x_layout, y_layout] : kLayouts) {
      for (const Desc& weight : {layer.InType(Any(layer.weight.get_dims())), layer.weight}) {
        offer(kind, layer.InType(x_layout(layer.x)), weight, layer.InType(y_layout(layer.y)));
      }
    }
  }
  Contender stages;
  if (pass == Pass::kForward || Includes(pass, Pass::kTrainForward)) {
    stages.push_back(forward.Finish());
  }
  if (Includes(pass, Pass::kDataGradient)) stages.push_back(data_gradient.Finish());
  if (Includes(pass, Pass::kWeightGradient)) stages.push_back(weight_gradient.Finish());
  return stages;
}

// A plain array seen as a batch of matrices, or of their transposes.
struct Matrices {
  NDArray array;
  Desc desc;

  Matrices Transposed(bool transpose = true) const {
    return {array, transpose ? desc.permute_axes({0, 2, 1}) : desc};
  }
};

Matrices AsMatrices(const NDArray& array) {
  const TShape& shape = array.shape();
  const int rank = shape.ndim();
  return {array, Typed(Plain({static_cast<dim_t>(shape.ProdShape(0, rank - 2)), shape[rank - 2],
                              shape[rank - 1]}),
                       array.dtype())};
}

Descriptor DescribeProduct(const Matrices& left, const Desc& right) {
  Dims result = left.desc.get_dims();
  result.back() = right.get_dims().back();
  return dnnl::matmul::primitive_desc(Engine(), left.desc, right,
                                      Typed(Plain(result), left.array.dtype()), Attributes());
}

void AddProduct(const Descriptor& descriptor, const Matrices& left, const Matrices& right,
                Program& program) {
  program.Add(descriptor, {{DNNL_ARG_SRC, program.Input(left.array, left.desc, left.desc)},
                           {DNNL_ARG_WEIGHTS, program.ChangingInput(right.array, right.desc,
                                                                    descriptor.weights_desc(0))},
                           {DNNL_ARG_DST, program.Output(descriptor.dst_desc(0))}});
}

// With the right side as it is, and reordered in each run. `then` adds further work.
void OfferProduct(const Matrices& left, const Matrices& right, StageBuilder& stage,
                  const std::function<void(Program&)>& then = nullptr) {
  for (const Desc& layout : {right.desc, Typed(Any(right.desc.get_dims()), right.array.dtype())}) {
    stage.Offer([&] { return DescribeProduct(left, layout); },
                [=](const Descriptor& descriptor, Program& program) {
                  AddProduct(descriptor, left, right, program);
                  if (then) then(program);
                });
  }
}

dnnl::inner_product_forward::primitive_desc DescribeInnerProduct(const Layer& layer,
                                                                 prop_kind purpose,
                                                                 const Desc& weight) {
  return {Engine(),
          purpose,
          layer.InType(Plain(layer.x)),
          weight,
          layer.bias,
          layer.InType(Plain(layer.y)),
          ForwardAttributes(FusionOf(layer.problem))};
}

Contender FullyConnectedForward(const Layer& layer, StageBuilder stage) {
  const Layer product{layer.problem, layer.x, layer.y, layer.weight.permute_axes({1, 0}),
                      BiasOf(layer.problem, {1, layer.y[1]})};
  for (const Desc& weight : {layer.InType(Any(layer.weight.get_dims())), layer.weight}) {
    stage.Offer([&] { return DescribeInnerProduct(layer, prop_kind::forward_inference, weight); },
                BindForward(layer));
  }
  const Dims dims = product.weight.get_dims();
  for (const Desc& weight : {layer.InType(Any(dims)), layer.InType(Plain(dims)), product.weight}) {
    stage.Offer(
        [&] {
          return dnnl::matmul::primitive_desc(Engine(), layer.InType(Plain(layer.x)), weight,
                                              product.bias, layer.InType(Plain(layer.y)),
                                              ForwardAttributes(FusionOf(layer.problem)));
        },
        BindForward(product));
  }
  return {stage.Finish()};
}

Contender FullyConnectedBackward(const Layer& layer, const StageBuilder& blank) {
  StageBuilder data_gradient = blank;
  StageBuilder weight_gradient = blank;
  const Desc x = layer.InType(Plain(layer.x));
  const Desc y = layer.InType(Plain(layer.y));
  for (const Desc& weight : {layer.InType(Any(layer.weight.get_dims())), layer.weight}) {
    const auto hint = [&] {
      return DescribeInnerProduct(layer, prop_kind::forward_training, weight);
    };
    data_gradient.Offer(
        [&] {
          return dnnl::inner_product_backward_data::primitive_desc(Engine(), x, weight, y, hint(),
                                                                   Attributes());
        },
        BindDataGradient(layer));
    weight_gradient.Offer(
        [&] {
          return dnnl::inner_product_backward_weights::primitive_desc(
              Engine(), x, weight, layer.bias, y, hint(), Attributes());
        },
        BindWeightGradient(layer));
  }

  const Problem& problem = layer.problem;
  const Matrices dy{problem.output_gradient, y};
  OfferProduct(dy, {problem.inputs[1], layer.weight}, data_gradient);
  OfferProduct({dy.array, y.permute_axes({1, 0})}, {problem.inputs[0], x}, weight_gradient,
               [&](Program& program) {
                 if (layer.bias.is_zero()) return;
                 // A row of ones sums the columns of dy.
                 const NDArray row = RandomNormal({1, layer.y[0]}, dy.array.dtype(), 0, 1, 0);
                 const Matrices ones{row, Plain(row)};
                 AddProduct(DescribeProduct(ones, y), ones, dy, program);
               });
  return {data_gradient.Finish(), weight_gradient.Finish()};
}

}  // namespace

Contender Convolution(const Problem& problem, const StageBuilder& blank) {
  const auto channels_first = [](const std::optional<int>& layout) {
    return !layout || *layout == kNCW || *layout == kNCHW || *layout == kNCDHW;
  };
  const auto layer = [&](int groups, bool transposed) {
    const Dims y = DimsOf(problem.output_shapes[0]);
    return Layer{problem, DimsOf(problem.inputs[0].shape()), y,
                 WeightOf(problem.inputs[1], groups, transposed), BiasOf(problem, {y[1]})};
  };
  if (problem.layer.op == "Convolution" || problem.layer.op == "FusedConvolution") {
    const auto param = PartOf<ConvolutionParam, ConvolutionParam, FusedConvolutionParam>(problem);
    if (!channels_first(param.layout)) return {};
    return ConvolutionStages<dnnl::convolution_forward, dnnl::convolution_backward_data,
                             dnnl::convolution_backward_weights>(
        layer(param.num_group, false), GeometryOf(param, {}),
        {algorithm::convolution_direct, algorithm::convolution_auto}, blank);
  }
  const auto param =
      PartOf<DeconvolutionParam, DeconvolutionParam, FusedDeconvolutionParam>(problem);
  if (!channels_first(param.layout) || param.target_shape.ndim() > 0) return {};
  return ConvolutionStages<dnnl::deconvolution_forward, dnnl::deconvolution_backward_data,
                           dnnl::deconvolution_backward_weights>(
      layer(param.num_group, true), GeometryOf(param, param.adj), {algorithm::deconvolution_direct},
      blank);
}

// Three convolutions with post-ops, all on one layout.
Contender InvertedResidual(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<FusedInvertedResidualParam>();
  const std::vector<NDArray>& inputs = problem.inputs;
  const Dims x = DimsOf(inputs[0].shape());
  const Dims y = DimsOf(problem.output_shapes[0]);
  Dims arrays[] = {x, x, y, y};
  arrays[1][1] = arrays[2][1] = param.num_expanded;
  const auto weight = [&](int layer) {
    return WeightOf(inputs[1 + 2 * layer], layer == 1 ? param.num_expanded : 1, false);
  };
  const auto describe = [&](int layer, DescOf layout) {
    FusionParam fusion = param;
    fusion.with_sum &= layer == 2;
    if (layer == 2) fusion.activation = fused_enum::kNone;
    ConvolutionParam pointwise;
    pointwise.kernel = param.kernel;
    const Geometry geometry = layer == 1 ? GeometryOf(param, {}) : GeometryOf(pointwise, {});
    return dnnl::convolution_forward::primitive_desc(
        Engine(), prop_kind::forward_inference, algorithm::convolution_direct,
        layout(arrays[layer]), Any(weight(layer).get_dims()), Plain(inputs[2 + 2 * layer]),
        layout(arrays[layer + 1]), geometry.strides, geometry.dilations, geometry.pad_low,
        geometry.pad_high, ForwardAttributes(fusion));
  };
  StageBuilder stage = blank;
  for (const DescOf layout : {ChannelsLast, Blocked}) {
    const auto bind = [&, layout](const Descriptor& /*first*/, Program& program) {
      dnnl::memory from = program.Input(inputs[0], layout(x));
      for (int layer = 0; layer < 3; ++layer) {
        const Descriptor descriptor = describe(layer, layout);
        const Desc result = descriptor.dst_desc(0);
        const dnnl::memory to = layer < 2        ? program.Temporary(result)
                                : param.with_sum ? program.OutputOver(inputs.back(), result)
                                                 : program.Output(result);
        const NDArray& bias = inputs[2 + 2 * layer];
        program.Add(descriptor,
                    {{DNNL_ARG_SRC, from},
                     {DNNL_ARG_WEIGHTS, program.Input(inputs[1 + 2 * layer], weight(layer),
                                                      descriptor.weights_desc(0))},
                     {DNNL_ARG_BIAS, program.Input(bias, Plain(bias))},
                     {DNNL_ARG_DST, to}});
        from = to;
      }
    };
    stage.Offer([&] { return describe(0, layout); }, bind);
  }
  return {stage.Finish()};
}

Contender FullyConnected(const Problem& problem, const StageBuilder& blank) {
  const TShape& weight = problem.inputs[1].shape();
  const dim_t rows = static_cast<dim_t>(problem.inputs[0].shape().Size()) / weight[1];
  const Layer layer{problem,
                    {rows, weight[1]},
                    {rows, weight[0]},
                    Plain(problem.inputs[1]),
                    BiasOf(problem, {weight[0]})};
  return problem.pass == Pass::kForward ? FullyConnectedForward(layer, blank)
                                        : FullyConnectedBackward(layer, blank);
}

Contender BatchDot(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<DotParam>();
  const Matrices a = AsMatrices(problem.inputs[0]).Transposed(param.transpose_a);
  const Matrices b = AsMatrices(problem.inputs[1]).Transposed(param.transpose_b);
  // The product, or its transpose.
  const auto product = [&](const Matrices& left, const Matrices& right, bool transpose) {
    StageBuilder stage = blank;
    if (transpose) {
      OfferProduct(right.Transposed(), left.Transposed(), stage);
    } else {
      OfferProduct(left, right, stage);
    }
    return stage.Finish();
  };
  if (problem.pass == Pass::kForward) return {product(a, b, false)};
  const Matrices dy = AsMatrices(problem.output_gradient);
  return {product(dy, b.Transposed(), param.transpose_a),
          product(a.Transposed(), dy, param.transpose_b)};
}

}  // namespace dnnl_ops::bench::onednn
