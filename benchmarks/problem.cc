#include "problem.h"

#include <algorithm>
#include <array>
#include <random>
#include <stdexcept>

namespace dnnl_ops::bench {
namespace {

// Draws from a table, since sampling a normal for each element would outlast the measurements.
NDArray RandomNormal(const TShape& shape, uint64_t seed, float mean) {
  static const auto table = [] {
    std::array<float, 4096> values{};
    std::mt19937 engine(1);
    std::normal_distribution<float> normal;
    for (float& value : values) value = normal(engine);
    return values;
  }();
  NDArray array(shape);
  const WriteAccess access = array.Write();
  uint64_t state = std::mt19937_64(seed)();
  std::generate_n(access.data<float>(), shape.Size(), [&] {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return mean + table[state >> 52];
  });
  return array;
}

bool BackwardReadsOutputs(Kind kind) {
  return kind == Kind::kActivation || kind == Kind::kLeakyRelu || kind == Kind::kSoftmax ||
         kind == Kind::kLogSoftmax || kind == Kind::kLayerNorm;
}

}  // namespace

const char* PassName(Pass pass) {
  constexpr const char* kNames[] = {"forward", "backward", "train-fwd", "data-grad", "weight-grad"};
  return kNames[static_cast<int>(pass)];
}

Problem::Problem(Case layer_to_run, Pass pass_to_run)
    : layer(std::move(layer_to_run)), pass(pass_to_run) {
  const ArrayShapes shapes = ShapesOf(layer);
  // Each side holds several copies of each array.
  constexpr size_t kMaxElements = size_t{1} << 28;
  if (shapes.LargestSize() > kMaxElements) {
    throw std::runtime_error("an array has " + std::to_string(shapes.LargestSize()) +
                             " elements, and the limit is " + std::to_string(kMaxElements));
  }
  output_shapes = shapes.outputs;
  for (const TShape& shape : shapes.inputs) inputs.push_back(RandomNormal(shape, inputs.size(), 0));
  if (pass == Pass::kForward) return;
  // With a mean, a bias gradient cannot cancel to nothing, and so its relative error makes sense.
  output_gradient = RandomNormal(output_shapes[0], inputs.size(), 0.1f);
  if (BackwardReadsOutputs(layer.kind)) outputs = Invoke(layer.attrs, OpContext(), inputs);
}

double Flops(const Case& layer, Pass pass) {
  const ArrayShapes shapes = ShapesOf(layer);
  const auto size = [](const TShape& shape) { return static_cast<double>(shape.Size()); };
  const TShape& x = shapes.inputs[0];
  const TShape& y = shapes.outputs[0];
  if (layer.kind == Kind::kBatchDot) {
    const double forward = 2 * size(x) * static_cast<double>(y[y.ndim() - 1]);
    return pass == Pass::kForward ? forward : 2 * forward;
  }
  if (!layer.IsConvolution() && layer.kind != Kind::kFullyConnected) return 0;
  const TShape& weight = shapes.inputs[1];
  const double forward = 2 * size(layer.kind == Kind::kDeconvolution ? x : y) * size(weight) /
                         static_cast<double>(weight[0]);
  if (pass != Pass::kBackward) return forward;
  return (layer.IsConvolution() ? 3 : 2) * forward;
}

size_t Problem::Bytes() const {
  size_t input_elements = 0;
  for (const NDArray& input : inputs) input_elements += input.shape().Size();
  const size_t forward = input_elements + output_shapes[0].Size();
  if (pass != Pass::kBackward || layer.kind == Kind::kConcat) return forward * sizeof(float);
  // A backward pass also writes a gradient for each input; a training step also writes y.
  return (layer.IsConvolution() ? 2 * forward : forward + input_elements) * sizeof(float);
}

NDArray Filled(const Layout& layout, float value) {
  NDArray array(layout);
  std::fill_n(array.Write().data<float>(), layout.Span(), value);
  return array;
}

}  // namespace dnnl_ops::bench
