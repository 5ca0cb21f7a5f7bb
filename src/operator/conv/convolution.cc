// Convolution and Deconvolution. Each is the other's data gradient, so they share three passes.
#include "primitive/conv/convolution.h"

#include "dnnl_ops/ops/convolution.h"
#include "operator/affine.h"
#include "operator/conv/convolution_rules.h"
#include "operator/fusion.h"
#include "operator/prelude.h"
#include "operator/quantization/operators.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {
namespace {

using namespace affine;

// The passes of one call, in the primitives' terms: a source, a destination and weights.
class Passes {
 public:
  template <typename Param>
  Passes(Call& call, const Param& param, const TShape& data, const TShape& output)
      : call_(call),
        desc_{ConvolutionRules<Param>::Geometry(param, data, output), call.dtype(),
              call.math_mode(), 0, 0},
        channel_axis_(ConvolutionRules<Param>::ChannelAxis(param)) {}

  int channel_axis() const { return channel_axis_; }
  bool is_matrix_product() const { return IsMatrixProduct(desc_.shape); }
  bool gains_from_narrow_gradients() const {
    return channel_axis_ == 1 && (IsDepthwise(desc_.shape) || PairsGradients(desc_));
  }
  // Where the channels are the last logical axis, plain memory has them innermost.
  Form ActivationForm() const { return channel_axis_ == 1 ? Form::ChannelsLast() : Form::Plain(); }

  Form SourceForm(int input) const {
    const Layout* layout = call_.LayoutOf(input);
    const bool only_plain = !layout || (layout->IsPlain() && !layout->IsChannelsLast());
    return only_plain && CanReadPlainSource(desc_.shape, desc_.dtype) ? Form::Plain()
                                                                      : ActivationForm();
  }

  // Forward operators may keep packs. Backward ones meet weights that are about to change.
  Weights ReadWeights(int input, bool keep_packs) {
    const Form form =
        channel_axis_ == 1 ? Form::Plain() : Form::Like(*call_.Keep(KernelOrder(input)));
    const int dtype = ConvolutionWeightType(desc_.shape, desc_.dtype);
    return keep_packs ? call_.ReadWeightsAs(input, form, dtype, channel_axis_)
                      : Weights{call_.ReadAs(input, form, dtype)};
  }

  // The whole of a forward operator.
  void Layer(bool transposed, const FusionParam& fusion) {
    Weights weights = ReadWeights(kWeight, true);
    desc_.keeps_packs = weights.packs ? 1 : 0;
    const void* data = transposed ? call_.Read(kData, ActivationForm()) : ReadSource(kData);
    const FusedOutput output(call_, fusion, ActivationForm(), data, weights.data);
    (transposed ? RunConvolutionBackwardData : RunConvolutionForward)(
        desc_, data, weights, output.bias(), output.data(), output.epilogue());
  }

  // A backward operator's gradient of its data.
  void DataGradient(bool transposed) {
    const Weights weights = ReadWeights(kSavedWeight, false);
    const void* grad = transposed ? ReadSource(kOutGrad) : call_.Read(kOutGrad, ActivationForm());
    const Sink sink = call_.WriteOrAdd(kDataGrad, ActivationForm());
    (transposed ? RunConvolutionForward : RunConvolutionBackwardData)(
        desc_, grad, weights, nullptr, sink.data, {sink.accumulate ? sink.data : nullptr});
  }

  void BackwardWeights(int src, int dst, void* bias_grad) {
    const void* source = ReadSource(src);
    const void* destination = call_.Read(dst, ActivationForm());
    const bool direct = channel_axis_ == 1;
    const int dtype = ComputeType(desc_.dtype);
    void* grad = direct ? call_.WriteAs(kWeightGrad, Form::Plain(), dtype)
                        : call_.scratch().TakeBytes(call_.Size(kSavedWeight) * TypeSize(dtype));
    RunConvolutionBackwardWeights(desc_, source, destination, grad, bias_grad);
    if (!direct) call_.WriteFrom(kWeightGrad, grad, KernelOrder(kSavedWeight));
  }

  // All gradients of a convolution that is a matrix product, which takes 16-bit arrays as they are.
  void ProductGradients() {
    const int64_t pixels = desc_.shape.batch * desc_.shape.DstPixels();
    const int64_t ins = desc_.shape.src_channels;
    const int64_t outs = desc_.shape.dst_channels;
    const void* grad = call_.Read(kOutGrad, ActivationForm());
    const auto multiply = [&](int64_t rows, int64_t depth, MatrixStrides grad_strides,
                              const void* other, Sink sink) {
      MatmulDesc desc{1,           rows,         ins,
                      depth,       grad_strides, {0, ins, 1},
                      {0, ins, 1}, desc_.dtype,  sink.accumulate ? 1 : 0,
                      desc_.dtype};
      desc.math = desc_.math;
      RunMatmul(desc, grad, {other}, nullptr, sink.data);
    };
    if (call_.Wants(kDataGrad)) {
      const void* weights = call_.Read(kSavedWeight, Form::Plain());
      multiply(pixels, outs, {0, outs, 1}, weights, call_.WriteOrAdd(kDataGrad, ActivationForm()));
    }
    if (call_.Wants(kWeightGrad)) {
      const void* data = call_.Read(kSavedData, ActivationForm());
      multiply(outs, pixels, {0, 1, outs}, data, call_.WriteOrAdd(kWeightGrad, Form::Plain()));
    }
    WriteBiasGradient(call_, ActivationForm(), channel_axis_);
  }

 private:
  const void* ReadSource(int input) {
    const Form form = SourceForm(input);
    desc_.plain_source = channel_axis_ == 1 && form.is_plain() ? 1 : 0;
    return call_.Read(input, form);
  }

  // The layout in which weights with their channels last are as the primitives take them.
  Layout KernelOrder(int weight) const {
    TShape order{0, channel_axis_};
    for (int axis = 1; axis < channel_axis_; ++axis) order.push_back(axis);
    return Layout::Permuted(call_.Shape(weight), order);
  }

  Call& call_;
  ConvolutionDesc desc_;
  int channel_axis_;
};

template <typename Param>
void Forward(Call& call, const Param& param, const FusionParam& fusion) {
  Passes(call, param, call.Shape(kData), *call.FindOutputShape(0))
      .Layer(ConvolutionRules<Param>::kTransposed, fusion);
}

void ConvolutionBackward(Call& call) {
  const auto& param = call.param<ConvolutionParam>();
  if (IsHalf(call.dtype())) {
    Passes narrow(call, param, call.Shape(kSavedData), call.Shape(kOutGrad));
    if (narrow.is_matrix_product()) return narrow.ProductGradients();
    if (!narrow.gains_from_narrow_gradients()) call.Widen();
  }
  Passes passes(call, param, call.Shape(kSavedData), call.Shape(kOutGrad));
  if (call.Wants(kDataGrad)) passes.DataGradient(false);
  if (call.Wants(kWeightGrad)) {
    passes.BackwardWeights(kSavedData, kOutGrad,
                           call.WriteAs(kBiasGrad, Form::Plain(), ComputeType(call.dtype())));
  } else {
    WriteBiasGradient(call, passes.ActivationForm(), passes.channel_axis());
  }
}

void DeconvolutionBackward(Call& call) {
  Passes passes(call, call.param<DeconvolutionParam>(), call.Shape(kSavedData),
                call.Shape(kOutGrad));
  if (call.Wants(kDataGrad)) passes.DataGradient(true);
  if (call.Wants(kWeightGrad)) passes.BackwardWeights(kOutGrad, kSavedData, nullptr);
  WriteBiasGradient(call, passes.SourceForm(kOutGrad), passes.channel_axis());
}

template <typename Param>
constexpr Op ForwardOp(const char* name, const char* aliases, const LayerForms& forms,
                       const char* description) {
  using Rules = ConvolutionRules<Param>;
  return {name,
          aliases,
          description,
          Rules::template TraitsOf<Param>().AsLayer(forms),
          Rules::Parse,
          Rules::ForwardSignature,
          Rules::ForwardShapes,
          ForwardTypes,
          [](Call& call) { Forward(call, call.param<Param>(), {}); },
          [](Call& call) { ForwardOnEmpty(call, Rules::ChannelAxis(call.param<Param>())); }};
}

template <typename Param, typename Base>
constexpr Op FusedOp(const char* name, const LayerForms& forms, const char* description) {
  using Rules = ConvolutionRules<Base>;
  return {name,
          "",
          description,
          Rules::template TraitsOf<Param>().AsFusedLayer(forms),
          ParseFused<Param, Rules>,
          [](const NodeAttrs& attrs) {
            const auto& param = ParamOf<Param>(attrs);
            Rules::Check(param);
            return FusedSignature(param, param.no_bias);
          },
          [](Node& node) {
            const auto& param = node.param<Param>();
            Rules::ForwardShapesOf(param, node, SumInput(param, node));
          },
          [](Node& node) { FusedTypes(node.param<Param>(), node); },
          [](Call& call) { Forward<Base>(call, call.param<Param>(), call.param<Param>()); },
          [](Call& call) {
            const auto& param = call.param<Param>();
            FusedOnEmpty(call, param, Rules::ChannelAxis(param));
          }};
}

template <typename Param>
constexpr Op BackwardOp(const char* name, const char* description, void (*run)(Call&)) {
  using Rules = ConvolutionRules<Param>;
  return {name,
          "",
          description,
          Rules::template TraitsOf<Param>().Backward(),
          Rules::Parse,
          Rules::BackwardSignature,
          Rules::BackwardShapes,
          BackwardTypes,
          run,
          [](Call& call) { BackwardOnEmpty(call, Rules::ChannelAxis(call.param<Param>())); }};
}

}  // namespace

extern const Op kConvolutionOp, kFusedConvolutionOp, kDeconvolutionOp, kFusedDeconvolutionOp;
constexpr LayerForms kConvolutionForms = {&kConvolutionOp, &kFusedConvolutionOp,
                                          &quantization::kConvolutionLinear};
constexpr LayerForms kDeconvolutionForms = {&kDeconvolutionOp, &kFusedDeconvolutionOp, nullptr};

constexpr Op kConvolutionOp = ForwardOp<ConvolutionParam>(
    "Convolution", "_npx_convolution", kConvolutionForms,
    "Cross-correlation in 1, 2 or 3 dimensions, plus a bias. For C channels the weight is "
    "(num_filter, C / num_group, kernel...). With e = dilate * (kernel - 1) + 1, the output's size "
    "is floor((in + padding - e) / stride) + 1, where padding is that of both ends together.");
constexpr Op kConvolutionBackwardOp = BackwardOp<ConvolutionParam>(
    "_backward_Convolution", "The gradients of Convolution.", ConvolutionBackward);
constexpr Op kDeconvolutionOp = ForwardOp<DeconvolutionParam>(
    "Deconvolution", "_npx_deconvolution", kDeconvolutionForms,
    "Transposed convolution in 1, 2 or 3 dimensions. For C channels the weight is (C, num_filter / "
    "num_group, kernel...). With e and padding as for Convolution, the output's size is stride * "
    "(in - 1) + e - padding + adj.");
constexpr Op kDeconvolutionBackwardOp = BackwardOp<DeconvolutionParam>(
    "_backward_Deconvolution", "The gradients of Deconvolution.", Widened<DeconvolutionBackward>);
constexpr Op kFusedConvolutionOp = FusedOp<FusedConvolutionParam, ConvolutionParam>(
    "FusedConvolution", kConvolutionForms,
    "activation(Convolution(data, weight, bias) + sum) in one pass, without a gradient. 16-bit "
    "results are rounded once, at the end.");
constexpr Op kFusedDeconvolutionOp = FusedOp<FusedDeconvolutionParam, DeconvolutionParam>(
    "FusedDeconvolution", kDeconvolutionForms,
    "activation(Deconvolution(data, weight, bias) + sum) in one pass, without a gradient. 16-bit "
    "results are rounded once, at the end.");

OpList ConvolutionOperators() {
  return {&kConvolutionOp,           &kConvolutionBackwardOp, &kDeconvolutionOp,
          &kDeconvolutionBackwardOp, &kFusedConvolutionOp,    &kFusedDeconvolutionOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLConvolutionForward, kConvolutionOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLConvolutionBackward, kConvolutionBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLDeconvolutionForward, kDeconvolutionOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLDeconvolutionBackward, kDeconvolutionBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLFusedConvolutionForward, kFusedConvolutionOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLFusedDeconvolutionForward, kFusedDeconvolutionOp)

}  // namespace dnnl_ops
