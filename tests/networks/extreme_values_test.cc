// The passes change nothing but rounding, on the values and shapes that fusions are apt to assume
// away: NaN and infinity, rows that are all hidden, signs, huge scales, long sums and odd ranks.
#include <algorithm>
#include <cmath>

#include "harness/harness.h"
#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

using Names = std::vector<std::string>;

Tensor Typed(int dtype, Tensor tensor) {
  tensor.dtype = dtype;
  return tensor;
}

class ExtremeValues : public testing::Test, public Builder {
 protected:
  Symbol Data(const Tensor& tensor, int dtype = kFloat32) { return Input(ToArray(tensor, dtype)); }
  Symbol Number(double value, int dtype = kFloat32) { return Constant(Typed(dtype, {{}, value})); }
  Symbol Plus(const Symbol& a, const Symbol& b) { return Add("broadcast_add", {a, b}); }
  Symbol Times(const Symbol& a, const Symbol& b) { return Add("broadcast_mul", {a, b}); }
  Symbol Over(const Symbol& a, const Symbol& b) { return Add("broadcast_div", {a, b}); }
  Symbol Product(const Symbol& a, const Symbol& b) { return Add("matmul", {a, b}); }
  Symbol Real(const Symbol& integers, double scale) {
    return Add("DequantizeLinear", {integers, Number(scale), Number(0, integers.dtype)});
  }
  Symbol Bytes(const Symbol& reals, double scale) {
    return Add("QuantizeLinear", {reals, Number(scale), Number(0, kInt8)});
  }

  // Expects these values, each within `tolerance` of itself, with the passes on and off. Returns
  // the operators that ran with them.
  Names Expect(const Symbol& output, const Values& wanted, double tolerance = 1e-5) {
    Builder copy = *this;
    copy.Output(output);
    RunReport report;
    for (const bool optimize : {false, true}) {
      CompileOptions options;
      options.optimize = optimize;
      const Values actual = ValuesOf(CompiledGraph(copy.graph, options).Run(inputs, &report)[0]);
      const auto agree = [&](double a, double b) {
        return a == b || std::abs(a - b) <= tolerance * std::abs(b) ||
               (std::isnan(a) && std::isnan(b));
      };
      EXPECT_TRUE(std::equal(actual.begin(), actual.end(), wanted.begin(), wanted.end(), agree))
          << testing::PrintToString(actual) << " from "
          << testing::PrintToString(OperatorsOf(report));
    }
    return OperatorsOf(report);
  }
};

TEST_F(ExtremeValues, AHiddenKeyDoesNotCount) {
  for (const dim_t queries : {1, 9}) {
    const Symbol scores = Product(Data({{queries, 1}, 1.0}), Data({{1, 3}, {2, NAN, 2}}));
    const Symbol kept =
        Add("_npi_where", {Constant(Typed(kBool, {{1, 3}, {1, 0, 1}})), scores, Number(-HUGE_VAL)});
    EXPECT_EQ(
        Expect(Product(Add("softmax", {kept}), Data({{3, 1}, {1, 50, 3}})), Values(queries, 2)),
        Names{"FusedAttention"});
  }
}

TEST_F(ExtremeValues, RowsWithoutWeightsFollowTheGuard) {
  const Symbol scores = Plus(Product(Data({{3, 1}, {1, 1, NAN}}), Data({{1, 2}, 1.0})),
                             Data({{3, 2}, {0, 0, -HUGE_VAL, -HUGE_VAL, 0, 0}}));
  const Symbol values = Data({{2, 1}, {1, 3}});
  const Symbol weights = Add("softmax", {scores});
  Expect(Product(weights, values), {2, NAN, NAN});
  Expect(Product(Add("softmax", {scores}, {{"zero_masked_rows", "True"}}), values), {2, 0, NAN});
  Expect(Product(Add("_npi_where", {Add("isnan", {weights}), Number(0), weights}), values),
         {2, 0, 0});
}

TEST_F(ExtremeValues, AttentionWithScalesOutOfRange) {
  const auto attend = [&](double size, double scale) {
    const Symbol scores = Product(Times(Data({{1, 1}, size}), Number(scale)),
                                  Times(Data({{1, 2}, {0, size}}), Number(scale)));
    Expect(Product(Add("softmax", {scores}), Data({{2, 1}, {0, 1}})), {M_E / (1 + M_E)});
  };
  attend(1e-25, 1e25);
  attend(1e25, 1e-25);
}

// Draws softmax(Q K^T + masks) V in its many spellings, with a few numbers that are not finite.
class SpelledAttention {
 public:
  explicit SpelledAttention(uint64_t seed) : b(seed) {
    const Symbol product =
        b.Add("matmul", {Array(queries_), Array(keys_)}, {{"transpose_b", "True"}});
    Symbol scores = b.Add("broadcast_mul", {product, Number(random_.Pick({0.5, -0.25}))});
    for (dim_t left = random_.Int(0, 2); left > 0; --left) scores = Masked(scores);
    Symbol weights = b.Add("softmax", {scores}, {{"zero_masked_rows", Flag(random_.OneIn(4))}});
    if (random_.OneIn(3))
      weights = b.Add("_npi_where", {b.Add("isnan", {weights}), Number(0), weights});
    b.Output(b.Add("matmul", {weights, Array(keys_)}));
  }

  double Tolerance() const { return std::max(1e-5, 8 * Epsilon(dtype_)); }

  Builder b;

 private:
  Symbol Number(double value) { return b.Constant(Typed(dtype_, {{}, value})); }

  Symbol Array(dim_t length) {
    Tensor tensor = random_.Normal({2, length, size_});
    if (random_.OneIn(3)) random_.Poison(&tensor);
    return b.Input(ToArray(tensor, dtype_));
  }

  // Causal from either corner, padding, or scattered.
  Tensor Seen() {
    const dim_t kind = random_.Int(0, 3);
    Tensor seen(kind == 2 ? TShape{2, 1, keys_} : TShape{queries_, keys_}, 0.0);
    const dim_t lengths[] = {random_.Int(0, keys_), random_.Int(0, keys_)};
    for (dim_t i = 0; i < seen.size(); ++i) {
      const dim_t row = i / keys_;
      const bool is_seen = kind < 2    ? i % keys_ <= row + kind * (keys_ - queries_)
                           : kind == 2 ? i % keys_ < lengths[row]
                                       : random_.OneIn(2);
      seen[i] = is_seen ? 1 : 0;
    }
    return seen;
  }

  Symbol Masked(const Symbol& scores) {
    const double fill = dtype_ == kFloat16 || random_.OneIn(2) ? -HUGE_VAL : -0x1p127;
    const auto given = [&](const Tensor& tensor, int dtype) {
      return random_.OneIn(3) ? b.Input(ToArray(tensor, dtype)) : b.Constant(Typed(dtype, tensor));
    };
    Tensor mask = Seen();
    const int condition = random_.Pick({kBool, kBool, kFloat32});
    if (random_.OneIn(3))
      return b.Add("_npi_where", {given(mask, condition), scores, Number(fill)});
    const bool adds = random_.OneIn(2);
    for (double& entry : mask.values) entry = entry != 0 ? 0 : adds ? fill : 1;
    return adds ? b.Add("broadcast_add", {scores, given(mask, dtype_)})
                : b.Add("_npi_where", {given(mask, condition), Number(fill), scores});
  }

  Random& random_ = b.random;
  int dtype_ = random_.Pick({kFloat32, kFloat32, kFloat32, kFloat64, kBfloat16, kFloat16});
  dim_t queries_ = random_.Pick({1, 3, 7, 20, 70});
  dim_t keys_ = random_.OneIn(20) ? 1100 : random_.Pick<dim_t>({queries_, 2, 19, 150});
  dim_t size_ = random_.Pick({2, 9});
};

TEST(SpelledAttentions, AgreeWithThePassesOnAndOff) {
  for (const int number : CaseNumbers(400)) {
    SCOPED_TRACE(RerunCommand(number));
    const SpelledAttention drawn(CaseSeed(number));
    EXPECT_EQ(OperatorsOf(drawn.b.Check({}, drawn.Tolerance())).back(), "FusedAttention");
    if (HasFailure()) return;
  }
}

TEST_F(ExtremeValues, AFiniteCausalMaskHidesNoNan) {
  const Symbol output = Add("Attention",
                            {Data({{2, 1}, 1.0}), Data({{2, 1}, {1, NAN}}), Data({{2, 1}, 1.0}),
                             Constant({{2, 2}, {0, -1e38, 0, 0}})},
                            {{"use_mask", "True"}});
  Expect(output, {NAN, NAN});
}

TEST_F(ExtremeValues, ReluBeforeANegativeScale) {
  const Symbol y = Product(Real(Data({{2, 1}, {4, -4}}, kInt8), 1),
                           Real(Constant(Typed(kInt8, {{1, 1}, 1.0})), 1));
  EXPECT_EQ(Expect(Bytes(Add("relu", {y}), -1), {-4, 0}), Names{"QuantizedFullyConnected"});
}

TEST_F(ExtremeValues, SumsPastAnInt32) {
  constexpr dim_t kTerms = 70'000;
  const Symbol y = Product(Real(Data({{1, kTerms}, 250.0}, kUint8), 1.0 / 255),
                           Real(Constant(Typed(kInt8, {{kTerms, 1}, 127.0})), 1.0 / 255));
  EXPECT_EQ(Expect(y, {34179.16}, 1e-3), Names{"QuantizedFullyConnected"});
  EXPECT_EQ(Expect(Bytes(y, 1000), {34}), Names{"QuantizedFullyConnected"});
}

TEST_F(ExtremeValues, QuantizedLayersWithScalesOutOfRange) {
  const auto layer = [&](double data_scale, double weight_scale) {
    return Product(Real(Data({{1, 1}, 1.0}, kInt8), data_scale),
                   Real(Constant(Typed(kInt8, {{1, 3}, {2, 0, -2}})), weight_scale));
  };
  Expect(layer(1e25, 1e25), {HUGE_VAL, 0, -HUGE_VAL});
  Expect(Bytes(layer(1, 1), 0), {127, 0, -128});
  Expect(Bytes(layer(1e5, 1e5), 1e-35), {127, 0, -128});
  Expect(Bytes(Plus(layer(1, 1), Constant({{3}, {0, -HUGE_VAL, NAN}})), 1), {2, -128, 0});
}

TEST_F(ExtremeValues, ANormWhoseOneHasMoreAxesOrAWiderType) {
  const Symbol x = Data({{1, 2}, {3, -3}});
  const Symbol mean = Add("mean", {Times(x, x)}, {{"axis", "-1"}, {"keepdims", "True"}});
  const Symbol root = Add("sqrt", {Plus(mean, Number(0))});
  const Symbol normed = Times(x, Over(Constant({{1, 1, 1}, 1.0}), root));
  EXPECT_EQ(Expect(normed, {1, -1}), Names{"RMSNorm"});
  Expect(Times(x, Over(Constant(Typed(kFloat64, {{1}, 1.0})), root)), {1, -1});
}

TEST_F(ExtremeValues, NormsOfRowsThatAreNotFiniteOrDoNotVary) {
  const Symbol x =
      Data({{5, 3}, {1, NAN, 2, 1, HUGE_VAL, 2, -HUGE_VAL, 1, HUGE_VAL, 4, 4, 4, 0, 0, 0}});
  const auto mean = [&](const Symbol& of) {
    return Add("mean", {of}, {{"axis", "1"}, {"keepdims", "True"}});
  };
  for (const double eps : {0.0, 1e-5}) {
    for (const Symbol& values : {x, Add("broadcast_sub", {x, mean(x)})})
      Output(Over(values, Add("sqrt", {Plus(mean(Times(values, values)), Number(eps))})));
  }
  EXPECT_EQ(OperatorsOf(Check()), (Names{"RMSNorm", "LayerNorm", "RMSNorm", "LayerNorm"}));
}

TEST_F(ExtremeValues, FactorsThatTheWeightsCannotBear) {
  const auto scaled = [&](int dtype, double x, double weight, double factor) {
    const Symbol y = Product(Data({{1, 1}, x}, dtype), Constant(Typed(dtype, {{1, 1}, weight})));
    return Expect(Times(y, Number(factor, dtype)), {x * weight * factor}, 4 * Epsilon(dtype))
        .size();
  };
  EXPECT_EQ(scaled(kFloat16, 0x1p-8, -2048, 64), 2);
  EXPECT_EQ(scaled(kFloat16, 0x1p14, 0x1.4p-18, 0x1p-6), 2);
  EXPECT_EQ(scaled(kFloat32, 1e-30, 1e30, 1e10), 2);
  EXPECT_EQ(scaled(kFloat32, 1e35, 1e-35, -1e-10), 2);
  EXPECT_EQ(scaled(kFloat16, 3, 0.5, -64), 1);
  EXPECT_EQ(scaled(kFloat32, 3, 0.5, 0), 1);
}

TEST_F(ExtremeValues, ACastToItsOwnTypeStillSaturates) {
  const Symbol x = Data({{2}, {1, HUGE_VAL}}, kFloat8E5M2);
  Expect(Add("Cast", {x}, {{"dtype", "float8_e5m2"}, {"saturate", "True"}}), {1, 57344});
}

TEST_F(ExtremeValues, AStateIsReadBeforeTrainingChangesIt) {
  const Symbol mean = Data({{1}, 5.0});
  const Symbol y = Add("FullyConnected", {Data({{1, 1}, 1.0}), Constant({{1, 1}, 1.0}), mean},
                       {{"num_hidden", "1"}});
  Add("BatchNorm", {Data({{2, 1}, 100.0}), Weight({1}), Weight({1}), mean, Data({{1}, 1.0})},
      {{"update_in_forward", "True"}});
  Output(Add("relu", {y}));
  EXPECT_EQ(ValuesOf(CompiledGraph(graph, {true}).Run(inputs)[0]), Values{6});
  EXPECT_GT(ValuesOf(inputs[0])[0], 5);
}

}  // namespace
}  // namespace dnnl_ops::test
