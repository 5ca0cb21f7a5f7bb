// Prints resident memory over 10,000 distinct shapes, and fails unless it levels off.
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <set>

#include "harness/layers.h"
#include "networks/builder.h"
#include "stress/problem.h"

namespace dnnl_ops::test {
namespace {

constexpr int kShapes = 10'000;

double MiB(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// Without the pages of the program and the library, which are files.
double ResidentMiB() {
  size_t total = 0;
  size_t resident = 0;
  size_t of_files = 0;
  std::ifstream("/proc/self/statm") >> total >> resident >> of_files;
  return MiB((resident - of_files) * sysconf(_SC_PAGESIZE));
}

CompiledGraph ResidualBlock() {
  Builder b;
  const Symbol x = {b.graph.AddInput("x"), {1, 32, 8, 8}};
  const auto layer = [&](const Symbol& input) {
    return b.Add("BatchNorm", {b.Add("Convolution", {input}, SquareKernel(3, 32))});
  };
  b.Output(b.Add("Pooling", {b.Add("elemwise_add", {layer(b.Add("relu", {layer(x)})), x})},
                 {{"global_pool", "True"}}));
  return CompiledGraph(b.graph);
}

bool LevelsOff() {
  std::vector<Layer> layers;
  for (const Layer& layer : WeightedLayers(1)) {
    if (layer.op != "FullyConnected") layers.push_back(layer);
  }
  layers.insert(layers.end(), {{"Pooling", {{"kernel", "(3,3)"}}, {{1, 32, 8, 8}}},
                               {"Resize", {{"scales", "(1.5,1.5)"}}, {{1, 8, 8, 8}}},
                               {"FullyConnected", {{"num_hidden", "24"}}, {{1, 32, 1, 1}}},
                               {"softmax", {}, {{1, 8, 8, 8}}}});
  const CompiledGraph graph = ResidualBlock();
  const double start = ResidentMiB();
  std::printf("%d threads. MiB above the %.1f at the start:\nshapes  resident  primitives  code\n",
              GetNumThreads(), start);

  Dice dice(1);
  std::set<dim_t> seen;
  double halfway = 0;
  while (seen.size() < kShapes) {
    const dim_t batch = 1 + dice.Below(3);
    const dim_t height = 4 + dice.Below(64);
    const dim_t width = 4 + dice.Below(64);
    if (!seen.insert((batch * 100 + height) * 100 + width).second) continue;
    for (int i = 0; i < 2; ++i) {
      Layer layer = layers[dice.Below(layers.size())];
      const dim_t channels = layer.inputs[0].shape()[1];
      layer.inputs[0] = NDArray(Layout::ChannelsLast(layer.op == "FullyConnected"
                                                         ? TShape{batch * height * width, channels}
                                                         : TShape{batch, channels, height, width}));
      Invoke(layer.attrs, {}, layer.inputs);
      if (layer.inputs.size() > 1 && i == 0)
        Invoke(layer.BackwardAttrs(), {}, layer.BackwardInputs());
    }
    graph.Run({NDArray(TShape{batch, 32, height, width})});
    if (seen.size() % 1000 != 0) continue;
    if (seen.size() == kShapes / 2) halfway = ResidentMiB();
    const CacheStats cache = GetCacheStats();
    std::printf("%6zu %9.1f %11.1f %5.1f\n", seen.size(), ResidentMiB() - start, MiB(cache.bytes),
                MiB(cache.code_bytes));
  }
  return ResidentMiB() < 1.1 * halfway;
}

}  // namespace
}  // namespace dnnl_ops::test

int main() { return dnnl_ops::test::LevelsOff() ? 0 : 1; }
