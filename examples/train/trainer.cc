#include "trainer.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "adam.h"
#include "network.h"
#include "progress.h"

namespace train {
namespace {

using dnnl_ops::NDArray;
using dnnl_ops::TShape;

struct Batch {
  NDArray images;
  std::vector<uint8_t> labels;
};

std::vector<int64_t> AllIndices(const Images& images) {
  std::vector<int64_t> indices(images.Count());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

Batch Gather(const Images& images, const int64_t* indices, int64_t count) {
  // Those of Fashion-MNIST's pixels, and near enough for similar sets.
  constexpr float kMean = 73;
  constexpr float kDeviation = 90;
  const int64_t area = images.height * images.width;
  Batch batch{NDArray(TShape{count, 1, images.height, images.width}), {}};
  const dnnl_ops::WriteAccess access = batch.images.Write();
  for (int64_t row = 0; row < count; ++row) {
    const uint8_t* pixels = &images.pixels[indices[row] * area];
    std::transform(pixels, pixels + area, access.data<float>() + row * area,
                   [](float pixel) { return (pixel - kMean) / kDeviation; });
    batch.labels.push_back(images.labels[indices[row]]);
  }
  return batch;
}

std::vector<float> ValuesOf(const NDArray& array) {
  std::vector<float> values(array.shape().Size());
  array.SyncCopyToCPU(values.data(), values.size());
  return values;
}

// Sets the gradients of the batch's mean cross-entropy, and returns that loss.
double Backpropagate(Network& network, const Batch& batch) {
  const NDArray probabilities = network.Forward(batch.images, true);
  const int64_t classes = probabilities.shape()[1];
  const auto count = static_cast<float>(batch.labels.size());
  // The gradient before the softmax is the probabilities, less one at the label.
  std::vector<float> gradient = ValuesOf(probabilities);
  double loss = 0;
  for (size_t row = 0; row < batch.labels.size(); ++row) {
    float& at_label = gradient[row * classes + batch.labels[row]];
    loss -= std::log(at_label + 1e-30) / count;
    at_label -= 1;
  }
  for (float& value : gradient) value /= count;
  const NDArray score_gradient(probabilities.shape());
  score_gradient.SyncCopyFromCPU(gradient.data(), gradient.size());
  network.Backward(score_gradient);
  return loss;
}

// Rises over the first part of the training, then falls to zero.
float LearningRate(int64_t step, int64_t steps) {
  constexpr float kPeak = 4e-3f;
  constexpr float kWarmUp = 0.15f;
  const float done = (static_cast<float>(step) + 0.5f) / static_cast<float>(steps);
  return kPeak * std::min(done / kWarmUp, (1 - done) / (1 - kWarmUp));
}

void Train(Network& network, const Images& images, const Settings& settings, std::mt19937& random) {
  const int64_t batch = std::min(settings.batch, images.Count());
  // Images that do not fill a batch wait for the next shuffle.
  const int64_t steps_per_epoch = images.Count() / batch;
  const int64_t steps = settings.epochs * steps_per_epoch;
  std::vector<int64_t> order = AllIndices(images);
  Adam adam(network.parameters());
  Progress progress(settings.epochs, steps_per_epoch, batch);
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t first = step % steps_per_epoch * batch;
    if (first == 0) std::shuffle(order.begin(), order.end(), random);
    const double loss = Backpropagate(network, Gather(images, &order[first], batch));
    if (!std::isfinite(loss)) {
      throw std::runtime_error("the loss is not finite at step " + std::to_string(step + 1));
    }
    adam.Step(LearningRate(step, steps));
    progress.Step(loss);
  }
  std::printf("Trained in %.1f s, at %.0f images/s\n", progress.Seconds(),
              progress.ImagesPerSecond());
}

double Accuracy(Network& network, const Images& images, int64_t batch_size) {
  const std::vector<int64_t> order = AllIndices(images);
  double right = 0;
  for (int64_t first = 0; first < images.Count(); first += batch_size) {
    const Batch batch = Gather(images, &order[first], std::min(batch_size, images.Count() - first));
    const NDArray output = network.Forward(batch.images, false);
    const std::vector<float> probabilities = ValuesOf(output);
    const float* row = probabilities.data();
    for (const uint8_t label : batch.labels) {
      const float* end = row + output.shape()[1];
      if (std::max_element(row, end) - row == label) ++right;
      row = end;
    }
  }
  return right / static_cast<double>(images.Count());
}

}  // namespace

double TrainAndTest(const Dataset& dataset, const Settings& settings) {
  const Images& images = dataset.train;
  std::mt19937 random(settings.seed);
  Network network(images.height, images.width, dataset.classes, random);
  size_t parameters = 0;
  for (const Parameter& parameter : network.parameters()) {
    parameters += parameter.value.shape().Size();
  }
  std::printf("Training %zu parameters on %zu images of %d classes (%s, threads: %d)\n", parameters,
              images.labels.size(), dataset.classes, IsaName(dnnl_ops::GetIsa()),
              dnnl_ops::GetNumThreads());
  std::fflush(stdout);

  Train(network, images, settings, random);
  const double accuracy = Accuracy(network, dataset.test, settings.batch);
  std::printf("Kernels:\n");
  for (const std::string& name : network.kernels()) std::printf("  %s\n", name.c_str());
  std::printf("Test accuracy: %.2f%% of %zu images\n", 100 * accuracy, dataset.test.labels.size());
  return accuracy;
}

}  // namespace train
