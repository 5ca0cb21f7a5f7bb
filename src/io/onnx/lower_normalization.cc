#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

template <typename Param>
Param WithEpsilon(const Lowering& l) {
  Param param;
  param.eps = l.Float("epsilon", 1e-5);
  return param;
}

// The data, then its parameters in the type that it is computed in.
Values WithParameters(const Lowering& l, size_t count) {
  Values arguments{l.Input(0)};
  for (size_t i = 1; i <= count; ++i)
    arguments.push_back(l.program.Cast(l.Input(i), ComputeType(l.Input(0)->dtype)));
  return arguments;
}

// ONNX returns the new running statistics, where our operator would change its inputs.
Values TrainedBatchNorm(const Lowering& l) {
  const Values in = WithParameters(l, 4);
  auto param = WithEpsilon<BatchNormParam>(l);
  param.fix_gamma = false;
  param.no_moving_stats = true;
  const Values out = l.AddAll("BatchNorm", {in[0], in[1], in[2]}, param);
  ReduceParam across = ReductionFor("mean");
  across.axis = TShape{1};
  across.exclude = true;
  SizeList channels(in[0]->rank(), 1);
  channels[1] = in[0]->shape[1];
  Value* deviations = l.Add(
      "broadcast_sub", {l.program.Cast(in[0], out[1]->dtype), l.program.Reshape(out[1], channels)});
  Value* variance = l.Add("mean", {l.Add("square", {deviations})}, across);
  const double momentum = l.Float("momentum", 0.9);
  const auto moved = [&](size_t input, Value* batch) {
    Value* old = l.Scaled(l.Widened(l.Input(input)), momentum);
    return l.program.Cast(l.Add("broadcast_add", {old, l.Scaled(batch, 1 - momentum)}),
                          l.Input(input)->dtype);
  };
  return {out[0], moved(3, out[1]), moved(4, variance)};
}

Values BatchNorm(const Lowering& l) {
  Require(l.Input(0)->rank() >= 2, "its input ", l.Input(0)->shape, " must have a channel axis");
  if (l.Int("training_mode", 0) != 0) return TrainedBatchNorm(l);
  Require(!l.Wants(1) && !l.Wants(2) && !l.Wants(3) && !l.Wants(4),
          "the training form of opsets before 14 is not supported");
  auto param = WithEpsilon<BatchNormParam>(l);
  param.fix_gamma = false;
  param.use_global_stats = true;
  Values arguments = WithParameters(l, 4);
  const SizeList& shape = l.Input(0)->shape;
  if (!l.Flag("spatial", true)) {
    // Each element of a sample has statistics of its own, so it counts as a channel.
    const Size channels = shape.Product(1, shape.ndim());
    arguments[0] = l.program.Reshape(arguments[0], {shape[0], channels});
    for (size_t i = 1; i < arguments.size(); ++i)
      arguments[i] = l.program.Reshape(arguments[i], {channels});
  }
  return {l.program.Reshape(l.Add("BatchNorm", arguments, param), shape)};
}

// LayerNormalization and RMSNormalization, whose scale and bias may have any shape that broadcasts.
Values TrailingNorm(const Lowering& l, bool centers) {
  Value* x = l.Input(0);
  const int axis = l.Axis("axis", -1, x->rank());
  const SizeList trailing(x->shape.begin() + axis, x->shape.end());
  const auto fits = [&](size_t input) {
    return l.Optional(input) == nullptr || Matches(l.Input(input)->shape, trailing);
  };
  const bool fused = l.Input(1)->dtype == x->dtype && fits(1) && fits(2);
  const bool takes_bias = fused && l.Optional(2) != nullptr;
  const auto over_trailing_axes = [&](auto param) {
    param.axis = axis;
    param.trailing_axes = param.save_inverse = param.float32_stats = true;
    param.no_gamma = !fused;
    return param;
  };
  LayerNormParam layer = over_trailing_axes(WithEpsilon<LayerNormParam>(l));
  layer.no_beta = !takes_bias;
  Values arguments{fused ? x : l.Widened(x)};
  if (fused) arguments.push_back(l.Input(1));
  if (takes_bias) arguments.push_back(l.Input(2));
  Values outputs =
      centers ? l.AddAll("LayerNorm", arguments, layer)
              : l.AddAll("RMSNorm", arguments, over_trailing_axes(WithEpsilon<RMSNormParam>(l)));
  if (!fused) {
    Value* scale = l.Widened(l.Input(1));
    Value* y = l.Add("broadcast_mul", {l.program.Cast(outputs[0], scale->dtype), scale});
    if (l.Optional(2) != nullptr) y = l.Add("broadcast_add", {y, l.Widened(l.Input(2))});
    outputs[0] = l.program.Cast(y, l.Input(1)->dtype);
  }
  for (size_t i = 1; i < outputs.size(); ++i) {
    if (l.Wants(i)) outputs[i] = l.program.Cast(outputs[i], TypeFlagOfOnnx(l.Int("stash_type", 1)));
  }
  return outputs;
}

// Before opset 13, all axes from `axis` on count as one.
Values Softmax(const Lowering& l, const char* op) {
  Value* x = l.Input(0);
  const int axis = l.Axis("axis", l.opset < 13 ? 1 : -1, x->rank());
  SizeList rows = x->shape;
  if (l.opset < 13) {
    rows = SizeList(x->shape.begin(), x->shape.begin() + axis);
    rows.push_back(x->shape.Product(axis, x->rank()));
  }
  return {l.program.Reshape(l.Add(op, {l.program.Reshape(x, rows)}, SoftmaxAlong(axis)), x->shape)};
}

Values Lrn(const Lowering& l) {
  LRNParam param;
  param.nsize = l.SmallInt("size");
  param.alpha = static_cast<float>(l.Float("alpha", 1e-4));
  param.beta = static_cast<float>(l.Float("beta", 0.75));
  param.knorm = static_cast<float>(l.Float("bias", 1));
  param.extra_channel = lrn_enum::kAfter;
  return {l.Add("LRN", {l.Input(0)}, param)};
}

}  // namespace

LoweringRules NormalizationRules() {
  using L = const Lowering&;
  return {
      {"BatchNormalization", 5, "epsilon momentum training_mode spatial is_test", BatchNorm},
      {"GroupNormalization", 3, "epsilon num_groups stash_type",
       [](L l) {
         auto param = WithEpsilon<GroupNormParam>(l);
         param.num_groups = l.SmallInt("num_groups");
         return Values{l.Add("GroupNorm", WithParameters(l, 2), param)};
       }},
      {"InstanceNormalization", 3, "epsilon",
       [](L l) {
         return Values{
             l.Add("InstanceNorm", WithParameters(l, 2), WithEpsilon<InstanceNormParam>(l))};
       }},
      {"LayerNormalization", 3, "axis epsilon stash_type",
       [](L l) { return TrailingNorm(l, true); }},
      {"LogSoftmax", 1, "axis", [](L l) { return Softmax(l, "log_softmax"); }},
      {"LRN", 1, "alpha beta bias size", Lrn},
      {"RMSNormalization", 2, "axis epsilon stash_type",
       [](L l) { return TrailingNorm(l, false); }},
      {"Softmax", 1, "axis", [](L l) { return Softmax(l, "softmax"); }},
  };
}

}  // namespace dnnl_ops::io::onnx
