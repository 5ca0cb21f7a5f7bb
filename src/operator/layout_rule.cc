#include "operator/layout_rule.h"

#include <memory>
#include <unordered_map>

#include "base/lasting.h"
#include "operator/lookup.h"

#include "operator/operator_list.h"

namespace dnnl_ops {

namespace {

using Rules = std::unordered_map<const Op*, LayoutRule>;

Rules CollectRules() {
  Rules rules;
  const auto give = [&](LayoutRule rule, std::initializer_list<OpList (*)()> families) {
    for (const auto family : families) {
      for (const Op* op : family()) rules[op] = rule;
    }
  };
  give(LayoutRule::kInherit,
       {AdaptivePoolingOperators, ArgReduceOperators, BroadcastOperators, ChannelShuffleOperators,
        ConcatOperators, DropoutOperators, GroupNormOperators, LrnOperators, PadOperators,
        PoolingOperators, QuantizationOperators, ReductionOperators, ResamplingOperators,
        SliceOperators, SplitOperators, WhereOperators});
  give(LayoutRule::kElementwise,
       {ActivationOperators, BatchNormOperators, BinaryOperators, CastOperators, LayerNormOperators,
        SoftmaxOperators, SumOperators, UnaryOperators});
  give(LayoutRule::kStridedInputs,
       {BatchDotOperators, DotOperators, FullyConnectedOperators, GatedMLPOperators,
        MatMulOperators, ReshapeOperators, TransposeOperators});
  give(LayoutRule::kStrided, {AttentionOperators});
  give(LayoutRule::kChannelsLast, {ConvolutionOperators, InvertedResidualOperators});
  // The fused and quantized layers follow their plain forms.
  for (const char* name : {"FusedConvolution", "FusedDeconvolution", "QuantizedConvolution",
                           "_contrib_quantized_conv"})
    rules[&FindOperator(name)] = LayoutRule::kChannelsLast;
  for (const char* name :
       {"FusedFullyConnected", "QuantizedFullyConnected", "_contrib_quantized_fully_connected"})
    rules[&FindOperator(name)] = LayoutRule::kStridedInputs;
  return rules;
}

}  // namespace

LayoutRule LayoutRuleOf(const Op& op) {
  const Rules& rules = Lasting([] { return std::make_unique<Rules>(CollectRules()); });
  const auto found = rules.find(&op);
  return found == rules.end() ? LayoutRule::kPlain : found->second;
}

}  // namespace dnnl_ops
