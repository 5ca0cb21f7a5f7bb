// Offsets past 2^31 elements. The arrays are mapped but hardly written, so they take little memory.
#include <sys/mman.h>

#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "harness/emulator.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/operand.h"

namespace dnnl_ops::test {
namespace {

constexpr dim_t kInt32Range = dim_t{1} << 31;

// Zeros, with `last_count` ones at the end of the memory.
NDArray SparseArray(const Layout& layout, dim_t last_count, int dtype = kFloat32) {
  EXPECT_GT(static_cast<dim_t>(layout.Span()) - last_count, kInt32Range - 1);
  NDArray array = WrapGuarded(layout, dtype, false);
  const WriteAccess access = array.Write();
  // Reading then faults in the shared page of zeros once for 2 MiB and not for 4 KiB.
  madvise(access.raw(), layout.Span() * TypeSize(dtype), MADV_HUGEPAGE);
  for (dim_t i = 1; i <= last_count; ++i) Store(dtype, access.raw(), layout.Span() - i, 1);
  return array;
}

// Zeros, with `last_count` times `value` at the end.
Values EndingIn(size_t size, size_t last_count, double value) {
  Values values(size - last_count, 0);
  values.resize(size, value);
  return values;
}

SUITE_ON_EACH_PATH(LargeOffsets);

// The strides visit only the eight corners of each volume.
TEST_P(LargeOffsets, ConvolutionReadsTheFarCorner) {
  for (const TShape& shape : {TShape{1, 32, 512, 512, 257}, TShape{3, 32, 512, 512, 128}}) {
    const NDArray x = SparseArray(Layout::ChannelsLast(shape), 32);
    for (const int groups : {1, 8, 32}) {
      SCOPED_TRACE(Text(shape, " in ", groups, " groups"));
      const NodeAttrs attrs =
          MakeAttrs("Convolution", {{"kernel", "(1,1,1)"},
                                    {"stride", Text(TShape{511, 511, shape[4] - 1})},
                                    {"num_filter", "32"},
                                    {"num_group", Text(groups)},
                                    {"no_bias", "True"}});
      const NDArray weight = ToArray({{32, 32 / groups, 1, 1, 1}, 1.0});
      const NDArray y = Invoke(attrs, {}, {x, weight})[0];
      EXPECT_EQ(ValuesOf(y.Transpose({0, 2, 3, 4, 1})),
                EndingIn(y.shape().Size(), 32, 32.0 / groups));

      const NDArray dweight(weight.shape());
      DNNLConvolutionBackward(attrs, {}, {ToArray({y.shape(), 3.0}), x, weight},
                              {kNullOp, kWriteTo}, {NDArray(), dweight});
      EXPECT_EQ(ValuesOf(dweight), Values(weight.shape().Size(), 3));
    }
  }
}

TEST_P(LargeOffsets, RowsFarApart) {
  const NDArray x = SparseArray(Layout::Strided({3, 40}, {kInt32Range + 8, 1}), 40);
  const NDArray ones = ToArray({{20, 40}, 1.0});
  const NodeAttrs linear = MakeAttrs("FullyConnected", {{"num_hidden", "20"}, {"no_bias", "True"}});
  EXPECT_EQ(ValuesOf(Invoke(linear, {}, {x, ones})[0]), EndingIn(60, 20, 40));
  DNNLFCForward(MakeAttrs("FullyConnected", {{"num_hidden", "40"}, {"no_bias", "True"}}), {},
                {ones.Slice(0, 3), ToArray({{40, 40}, 0.5})}, {kAddTo}, {x});
  EXPECT_EQ(x.Read().data<float>()[2 * kInt32Range + 16], 21);
  EXPECT_EQ(x.Read().data<float>()[kInt32Range + 8], 20);
}

TEST_P(LargeOffsets, ElementwiseRowsFarApart) {
  const NDArray x = SparseArray(Layout::Strided({3, 40}, {kInt32Range + 8, 1}), 40);
  Invoke(MakeAttrs("broadcast_mul"), {}, {x, ToArray({{3, 1}, {2, 3, 4}})}, {kWriteInplace}, {x});
  EXPECT_EQ(ValuesOf(Invoke(MakeAttrs("Cast", {{"dtype", "int8"}}), {}, {x})[0]),
            EndingIn(120, 40, 4));
}

TEST_P(LargeOffsets, ViewsAndMovementOfBytes) {
  const NDArray bytes = SparseArray(Layout::Plain({2, kInt32Range + 64}), 1, kUint8);
  const NDArray ends = bytes.SliceAxis(1, kInt32Range, kInt32Range + 64);
  EXPECT_EQ(ValuesOf(Invoke(MakeAttrs("transpose"), {}, {ends})[0]), EndingIn(128, 1, 1));
  DNNLCopy({}, {}, ToArray({{2, 64}, 6.0}, kUint8), kAddTo, ends);
  EXPECT_EQ(bytes.Read().data<uint8_t>()[kInt32Range], 6);
  EXPECT_EQ(ValuesOf(bytes.Reshape({-1}).At(2 * kInt32Range + 127)), Values{7});
}

// This one writes 1 GiB.
TEST(LargeSizes, MaxPoolingOfOneLongRowOfBytes) {
  if (UnderEmulator()) GTEST_SKIP() << "gigabytes take too long under an emulator";
  const NDArray x = SparseArray(Layout::Plain({1, 1, 1, kInt32Range + 64}), 1, kUint8);
  const NodeAttrs pairs = MakeAttrs("Pooling", {{"kernel", "(1,2)"}, {"stride", "(1,2)"}});
  const NDArray y = Invoke(pairs, {}, {x})[0];
  const dim_t outputs = kInt32Range / 2 + 32;
  EXPECT_EQ(ValuesOf(y.SliceAxis(3, outputs - 40, outputs)), EndingIn(40, 1, 1));

  const NodeAttrs ends = MakeAttrs(
      "Pooling",
      {{"kernel", "(1,64)"}, {"stride", Text(TShape{1, kInt32Range / 2})}, {"indices", "plane"}});
  EXPECT_EQ(ValuesOf(Invoke(ends, {}, {x})[1]), (Values{0, 0x1p30, 0x1p31 + 63}));
}

// This one reads all 8 GiB, so it runs on the best path alone.
TEST(LargeSizes, FullyConnectedOverMoreThanTwoBillionElements) {
  if (UnderEmulator()) GTEST_SKIP() << "gigabytes take too long under an emulator";
  constexpr dim_t kWidth = 4096;
  constexpr dim_t kRows = kInt32Range / kWidth + 1;
  const NDArray x = SparseArray(Layout::Plain({kRows, kWidth}), kWidth);
  const NodeAttrs attrs = MakeAttrs("FullyConnected", {{"num_hidden", "1"}, {"no_bias", "True"}});
  const NDArray y = Invoke(attrs, {}, {x, ToArray({{1, kWidth}, 1.0})})[0];
  EXPECT_EQ(BitMismatch(ValuesOf(y), EndingIn(kRows, 1, kWidth)), "");
}

}  // namespace
}  // namespace dnnl_ops::test
