#include "operator/fusion.h"

#include <cstring>
#include <limits>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "operator/affine.h"
#include "operator/attributes.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops::affine {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// By fused_enum::ActivationType, from kReLU on.
constexpr EltwiseKind kKinds[] = {EltwiseKind::kRelu,      EltwiseKind::kClip,
                                  EltwiseKind::kLeaky,     EltwiseKind::kSigmoid,
                                  EltwiseKind::kTanh,      EltwiseKind::kGelu,
                                  EltwiseKind::kTanhGelu,  EltwiseKind::kSilu,
                                  EltwiseKind::kHardSwish, EltwiseKind::kHardSigmoid};

bool HasBias(const FusionParam& param, const Node& node) {
  return node.input_count() - (param.with_sum ? 1 : 0) > kBias;
}

const void* ReadOwnBias(Call& call, const FusionParam& param) {
  return HasBias(param, call) ? ReadBias(call) : nullptr;
}

}  // namespace

Activation ActivationOf(const FusionParam& param, int dtype) {
  const EltwiseKernels& kernels =
      dtype == kFloat64 ? EltwiseKernels::Float64() : KernelsFor<EltwiseKernels>(GetIsa());
  const EltwiseKind kind = kKinds[param.activation - fused_enum::kReLU];
  const MapKernel kernel = kernels.functions[static_cast<int>(kind)].forward;
  const auto clamp = [&](double low, double high) {
    return Activation{kernel, low, high, true, {static_cast<float>(low), static_cast<float>(high)}};
  };
  if (kind == EltwiseKind::kRelu) return clamp(0, kInfinity);
  if (kind == EltwiseKind::kClip) {
    return clamp(param.activation_min.value_or(-kInfinity),
                 param.activation_max.value_or(kInfinity));
  }
  const double usual_slope = kind == EltwiseKind::kLeaky ? 0.25 : 0.2;
  return {kernel, param.activation_slope.value_or(usual_slope), 0.5, false, {}};
}

void DeclareFusion(Fields& fields, FusionParam& param) {
  fields.Optional("with_sum", param.with_sum,
                  "Takes another input, sum, of the output's shape and type. The output may be "
                  "that very array.");
  fields.Optional("activation", param.activation, "The function, as its own operator computes it.",
                  {{"none", fused_enum::kNone},
                   {"relu", fused_enum::kReLU},
                   {"clip", fused_enum::kClip},
                   {"leaky", fused_enum::kLeaky},
                   {"sigmoid", fused_enum::kSigmoid},
                   {"tanh", fused_enum::kTanh},
                   {"gelu", fused_enum::kGELU},
                   {"gelu_tanh", fused_enum::kGELUTanh},
                   {"silu", fused_enum::kSiLU},
                   {"hard_swish", fused_enum::kHardSwish},
                   {"hard_sigmoid", fused_enum::kHardSigmoid}});
  fields.Optional("activation_min", param.activation_min, "The lower bound of clip, if any.");
  fields.Optional("activation_max", param.activation_max,
                  "The upper bound of clip, if any. It wins if the two cross.");
  fields.Optional("activation_slope", param.activation_slope,
                  "The slope of leaky below 0, or else 0.25. The slope of hard_sigmoid, which is "
                  "clip(slope * x + 0.5, 0, 1), or else 0.2.");
}

void CheckFusion(const FusionParam& param) {
  Require(param.activation >= fused_enum::kNone && param.activation <= fused_enum::kHardSigmoid,
          "activation ", param.activation, " is not a fused_enum::ActivationType");
  Require(param.activation == fused_enum::kClip || !(param.activation_min || param.activation_max),
          "activation_min and activation_max are only for activation=clip");
  Require(param.activation == fused_enum::kLeaky || param.activation == fused_enum::kHardSigmoid ||
              !param.activation_slope,
          "activation_slope is only for activation=leaky and hard_sigmoid");
}

Signature FusedSignature(const FusionParam& param, bool no_bias) {
  CheckFusion(param);
  const int count = (no_bias ? 2 : 3) + (param.with_sum ? 1 : 0);
  return {{no_bias ? "data weight:w sum:s" : "data weight:w bias:p sum:s", count}, {"output", 1}};
}

int SumInput(const FusionParam& param, const Node& node) {
  return param.with_sum ? node.input_count() - 1 : kNoSum;
}

void FusedTypes(const FusionParam& param, Node& node) {
  const int dtype = SettleForwardTypes(node, HasBias(param, node));
  if (param.with_sum) node.InputTypeIs(SumInput(param, node), dtype);
}

void FusedOnEmpty(Call& call, const FusionParam& param, int channel_axis) {
  call.Widen();
  const int dtype = call.dtype();
  const TShape& shape = *call.FindOutputShape(0);
  const auto count = static_cast<int64_t>(shape.Size());
  const Layout plain = Form::Plain().For(shape);
  void* values = call.scratch().TakeBytes(count * TypeSize(dtype));
  std::memset(values, 0, count * TypeSize(dtype));
  if (const void* bias = ReadOwnBias(call, param)) {
    TShape strides(shape.ndim(), 0);
    strides[channel_axis] = 1;
    RunReorder(dtype, bias, Layout::Strided(shape, strides), values, plain);
  }
  if (param.with_sum) {
    RunReorder(dtype, call.Read(SumInput(param, call), Form::Plain()), plain, values, plain, true);
  }
  if (param.activation != fused_enum::kNone) {
    const Activation activation = ActivationOf(param, dtype);
    dtype == kFloat64 ? activation.Apply(static_cast<double*>(values), count)
                      : activation.Apply(static_cast<float*>(values), 1, count, count);
  }
  call.WriteFrom(0, values, plain);
}

FusedOutput::FusedOutput(Call& call, const FusionParam& param, Form form, const void*& data,
                         const void*& weights)
    : data_(call.Write(0, form, param.with_sum ? InPlace::kYes : InPlace::kNo)),
      bias_(ReadOwnBias(call, param)) {
  if (param.activation != fused_enum::kNone) {
    activation_ = ActivationOf(param, call.dtype());
    epilogue_.activation = &activation_;
  }
  if (!param.with_sum) return;
  const int sum = SumInput(param, call);
  epilogue_.sum = call.Read(sum, form);
  for (const void** read : {&data, &weights, &bias_}) {
    if (*read != data_) continue;
    const size_t bytes = call.Size(sum) * TypeSize(call.dtype());
    *read = std::memcpy(call.scratch().TakeBytes(bytes), data_, bytes);
  }
}

}  // namespace dnnl_ops::affine
