#include <algorithm>
#include <thread>

#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/decoder.h"

namespace dnnl_ops::test {
namespace {

Values RandomWords(Random& random, dim_t count) {
  Values words(count);
  for (double& word : words) word = static_cast<double>(random.Int(0, Decoder::kWords - 1));
  return words;
}

Values Part(const Values& all, dim_t begin, dim_t end) {
  return {all.begin() + begin, all.begin() + end};
}

Values Feed(Stream& stream, const Values& words) {
  return ValuesOf(stream.Run(DecoderInputs(words, stream.length()))[0]);
}

// Without a stream, and with the caches as outputs.
Arrays RunWhole(const CompiledGraph& model, const Values& words) {
  Arrays inputs = DecoderInputs(words, 0);
  TShape empty = model.inputs().back().shape;
  empty[2] = 0;
  inputs.resize(model.inputs().size(), NDArray(empty));
  return model.Run(inputs);
}

// Feeds the words in random cuts, with detours that it takes back. Returns the first fault.
std::string FeedInCuts(const CompiledGraph& model, const Values& words, const Values& logits,
                       Random& random, bool changes_threads) {
  Stream stream(model);
  const auto length = static_cast<dim_t>(words.size());
  for (dim_t begin = 0; begin < length; begin = stream.length()) {
    if (changes_threads) SetNumThreads(static_cast<int>(random.Int(1, 5)));
    if (random.OneIn(5)) {
      Feed(stream, RandomWords(random, random.Int(1, 9)));
      stream.Truncate(std::max<dim_t>(0, begin - random.Int(0, 3)));
      continue;
    }
    const dim_t end = std::min(length, begin + random.Pick({1, 1, 1, 2, 3, 4, 7, 20, 70}));
    const std::string fault =
        BitMismatch(Feed(stream, Part(words, begin, end)),
                    Part(logits, begin * Decoder::kWords, end * Decoder::kWords));
    if (!fault.empty()) return Text("tokens ", begin, " to ", end, ": ", fault);
  }
  return "";
}

Decoder RandomForm(Random& random, int number) {
  const dim_t key_heads = random.Int(1, 3);
  return {number % 2 == 0, number / 2 % 2 == 0, key_heads * random.Int(1, 3), key_heads,
          random.Pick({6, 16, 32})};
}

SUITE_ON_EACH_PATH(Generation);

TEST_P(Generation, LogitsHaveTheSameBitsInAnyCuts) {
  for (const int number : CaseNumbers(8)) {
    Random random(CaseSeed(number));
    const Graph graph = RandomForm(random, number).Build(random.Bits());
    const Values words = RandomWords(random, random.Int(130, 300));
    const Values logits = ValuesOf(RunWhole(CompiledGraph(graph), words).back());
    // Compiled anew, so that it meets its shapes in another order.
    ASSERT_EQ(FeedInCuts(CompiledGraph(graph), words, logits, random, true), "")
        << RerunCommand(number);
  }
}

TEST(Streams, ShareAModelAmongThreads) {
  for (const int number : CaseNumbers(4)) {
    Random random(CaseSeed(number));
    const Graph graph = RandomForm(random, number).Build(random.Bits());
    const CompiledGraph shared(graph);
    const CompiledGraph alone(graph);
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; ++i) {
      const Values words = RandomWords(random, 140);
      threads.emplace_back([&, words, logits = ValuesOf(RunWhole(alone, words).back()),
                            own = Random(random.Bits())]() mutable {
        EXPECT_EQ(FeedInCuts(shared, words, logits, own, false), "") << RerunCommand(number);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
}

TEST(Streams, AgreeInBothFormsAndWithoutThePasses) {
  Random random(1);
  const Values words = RandomWords(random, 30);
  const NDArray expected = RunWhole(CompiledGraph(Decoder{false}.Build(1)), words).back();
  for (const bool is_grouped : {false, true}) {
    Stream stream(CompiledGraph(Decoder{is_grouped}.Build(1), {false, std::nullopt, false}));
    Values logits = Feed(stream, Part(words, 0, 25));
    stream.Truncate(20);
    logits.resize(20 * Decoder::kWords);
    for (const double logit : Feed(stream, Part(words, 20, 30))) logits.push_back(logit);
    EXPECT_EQ(
        Mismatch(logits, SumOfProducts({expected.shape(), ValuesOf(expected)}, 128), kFloat32), "");
  }
}

TEST(Streams, CopyNoCache) {
  for (const bool is_grouped : {false, true}) {
    Stream stream{CompiledGraph(Decoder{is_grouped}.Build(1))};
    Feed(stream, Values(100, 1));
    RunReport report;
    stream.Run(DecoderInputs({2}, 100), &report);
    for (const RunReport::Step& step : report.steps) {
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        const Layout& written = step.outputs[i].layout;
        if (step.op == "GroupQueryAttention" && i > 0) {
          EXPECT_EQ(written, step.inputs[i + 2].layout);
        } else {
          EXPECT_LE(written.Size(), 256U) << step.op;
        }
      }
    }
  }
}

TEST(Streams, KeepTheirStateThroughErrors) {
  Random random(2);
  const Values words = RandomWords(random, 12);
  for (const bool is_grouped : {false, true}) {
    // The last node of a run can fail too, when every cache has grown.
    Graph graph = Decoder{is_grouped}.Build(1);
    const Graph::Value index = graph.AddInput("index", {1}, kInt64);
    const Graph::Value late = graph.AddNode(MakeAttrs("take", {{"mode", "raise"}}),
                                            {graph.AddConstant(NDArray(TShape{3})), index})[0];
    graph.AddOutput("late", late);
    Stream stream{CompiledGraph(graph)};
    const auto run = [&](const Values& own, dim_t cached, double taken = 0) {
      Arrays inputs = DecoderInputs(own, cached);
      inputs.push_back(ToArray({{1}, taken}, kInt64));
      return ValuesOf(stream.Run(inputs)[0]);
    };
    const Values logits = run(words, 0);
    stream.Reset();
    EXPECT_ERROR(run({1}, 0, 3), "3");
    run(Part(words, 0, 8), 0);
    EXPECT_ERROR(run({1, 2}, 8, 3), "3");
    EXPECT_ERROR(run(Values(200, 1), 8, 3), "3");
    EXPECT_ERROR(run({99}, 8), "99");
    EXPECT_ERROR(run(Values(Decoder::kPositions, 1), 8), "400");
    if (is_grouped) {
      EXPECT_ERROR(run({1}, 9), "total length 10", "cache of 8");
    }
    EXPECT_ERROR(stream.Run({}), "4 inputs");
    EXPECT_ERROR(stream.Truncate(9), "8 positions", "9");
    EXPECT_ERROR(stream.Truncate(-1), "-1");
    stream.Truncate(8);
    ASSERT_EQ(stream.length(), 8);
    EXPECT_EQ(BitMismatch(run(Part(words, 8, 12), 8),
                          Part(logits, 8 * Decoder::kWords, 12 * Decoder::kWords)),
              "");
  }
}

TEST(Streams, StartFromGivenCachesAndLeaveThemAlone) {
  Random random(3);
  const Values words = RandomWords(random, 12);
  for (const bool is_grouped : {false, true}) {
    const CompiledGraph model(Decoder{is_grouped}.Build(1));
    const Values logits = ValuesOf(RunWhole(model, words).back());
    const Arrays prefix = RunWhole(model, Part(words, 0, 8));
    Arrays inputs = DecoderInputs(Part(words, 8, 10), 8);
    inputs.insert(inputs.end(), prefix.begin(), prefix.end() - 1);
    std::map<std::string, NDArray> named;
    for (size_t i = 0; i < inputs.size(); ++i) named[model.inputs()[i].name] = inputs[i];
    const Values before = ValuesOf(prefix[0]);
    Stream stream(model);
    stream.RunNamed(named);
    EXPECT_EQ(ValuesOf(prefix[0]), before);
    prefix[0].CopyFrom(*NDArray(prefix[0].shape()).GetDNNLData());
    stream.Truncate(5);
    EXPECT_EQ(BitMismatch(Feed(stream, Part(words, 5, 12)),
                          Part(logits, 5 * Decoder::kWords, 12 * Decoder::kWords)),
              "");
  }
}

// Only one of two nodes can append in place, and no result may be the stream's own memory.
TEST(Streams, ServeEveryReaderOfACache) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x", {2, 1}, kFloat32);
  const Graph::Value seen = graph.AddInput("seen", {2, -1}, kFloat32);
  const Graph::Value sum = graph.AddInput("sum", {-1, 1}, kFloat32);
  const auto append = [&](Graph::Value more) {
    return graph.AddNode(MakeAttrs("Concat", {{"num_args", "2"}}), {seen, more})[0];
  };
  const Graph::Value negated = append(graph.AddNode(MakeAttrs("negative"), {x})[0]);
  const Graph::Value longer = append(x);
  const Graph::Value total = graph.AddNode(MakeAttrs("broadcast_add"), {sum, x})[0];
  for (const auto& [name, value] : {std::pair("negated", negated),
                                    {"longer", longer},
                                    {"total", total},
                                    {"old", seen},
                                    {"a", negated},
                                    {"b", longer},
                                    {"c", total}})
    graph.AddOutput(name, value);
  const CompiledGraph model(graph);
  for (const double sign : {-1, 1}) {
    Stream stream(model, {{sign < 0 ? "a" : "b", "seen"}, {"c", "sum"}});
    std::vector<Arrays> all;
    for (const double step : {1, 2, 3})
      all.push_back(stream.Run({ToArray({{2, 1}, {step, 10 * step}})}));
    EXPECT_EQ(ValuesOf(all[1][0]), (Values{sign, -2, 10 * sign, -20}));
    EXPECT_EQ(ValuesOf(all[2][1]), (Values{sign, 2 * sign, 3, 10 * sign, 20 * sign, 30}));
    EXPECT_EQ(ValuesOf(all[2][2]), (Values{6, 60}));
    EXPECT_EQ(ValuesOf(all[1][3]), (Values{sign, 10 * sign}));
    EXPECT_EQ(stream.length(), 3);
  }
  EXPECT_ERROR(Stream{model}, "must be told", "'seen'", "'longer'");
  EXPECT_ERROR(Stream(model, {{"d", "seen"}}), "no output 'd'");
  EXPECT_ERROR(Stream(model, {{"a", "y"}}), "no input 'y'");
  EXPECT_ERROR(Stream(model, {{"a", "seen"}, {"b", "seen"}}), "two outputs", "'seen'");
}

}  // namespace
}  // namespace dnnl_ops::test
