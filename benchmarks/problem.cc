#include "problem.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>

#include "operators.h"

namespace dnnl_ops::bench {
// Draws from a table, since sampling a normal for each element would outlast the measurements.
NDArray RandomNormal(const TShape& shape, int dtype, uint64_t seed, float mean, float deviation) {
  static const auto table = [] {
    std::array<float, 4096> values{};
    std::mt19937 engine(1);
    std::normal_distribution<float> normal;
    for (float& value : values) value = normal(engine);
    return values;
  }();
  NDArray array(shape);
  const bool is_integer = dtype == kInt8 || dtype == kUint8 || dtype == kInt32 || dtype == kInt64;
  const float scale = is_integer ? 16 : 1;
  uint64_t state = std::mt19937_64(seed)();
  std::generate_n(array.Write().data<float>(), shape.Size(), [&] {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return scale * (mean + deviation * table[state >> 52]);
  });
  return dtype == kFloat32 ? array : array.AsType(dtype);
}

const char* PassName(Pass pass) {
  constexpr const char* kNames[] = {"forward", "backward", "train-fwd", "data-grad", "weight-grad"};
  return kNames[static_cast<int>(pass)];
}

// Each outlier is in one channel, and is from 1e3 to 1e12 times as large as it was.
static void AddOutliers(dim_t pixels_per_outlier, const NDArray& array) {
  if (pixels_per_outlier == 0) return;
  if (array.dtype() != kFloat32 || array.shape().ndim() < 3) {
    throw std::runtime_error("@outliers needs images of float32");
  }
  const size_t size = array.shape().Size();
  const WriteAccess access = array.Write();
  std::mt19937_64 random(size);
  for (size_t left = size / array.shape()[1] / pixels_per_outlier; left > 0; --left) {
    float& value = access.data<float>()[random() % size];
    if (std::abs(value) < 10) value *= std::pow(10.0f, static_cast<float>(3 + random() % 10));
  }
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
  const ArrayTypes types = TypesOf(layer);
  output_types = types.outputs;
  for (size_t i = 0; i < shapes.inputs.size(); ++i)
    inputs.push_back(RandomNormal(shapes.inputs[i], types.inputs[i], i));
  if (const auto adjust = TraitsOf(layer).adjust_inputs) adjust(*this);
  AddOutliers(layer.pixels_per_outlier, inputs[0]);
  if (pass == Pass::kForward) return;
  // With a mean, a bias gradient cannot cancel to nothing, and so its relative error makes sense.
  output_gradient = RandomNormal(output_shapes[0], output_types[0], inputs.size(), 0.1f);
  AddOutliers(layer.pixels_per_outlier, output_gradient);
  if (layer.IsConvolution()) return;
  for (const NDArray& output : Invoke(layer.attrs, {true, true}, inputs))
    outputs.push_back(output.Reorder2Default());
}

double Flops(const Case& layer, Pass pass) {
  const auto count = TraitsOf(layer).flops;
  const double forward = count != nullptr ? count(layer, ShapesOf(layer)) : 0;
  if (pass != Pass::kBackward) return forward;
  return (layer.IsConvolution() ? 3 : 2) * forward;
}

size_t Problem::Bytes() const {
  size_t input_bytes = 0;
  for (const NDArray& input : inputs) input_bytes += input.shape().Size() * TypeSize(input.dtype());
  const size_t forward = input_bytes + output_shapes[0].Size() * TypeSize(output_types[0]);
  if (pass != Pass::kBackward || layer.op == "Concat") return forward;
  // A backward pass also writes a gradient for each input; a training step also writes y.
  return layer.IsConvolution() ? 2 * forward : forward + input_bytes;
}

NDArray Zeros(const Layout& layout, int dtype) {
  NDArray array(layout, dtype);
  std::memset(array.Write().raw(), 0, layout.Span() * TypeSize(dtype));
  return array;
}

}  // namespace dnnl_ops::bench
