#include "operators.h"

#include <cmath>

#include "dnnl_ops/ops/matmul.h"
#include "quantized.h"

namespace dnnl_ops::bench {
namespace {

double SizeOf(const TShape& shape) { return static_cast<double>(shape.Size()); }

// Each element of the output, or of a deconvolution's data, meets one row of the weight.
double WeightedFlops(const Case& layer, const ArrayShapes& shapes) {
  const TShape& weight = shapes.inputs[1];
  return 2 *
         SizeOf(layer.op.find("Deconv") != std::string::npos ? shapes.inputs[0]
                                                             : shapes.outputs[0]) *
         SizeOf(weight) / static_cast<double>(weight[0]);
}

double BlockFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  return 2 * SizeOf(shapes.inputs[0]) * static_cast<double>(shapes.inputs[1][0]);
}

double InvertedResidualFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  const auto pixels = [](const TShape& shape) {
    return SizeOf(shape) / static_cast<double>(shape[1]);
  };
  const std::vector<TShape>& inputs = shapes.inputs;
  return 2 * (pixels(inputs[0]) * SizeOf(inputs[1]) +
              pixels(shapes.outputs[0]) * (SizeOf(inputs[3]) + SizeOf(inputs[5])));
}

double MatMulFlops(const Case& layer, const ArrayShapes& shapes) {
  const TShape& lhs = shapes.inputs[0];
  const bool transposed = layer.Get<DotParam>().transpose_a && lhs.ndim() > 1;
  return 2 * SizeOf(shapes.outputs[0]) *
         static_cast<double>(lhs[lhs.ndim() - (transposed ? 2 : 1)]);
}

// Scores that a causal mask hides are counted too.
double AttentionFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  const TShape& key = shapes.inputs[1];
  return 2 * (SizeOf(shapes.inputs[0]) + SizeOf(shapes.outputs[0])) *
         static_cast<double>(key[key.ndim() - 2]);
}

// Each step of each sequence meets every parameter once.
double RnnFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  return 2 * static_cast<double>(shapes.inputs[0].ProdShape(0, 2)) * SizeOf(shapes.inputs[1]);
}

// To the usual initial size. Larger weights would amplify rounding errors from step to step.
void ScaleRnnParameters(Problem& problem) {
  const auto units = static_cast<float>(problem.output_shapes[0][2]);
  NDArray& parameters = problem.inputs[1];
  parameters = RandomNormal(parameters.shape(), parameters.dtype(), 1, 0, 0.5f / std::sqrt(units));
}

double GatedMLPFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  return 2 * (2 * SizeOf(shapes.inputs[0]) + SizeOf(shapes.outputs[0])) *
         static_cast<double>(shapes.inputs[1][0]);
}

// So that its sums with standard normal weights are standard normal too.
void ShrinkData(Problem& problem) {
  NDArray& data = problem.inputs[0];
  const auto features = static_cast<float>(problem.inputs[1].shape()[1]);
  data = RandomNormal(data.shape(), data.dtype(), 0, 0, 1 / std::sqrt(features));
}

double BatchDotFlops(const Case& /*layer*/, const ArrayShapes& shapes) {
  const TShape& y = shapes.outputs[0];
  return 2 * SizeOf(shapes.inputs[0]) * static_cast<double>(y[y.ndim() - 1]);
}

void MakeVariancePositive(Problem& problem) {
  if (ListInputs(problem.layer.attrs).back() != "moving_var") return;
  NDArray& variance = problem.inputs.back();
  variance = RandomNormal(variance.shape(), variance.dtype(), 0, 1, 0.1f);
}

// Half of a condition holds.
void MakeCondition(Problem& problem) {
  NDArray& condition = problem.inputs[0];
  const NodeAttrs positive = MakeAttrs("_greater_scalar", {{"scalar", "0"}, {"bool_output", "1"}});
  const NDArray holds = Invoke(positive, {}, {RandomNormal(condition.shape(), kFloat32, 0)})[0];
  Invoke(MakeAttrs("_copyto"), {}, {holds}, {kWriteTo}, {condition});
}

constexpr Traits kTraits[] = {
    {"Convolution", DataLayout::kAny, kAllGradients, WeightedFlops},
    {"Deconvolution", DataLayout::kAny, kAllGradients, WeightedFlops},
    {"FullyConnected", DataLayout::kPlain, kAllGradients, WeightedFlops},
    {"FusedConvolution", DataLayout::kAny, 0, WeightedFlops},
    {"FusedDeconvolution", DataLayout::kAny, 0, WeightedFlops},
    {"FusedInvertedResidual", DataLayout::kAny, 0, InvertedResidualFlops},
    {"FusedFullyConnected", DataLayout::kPlain, 0, WeightedFlops},
    {"QuantizedConvolution", DataLayout::kAny, 0, WeightedFlops, MakeQuantizedInputs,
     Float32WithoutVnni},
    {"QuantizedFullyConnected", DataLayout::kPlain, 0, WeightedFlops, MakeQuantizedInputs,
     Float32WithoutVnni},
    {"BlockQuantizedFullyConnected", DataLayout::kPlain, 0, BlockFlops, nullptr, Float32ForBlocks},
    {"batch_dot", DataLayout::kPlain, kAllGradients, BatchDotFlops},
    {"matmul", DataLayout::kPlain, 0, MatMulFlops},
    {"Attention", DataLayout::kPlain, 3, AttentionFlops},
    {"GatedMLP", DataLayout::kPlain, 0, GatedMLPFlops, ShrinkData},
    {"RNN", DataLayout::kPlain, kAllGradients, RnnFlops, ScaleRnnParameters},
    {"Activation", DataLayout::kPlain, kAllGradients},
    {"LeakyReLU", DataLayout::kPlain, kAllGradients},
    {"silu", DataLayout::kPlain, kAllGradients},
    {"hard_swish", DataLayout::kPlain, kAllGradients},
    {"clip", DataLayout::kPlain, kAllGradients},
    {"exp", DataLayout::kPlain, kAllGradients},
    {"broadcast_*", DataLayout::kAny, 0},
    {"where", DataLayout::kAny, 0, nullptr, MakeCondition},
    {"softmax", DataLayout::kAny, kAllGradients},
    {"log_softmax", DataLayout::kAny, kAllGradients},
    {"LayerNorm", DataLayout::kPlain, kAllGradients},
    {"RMSNorm", DataLayout::kPlain, kAllGradients},
    {"BatchNorm", DataLayout::kAny, kAllGradients, nullptr, MakeVariancePositive},
    {"GroupNorm", DataLayout::kAny, kAllGradients},
    {"InstanceNorm", DataLayout::kAny, kAllGradients},
    {"mean", DataLayout::kAny, 0},
    {"Pooling", DataLayout::kAny, kAllGradients},
    {"Resize", DataLayout::kAny, kAllGradients},
    {"LRN", DataLayout::kAny, kAllGradients},
    {"slice", DataLayout::kAny, 0},
    {"SliceChannel", DataLayout::kAny, 0},
    {"_split_v2", DataLayout::kAny, 0},
    {"Pad", DataLayout::kAny, kAllGradients},
    {"channel_shuffle", DataLayout::kAny, kAllGradients},
    {"Concat", DataLayout::kAny, kAllGradients},
};

}  // namespace

bool NameMatches(const std::string& name, const std::string& pattern) {
  const size_t last = pattern.size() - 1;
  return pattern[last] == '*' ? name.compare(0, last, pattern, 0, last) == 0 : name == pattern;
}

const Traits& TraitsOf(const Case& layer) {
  for (const Traits& traits : kTraits) {
    if (NameMatches(layer.op, traits.name)) return traits;
  }
  static constexpr Traits kOther = {"*", DataLayout::kPlain, 0};
  return kOther;
}

}  // namespace dnnl_ops::bench
