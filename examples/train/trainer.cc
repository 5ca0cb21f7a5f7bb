#include "trainer.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <set>
#include <stdexcept>

#include "network.h"
#include "progress.h"

namespace train {
namespace {

using dnnl_ops::NDArray;
using dnnl_ops::TShape;
using Arrays = std::vector<NDArray>;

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

// Runs the network's graphs, and notes the kernels of each one's first run.
class Runner {
 public:
  explicit Runner(const Network& network)
      : parameters_(network.parameters),
        scoring_(network.scoring),
        training_(network.training, {/*is_train=*/true}) {}

  const Arrays& parameters() const { return parameters_; }
  const std::set<std::string>& kernels() const { return kernels_; }

  NDArray Scores(const Batch& batch) { return Run(scoring_, InputsFor(batch))[0]; }

  Arrays GradientsAndLoss(Batch& batch) {
    Arrays inputs = InputsFor(batch);
    const TShape count = {batch.images.shape()[0]};
    inputs.push_back(NDArray::Wrap(batch.labels.data(), count, dnnl_ops::kUint8));
    return Run(training_, inputs);
  }

 private:
  Arrays InputsFor(const Batch& batch) const {
    Arrays inputs = {batch.images};
    inputs.insert(inputs.end(), parameters_.begin(), parameters_.end());
    return inputs;
  }

  Arrays Run(const dnnl_ops::CompiledGraph& graph, const Arrays& inputs) {
    dnnl_ops::RunReport report;
    Arrays outputs = graph.Run(inputs, reported_.insert(&graph).second ? &report : nullptr);
    for (const dnnl_ops::RunReport::Step& step : report.steps)
      kernels_.insert(step.kernels.begin(), step.kernels.end());
    return outputs;
  }

  Arrays parameters_;
  dnnl_ops::CompiledGraph scoring_;
  dnnl_ops::CompiledGraph training_;
  std::set<const dnnl_ops::CompiledGraph*> reported_;
  std::set<std::string> kernels_;
};

// Holds the states of the library's AdamW, for gradients that are summed over a batch.
class AdamW {
 public:
  AdamW(const Arrays& parameters, int64_t batch) {
    const float per_image = 1 / static_cast<float>(batch);
    const NDArray rescale(TShape{1});
    rescale.SyncCopyFromCPU(&per_image, 1);
    for (const NDArray& weight : parameters)
      inputs_.push_back({weight, {}, NDArray(weight.shape()), NDArray(weight.shape()), rescale});
  }

  void Step(const Arrays& gradients, float learning_rate) {
    ++steps_;
    auto& param = std::any_cast<dnnl_ops::OptimizerParam&>(attrs_.parsed);
    param.eta = learning_rate;
    // The means start at zero, and this undoes their lag.
    param.lr = std::sqrt(1 - std::pow(param.beta2, steps_)) / (1 - std::pow(param.beta1, steps_));
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Arrays inputs = inputs_[i];
      inputs[1] = gradients[i];
      Invoke(attrs_, {}, inputs, {dnnl_ops::kWriteInplace}, {inputs[0]});
    }
  }

 private:
  dnnl_ops::NodeAttrs attrs_ = dnnl_ops::MakeAttrs(
      "_adamw_update", {{"lr", "1"}, {"eta", "0"}, {"beta2", "0.99"}, {"wd", "0.05"}});
  // For each parameter: itself, room for its gradient, its two states, and the gradient's factor.
  std::vector<Arrays> inputs_;
  float steps_ = 0;
};

// Rises over the first part of the training, then falls to zero.
float LearningRate(int64_t step, int64_t steps) {
  constexpr float kPeak = 4e-3f;
  constexpr float kWarmUp = 0.15f;
  const float done = (static_cast<float>(step) + 0.5f) / static_cast<float>(steps);
  return kPeak * std::min(done / kWarmUp, (1 - done) / (1 - kWarmUp));
}

void Train(Runner& runner, const Images& images, const Settings& settings, std::mt19937& random) {
  const int64_t batch = std::min(settings.batch, images.Count());
  // Images that do not fill a batch wait for the next shuffle.
  const int64_t steps_per_epoch = images.Count() / batch;
  const int64_t steps = settings.epochs * steps_per_epoch;
  std::vector<int64_t> order = AllIndices(images);
  AdamW adam(runner.parameters(), batch);
  Progress progress(settings.epochs, steps_per_epoch, batch);
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t first = step % steps_per_epoch * batch;
    if (first == 0) std::shuffle(order.begin(), order.end(), random);
    Batch examples = Gather(images, &order[first], batch);
    const Arrays results = runner.GradientsAndLoss(examples);
    const double loss = ValuesOf(results.back())[0] / static_cast<double>(batch);
    if (!std::isfinite(loss)) {
      throw std::runtime_error("the loss is not finite at step " + std::to_string(step + 1));
    }
    adam.Step(results, LearningRate(step, steps));
    progress.Step(loss);
  }
  std::printf("Trained in %.1f s, at %.0f images/s\n", progress.Seconds(),
              progress.ImagesPerSecond());
}

double Accuracy(Runner& runner, const Images& images, int64_t batch_size) {
  const std::vector<int64_t> order = AllIndices(images);
  double right = 0;
  for (int64_t first = 0; first < images.Count(); first += batch_size) {
    const Batch batch = Gather(images, &order[first], std::min(batch_size, images.Count() - first));
    const NDArray output = runner.Scores(batch);
    const std::vector<float> scores = ValuesOf(output);
    const float* row = scores.data();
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
  Runner runner(MakeNetwork(images.height, images.width, dataset.classes, random));
  size_t parameters = 0;
  for (const NDArray& parameter : runner.parameters()) parameters += parameter.shape().Size();
  std::printf("Training %zu parameters on %zu images of %d classes (%s, threads: %d)\n", parameters,
              images.labels.size(), dataset.classes, IsaName(dnnl_ops::GetIsa()),
              dnnl_ops::GetNumThreads());
  std::fflush(stdout);

  Train(runner, images, settings, random);
  const double accuracy = Accuracy(runner, dataset.test, settings.batch);
  std::printf("Kernels:\n");
  for (const std::string& name : runner.kernels()) std::printf("  %s\n", name.c_str());
  std::printf("Test accuracy: %.2f%% of %zu images\n", 100 * accuracy, dataset.test.labels.size());
  return accuracy;
}

}  // namespace train
