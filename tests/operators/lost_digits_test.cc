// Results that a step in a narrower type would change: an int64 through a double, or a small term
// beside 1.
#include <cmath>

#include "dnnl_ops/ops/indexing.h"
#include "harness/harness.h"

namespace dnnl_ops::test {
namespace {

using Integers = std::vector<int64_t>;

constexpr int64_t kOdd = (int64_t{1} << 53) + 1;

NDArray Int64Array(const Integers& values) {
  NDArray array(TShape{static_cast<dim_t>(values.size())}, kInt64);
  array.SyncCopyFromCPU(values.data(), values.size());
  return array;
}

Integers IntegersOf(const NDArray& array) {
  Integers values(array.shape().Size());
  array.AsType(kInt64).SyncCopyToCPU(values.data(), values.size());
  return values;
}

Integers Result(const char* op, const Attributes& attributes, const Arrays& inputs = {}) {
  return IntegersOf(Invoke(MakeAttrs(op, attributes), {}, inputs)[0]);
}

TEST(Int64Attributes, FillAndCountExactly) {
  const std::string odd = std::to_string(kOdd);
  const NDArray x = Int64Array({5, 6});
  EXPECT_EQ(Result("_full", {{"shape", "1"}, {"dtype", "int64"}, {"value", odd}}), Integers{kOdd});
  EXPECT_EQ(Result("full_like", {{"fill_value", "-" + odd}}, {x}), Integers(2, -kOdd));
  EXPECT_EQ(
      Result("Pad", {{"mode", "constant"}, {"pad_width", "(0,1)"}, {"constant_value", odd}}, {x}),
      (Integers{5, 6, kOdd}));
  EXPECT_EQ(
      Result("_arange", {{"start", odd}, {"stop", std::to_string(kOdd + 3)}, {"dtype", "int64"}}),
      (Integers{kOdd, kOdd + 1, kOdd + 2}));
  EXPECT_EQ(Result("_arange", {{"start", std::to_string(2 * kOdd + 1)},
                               {"step", odd},
                               {"repeat", "2"},
                               {"dtype", "int64"}}),
            (Integers{0, 0, kOdd, kOdd, 2 * kOdd, 2 * kOdd}));
  EXPECT_EQ(Result("_contrib_arange_like", {{"start", odd}, {"step", "-2"}}, {x}),
            (Integers{kOdd, kOdd - 2}));
}

TEST(Int64Attributes, AreExactOperands) {
  const std::string odd = std::to_string(kOdd);
  const NDArray x = Int64Array({kOdd - 1, kOdd, kOdd + 1});
  EXPECT_EQ(Result("_minus_scalar", {{"scalar", odd}}, {x}), (Integers{-1, 0, 1}));
  EXPECT_EQ(Result("_npi_equal_scalar", {{"scalar", odd}}, {x}), (Integers{0, 1, 0}));
  EXPECT_EQ(Result("broadcast_sub", {{"alpha", odd}}, {x, Int64Array({1})}), (Integers{-1, 0, 1}));
  EXPECT_EQ(Result("clip", {{"a_min", odd}}, {x}), (Integers{kOdd, kOdd, kOdd + 1}));
  EXPECT_EQ(Result("clip", {{"a_min", "0"}, {"a_max", odd}}, {x}),
            (Integers{kOdd - 1, kOdd, kOdd}));
  EXPECT_EQ(Result("threshold", {{"threshold", odd}, {"value", "-" + odd}}, {x}),
            (Integers{-kOdd, -kOdd, kOdd + 1}));
}

TEST(Int64Attributes, AFieldThatTheCallerChangedCounts) {
  NodeAttrs attrs = MakeAttrs(
      "Pad",
      {{"mode", "constant"}, {"pad_width", "(1,0)"}, {"constant_value", std::to_string(kOdd)}});
  std::any_cast<PadParam&>(attrs.parsed).constant_value = 0x1p60;
  EXPECT_EQ(IntegersOf(Invoke(attrs, {}, {Int64Array({5})})[0]), (Integers{int64_t{1} << 60, 5}));
}

TEST(Int64Mean, IsExactWhereTheSumWraps) {
  constexpr int64_t kTime = 1'700'000'000'000'000'001;
  for (const int64_t sign : {1, -1}) {
    Integers times(10);
    for (int i = 0; i < 10; ++i) times[i] = sign * (kTime + i);
    EXPECT_EQ(Result("mean", {}, {Int64Array(times)}), Integers{sign * (kTime + 4)});
  }
  for (const int64_t end : {INT64_MIN, INT64_MAX})
    EXPECT_EQ(Result("mean", {}, {Int64Array(Integers(7, end))}), Integers{end});
  EXPECT_EQ(Result("mean", {}, {Int64Array({kTime, -kTime - 7, 0})}), Integers{-2});
}

TEST(Int64Mean, KeepsItsFractionInAFloatingType) {
  const NodeAttrs mean = MakeAttrs("mean", {{"out_dtype", "float32"}});
  EXPECT_EQ(ValuesOf(Invoke(mean, {}, {Int64Array({1, 2})})[0]), Values{1.5});
}

SUITE_ON_EACH_ISA(NearZero);

// Rows that have one 0 among elements far below it, along and across the lanes.
TEST_P(NearZero, LogSoftmaxAndLogSumExpKeepTheirDigits) {
  for (const int dtype : {kFloat32, kFloat64}) {
    const double low = dtype == kFloat32 ? -24 : -48;
    for (const TShape& shape : {TShape{5, 3, 1}, TShape{2, 1500, 1}, TShape{1, 3, 70}}) {
      const dim_t length = shape[1], inner = shape[2];
      Tensor x(shape, low);
      std::vector<dim_t> tops(shape[0] * inner);
      for (dim_t row = 0; row < shape[0] * inner; ++row)
        tops[row] = (row / inner * length + row % length) * inner + row % inner;
      for (const dim_t top : tops) x[top] = 0;
      const auto run = [&](const char* op) {
        return ValuesOf(Invoke(MakeAttrs(op, {{"axis", "1"}}), {}, {ToArray(x, dtype)})[0]);
      };
      const double expected = std::log1p(static_cast<double>(length - 1) * std::exp(low));
      const double tolerance = expected * (dtype == kFloat32 ? 1e-5 : 1e-13);
      const Values logarithms = run("log_softmax");
      for (const dim_t top : tops) ASSERT_NEAR(logarithms[top], -expected, tolerance) << shape;
      for (const double total : run("logsumexp")) ASSERT_NEAR(total, expected, tolerance) << shape;
    }
  }
}

// float32 would skip every other coordinate from 2^24 on.
TEST(ResizeByScales, RoundsToFloat32OnlyWhereThatHoldsTheAxis) {
  const auto size = [](dim_t length, const std::string& scale) {
    std::vector<TShape> inputs = {{1, 1, length}};
    return InferShape(MakeAttrs("Resize", {{"scales", scale}}), &inputs)[0][2];
  };
  EXPECT_EQ(size(10, "0.699999988079071044921875"), 7);
  EXPECT_EQ(size(10, "0.69999999"), 6);
  EXPECT_EQ(size((1 << 24) + 1, "3"), 3 * ((1 << 24) + 1));
}

}  // namespace
}  // namespace dnnl_ops::test
