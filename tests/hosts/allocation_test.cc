// A warm call allocates nothing. The C library's allocator is replaced by one that counts, which
// also sees operator new.
#include <atomic>
#include <cstdlib>

#include "harness/harness.h"
#include "harness/layers.h"
#include "networks/builder.h"
#include "networks/decoder.h"

namespace {
std::atomic<long> allocations(0);
}

#if defined(__GLIBC__) && !defined(DNNL_OPS_SANITIZER_address) && \
    !defined(DNNL_OPS_SANITIZER_thread)
constexpr bool kCounting = true;

// NOLINTBEGIN: the names are the C library's.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept {
  return ++allocations, __libc_calloc(count, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
}
// NOLINTEND
#else
constexpr bool kCounting = false;
#endif

namespace dnnl_ops::test {
namespace {

long AllocationsWhenWarm(const NodeAttrs& attrs, const OpContext& ctx, const Arrays& inputs,
                         const Arrays& outputs, OpReqType request) {
  const Requests req(outputs.size(), request);
  // The first call may change the outputs' layout, and so the second call's plan.
  for (int i = 0; i < 3; ++i) Invoke(attrs, ctx, inputs, req, outputs);
  const long before = allocations;
  Invoke(attrs, ctx, inputs, req, outputs);
  return allocations - before;
}

class WarmCall : public testing::TestWithParam<int> {
  void SetUp() override {
    if (!kCounting) GTEST_SKIP() << "malloc cannot be replaced in this build";
    const long before = allocations;
    const NDArray array(TShape{4});
    ASSERT_GT(allocations, before) << "the library's allocations are not being counted";
    SetNumThreads(GetParam());
  }

  SettingsGuard guard_;
};
INSTANTIATE_TEST_SUITE_P(, WarmCall, testing::Values(1, 2));

TEST_P(WarmCall, ForwardAllocatesNothing) {
  for (const std::vector<Layer>& layers : {WeightedLayers(), LightLayers()}) {
    for (const Layer& layer : layers) {
      const Arrays outputs = Invoke(layer.attrs, {}, layer.inputs);
      Arrays plain = layer.inputs;
      plain[0] = plain[0].Reorder2Default();
      EXPECT_EQ(AllocationsWhenWarm(layer.attrs, {}, layer.inputs, outputs, kWriteTo), 0)
          << layer.name;
      EXPECT_EQ(AllocationsWhenWarm(layer.attrs, {true, true}, plain, outputs, kAddTo), 0)
          << layer.name;
    }
  }
}

TEST_P(WarmCall, GraphAllocatesOnlyItsResults) {
  Builder b;
  const Attributes filters = {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "32"}};
  const Symbol x =
      b.Add("Convolution", {b.Add("transpose", {b.Input({1, 20, 20, 3})}, {{"axes", "(0,3,1,2)"}})},
            filters);
  Symbol y = b.Add("relu", {b.Add("broadcast_add",
                                  {b.Add("BatchNorm", {b.Add("Convolution", {x}, filters)}), x})});
  y = b.Add("Pooling", {b.Add("Concat", {x, y}, {{"num_args", "2"}})}, {{"kernel", "(2,2)"}});
  y = b.Add("LayerNorm",
            {b.Add("FullyConnected", {b.Add("Flatten", {y})}, {{"num_hidden", "10"}})});
  b.Output(b.Add("softmax", {y}));
  const CompiledGraph compiled(b.graph);
  for (int i = 0; i < 3; ++i) compiled.Run(b.inputs);

  const long start = allocations;
  const Arrays like_the_results(1, NDArray(y.shape));
  const long before = allocations;
  compiled.Run(b.inputs);
  EXPECT_EQ(allocations - before, before - start);
}

TEST_P(WarmCall, DecodingAllocatesOnlyItsResults) {
  for (const Decoder& form : {Decoder{true, true}, Decoder{true, false}, Decoder{false, false}}) {
    Stream stream{CompiledGraph(form.Build(1))};
    stream.Run(DecoderInputs(Values(20, 1), 0));
    for (int i = 0; i < 3; ++i) stream.Run(DecoderInputs({2}, stream.length()));
    for (int i = 0; i < 20; ++i) {
      const Arrays inputs = DecoderInputs({3}, stream.length());
      const long start = allocations;
      const Arrays like_the_results(1, NDArray(TShape{1, 1, Decoder::kWords}));
      const long before = allocations;
      stream.Run(inputs);
      ASSERT_EQ(allocations - before, before - start) << form.is_grouped << " at step " << i;
    }
  }
}

TEST_P(WarmCall, IndexingAllocatesNothing) {
  const NDArray x(TShape{4, 8, 20, 20});
  const NDArray indices(TShape{4}, kInt32);
  const std::tuple<const char*, Attributes, Arrays> calls[] = {
      {"slice", {{"begin", "(1,None)"}, {"end", "(3,None)"}, {"step", "(1,-1)"}}, {x}},
      {"Pad", {{"mode", "reflect"}, {"pad_width", "(0,0,0,0,1,1,1,1)"}}, {x}},
      {"_backward_Pad", {{"mode", "edge"}, {"pad_width", "(0,0,0,0,1,1,1,1)"}}, {x}},
      {"_backward_tile", {{"reps", "(1,)"}}, {x, x}},
      {"_split_v2", {{"sizes", "(3,5)"}}, {x}},
      {"take", {}, {x, indices}},
      {"_backward_take", {}, {x, indices, x}},
      {"gen_index", {{"axis", "2"}}, {x}}};
  for (const auto& [op, attributes, inputs] : calls) {
    const NodeAttrs attrs = MakeAttrs(op, attributes);
    EXPECT_EQ(AllocationsWhenWarm(attrs, {}, inputs, Invoke(attrs, {}, inputs), kAddTo), 0) << op;
  }
}

TEST_P(WarmCall, WeightsInBlocksAllocateNothing) {
  for (const dim_t rows : {1, 30}) {
    const NodeAttrs attrs = MakeAttrs("BlockQuantizedFullyConnected",
                                      {{"num_hidden", "200"}, {"quantize_data", Flag(rows == 1)}});
    const Arrays inputs = {NDArray({rows, 250}), NDArray({200, 8, 16}, kUint8), NDArray({200, 8}),
                           NDArray(TShape{200})};
    EXPECT_EQ(AllocationsWhenWarm(attrs, {}, inputs, Invoke(attrs, {}, inputs), kWriteTo), 0);
  }
}

TEST_P(WarmCall, SummingABroadcastGradientAllocatesNothing) {
  const NodeAttrs attrs = MakeAttrs("_backward_broadcast_mul");
  const NDArray x = ToArray({{300, 400}, 1.0}, kBfloat16);
  const Arrays inputs = {x, x, ToArray({{400}, 1.0}, kBfloat16)};
  EXPECT_EQ(AllocationsWhenWarm(attrs, {}, inputs, Invoke(attrs, {}, inputs), kWriteTo), 0);
}

TEST_P(WarmCall, BackwardAllocatesNothing) {
  for (const Layer& layer : WeightedLayers()) {
    const NodeAttrs attrs = layer.BackwardAttrs();
    const Arrays inputs = layer.BackwardInputs();
    EXPECT_EQ(AllocationsWhenWarm(attrs, {true, true}, inputs, Invoke(attrs, {}, inputs), kWriteTo),
              0)
        << layer.name;
  }
}

}  // namespace
}  // namespace dnnl_ops::test
