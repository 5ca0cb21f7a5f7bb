// Inputs on which operator libraries have gone wrong, with answers worked out from the definitions.
// CheckCall repeats each in many layouts, with every request and thread count.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/softmax.h"
#include "harness/harness.h"
#include "harness/operand.h"

namespace dnnl_ops::test {
namespace {

Tensor Ones(const TShape& shape) { return {shape, 1.0}; }

// `element` gets the plain position.
Tensor Tabulate(const TShape& shape, const std::function<dim_t(dim_t)>& element) {
  Tensor tensor(shape, 0.0);
  for (dim_t i = 0; i < tensor.size(); ++i) tensor[i] = static_cast<double>(element(i));
  return tensor;
}

Attributes Window(const char* kernel, int filters, Attributes more = {}) {
  more.insert({{"kernel", kernel}, {"num_filter", Text(filters)}, {"no_bias", "True"}});
  return more;
}

void CheckConvolution(const Attributes& attributes, const Tensor& x, const Tensor& weight,
                      const Tensor& y) {
  CheckCall({"Convolution",
             attributes,
             DNNLConvolutionForward,
             {x, weight},
             {{y, weight.size() / weight.shape[0]}}});
}

NDArray Apply(const char* op, const Attributes& attributes, const Arrays& inputs) {
  return Invoke(MakeAttrs(op, attributes), {}, inputs)[0];
}

void ExpectFiveDecimals(const NDArray& array, const Values& expected) {
  const Values actual = ValuesOf(array);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-5) << i;
}

std::vector<Layout> EveryLayout(const TShape& shape) {
  return {Layout::Plain(shape), Layout::ChannelsLast(shape), Layout::Blocked(shape, 8),
          Layout::Blocked(shape, 16)};
}

SUITE_ON_EACH_PATH(KnownAnswer);

TEST_P(KnownAnswer, AutomaticPaddingPutsTheOddCellAtOneEnd) {
  const Tensor x({1, 1, 4}, {1, 2, 3, 4});
  const Tensor weight({1, 1, 2}, {1, 10});
  CheckConvolution(Window("(2,)", 1, {{"auto_pad", "same_upper"}}), x, weight,
                   {{1, 1, 4}, {21, 32, 43, 4}});
  CheckConvolution(Window("(2,)", 1, {{"auto_pad", "same_lower"}}), x, weight,
                   {{1, 1, 4}, {10, 21, 32, 43}});
  CheckConvolution(Window("(2,)", 1, {{"auto_pad", "same_lower"}, {"stride", "3"}}), x, weight,
                   {{1, 1, 2}, {10, 43}});
  // A window narrower than the stride needs no padding.
  CheckConvolution(Window("(1,)", 1, {{"auto_pad", "same_lower"}, {"stride", "2"}}), x,
                   Ones({1, 1, 1}), {{1, 1, 2}, {1, 3}});

  const auto check_transposed = [](const Attributes& more, const Values& taps, const Values& y) {
    const auto count = static_cast<dim_t>(taps.size());
    CheckCall({"Deconvolution",
               Window(Text(count).c_str(), 1, more),
               DNNLDeconvolutionForward,
               {{{1, 1, 2}, {1, 2}}, {{1, 1, count}, taps}},
               {{{{1, 1, static_cast<dim_t>(y.size())}, y}, count}}});
  };
  // Unpadded, these would be 1, 10, 102, 20, 200.
  check_transposed({{"auto_pad", "same_upper"}, {"stride", "2"}}, {1, 10, 100}, {1, 10, 102, 20});
  check_transposed({{"auto_pad", "same_lower"}, {"stride", "2"}}, {1, 10, 100}, {10, 102, 20, 200});
  check_transposed({{"auto_pad", "same_lower"}, {"stride", "2"}}, {3}, {3, 0, 6, 0});
  check_transposed({{"auto_pad", "same_upper"}, {"stride", "2"}, {"target_shape", "6"}},
                   {1, 10, 100}, {1, 10, 102, 20, 200, 0});
  // PyTorch allows an adj that only the dilation exceeds.
  check_transposed({{"dilate", "2"}, {"adj", "1"}, {"pad", "1"}}, {1, 10}, {2, 10, 20});
}

TEST_P(KnownAnswer, ViewOfABlockedArray) {
  const Tensor all =
      Tabulate({4, 20, 3, 3}, [](dim_t i) { return i / 180 * 1000 + i / 9 % 20 * 10 + i % 9; });
  for (const Layout& layout : EveryLayout(all.shape)) {
    SCOPED_TRACE(Text(layout));
    const NDArray parent = ToArray(all, layout);
    const NDArray slice = parent.Slice(1, 2);
    constexpr int kPosition = 17 * 9 + 2 * 3 + 1;
    EXPECT_EQ(ValuesOf(slice)[kPosition], 1177);
    EXPECT_EQ(ValuesOf(Apply("_copy", {}, {slice}))[kPosition], 1177);
    EXPECT_EQ(ValuesOf(slice.Reshape({180}))[kPosition], 1177);
    EXPECT_EQ(ValuesOf(Apply("Reshape", {{"shape", "(9,20)"}}, {slice}))[kPosition], 1177);
    constexpr int kReversed = 1 * 60 + 2 * 20 + 17;
    EXPECT_EQ(ValuesOf(slice.Transpose())[kReversed], 1177);
    EXPECT_EQ(ValuesOf(Apply("transpose", {}, {slice}))[kReversed], 1177);
    EXPECT_EQ(ValuesOf(parent), all.values);
  }
}

TEST_P(KnownAnswer, WeightsThatAreATransposedView) {
  const NDArray x = ToArray({{1, 1, 2, 2}, {0, 1, 0, 0}});
  const NDArray weight = ToArray({{1, 1, 2, 2}, {1, 2, 3, 4}});
  EXPECT_EQ(ValuesOf(Apply("Convolution", Window("(2,2)", 1), {x, weight})), Values{2});
  EXPECT_EQ(ValuesOf(Apply("Convolution", Window("(2,2)", 1), {x, weight.Transpose({0, 1, 3, 2})})),
            Values{3});
}

TEST_P(KnownAnswer, ChannelTailsInStorageThatHeldNaN) {
  const TShape shape = {1, 17, 2, 2};
  for (const Layout& layout : EveryLayout(shape)) {
    SCOPED_TRACE(Text(layout));
    const NDArray x = WrapGuarded(layout, kFloat32, true);
    const NDArray y = WrapGuarded(layout, kFloat32, true);
    for (const NDArray& array : {x, y}) {
      std::fill_n(array.Write().data<float>(), layout.Span(), NAN);
    }
    Operand::Whole(x).Write(Values(shape.Size(), 0));

    DNNLActivationForward(MakeAttrs("Activation", {{"act_type", "sigmoid"}}), {}, x, kWriteTo, y);
    EXPECT_EQ(ValuesOf(Apply("Convolution", Window("(1,1)", 1), {y, ToArray(Ones({1, 17, 1, 1}))})),
              Values(4, 8.5));
    DNNLSoftmaxForward(MakeAttrs("softmax", {{"axis", "1"}}), {}, x, kWriteTo, y);
    EXPECT_EQ(Mismatch(ValuesOf(y), {{shape, 1.0 / 17}, 17}, kFloat32), "");
  }
}

TEST_P(KnownAnswer, AddsTwiceThenOverwrites) {
  const NodeAttrs attrs = MakeAttrs("softmax");
  const Arrays inputs = {ToArray({{1, 2}, {1, 0}}), ToArray({{1, 2}, 0.5})};
  const NDArray dx = ToArray({{1, 2}, 10.0});
  DNNLSoftmaxBackward(attrs, {}, inputs, {kAddTo}, {dx});
  DNNLSoftmaxBackward(attrs, {}, inputs, {kAddTo}, {dx});
  EXPECT_EQ(ValuesOf(dx), (Values{10.5, 9.5}));
  Operand::Whole(dx).Write({NAN, NAN});
  DNNLSoftmaxBackward(attrs, {}, inputs, {kWriteTo}, {dx});
  EXPECT_EQ(ValuesOf(dx), (Values{0.25, -0.25}));
}

TEST_P(KnownAnswer, OutputSharesAnInputsMemory) {
  const NodeAttrs add = MakeAttrs("elemwise_add");
  const TShape shape = {2, 20, 3, 3};
  for (const Layout& layout : EveryLayout(shape)) {
    const NDArray a = ToArray(Ones(shape), layout);
    const NDArray b = ToArray({shape, 2.0});
    DNNLSumForward(add, {}, {a, b}, {kWriteInplace}, {a});
    EXPECT_EQ(ValuesOf(a), Values(shape.Size(), 3)) << layout;
    DNNLSumForward(MakeAttrs("add_n", {{"num_args", "4"}}), {}, {b, a, b, a}, {kAddTo}, {a});
    EXPECT_EQ(ValuesOf(a), Values(shape.Size(), 13)) << layout;
  }

  const NodeAttrs convolution = MakeAttrs("Convolution", Window("(3,3)", 1, {{"pad", "(1,1)"}}));
  const NDArray a = ToArray(Ones({1, 1, 3, 3}));
  const Values residual = {5, 7, 5, 7, 10, 7, 5, 7, 5};
  const NDArray y = Invoke(convolution, {}, {a, a})[0];
  DNNLSumForward(add, {}, {y, a}, {kWriteInplace}, {y});
  EXPECT_EQ(ValuesOf(y), residual);
  EXPECT_EQ(ValuesOf(a), Values(9, 1));
  DNNLConvolutionForward(convolution, {}, {a, a}, {kAddTo}, {a});
  EXPECT_EQ(ValuesOf(a), residual);
}

TEST_P(KnownAnswer, GroupsNarrowerThanAVector) {
  CheckConvolution(Window("(3,3)", 16, {{"num_group", "2"}}),
                   Tabulate({2, 4, 6, 6}, [](dim_t i) { return i / 36 % 4 < 2 ? 1 : 2; }),
                   Ones({16, 2, 3, 3}),
                   Tabulate({2, 16, 4, 4}, [](dim_t i) { return i / 16 % 16 < 8 ? 18 : 36; }));
}

TEST_P(KnownAnswer, ConvolutionBorders) {
  CheckConvolution(Window("(3,3)", 4, {{"pad", "(1,3)"}}), Ones({6, 4, 32, 32}), Ones({4, 4, 3, 3}),
                   Tabulate({6, 4, 32, 36}, [](dim_t i) {
                     const dim_t rows = i / 36 % 32 % 31 == 0 ? 2 : 3;
                     return 4 * rows * std::min<dim_t>({i % 36, 35 - i % 36, 3});
                   }));

  // Of the windows that start at -1, 1 and 3, two cover positions 1 and 3, and one each other.
  const auto windows = [](dim_t position) { return position == 1 || position == 3 ? 2 : 1; };
  const Tensor dx =
      Tabulate({1, 24, 6, 6}, [&](dim_t i) { return windows(i / 6 % 6) * windows(i % 6); });
  const int plane[] = {4, 6, 6, 6, 9, 9, 6, 9, 9};
  const Tensor dweight = Tabulate({24, 1, 3, 3}, [&](dim_t i) { return plane[i % 9]; });
  CheckCall({"_backward_Convolution",
             Window("(3,3)", 24, {{"num_group", "24"}, {"stride", "(2,2)"}, {"pad", "(1,1)"}}),
             DNNLConvolutionBackward,
             {Ones({1, 24, 3, 3}), Ones(dx.shape), Ones(dweight.shape)},
             {{dx, 9}, {dweight, 9}}});
}

TEST_P(KnownAnswer, DeconvolutionGeometryAndGroups) {
  const Tensor spread({1, 1, 5, 5},
                      {1, 0, 2, 0, 3, 0, 0, 0, 0, 0, 4, 0, 5, 0, 6, 0, 0, 0, 0, 0, 7, 0, 8, 0, 9});
  CheckCall(
      {"Deconvolution",
       Window("(3,3)", 1, {{"stride", "(2,2)"}, {"pad", "(2,2)"}, {"dilate", "(2,2)"}}),
       DNNLDeconvolutionForward,
       {{{1, 1, 3, 3}, {0, 0, 0, 0, 1, 0, 0, 0, 0}}, {{1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}}},
       {Exactly(spread)}});
  CheckCall({"Deconvolution",
             Window("(1,1)", 8, {{"num_group", "2"}}),
             DNNLDeconvolutionForward,
             {Ones({1, 8, 1, 1}),
              Tabulate({8, 4, 1, 1}, [](dim_t i) { return 4 * (i / 16) + i % 4 + 1; })},
             {Exactly({{1, 8, 1, 1}, {4, 8, 12, 16, 20, 24, 28, 32}})}});
}

// 35 elements fill whole vectors and a tail.
TEST_P(KnownAnswer, NaNAndInfinity) {
  Tensor x({35}, 0.0);
  Tensor y = x;
  for (dim_t i = 0; i < x.size(); ++i) {
    x[i] = Values{NAN, -1, 2}[i % 3];
    y[i] = Values{NAN, 0, 2}[i % 3];
  }
  CheckCall(
      {"Activation", {{"act_type", "relu"}}, Unary<DNNLActivationForward>, {x}, {Exactly(y)}});
  const Tensor infinite({35}, INFINITY);
  CheckCall({"LeakyReLU",
             {{"act_type", "gelu"}},
             Unary<DNNLLeakyReluForward>,
             {infinite},
             {Exactly(infinite)}});
}

TEST_P(KnownAnswer, SoftmaxRange) {
  const NDArray x = ToArray({{3}, {-1000, -1001, -1002}});
  ExpectFiveDecimals(Apply("softmax", {}, {x}), {0.66524, 0.24473, 0.09003});
  ExpectFiveDecimals(Apply("log_softmax", {}, {x}), {-0.40761, -1.40761, -2.40761});
  const Tensor masked({1, 2}, {0, -INFINITY});
  CheckCall({"softmax", {}, Unary<DNNLSoftmaxForward>, {masked}, {Exactly({{1, 2}, {1, 0}})}});
  CheckCall({"log_softmax", {}, Unary<DNNLLogSoftmaxForward>, {masked}, {Exactly(masked)}});
}

TEST_P(KnownAnswer, VarianceDoesNotCancel) {
  const auto normalise = [](const Tensor& x) {
    const TShape row = {x.shape[0]};
    return Apply("LayerNorm", {{"axis", "0"}}, {ToArray(x), ToArray(Ones(row)), NDArray(row)});
  };
  const Values answer = {-1.34164, -0.44721, 0.44721, 1.34164};
  ExpectFiveDecimals(normalise({{4}, {40000, 40001, 40002, 40003}}), answer);
  Values columns;
  for (const double value : answer) columns.insert(columns.end(), 19, value);
  ExpectFiveDecimals(normalise(Tabulate({4, 19}, [](dim_t i) { return 40000 + i / 19; })), columns);
  EXPECT_EQ(ValuesOf(normalise({{256}, 1234.0})), Values(256, 0));
  EXPECT_EQ(ValuesOf(normalise({{256, 19}, 1234.0})), Values(size_t{256} * 19, 0));
}

// A 16-bit running sum of ones would stop at 256 in bfloat16.
TEST_P(KnownAnswer, NarrowTypesAccumulateInFloat32) {
  const Arrays ones(1024, ToArray(Ones({19}), kBfloat16));
  EXPECT_EQ(ValuesOf(Apply("add_n", {{"num_args", "1024"}}, ones)), Values(19, 1024));
}

TEST_P(KnownAnswer, ZeroSizeTensors) {
  const Tensor x = Ones({0, 3, 3, 3});
  const Tensor weight = Ones({3, 3, 3, 3});
  const Tensor y = Ones({0, 3, 1, 1});
  CheckConvolution(Window("(3,3)", 3), x, weight, y);
  CheckCall({"_backward_Convolution",
             Window("(3,3)", 3),
             DNNLConvolutionBackward,
             {y, x, weight},
             {Exactly(x), Exactly({weight.shape, 0.0})}});
  CheckCall({"batch_dot",
             {},
             DNNLBatchDotForward,
             {Ones({1, 4, 0}), Ones({1, 0, 5})},
             {Exactly({{1, 4, 5}, 0.0})}});
}

TEST_P(KnownAnswer, LinearLayerHasTheSameBitsOnOneAndSixThreads) {
  Random random(56);
  const NodeAttrs attrs = MakeAttrs("FullyConnected", {{"num_hidden", "444"}});
  const NDArray x = ToArray(random.Normal({100, 56}));
  const NDArray weight = ToArray(random.Normal({444, 56}));
  const NDArray bias = ToArray(random.Normal({444}));
  const auto step = [&](int threads) {
    SetNumThreads(threads);
    const NDArray y = Invoke(attrs, {true, true}, {x, weight, bias})[0];
    Arrays results = {NDArray(x.shape()), NDArray(weight.shape()), NDArray(bias.shape())};
    DNNLFCBackward(attrs, {true, true}, {y, x, weight}, Requests(3, kWriteTo), results);
    results.push_back(y);
    return results;
  };
  const Arrays one = step(1);
  const Arrays six = step(6);
  for (size_t i = 0; i < one.size(); ++i) {
    EXPECT_EQ(BitMismatch(ValuesOf(six[i]), ValuesOf(one[i])), "") << i;
  }
}

}  // namespace
}  // namespace dnnl_ops::test
