// What the library keeps between calls: packed weights, primitives and generated code.
#include <algorithm>

#include "dnnl_ops/ops/movement.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/operand.h"

namespace dnnl_ops::test {
namespace {

Values Doubled(Values values) {
  for (double& value : values) value *= 2;
  return values;
}

// What a copy of the weights gives, which nothing can have been kept for.
Values InferAfresh(Layer layer) {
  layer.inputs[1] = layer.inputs[1].Reorder(Layout::Plain(layer.inputs[1].shape()));
  return layer.Infer();
}

void DoubleInMemory(float* values, size_t count) {
  std::transform(values, values + count, values, [](float value) { return 2 * value; });
}

// Every way to change an array that the library can see.
const std::vector<void (*)(const NDArray&)> kWrites = {
    [](const NDArray& w) {
      const std::vector<float> twos(w.shape().Size(), 2);
      w.SyncCopyFromCPU(twos.data(), twos.size());
    },
    [](const NDArray& w) { DoubleInMemory(w.Write().data<float>(), w.shape().Size()); },
    [](const NDArray& w) { w.Slice(0, 1).Write().data<float>()[0] = -50; },
    [](const NDArray& w) { DNNLCopy({}, {}, w, kAddTo, w); },
    [](const NDArray& w) { DNNLCopy({}, {}, w.At(0), kAddTo, w.At(1)); },
    [](const NDArray& w) { DNNLSum(*w.GetDNNLData(), *w.GetDNNLData(), *w.GetDNNLData()); },
    [](const NDArray& w) { w.CopyFrom(*ToArray(Random(2).Normal(w.shape())).GetDNNLData()); },
    [](const NDArray& w) { Invoke(MakeAttrs("LeakyReLU"), {}, {w}, {kWriteInplace}, {w}); },
    [](const NDArray& w) { DoubleInMemory(w.data().dptr<float>(), w.shape().Size()); }};

SUITE_ON_EACH_PATH(PackedWeights);

TEST_P(PackedWeights, OnesThenTwos) {
  const NodeAttrs attrs = MakeAttrs("FullyConnected", {{"num_hidden", "1"}, {"no_bias", "True"}});
  const Arrays inputs = {ToArray({{1, 4}, 1.0}), ToArray({{1, 4}, 1.0})};
  EXPECT_EQ(ValuesOf(Invoke(attrs, {}, inputs)[0]), Values{4});
  std::fill_n(inputs[1].At(0).Write().data<float>(), 4, 2.0f);
  EXPECT_EQ(ValuesOf(Invoke(attrs, {}, inputs)[0]), Values{8});
}

TEST_P(PackedWeights, FollowEveryWrite) {
  for (const Layer& layer : WeightedLayers()) {
    Values before = layer.Infer();
    for (size_t i = 0; i < kWrites.size(); ++i) {
      kWrites[i](layer.inputs[1]);
      const Values after = layer.Infer();
      EXPECT_FALSE(after == before) << layer.name << ", write " << i;
      // The last write leaves the weights unwatched, which may choose another kernel.
      if (i + 1 < kWrites.size()) {
        EXPECT_EQ(BitMismatch(after, InferAfresh(layer)), "") << layer.name << ", write " << i;
      }
      before = after;
    }
  }
}

// Doubling is exact, so the results double exactly once the bias is gone.
TEST_P(PackedWeights, FollowWritesThatTheLibraryCannotSee) {
  for (Layer& layer : WeightedLayers()) {
    SCOPED_TRACE(layer.name);
    if (layer.inputs.size() == 3) layer.inputs[2] = NDArray(layer.inputs[2].shape());
    NDArray& weight = layer.inputs[1];
    const auto expect_to_follow = [&](float* pointer, const char* how) {
      const Values before = layer.Infer();
      DoubleInMemory(pointer, weight.shape().Size());
      EXPECT_EQ(BitMismatch(layer.Infer(), Doubled(before)), "") << how;
    };
    layer.Infer();
    expect_to_follow(weight.Write().data<float>(), "while a WriteAccess lives");
    expect_to_follow(weight.data().dptr<float>(), "after data()");
    weight.MarkConstant();
    layer.Infer();
    expect_to_follow(static_cast<float*>(weight.GetDNNLData()->data()),
                     "after a new pointer revokes MarkConstant()");

    const NDArray owner = weight;
    const TBlob blob = owner.data();
    weight = NDArray(blob, 0);
    expect_to_follow(blob.dptr<float>(), "when wrapped");

    weight.MarkConstant();
    const Values before = layer.Infer();
    weight = NDArray();
    DoubleInMemory(blob.dptr<float>(), blob.Size());
    weight = NDArray(blob, 0);
    weight.MarkConstant();
    EXPECT_EQ(BitMismatch(layer.Infer(), Doubled(before)), "")
        << "when a new array has the old address";
  }
}

TEST_P(PackedWeights, AreKeptApartByViewOperatorAndPath) {
  const Tensor both = Random(3).Normal({2, 32, 32, 3, 3});
  const NDArray parent = ToArray(both);
  const Arrays views = {parent.At(0), parent.At(1), parent.At(0).Transpose({1, 0, 2, 3}),
                        parent.At(0).Transpose({0, 1, 3, 2})};
  for (const Isa isa : {GetIsa(), Isa::kPortable}) {
    SetMaxIsa(isa);
    for (const char* op : {"Convolution", "Deconvolution"}) {
      Layer layer(op, SquareKernel(3, 32), {{1, 32, 12, 12}});
      for (const NDArray& view : views) {
        layer.inputs[1] = view;
        const Values kept = layer.Infer();
        const Expected fresh = SumOfProducts({layer.inputs[0].shape(), InferAfresh(layer)}, 288);
        EXPECT_EQ(Mismatch(kept, fresh, kFloat32, Algorithm::kWinograd), "") << op;
      }
    }
  }
}

// Calls that differ from a neighbour in one thing only.
std::vector<Layer> NearlyEqualLayers() {
  const TShape image = {2, 16, 8, 8};
  std::vector<Layer> layers = {
      {"Activation", {{"act_type", "relu"}}, {image}},
      {"Activation", {{"act_type", "tanh"}}, {image}},
      {"LeakyReLU", {{"slope", "0.1"}}, {image}},
      {"LeakyReLU", {{"slope", "0.2"}}, {image}},
      {"softmax", {{"axis", "2"}}, {image}},
      {"softmax", {{"axis", "3"}}, {image}},
      {"softmax", {{"axis", "3"}, {"temperature", "2"}}, {image}},
      {"log_softmax", {{"axis", "3"}}, {image}},
      {"LayerNorm", {{"eps", "1e-5"}}, {image}},
      {"LayerNorm", {{"eps", "1"}}, {image}},
      {"batch_dot", {}, {image, image}},
      {"batch_dot", {{"transpose_a", "True"}}, {image, image}},
      {"batch_dot", {{"transpose_b", "True"}}, {image, image}},
      {"transpose", {{"axes", "(0,1,3,2)"}}, {image}},
      {"transpose", {{"axes", "(0,2,3,1)"}}, {image}},
      {"Convolution", SquareKernel(3, 16), {image}},
      {"Convolution", SquareKernel(3, 16, {{"no_bias", "True"}}), {image}},
      {"Convolution", SquareKernel(3, 16, {{"pad", "(2,2)"}, {"dilate", "(2,2)"}}), {image}},
      {"Deconvolution", SquareKernel(3, 16), {image}}};
  for (size_t i = 0, count = layers.size(); i < count; ++i) {
    Layer plain = layers[i];
    plain.inputs[0] = plain.inputs[0].Reorder2Default();
    Layer wide = layers[i];
    for (NDArray& input : wide.inputs) input = input.AsType(kFloat64);
    layers.insert(layers.end(), {plain, wide});
  }
  return layers;
}

SUITE_ON_EACH_PATH(Cache);

TEST_P(Cache, AnyOrderGivesWhatAColdCacheGives) {
  const std::vector<Layer> layers = NearlyEqualLayers();
  std::vector<Values> cold;
  for (const Layer& layer : layers) {
    ClearCache();
    cold.push_back(layer.Infer());
  }
  Random random(CaseSeed(0));
  for (int call = 0; call < 200; ++call) {
    const size_t i = random.Bits() % layers.size();
    ASSERT_EQ(BitMismatch(layers[i].Infer(), cold[i]), "") << layers[i].name;
  }
}

TEST_P(Cache, OneConvolutionThenReluThenTanh) {
  const Arrays y = Invoke(MakeAttrs("Convolution", SquareKernel(1, 1, {{"no_bias", "True"}})), {},
                          {ToArray({{1, 1, 1, 1}, 1.0}), ToArray({{1, 1, 1, 1}, -1.0})});
  EXPECT_EQ(ValuesOf(Invoke(MakeAttrs("Activation", {{"act_type", "relu"}}), {}, y)[0]), Values{0});
  EXPECT_NEAR(ValuesOf(Invoke(MakeAttrs("Activation", {{"act_type", "tanh"}}), {}, y)[0])[0],
              -0.76159, 1e-5);
}

TEST_P(Cache, CountsHitsAndMissesAndWorksWithNoRoom) {
  const Layer layer("Convolution", SquareKernel(3, 8), {{1, 8, 6, 6}});
  ClearCache();
  EXPECT_EQ(GetCacheStats().entries + GetCacheStats().bytes + GetCacheStats().hits, 0u);
  const Values first = layer.Infer();
  const CacheStats cold = GetCacheStats();
  EXPECT_GT(cold.misses, 0u);
  EXPECT_EQ(cold.entries, cold.misses);
  layer.Infer();
  EXPECT_EQ(GetCacheStats().misses, cold.misses);
  EXPECT_GT(GetCacheStats().hits, cold.hits);

  SetCacheCapacity(0);
  EXPECT_EQ(BitMismatch(layer.Infer(), first), "");
  EXPECT_EQ(GetCacheStats().bytes, 0u);
  EXPECT_EQ(GetCacheStats().evictions, cold.entries);
}

// A new batch size may end in a tile of a new height, so sizes 1 to 16 come first. So does the
// largest, since depthwise layers have a second form for data that outgrows the caches.
TEST_P(Cache, NewBatchSizesGenerateNoCode) {
  const std::vector<Layer> layers = WeightedLayers(29);
  const auto run = [&](dim_t batch) {
    for (const Layer& layer : layers) {
      Arrays inputs = layer.inputs;
      inputs[0] = inputs[0].Slice(0, batch);
      Invoke(layer.attrs, {}, inputs);
    }
  };
  for (dim_t batch = 1; batch <= 16; ++batch) run(batch);
  run(29);
  const size_t code_bytes = GetCacheStats().code_bytes;
  for (const dim_t batch : {17, 22, 28}) run(batch);
  EXPECT_EQ(GetCacheStats().code_bytes, code_bytes);
  EXPECT_TRUE(code_bytes > 0 || !IsJitEnabled());
}

// The height shapes no plan in a way that the width does not, so two rows stand for 320.
TEST(CacheGrowth, LevelsOffOverAThousandWidths) {
  const SettingsGuard guard;
  constexpr size_t kBudget = 100'000;
  SetCacheCapacity(kBudget);
  ClearCache();
  const NodeAttrs attrs = MakeAttrs("Convolution", SquareKernel(3, 8));
  const NDArray pixels(TShape{3 * 2 * 7680});
  const NDArray weight(TShape{8, 3, 3, 3});
  const NDArray bias(TShape{8});
  size_t code_halfway = 0;
  for (dim_t step = 0; step < 1000; ++step) {
    const dim_t width = 200 + step * 617 % 7481;
    Invoke(attrs, {}, {pixels.Slice(0, 6 * width).Reshape({1, 3, 2, width}), weight, bias});
    ASSERT_LE(GetCacheStats().bytes, kBudget);
    if (step == 500) code_halfway = GetCacheStats().code_bytes;
  }
  EXPECT_GT(GetCacheStats().evictions, 500u);
  EXPECT_EQ(GetCacheStats().code_bytes, code_halfway);
}

}  // namespace
}  // namespace dnnl_ops::test
