// Random numbers that follow from the seed of a call or a run.
#include <atomic>
#include <thread>

#include "dnnl_ops/stream.h"
#include "harness/harness.h"

namespace dnnl_ops::test {
namespace {

Values Drawn(const NodeAttrs& attrs, const Arrays& inputs, std::optional<uint64_t> seed,
             int threads = 1) {
  return ValuesOf(Invoke(attrs, {false, true, std::nullopt, {threads}, seed}, inputs)[0]);
}

// Draws from the process's sequence for as long as it lives.
class Rival {
 public:
  Rival() = default;
  Rival(const Rival&) = delete;
  Rival& operator=(const Rival&) = delete;
  ~Rival() {
    stops_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stops_{false};
  std::thread thread_{[this] {
    const NodeAttrs uniform = MakeAttrs("_random_uniform", {{"shape", "4"}});
    for (; !stops_; std::this_thread::yield()) Invoke(uniform, {}, {});
  }};
};

TEST(Seeds, RepeatEachRandomOperatorBesideOtherThreads) {
  const NDArray x = ToArray({{50, 40, 16}, -1});
  const NodeAttrs rnn = MakeAttrs(
      "RNN", {{"mode", "rnn_tanh"}, {"state_size", "4"}, {"num_layers", "2"}, {"p", "0.5"}});
  std::vector<TShape> shapes = {x.shape(), TShape::Unknown(), TShape::Unknown()};
  InferShape(rnn, &shapes);
  const std::vector<std::pair<NodeAttrs, Arrays>> calls = {
      {MakeAttrs("Dropout"), {x}},
      {MakeAttrs("LeakyReLU", {{"act_type", "rrelu"}}), {x}},
      {MakeAttrs("_random_normal_like"), {x}},
      {MakeAttrs("_sample_multinomial"), {ToArray({{100, 4}, 0.25})}},
      {rnn, {x, ToArray(Random(1).Normal(shapes[1], 0.1)), NDArray(shapes[2])}}};
  const Rival rival;
  for (const auto& [attrs, inputs] : calls) {
    const Values first = Drawn(attrs, inputs, 7);
    EXPECT_EQ(Drawn(attrs, inputs, 7, 3), first);
    EXPECT_NE(Drawn(attrs, inputs, 8), first);
  }
}

TEST(Seeds, LeaveTheSequenceAloneAndYieldToAnAttribute) {
  const NodeAttrs uniform = MakeAttrs("_random_uniform", {{"shape", "8"}});
  SetRandomSeed(1);
  const Values first = Drawn(uniform, {}, std::nullopt);
  SetRandomSeed(1);
  Drawn(uniform, {}, 5);
  EXPECT_EQ(Drawn(uniform, {}, std::nullopt), first);
  const NodeAttrs fixed = MakeAttrs("_random_uniform", {{"shape", "8"}, {"seed", "3"}});
  EXPECT_EQ(Drawn(fixed, {}, 5), Drawn(fixed, {}, 6));
}

TEST(Seeds, RepeatARunAndAStream) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x", {64}, kFloat32);
  for (const char* name : {"a", "b"})
    graph.AddOutput(name, graph.AddNode(MakeAttrs("_random_uniform_like"), {x})[0]);
  const CompiledGraph unseeded(graph);
  const CompiledGraph seeded = unseeded.WithSeed(7);
  const NDArray input({64});
  const Rival rival;
  const Arrays first = seeded.Run({input});
  const Values a = ValuesOf(first[0]);
  EXPECT_NE(ValuesOf(first[1]), a);
  EXPECT_EQ(ValuesOf(seeded.RunNamed({{"x", input}})[1]), ValuesOf(first[1]));
  EXPECT_EQ(ValuesOf(seeded.RunInto({input}, {NDArray({64}), NDArray()})[0]), a);
  EXPECT_EQ(ValuesOf(seeded.Select({"a"}).Run({input})[0]), a);
  EXPECT_EQ(ValuesOf(seeded.Select({"b"}).Run({input})[0]), ValuesOf(first[1]));
  EXPECT_NE(ValuesOf(unseeded.WithSeed(8).Run({input})[0]), a);
  EXPECT_NE(ValuesOf(unseeded.Run({input})[0]), ValuesOf(unseeded.Run({input})[0]));

  Stream stream(seeded, {{"b", "x"}});
  EXPECT_EQ(ValuesOf(stream.Run({})[0]), a);
  const Values second = ValuesOf(stream.Run({})[0]);
  EXPECT_NE(second, a);
  stream.Reset();
  EXPECT_EQ(ValuesOf(stream.Run({})[0]), a);
  EXPECT_EQ(ValuesOf(stream.Run({})[0]), second);
}

}  // namespace
}  // namespace dnnl_ops::test
