// The operators on bits, and those that draw random numbers.
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/random.h"
#include "harness/throws.h"
#include "operators/broadcasting.h"

namespace dnnl_ops::test {
namespace {

TEST(Bitwise, OfTwoOperands) {
  const auto generate = [](Random& random) -> Case {
    const TShape whole = DrawWholeShape(random);
    const Tensor a = random.Normal(whole);
    Tensor b = random.Normal(DrawPart(random, whole));
    const dim_t which = random.Int(0, random.dtype() == kBool ? 2 : 4);
    if (which > 2) {
      for (double& count : b.values) count = static_cast<double>(random.Int(0, 9));
    }
    Tensor y = Expanded(b, whole);
    for (dim_t i = 0; i < y.size(); ++i) {
      const auto left = static_cast<int64_t>(a[i]), right = static_cast<int64_t>(y[i]);
      const int64_t bits = which == 0 ? left & right : which == 1 ? left | right : left ^ right;
      const double shifted = std::floor(a[i] * std::exp2(which == 3 ? y[i] : -y[i]));
      y[i] = RoundTo(random.dtype(), which > 2 ? shifted : static_cast<double>(bits));
    }
    const char* names[] = {"and", "or", "xor", "left_shift", "right_shift"};
    return {{Text("_npi_bitwise_", names[which]), {}, DNNLBinaryForward, {a, b}, {Exactly(y)}}};
  };
  CheckCases(40, generate, {kInt8, kUint8, kInt32, kInt64, kBool});
}

TEST(Bitwise, KnownAnswers) {
  for (const int dtype : {kInt8, kInt32, kInt64}) {
    const std::vector<Values> operands = {{-5, 5, -5, 5, -5}, {-1, -1, 64, 100, 1}};
    EXPECT_VALUES(Apply("_npi_bitwise_left_shift", {}, operands, dtype)[0], {0, 0, 0, 0, -10});
    EXPECT_VALUES(Apply("_npi_bitwise_right_shift", {}, operands, dtype)[0], {-1, 0, -1, 0, -3});
    EXPECT_VALUES(Apply("_npi_bitwise_not", {}, {{0, -128, 5}}, dtype)[0], {-1, 127, -6});
  }
  EXPECT_VALUES(Apply("_npi_bitwise_not", {}, {{0, 200}}, kUint8)[0], {255, 55});
  EXPECT_VALUES(Apply("_npi_bitwise_not", {}, {{0, 1}}, kBool)[0], {1, 0});
  EXPECT_ERROR(Apply("_npi_bitwise_not", {}, {{1}}), "integers", "float32");
  EXPECT_ERROR(Apply("_npi_bitwise_or", {}, {{1}, {1}}), "integers", "float32");
}

TEST(Bitwise, BitCast) {
  const Tensor bits = Typed({{2, 2}, {0x3f800000, 0, -0x40000000, 0x3f000000}}, kInt32);
  CheckCall({"bitcast",
             {{"dtype", "float32"}},
             Unary<DNNLCastForward>,
             {bits},
             {Exactly({{2, 2}, {1, 0, -2, 0.5}})}});
  EXPECT_VALUES(Apply("bitcast", {{"dtype", "bool"}}, {{0, 2, -128}}, kInt8)[0], {0, 1, 1});
  EXPECT_ERROR(Apply("bitcast", {{"dtype", "int64"}}, {{1}}), "float32", "int64", "size");
}

SUITE_ON_EACH_ISA(Drawing);

Values Drawn(const char* op, const Attributes& attributes, const Arrays& inputs = {}) {
  return ValuesOf(Invoke(MakeAttrs(op, attributes), {}, inputs)[0]);
}

// The cells of a pair of draws are equally likely only if both are normal and independent. Draws
// that are 16 apart come from one point of the Box-Muller transform.
TEST_P(Drawing, NormalsAreNormalAndIndependent) {
  constexpr int kBins = 8, kPerCell = 2000, kCount = kBins * kBins * kPerCell;
  const Values draws =
      Drawn("_random_normal",
            {{"shape", Text(kCount + 4096)}, {"loc", "3"}, {"scale", "2"}, {"seed", "1"}});
  const auto bin = [&](int i) {
    return static_cast<int>(kBins * std::erfc((3 - draws[i]) / 2 / M_SQRT2) / 2);
  };
  for (const int distance : {1, 16, 4096}) {
    std::vector<int> cells(size_t{kBins} * kBins);
    for (int i = 0; i < kCount; ++i) ++cells.at(bin(i) * kBins + bin(i + distance));
    for (const int count : cells) EXPECT_NEAR(count, kPerCell, 5 * std::sqrt(kPerCell)) << distance;
  }
  const auto tails = std::count_if(draws.begin(), draws.begin() + kCount,
                                   [](double x) { return std::abs(x - 3) > 6; });
  const double expected = kCount * std::erfc(3 / M_SQRT2);
  EXPECT_NEAR(static_cast<double>(tails), expected, 5 * std::sqrt(expected));
}

TEST_P(Drawing, ASeedGivesTheSameNumbersHoweverTheCallIsMade) {
  for (const std::string op : {"_random_uniform", "_random_normal"}) {
    const TShape shape{3, 5, 2003};
    const Values draws = Drawn(op.c_str(), {{"shape", Text(shape)}, {"seed", "7"}});
    CheckCall({op + "_like",
               {{"seed", "7"}},
               DNNLRandomForward,
               {Tensor(shape, 0.0)},
               {Exactly({shape, draws})}},
              4);
    EXPECT_NE(Drawn(op.c_str(), {{"shape", Text(shape)}, {"seed", "8"}}), draws);
  }
}

TEST_P(Drawing, WithoutASeedTheLibrarysSequenceGoesOn) {
  const Attributes attributes = {
      {"shape", "500"}, {"low", "-3"}, {"high", "-1"}, {"dtype", "float64"}};
  SetRandomSeed(5);
  const Values first = Drawn("uniform", attributes);
  EXPECT_NE(Drawn("uniform", attributes), first);
  SetRandomSeed(5);
  EXPECT_EQ(Drawn("uniform", attributes), first);
  EXPECT_NEAR(*std::min_element(first.begin(), first.end()), -2.98, 0.02);
  EXPECT_NEAR(*std::max_element(first.begin(), first.end()), -1.02, 0.02);
  EXPECT_TRUE(DescribeTraits(MakeAttrs("normal")).is_random_in_inference);
  EXPECT_ERROR(Drawn("normal", {{"shape", "1"}, {"dtype", "int32"}}), "floating", "int32");
}

TEST_P(Drawing, MultinomialFollowsItsProbabilities) {
  constexpr int kDraws = 8000;
  const Tensor weights({2, 4}, {0, 1, 3, 0, 2, 0, 1, 1});
  const Values classes =
      Drawn("_sample_multinomial", {{"shape", Text(kDraws)}, {"seed", "2"}}, {ToArray(weights)});
  Values counts(8);
  for (int i = 0; i < 2 * kDraws; ++i) ++counts.at(i / kDraws * 4 + static_cast<int>(classes[i]));
  for (int i = 0; i < 8; ++i) {
    const double expected = kDraws * weights[i] / 4;
    EXPECT_NEAR(counts[i], expected, 5 * std::sqrt(expected));
  }
  EXPECT_ERROR(Apply("_sample_multinomial", {}, {{2, -1}}), "-1", "negative");
  EXPECT_ERROR(Apply("_sample_multinomial", {}, {{0, 0}}), "add up to 0");
}

}  // namespace
}  // namespace dnnl_ops::test
