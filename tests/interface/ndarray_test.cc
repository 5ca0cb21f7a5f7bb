// Shapes, layouts, storage, views, versions and who may change a layout.
#include <cmath>
#include <memory>
#include <numeric>

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/movement.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/operand.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

const TShape kImage = {2, 20, 3, 4};

Tensor Counting(const TShape& shape) {
  Tensor tensor(shape, 0.0);
  std::iota(tensor.values.begin(), tensor.values.end(), 0);
  return tensor;
}

NDArray CountingChannelsLast() { return ToArray(Counting(kImage), Layout::ChannelsLast(kImage)); }

TEST(Shape, SizesAndLimits) {
  EXPECT_EQ(TShape().Size(), 1u);
  EXPECT_EQ(TShape(3, 2), (TShape{2, 2, 2}));
  EXPECT_EQ(kImage.ProdShape(1, 3), 60u);
  EXPECT_EQ(Text(kImage), "(2,20,3,4)");
  EXPECT_ERROR(TShape::Unknown().Size(), "known");
  EXPECT_ERROR(NDArray(TShape{2, -3}), "-3");
  EXPECT_ERROR(NDArray(TShape(4, dim_t{1} << 20)), "1048576");
  EXPECT_ERROR(TShape(17, 1), "16");
}

TEST(Layouts, PutElementsWhereTheirDefinitionsSay) {
  const TShape index = {1, 17, 2, 1};
  EXPECT_EQ(Layout::Plain(kImage).Offset(index), ((1 * 20 + 17) * 3 + 2) * 4 + 1);
  EXPECT_EQ(Layout::ChannelsLast(kImage).Offset(index), ((1 * 3 + 2) * 4 + 1) * 20 + 17);
  EXPECT_EQ(Layout::Permuted(kImage, {3, 0, 2, 1}).Offset(index), ((1 * 2 + 1) * 3 + 2) * 20 + 17);
  EXPECT_EQ(Layout::Blocked(kImage, 8).Offset(index), (((1 * 3 + 2) * 3 + 2) * 4 + 1) * 8 + 1);
  EXPECT_EQ(Layout::Blocked(kImage, 16).Offset(index), (((1 * 2 + 1) * 3 + 2) * 4 + 1) * 16 + 1);
  EXPECT_EQ(Layout::Blocked(kImage, 16).Span(), 2u * 32 * 3 * 4);
  EXPECT_FALSE(Layout::Blocked(kImage, 16).IsDense());
  EXPECT_EQ(Layout::Strided({2, 3}, {10, 2}).Span(), 15u);
  EXPECT_EQ(Layout::ChannelsLast({2, 1, 3, 4}), Layout::Plain({2, 1, 3, 4}));
  EXPECT_NE(Layout::ChannelsLast(kImage), Layout::Plain(kImage));
  EXPECT_ERROR(Layout::Blocked(kImage, 5), "5");
  EXPECT_ERROR(Layout::Permuted(kImage, {0, 1, 1, 2}), "(0,1,1,2)");
  EXPECT_ERROR(Layout::Strided({2, 3}, {-3, 1}), "-3");
}

TEST(Array, StartsAsAlignedZerosThatHandlesShare) {
  for (const int dtype : kAllTypes) {
    const NDArray array(kImage, dtype);
    EXPECT_EQ(ValuesOf(array), Values(kImage.Size(), 0));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(array.Read().raw()) % 64, 0u);
    EXPECT_EQ(NDArray(array).Read().raw(), array.Read().raw());
  }
}

TEST(Array, RefusesMisuse) {
  const NDArray array(TShape{2, 3});
  float six[6] = {};
  EXPECT_ERROR(NDArray().shape(), "no array");
  EXPECT_ERROR(NDArray(kImage, 99), "99");
  EXPECT_ERROR(NDArray::Wrap(nullptr, kImage), "null");
  EXPECT_ERROR(array.SyncCopyFromCPU(six, 5), "5", "(2,3)");
  EXPECT_ERROR(array.SyncCopyToCPU(six, 24), "24", "(2,3)");
  EXPECT_ERROR(array.Read().data<double>(), "float32", "float64");
  EXPECT_ERROR(array.data().dptr<int32_t>(), "float32", "int32");
  EXPECT_ERROR(array.Slice(1, 3), "3", "(2,3)");
  EXPECT_ERROR(array.SliceAxis(2, 0, 1), "axis", "(2,3)");
  EXPECT_ERROR(array.At(2), "2", "(2,3)");
  EXPECT_ERROR(array.Reshape({4, -1}), "(4,-1)", "(2,3)");
  EXPECT_ERROR(array.Transpose({0, 0}), "(0,0)");
  EXPECT_ERROR(array.Reorder(Layout::Plain({3, 2})), "(3,2)", "(2,3)");
  EXPECT_ERROR(array.CopyFrom(Memory(six, Layout::Plain({6}))), "(6", "(2,3)");
  EXPECT_ERROR(CountingChannelsLast().Reshape({2, 240}).layout(), "strides");
}

TEST(Array, WhoseElementsCoincideCanOnlyBeRead) {
  float row[3] = {1, -2, 3};
  const NDArray repeated = NDArray::Wrap(row, Layout::Strided({2, 3}, {0, 1}));
  const NodeAttrs relu = MakeAttrs("Activation", {{"act_type", "relu"}});
  EXPECT_EQ(ValuesOf(Invoke(relu, {}, {repeated})[0]), (Values{1, 0, 3, 1, 0, 3}));
  EXPECT_ERROR(repeated.Write(), "coincide");
  EXPECT_ERROR(DNNLActivationForward(relu, {}, NDArray(TShape{2, 3}), kWriteTo, repeated),
               "Activation", "coincide");
}

TEST(Array, WrappedMemoryLivesAsLongAsAnythingUsesIt) {
  auto values = std::make_shared<std::vector<float>>(6, 1.0f);
  const std::weak_ptr<void> watch = values;
  NDArray array = NDArray::Wrap(values->data(), TShape{2, 3}, kFloat32, values);
  values.reset();
  NDArray view = array.At(1);
  auto access = std::make_unique<ReadAccess>(array.Read());
  auto memory = std::make_unique<Memory>(*array.GetDNNLData());
  array = view = NDArray();
  access.reset();
  ASSERT_FALSE(watch.expired());
  EXPECT_EQ(static_cast<float*>(memory->data())[5], 1);
  memory.reset();
  EXPECT_TRUE(watch.expired());
}

TEST(Array, CopiesInAndOutOfEveryPlacementInPlainOrder) {
  for (const int number : CaseNumbers(300)) {
    Random random(CaseSeed(number), kAllTypes[number % kAllTypes.size()]);
    const Tensor values = random.Normal(random.Shape(static_cast<int>(random.Int(0, 5)), 600));
    Operand operand = Operand::Place(random, values.shape, random.dtype());
    SCOPED_TRACE(Text(operand.description(), "\n", RerunCommand(number)));
    operand.Remember();
    operand.array().SyncCopyFromCPU(ToArray(values, random.dtype()).Read().raw(), values.size());
    ASSERT_EQ(operand.CheckWritten(), "");
    ASSERT_EQ(operand.Read(), values.values);
    ASSERT_EQ(ValuesOf(operand.array()), values.values);
    const Layout layout = RandomLayout(random, values.shape);
    const NDArray copy = operand.array().Reorder(layout);
    ASSERT_EQ(copy.layout(), layout);
    ASSERT_EQ(Operand::Whole(copy).Read(), values.values);
    ASSERT_EQ(ValuesOf(operand.array().AsType(kFloat64)), values.values);
  }
}

TEST(Array, ViewsOfViewsWriteThroughToTheParent) {
  for (const Layout& layout :
       {Layout::Plain(kImage), Layout::ChannelsLast(kImage), Layout::Blocked(kImage, 8)}) {
    const NDArray parent = ToArray(Counting(kImage), layout);
    const NDArray view =
        parent.Reshape({8, -1}).At(5).Reshape({6, 10}).SliceAxis(1, 3, 5).Transpose().At(1);
    EXPECT_TRUE(view.IsView() && !parent.IsView());
    EXPECT_EQ(ValuesOf(view), (Values{304, 314, 324, 334, 344, 354}));
    const float zeros[6] = {};
    view.SyncCopyFromCPU(zeros, 6);
    Tensor expected = Counting(kImage);
    for (dim_t i = 304; i <= 354; i += 10) expected[i] = 0;
    EXPECT_EQ(ValuesOf(parent), expected.values);
    EXPECT_EQ(parent.layout(), layout);
  }
}

TEST(Array, BlockPaddingIsZero) {
  const Layout layout = Layout::Blocked(kImage, 16);
  const NDArray blocked = ToArray({kImage, 1.0}).Reorder(layout);
  const ReadAccess access = blocked.Read();
  EXPECT_EQ(std::accumulate(access.data<float>(), access.data<float>() + layout.Span(), 0.0), 480);
}

TEST(Array, ConversionsRoundToEvenOrSaturate) {
  const NDArray x = ToArray({{7}, {-1e10, -1.9, 0, 2.9, 300, INFINITY, NAN}});
  EXPECT_EQ(ValuesOf(x.AsType(kUint8)), (Values{0, 0, 0, 2, 255, 255, 0}));
  EXPECT_EQ(ValuesOf(x.AsType(kInt8)), (Values{-128, -1, 0, 2, 127, 127, 0}));
  EXPECT_EQ(ValuesOf(x.AsType(kInt32)), (Values{INT32_MIN, -1, 0, 2, 300, INT32_MAX, 0}));
  EXPECT_EQ(ValuesOf(x.AsType(kBool)), (Values{1, 1, 0, 1, 1, 1, 1}));
  EXPECT_EQ(ValuesOf(ToArray({{2}, {257, 259}}).AsType(kBfloat16)), (Values{256, 260}));
  EXPECT_EQ(ValuesOf(ToArray({{4}, {2049, 2051, 65520, 0x1.8p-24}}).AsType(kFloat16)),
            (Values{2048, 2052, INFINITY, 0x1p-23}));
  EXPECT_EQ(static_cast<float>(Float16(2051)), 2052);
  EXPECT_EQ(static_cast<float>(Bfloat16(259)), 260);
}

TEST(Array, VersionRisesWhenAWriteEnds) {
  const NDArray array(kImage);
  const NDArray view = array.At(1);
  const uint64_t start = array.version();
  array.Read();
  ValuesOf(array);
  {
    const WriteAccess access = view.Write();
    EXPECT_EQ(array.version(), start);
  }
  EXPECT_GT(array.version(), start);
  EXPECT_EQ(view.version(), array.version());
}

TEST(Array, MxnetLayoutMethods) {
  NDArray array = CountingChannelsLast();
  const NDArray other_handle = array;
  const Values values = Counting(kImage).values;
  EXPECT_TRUE(array.IsDNNLData());
  EXPECT_EQ(array.GetDNNLData(Layout::Plain(kImage)), nullptr);
  EXPECT_EQ(array.GetDNNLData(Layout::ChannelsLast(kImage))->layout(), array.layout());
  EXPECT_TRUE(array.Reorder2Default().IsDefaultData() && array.IsDNNLData());

  array.DNNLDataReorderAsync(Layout::Blocked(kImage, 16));
  EXPECT_EQ(other_handle.layout(), Layout::Blocked(kImage, 16));
  EXPECT_EQ(ValuesOf(other_handle), values);
  array.Reorder2DefaultAsync();
  EXPECT_TRUE(other_handle.IsDefaultData());
  EXPECT_EQ(ValuesOf(other_handle), values);
  EXPECT_EQ(array.Reorder2Default().Read().raw(), array.Read().raw());

  array.DNNLDataReorderAsync(Layout::ChannelsLast(kImage));
  array.SelfReorder2Default();
  EXPECT_TRUE(array.IsDefaultData() && other_handle.IsDNNLData());
  other_handle.InvalidateDNNLData();
  EXPECT_TRUE(other_handle.IsDefaultData());
  EXPECT_EQ(ValuesOf(other_handle)[1], 12);
}

TEST(Array, DataConvertsToPlain) {
  const NDArray array = CountingChannelsLast();
  const TBlob blob = array.data();
  EXPECT_EQ(Values(blob.dptr<float>(), blob.dptr<float>() + blob.Size()), Counting(kImage).values);
  EXPECT_EQ(blob.reshape({-1, 4}).size(0), 120);
  EXPECT_TRUE(array.IsDefaultData());
}

TEST(Array, LayoutChangesOnlyWhileNothingDependsOnIt) {
  const Layer layer("Convolution", SquareKernel(3, 20), {kImage});
  const Values expected = layer.Infer();
  const auto stays_plain = [&](const NDArray& y) {
    Invoke(layer.attrs, {}, layer.inputs, {kWriteTo}, {y});
    EXPECT_EQ(BitMismatch(ValuesOf(y), expected), "");
    const bool after_operator = y.IsDefaultData();
    y.DNNLDataReorderAsync(Layout::Blocked(kImage, 8));
    EXPECT_EQ(y.IsDefaultData(), after_operator);
    return after_operator;
  };
  const NDArray y(kImage);
  {
    const NDArray view = y.At(1);
    EXPECT_TRUE(stays_plain(y));
  }
  {
    const ReadAccess access = y.Read();
    EXPECT_TRUE(stays_plain(y));
  }
  EXPECT_FALSE(stays_plain(y));
  y.data();
  EXPECT_TRUE(stays_plain(y));
  EXPECT_TRUE(stays_plain(WrapGuarded(Layout::Plain(kImage), kFloat32, true)));
}

TEST(Array, HeavyOperatorsChooseALayoutAndLightOnesInheritIt) {
  Layer layer("Convolution", SquareKernel(3, 20), {kImage});
  layer.inputs[0].Reorder2DefaultAsync();
  layer.inputs[1].DNNLDataReorderAsync(Layout::ChannelsLast(layer.inputs[1].shape()));
  const NDArray y = Invoke(layer.attrs, {}, layer.inputs)[0];
  EXPECT_EQ(y.layout(), Layout::ChannelsLast(kImage));
  EXPECT_TRUE(Invoke(MakeAttrs("LeakyReLU"), {}, {y})[0].layout().IsChannelsLast());
  EXPECT_TRUE(Invoke(MakeAttrs("elemwise_add"), {}, {y, y})[0].layout().IsChannelsLast());
  EXPECT_TRUE(
      Invoke(MakeAttrs("Concat", {{"num_args", "2"}}), {}, {y, y})[0].layout().IsChannelsLast());
  EXPECT_TRUE(Invoke(MakeAttrs("transpose"), {}, {y})[0].IsDefaultData());
  EXPECT_TRUE(Invoke(layer.BackwardAttrs(), {}, layer.BackwardInputs())[1].IsDefaultData());

  const NDArray kept(Layout::Blocked(kImage, 8));
  DNNLCopy({}, {}, y, kWriteTo, kept);
  Invoke(layer.attrs, {}, layer.inputs, {kAddTo}, {kept});
  EXPECT_EQ(kept.layout(), Layout::Blocked(kImage, 8));
}

}  // namespace
}  // namespace dnnl_ops::test
