// The originals of packed and folded weights leave memory for files, and can still be read.
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>

#include "dnnl_ops/io.h"
#include "dnnl_ops/registry.h"
#include "harness/process.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

constexpr dim_t kSide = 128;

bool IsInMemory(const char* folder) {
  struct statfs disk {};
  return statfs(folder, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
}

// A square whose row r is all r + first.
Tensor Rows(dim_t side, double first) {
  Tensor rows({side, side}, 0.0);
  for (dim_t at = 0; at < side * side; ++at) rows.values[at] = static_cast<int>(at / side) + first;
  return rows;
}
double SumOfRows(dim_t side, double first) { return side * (first + (side - 1) / 2.0); }

std::vector<NDArray> RunOnOnes(const CompiledGraph& graph, const TShape& shape) {
  return graph.Run({ToArray({shape, 1.0})});
}

Graph Product() {
  return ParseOnnx(Model(Input("x", {-1, kSide}) + Floats("w", Rows(kSide, 1)) +
                         Node("MatMul", {"x", "w"}, {"y"}) + Output("y")));
}

void ExpectProduct(const CompiledGraph& graph, dim_t rows) {
  EXPECT_EQ(ValuesOf(RunOnOnes(graph, {rows, kSide})[0]),
            Values(rows * kSide, SumOfRows(kSide, 1)));
}

class Swap : public testing::Test {
 protected:
  void SetUp() override {
    constexpr std::uintmax_t kRoom = std::uintmax_t{2} << 30;
    if (IsInMemory(path_.c_str()) || std::filesystem::space(path_).available < kRoom)
      GTEST_SKIP() << "the tests' folder is not on a disk with room";
    setenv("DNNL_OPS_SWAP_DIR", path_.c_str(), 1);
  }
  void TearDown() override {
    unsetenv("DNNL_OPS_SWAP_DIR");
    EXPECT_EQ(SwappedArrays(), 0);
  }

  static int SwappedArrays() {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);)
      count += line.find("/dnnl_ops-") != line.npos && line.find("(deleted)") != line.npos ? 1 : 0;
    return count;
  }

  // Of those, what is in memory.
  static int ResidentKibibytes() {
    std::ifstream maps("/proc/self/smaps");
    int total = 0;
    bool is_swapped = false;
    for (std::string line; std::getline(maps, line);) {
      is_swapped = is_swapped || line.find("/dnnl_ops-") != line.npos;
      if (line.rfind("Rss:", 0) == 0 && std::exchange(is_swapped, false))
        total += std::stoi(line.substr(4));
    }
    return total;
  }

  const Folder folder_;
  const std::string path_ = folder_.Path("");
};

TEST_F(Swap, APackedWeightLeavesMemoryAndServesOtherGraphs) {
  const Graph graph = Product();
  const CompiledGraph compiled(graph);
  EXPECT_EQ(SwappedArrays(), 0);
  for (const dim_t rows : {9, 1, 40}) ExpectProduct(compiled, rows);
  EXPECT_EQ(SwappedArrays(), 1);
  EXPECT_EQ(folder_.CountFiles(), 0);
  CompileOptions unpacked;
  unpacked.is_train = true;
  ExpectProduct(CompiledGraph(graph, unpacked), 3);
  ExpectInForkedChild([&] { ExpectProduct(CompiledGraph(graph, unpacked), 3); });
}

TEST_F(Swap, SoDoJoinedAndTiedWeights) {
  const CompiledGraph graph(ParseOnnx(
      Model(Input("x", {-1, kSide}) + Floats("a", Rows(kSide, 1)) + Floats("b", Rows(kSide, 2)) +
            Node("MatMul", {"x", "a"}, {"p"}) + Node("MatMul", {"x", "b"}, {"q"}) +
            Node("Add", {"p", "q"}, {"sum"}) + Node("Cast", {"x"}, {"ids"}, Int("to", 7)) +
            Node("Gather", {"b", "ids"}, {"rows"}) + Output("sum") + Output("rows"))));
  for (const dim_t rows : {2, 1}) {
    const std::vector<NDArray> results = RunOnOnes(graph, {rows, kSide});
    EXPECT_EQ(ValuesOf(results[0]), Values(rows * kSide, 2 * SumOfRows(kSide, 1.5)));
    EXPECT_EQ(ValuesOf(results[1]), Values(rows * kSide * kSide, 3));
  }
  EXPECT_EQ(SwappedArrays(), 2);
}

TEST_F(Swap, SoDoesATableOfEmbeddingsWhichStaysOutIfItIsTied) {
  constexpr dim_t kLarge = 512;
  for (const bool is_tied : {false, true}) {
    Graph graph;
    const auto table = graph.AddConstant(ToArray(Rows(kLarge, 0)), "table");
    auto y = graph.AddNode(MakeAttrs("Embedding", {{"input_dim", "512"}, {"output_dim", "512"}}),
                           {graph.AddInput("ids"), table})[0];
    const NodeAttrs layer = MakeAttrs("FullyConnected", {{"num_hidden", "512"}, {"no_bias", "1"}});
    graph.AddOutput("y", is_tied ? graph.AddNode(layer, {y, table})[0] : y);
    const CompiledGraph compiled(graph);
    for (int run = 0; run < 2; ++run)
      EXPECT_EQ(ValuesOf(RunOnOnes(compiled, {1})[0])[3], is_tied ? 3 * kLarge : 1);
    EXPECT_EQ(SwappedArrays(), 1);
    EXPECT_EQ(ResidentKibibytes() == 0, is_tied);
  }
}

TEST_F(Swap, SoDoesATiedTableThatIsTransposed) {
  constexpr dim_t kLarge = 512;
  const CompiledGraph graph(ParseOnnx(Model(
      Input("x", {-1}) + Floats("w", Rows(kLarge, 0)) + Node("Transpose", {"w"}, {"table"}) +
      Node("Cast", {"x"}, {"ids"}, Int("to", 7)) + Node("Gather", {"table", "ids"}, {"rows"}) +
      Node("MatMul", {"rows", "w"}, {"y"}) + Output("rows") + Output("y"))));
  for (int run = 0; run < 2; ++run) EXPECT_EQ(ValuesOf(RunOnOnes(graph, {1})[0])[3], 3);
  // The original, and the one copy that both nodes read.
  EXPECT_EQ(SwappedArrays(), 2);
  EXPECT_EQ(ResidentKibibytes(), 0);
}

TEST_F(Swap, SoDoBothAFoldedWeightAndItsOriginal) {
  const CompiledGraph graph(
      ParseOnnx(Model(Input("x", {1, kSide, -1, 1}) + Floats("w", {{kSide, kSide, 1, 1}, 1.0}) +
                      Floats("factors", {{kSide, 1, 1}, 2.0}) + Node("Conv", {"x", "w"}, {"p"}) +
                      Node("Mul", {"p", "factors"}, {"y"}) + Output("y"))));
  for (const dim_t rows : {20, 3})
    EXPECT_EQ(ValuesOf(RunOnOnes(graph, {1, kSide, rows, 1})[0]), Values(rows * kSide, 2 * kSide));
  EXPECT_EQ(SwappedArrays(), 2);
}

TEST_F(Swap, ThreadsMayReadAWeightAsItMoves) {
  for (int round = 0; round < 10; ++round) {
    const Graph graph = Product();
    CompileOptions unpacked;
    unpacked.is_train = true;
    std::thread reader([&] {
      const CompiledGraph compiled(graph, unpacked);
      for (int run = 0; run < 10; ++run) ExpectProduct(compiled, 2);
    });
    std::thread packer([&] { ExpectProduct(CompiledGraph(graph), 2); });
    ExpectProduct(CompiledGraph(graph), 2);
    reader.join();
    packer.join();
  }
}

TEST_F(Swap, AnArrayKeepsWhatIsWrittenToItAfterItsGraph) {
  constexpr dim_t kLarge = 512;
  const NDArray weight = ToArray(Rows(kLarge, 0));
  const auto first_result = [&] {
    Graph graph;
    const NodeAttrs layer = MakeAttrs("FullyConnected", {{"num_hidden", "512"}, {"no_bias", "1"}});
    graph.AddOutput(
        "y", graph.AddNode(layer, {graph.AddInput("x"), graph.AddConstant(weight, "w", false)})[0]);
    return ValuesOf(RunOnOnes(CompiledGraph(graph), {1, kLarge})[0])[0];
  };
  EXPECT_EQ(first_result(), 0);
  EXPECT_EQ(SwappedArrays(), 1);
  weight.Write().data<float>()[0] = 5;
  EXPECT_EQ(first_result(), 5);
  weight.data().dptr<float>()[1] = 2;
  EXPECT_EQ(first_result(), 7);
  EXPECT_EQ(Values({5, 2}), ValuesOf(weight.At(0).Slice(0, 2)));
}

TEST_F(Swap, WeightsStayInMemoryWithoutADisk) {
  const auto expect_in_memory = [] {
    const CompiledGraph graph(Product());
    ExpectProduct(graph, 2);
    EXPECT_EQ(SwappedArrays(), 0);
  };
  ExpectInForkedChild([&] {
    const rlimit room = {60000, 60000};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &room), 0);
    expect_in_memory();
  });
  Names folders{folder_.Path("missing"), "/dev/null"};
  if (IsInMemory("/dev/shm")) folders.emplace_back("/dev/shm");
  for (const std::string& folder : folders) {
    setenv("DNNL_OPS_SWAP_DIR", folder.c_str(), 1);
    expect_in_memory();
  }
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
