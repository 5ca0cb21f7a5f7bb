// A user's program for release 1.0, which calls all that is not an operator's own.
#include <dnnl_ops/dnnl_ops.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace {

using namespace dnnl_ops;
using Floats = std::vector<float>;

std::string Stored(const std::string& name) { return RELEASES "/1.0/stored/" + name; }

std::string BytesOf(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

NDArray ArrayOf(const TShape& shape, const Floats& values) {
  NDArray array(shape);
  array.SyncCopyFromCPU(values.data(), values.size());
  return array;
}

Floats ValuesOf(const NDArray& array) {
  Floats values(array.shape().Size());
  array.AsType(kFloat32).SyncCopyToCPU(values.data(), values.size());
  return values;
}

NodeAttrs Dense() {
  return MakeAttrs("FullyConnected", {{"num_hidden", "2"}, {"no_bias", "True"}});
}

TEST(Release1_0, ShapesLayoutsAndTypes) {
  TShape shape(2, 3);
  shape[0] = 1;
  shape.push_back(2);
  EXPECT_TRUE(shape == TShape({1, 3, 2}) && shape == TShape(shape.begin(), shape.end()));
  EXPECT_TRUE(shape.ndim() == 3 && shape.ProdShape(0, 2) == 3 && shape != TShape::Unknown());
  EXPECT_GE(TShape::kMaxRank, 16);

  const Layout last = Layout::ChannelsLast(shape);
  EXPECT_TRUE(last == Layout::Permuted(shape, {0, 2, 1}) && last != Layout::Plain(shape));
  EXPECT_TRUE(last == Layout::Strided(last.shape(), last.strides(), last.block()));
  EXPECT_TRUE(last.IsChannelsLast() && last.IsDense() && !last.IsPlain() && last.Size() == 6);
  EXPECT_EQ(last.Offset({0, 1, 1}), 4);
  EXPECT_EQ(Layout::Blocked(shape, 8).Span(), 16U);
  std::ostringstream text;
  text << shape << last;
  EXPECT_EQ(text.str().rfind("(1,3,2)", 0), 0U);

  EXPECT_STREQ(TypeName(TypeFlagOf<Bfloat16>()), "bfloat16");
  EXPECT_EQ(TypeSize(kFloat16), 2U);
  EXPECT_TRUE(Float16(1).bits == 0x3c00 && Bfloat16(1).bits == 0x3f80);
  EXPECT_EQ(static_cast<float>(Float8E5M2(3)) + static_cast<float>(Float8E4M3(9)), 12);
}

TEST(Release1_0, ArraysAndViews) {
  const NDArray x = ArrayOf({1, 3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(NDArray().is_none() && !x.IsView() && x.dtype() == kFloat32);
  EXPECT_EQ(ValuesOf(x.At(0).Slice(1, 3).Transpose()), (Floats{3, 5, 4, 6}));
  EXPECT_EQ(ValuesOf(x.Reshape({2, -1}).SliceAxis(1, 0, 1)), (Floats{1, 4}));

  const NDArray last = x.Reorder(Layout::ChannelsLast(x.shape()));
  EXPECT_EQ(last.Read().data<float>()[1], 3);
  const uint64_t version = last.version();
  last.Write().data<float>()[1] = 7;
  EXPECT_GT(last.version(), version);
  const ReadAccess access = last.Read();
  EXPECT_TRUE(access.raw() && access.dtype() == kFloat32 && access.layout() == last.layout());

  float memory[] = {1, 2};
  const NDArray wrapped = NDArray::Wrap(memory, TShape{2}, kFloat32, nullptr);
  wrapped.MarkConstant();
  EXPECT_EQ(ValuesOf(wrapped), ValuesOf(NDArray::Wrap(memory, Layout::Plain({2}))));
}

TEST(Release1_0, MXNetMethodsOfArrays) {
  const Layout last = Layout::ChannelsLast({1, 2, 2});
  NDArray x(last.shape(), Context::CPU(), false, kFloat32);
  float memory[] = {1, 2, 3, 4};
  const Memory source(memory, last, kFloat32);
  EXPECT_TRUE(source.data() == memory && source.dtype() == kFloat32 && source.layout() == last);
  x.CopyFrom(source);
  x.DNNLDataReorderAsync(last);
  EXPECT_TRUE(x.IsDNNLData() && x.Reorder2Default().IsDefaultData() && x.GetDNNLData(last));
  DNNLSum(source, *x.GetDNNLData(), *x.GetDNNLData());
  x.Reorder2DefaultAsync();
  x.SelfReorder2Default();
  x.InvalidateDNNLData();

  const TBlob blob = x.data().reshape({4});
  EXPECT_TRUE(blob.ndim() == 1 && blob.size(0) == 4 && blob.Size() == blob.shape_.Size());
  EXPECT_TRUE(blob.dptr<float>() == blob.dptr_ && blob.type_flag_ == kFloat32);
  EXPECT_EQ(ValuesOf(NDArray(blob, 0)), (Floats{2, 6, 4, 8}));
}

TEST(Release1_0, Operators) {
  const NodeAttrs attrs = Dense();
  EXPECT_TRUE(attrs.op && attrs.name.empty() && attrs.dict.at("num_hidden") == "2");
  EXPECT_EQ(std::any_cast<const FullyConnectedParam&>(attrs.parsed).num_hidden, 2);
  const NDArray x = ArrayOf({1, 2}, {1, 2});
  const NDArray w = PackWeights(attrs, ArrayOf({2, 2}, {1, 2, 3, 4}), x.shape());
  OpContext ctx;
  ctx.is_train = ctx.need_grad = false;
  ctx.math_mode = MathMode::kStrict;
  const NDArray y = Invoke(attrs, ctx, {x, w}).at(0);
  Invoke(attrs, ctx, {x, w}, {kAddTo}, {y});
  DNNLFCForward(attrs, ctx, {x, w}, {kAddTo}, {y});
  EXPECT_EQ(ValuesOf(y), (Floats{15, 33}));
  EXPECT_FALSE(LastKernels().empty());
  EXPECT_THROW(Invoke(attrs, ctx, {x}), std::runtime_error);

  std::vector<TShape> shapes = {{5, 3}, TShape::Unknown()};
  EXPECT_EQ(InferShape(attrs, &shapes).at(0), TShape({5, 2}));
  std::vector<int> types = {kFloat16, -1};
  EXPECT_EQ(InferType(attrs, &types).at(0), kFloat16);
  EXPECT_EQ(ListInputs(attrs), (std::vector<std::string>{"data", "weight"}));
  EXPECT_TRUE(ListOutputs(attrs).size() == 1 && CountRequiredInputs(attrs) == 2);
  const OperatorInfo info = DescribeOperator("FullyConnected");
  EXPECT_FALSE(info.description.empty() || info.attributes.at(0).description.empty());
  const std::vector<std::string> names = ListOperators();
  EXPECT_TRUE(std::binary_search(names.begin(), names.end(), info.name));
}

template <typename A, typename B, typename C>
float Product() {
  const A a[] = {A(1), A(2)};
  const B b[] = {B(3), B(4)};
  C c(1);
  gemm(kTranspose, kNoTranspose, 1, 1, 2, 2, a, 2, b, 2, 1, &c, 1);
  return static_cast<float>(c);
}

TEST(Release1_0, Gemm) {
  EXPECT_EQ((Floats{Product<float, float, float>(), Product<double, double, double>(),
                    Product<Bfloat16, Bfloat16, float>(), Product<Bfloat16, Bfloat16, Bfloat16>(),
                    Product<Float16, Float16, float>(), Product<Float16, Float16, Float16>(),
                    Product<int8_t, int8_t, int32_t>(), Product<int8_t, uint8_t, int32_t>(),
                    Product<uint8_t, int8_t, int32_t>(), Product<uint8_t, uint8_t, int32_t>()}),
            Floats(10, 23));
}

TEST(Release1_0, Graphs) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x", {-1, 2}, kFloat32);
  const Graph::Value w = graph.AddConstant(ArrayOf({2, 2}, {1, 2, 3, 4}), "w", true);
  graph.AddOutput("y", graph.AddNode(Dense(), {x, w}).at(0));
  const InputInfo input = graph.inputs().at(0);
  EXPECT_TRUE(input.name == "x" && input.shape[0] == -1 && input.dtype == kFloat32);

  CompileOptions options;
  options.is_train = options.optimize = false;
  options.math_mode = MathMode::kFast;
  const CompiledGraph model(graph, options);
  EXPECT_TRUE(model.output_names() == graph.output_names() && model.inputs().size() == 1);
  RunReport report;
  EXPECT_EQ(ValuesOf(model.RunNamed({{"x", ArrayOf({1, 2}, {1, 2})}}, &report).at(0)),
            (Floats{5, 11}));
  const RunReport::Step step = report.steps.at(0);
  EXPECT_TRUE(step.op == "FullyConnected" && step.attributes.count("num_hidden") == 1);
  EXPECT_FALSE(step.name.empty() || step.is_reorder || step.kernels.empty());
  EXPECT_GE(step.start_seconds + step.seconds, 0);
  const RunReport::Operand weight = step.inputs.at(1);
  EXPECT_TRUE(weight.name == "w" && weight.is_constant && weight.writers.empty());
  EXPECT_TRUE(step.outputs.at(0).layout == report.outputs.at(0).layout && weight.dtype == kFloat32);
  EXPECT_LT(report.arena_bytes, 1U << 20);
}

TEST(Release1_0, StoredFiles) {
  const NDArray x = LoadNpy(Stored("x.npy"));
  EXPECT_EQ(ValuesOf(ParseNpy(BytesOf(Stored("x.npy")))), (Floats{1, 2}));
  const NamedArrays params = ParseParams(BytesOf(Stored("dense-0000.params")));
  for (const Graph& graph :
       {LoadModel(Stored("dense-symbol.json")),
        LoadModel(Stored("dense-symbol.json"), Stored("dense-0000.params")),
        ParseSymbol(BytesOf(Stored("dense-symbol.json")), params), LoadOnnx(Stored("dense.onnx")),
        ParseOnnx(BytesOf(Stored("dense.onnx")))}) {
    EXPECT_EQ(ValuesOf(CompiledGraph(graph).Run({x}).at(0)), (Floats{5, 11}));
  }

  const std::string path = testing::TempDir() + "dnnl_ops-" + std::to_string(getpid());
  SaveParams(path, params);
  EXPECT_EQ(ValuesOf(LoadParams(path).at(0).second), (Floats{1, 2, 3, 4}));
  SaveNpy(path, x);
  EXPECT_EQ(ValuesOf(LoadNpy(path)), (Floats{1, 2}));
  std::remove(path.c_str());
}

TEST(Release1_0, Settings) {
  EXPECT_GE(std::stoi(GetVersion()), 1);
  const Isa isa = GetIsa();
  SetMaxIsa(Isa::kPortable);
  EXPECT_STREQ(IsaName(GetIsa()), "portable");
  EXPECT_TRUE(Isa::kNeon < Isa::kAvx2 && Isa::kAvx2 < Isa::kAvx512);
  SetMaxIsa(isa);
  SetJitEnabled(false);
  SetMathMode(MathMode::kStrict);
  SetNumThreads(3);
  SetRandomSeed(1);
  EXPECT_TRUE(!IsJitEnabled() && GetMathMode() == MathMode::kStrict && GetNumThreads() == 3);

  int tasks = 0;
  const ParallelForHook in_order = [&](int count, const std::function<void(int)>& task) {
    for (int i = 0; i < count; ++i, ++tasks) task(i);
  };
  SetParallelFor(in_order);
  std::string log;
  SetLogSink([&](const std::string& line) { log += line; });
  SetVerbose(1);
  SetCacheCapacity(1 << 20);
  ClearCache();
  Invoke(Dense(), OpContext(), {NDArray(TShape{4096, 256}), NDArray(TShape{2, 256})});
  EXPECT_TRUE(tasks > 1 && GetVerbose() == 1 && !log.empty());
  SetVerbose(0);
  SetLogSink(nullptr);
  SetParallelFor(nullptr);

  const CacheStats stats = GetCacheStats();
  EXPECT_TRUE(stats.hits + stats.misses >= stats.entries + stats.evictions && stats.entries > 0);
  EXPECT_TRUE(stats.capacity_bytes == 1 << 20 && stats.bytes + stats.code_bytes > 0);
}

}  // namespace
