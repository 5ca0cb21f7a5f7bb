// Binary operators, their scalar forms, and where.
#include <tuple>

#include "dnnl_ops/ops/elementwise.h"
#include "harness/throws.h"
#include "operators/broadcasting.h"

namespace dnnl_ops::test {
namespace {

struct Point {
  double value;
  double by_a = 0;
  double by_b = 0;
};

struct Operator {
  // Between arrays, with the scalar second, and with the scalar first. Null if there is none.
  const char* names[3];
  Point (*evaluate)(double a, double b, bool whole);
  Attributes attributes = {};
};

double FlooredRest(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// A quotient is rounded to float32 before its fraction is dropped. The data keeps clear of that.
// clang-format off
const Operator kArithmetic[] = {
    {{"broadcast_add", "_plus_scalar"}, [](double a, double b, bool) { return Point{a + b, 1, 1}; }},
    {{"_npi_add", "_npi_add_scalar"}, [](double a, double b, bool) { return Point{a + 3 * b, 1, 3}; }, {{"alpha", "3"}}},
    {{"elemwise_sub", "_minus_scalar", "_rminus_scalar"}, [](double a, double b, bool) { return Point{a - b, 1, -1}; }},
    {{"broadcast_sub", "_minus_scalar", "_rminus_scalar"}, [](double a, double b, bool) { return Point{a + 2 * b, 1, 2}; }, {{"alpha", "-2"}}},
    {{"broadcast_mul", "_mul_scalar"}, [](double a, double b, bool) { return Point{a * b, b, a}; }},
    {{"broadcast_div", "_div_scalar", "_rdiv_scalar"}, [](double a, double b, bool whole) {
       return whole ? Point{b == 0 ? 0 : std::trunc(a / b)} : Point{a / b, 1 / b, -a / (b * b)}; }},
    {{"broadcast_maximum", "_maximum_scalar"}, [](double a, double b, bool) {
       return a >= b ? Point{a, 1, 0} : a < b ? Point{b, 0, 1} : Point{NAN}; }},
    {{"broadcast_minimum", "_minimum_scalar"}, [](double a, double b, bool) {
       return a < b ? Point{a, 1, 0} : a > b ? Point{b, 0, 1} : a == b ? Point{a, 0.5, 0.5} : Point{NAN}; },
     {{"split_ties", "True"}}},
    {{"broadcast_prelu"}, [](double a, double b, bool) { return a > 0 ? Point{a, 1, 0} : Point{a * b, b, a}; }},
    {{"broadcast_mod", "_mod_scalar", "_rmod_scalar"}, [](double a, double b, bool) {
       return Point{b == 0 ? 0 : FlooredRest(a, b), 1, -std::floor(a / b)}; }},
    {{"_npi_mod", "_npi_mod_scalar", "_npi_rmod_scalar"}, [](double a, double b, bool) {
       return Point{b == 0 ? 0 : std::fmod(a, b), 1, -std::trunc(a / b)}; }, {{"truncated", "True"}}},
};
const Operator kPower = {{"broadcast_power", "_power_scalar", "_rpower_scalar"}, [](double a, double b, bool) {
  return Point{std::pow(a, b), b * std::pow(a, b - 1), std::pow(a, b) * std::log(a)}; }};

// The names that follow "broadcast_" or "_", and "_npi_".
struct Predicate {
  std::string name;
  std::string numpy_name;
  bool (*holds)(double a, double b);
};
const Predicate kPredicates[] = {
    {"equal", "equal", [](double a, double b) { return a == b; }},
    {"not_equal", "not_equal", [](double a, double b) { return a != b; }},
    {"greater", "greater", [](double a, double b) { return a > b; }},
    {"greater_equal", "greater_equal", [](double a, double b) { return a >= b; }},
    {"lesser", "less", [](double a, double b) { return a < b; }},
    {"lesser_equal", "less_equal", [](double a, double b) { return a <= b; }},
    {"logical_and", "logical_and", [](double a, double b) { return a != 0 && b != 0; }},
    {"logical_or", "logical_or", [](double a, double b) { return a != 0 || b != 0; }},
    {"logical_xor", "logical_xor", [](double a, double b) { return (a != 0) != (b != 0); }},
};
// clang-format on

template <typename T, size_t kCount>
const T& Draw(Random& random, const T (&choices)[kCount]) {
  return choices[random.Int(0, kCount - 1)];
}

std::pair<TShape, TShape> DrawShapes(Random& random) {
  const TShape whole = DrawWholeShape(random);
  const TShape a = random.OneIn(3) ? DrawPart(random, whole) : whole;
  const TShape b = random.OneIn(4) ? whole : DrawPart(random, whole);
  return random.OneIn(4) ? std::pair{b, a} : std::pair{a, b};
}

// Multiples of `step`, in the case's type.
Tensor Steps(Random& random, const TShape& shape, dim_t low, dim_t high, double step) {
  Tensor tensor(shape, 0.0);
  for (double& value : tensor.values) {
    value = RoundTo(random.dtype(), static_cast<double>(random.Int(low, high)) * step);
  }
  return tensor;
}

std::string BackwardOf(const std::string& op) { return "_backward_" + DescribeOperator(op).name; }

// `form` indexes Operator::names. The operand that it takes as a scalar has rank 0.
Case MakeCase(Random& random, const Operator& op, int form, const Tensor& a, const Tensor& b) {
  const TShape shape = WholeOf(a.shape, b.shape);
  const Tensor all_a = Expanded(a, shape), all_b = Expanded(b, shape), dy = random.Normal(shape);
  const bool whole = !IsFloating(random.dtype());
  Tensor y = dy, da = dy, db = dy;
  for (dim_t i = 0; i < y.size(); ++i) {
    const Point point = op.evaluate(all_a[i], all_b[i], whole);
    y[i] = point.value;
    da[i] *= point.by_a;
    db[i] *= point.by_b;
  }
  Call forward = {op.names[form], op.attributes, DNNLBinaryForward, {a, b}, {{y, whole ? 0 : 1}}};
  Call backward = {
      BackwardOf(forward.op), {}, DNNLBinaryBackward, {dy}, {SummedTo(a, da), SummedTo(b, db)}};
  if (op.attributes.count("alpha") > 0) forward.outputs[0].magnitude = 1;
  if (form > 0) {
    const int scalar = 2 - form;
    forward.attributes["scalar"] = Text(forward.inputs[scalar][0]);
    forward.inputs.erase(forward.inputs.begin() + scalar);
    backward.outputs.erase(backward.outputs.begin() + scalar);
  }
  if (whole) return {forward};
  backward.attributes = forward.attributes;
  backward.inputs.insert(backward.inputs.end(), forward.inputs.begin(), forward.inputs.end());
  // Among many elements, a finite difference would step over some kink.
  return {forward, backward, y.size() < 500};
}

int DrawForm(Random& random, const Operator& op, TShape* a, TShape* b) {
  const int form = random.Pick({0, 0, 0, 0, 1, 2});
  if (form == 0 || op.names[form] == nullptr) return 0;
  *(form == 1 ? b : a) = TShape();
  return form;
}

Case ArithmeticCase(Random& random) {
  const Operator& op = Draw(random, kArithmetic);
  auto [a_shape, b_shape] = DrawShapes(random);
  const int form = DrawForm(random, op, &a_shape, &b_shape);
  const bool remainder = std::string(op.names[0]).find("mod") != std::string::npos;
  const Tensor a = remainder ? Steps(random, a_shape, -200, 200, 1.0 / 32) : random.Normal(a_shape);
  Tensor b = remainder ? Steps(random, b_shape, -60, 60, 1.0 / 32) : random.Normal(b_shape);
  for (double& value : b.values) value += std::copysign(0.5, value);
  for (double& value : b.values) value = RoundTo(random.dtype(), value);
  Case made = MakeCase(random, op, form, a, b);
  made.differentiable &= !remainder;
  return made;
}

SUITE_ON_EACH_ISA(Binary);

TEST_P(Binary, Floats) { ExpectReached(CheckCases(330, ArithmeticCase), {"binary"}); }

TEST_P(Binary, Integers) {
  CheckCases(80,
             [](Random& random) {
               const Operator& op = Draw(random, kArithmetic);
               auto [a_shape, b_shape] = DrawShapes(random);
               const int form = DrawForm(random, op, &a_shape, &b_shape);
               const Tensor a = Steps(random, a_shape, -(1 << 30), 1 << 30, 1);
               return MakeCase(random, op, form, a, Steps(random, b_shape, -9, 9, 1));
             },
             {kInt32, kInt64, kInt8, kUint8});
}

TEST_P(Binary, Power) {
  CheckCases(50, [](Random& random) {
    auto [a_shape, b_shape] = DrawShapes(random);
    const int form = DrawForm(random, kPower, &a_shape, &b_shape);
    const Tensor base = Steps(random, a_shape, 10, 99, 0.037);
    return MakeCase(random, kPower, form, base, Steps(random, b_shape, -3, 7, 0.5));
  });
}

TEST_P(Binary, NonFiniteData) {
  CheckCases(80, [](Random& random) {
    const Operator& op = random.OneIn(8) ? kPower : Draw(random, kArithmetic);
    const TShape shape = {random.Int(1, 3), random.Size(150)};
    Tensor a = random.Normal(shape), b = random.Normal(DrawPart(random, shape));
    random.Poison(&a);
    random.Poison(&b);
    Call forward = MakeCase(random, op, 0, a, b).forward;
    forward.outputs[0].magnitude = 1;
    return Case{forward};
  });
}

TEST_P(Binary, Empty) {
  CheckCases(10, [](Random& random) {
    return MakeCase(random, Draw(random, kArithmetic), 0, {{2, 0, 3}, 0.0}, {{3}, 1.0});
  });
}

// Rows of every length on either side of the points where the way of tiling changes.
TEST_P(Binary, ManyShortRows) {
  CheckCases(40, [](Random& random) {
    const dim_t columns = random.Size(140);
    const TShape whole = {2, 18'000 / columns, columns};
    const TShape part = random.Pick<TShape>({{columns}, {2, 1, columns}, {whole[1], 1}});
    const Tensor a = random.Normal(whole);
    return Case{MakeCase(random, kArithmetic[4], 0, a, random.Normal(part)).forward};
  });
}

// The terms of a gradient are summed 32768 at a time.
TEST_P(Binary, GradientsOfLargeArrays) {
  CheckCases(14, [](Random& random) {
    const TShape whole = Permute({random.Int(2, 5), random.Int(100, 130), random.Int(150, 180)},
                                 random.Permutation(3));
    const Tensor a = random.Normal(whole);
    return MakeCase(random, kArithmetic[random.Pick({2, 4, 4})], 0, a,
                    random.Normal(DrawPart(random, whole)));
  });
}

TEST_P(Binary, Predicates) {
  const auto generate = [](Random& random) {
    const Predicate& predicate = Draw(random, kPredicates);
    auto [a_shape, b_shape] = DrawShapes(random);
    const bool scalar = random.OneIn(3);
    const bool numpy = random.OneIn(2) && !(scalar && predicate.name.rfind("logical", 0) == 0);
    Tensor a = Steps(random, a_shape, -2, 2, 1);
    const Tensor b = Steps(random, scalar ? TShape() : b_shape, -2, 2, 1);
    if (IsFloating(random.dtype()) && random.dtype() != kFloat8E4M3) random.Poison(&a);
    Tensor y = Expanded(a, WholeOf(a.shape, b.shape));
    const Tensor all_b = Expanded(b, y.shape);
    for (dim_t i = 0; i < y.size(); ++i) y[i] = predicate.holds(y[i], all_b[i]);

    const std::string name =
        numpy ? "_npi_" + predicate.numpy_name : (scalar ? "_" : "broadcast_") + predicate.name;
    Call call = {name + (scalar ? "_scalar" : ""), {}, DNNLBinaryForward, {a, b}, {Exactly(y)}};
    const bool flipped = random.OneIn(4);
    if (flipped) call.attributes["bool_output"] = Flag(!numpy);
    if (numpy != flipped) call.outputs[0].tensor.dtype = kBool;
    if (scalar) {
      call.attributes["scalar"] = Text(b[0]);
      call.inputs.pop_back();
    }
    return Case{call};
  };
  CheckCases(130, generate, kAllTypes);
}

// The case's type is the result's.
TEST_P(Binary, MixedTypes) {
  CheckCases(60, [](Random& random) {
    const Operator& op = kArithmetic[random.Pick({0, 2, 4, 6})];
    const TShape whole = DrawWholeShape(random, 1);
    const int lesser = TypeSize(random.dtype()) > 2
                           ? random.Pick<int>({kBfloat16, kFloat16, kInt64})
                           : random.Pick<int>({kBool, kInt8, kInt32});
    Random other(random.Bits(), lesser);
    Tensor a = random.Normal(random.OneIn(2) ? whole : TShape{whole[whole.ndim() - 1]});
    Tensor b =
        Typed(Steps(other, random.OneIn(2) ? whole : DrawPart(random, whole), -3, 3, 1), lesser);
    const int mixed = random.OneIn(2) ? 0 : 1;
    Case made = mixed == 0 ? MakeCase(random, op, 0, b, a) : MakeCase(random, op, 0, a, b);
    if (!IsFloating(lesser)) {
      made.backward.value().outputs[mixed] = Exactly(Typed({b.shape, 0.0}, lesser));
    }
    made.differentiable = false;
    return made;
  });
}

TEST_P(Binary, Where) {
  const auto generate = [](Random& random) {
    const auto [x_shape, y_shape] = DrawShapes(random);
    const TShape values = WholeOf(x_shape, y_shape);
    const bool by_rows = values.ndim() > 1 && random.OneIn(5);
    TShape condition_shape = random.OneIn(2) ? values : DrawPart(random, values);
    if (by_rows) {
      condition_shape = TShape(values.ndim(), 1);
      condition_shape[0] = values[0];
    } else if (values.Size() < 300 && values.ndim() < 5 && random.OneIn(3)) {
      condition_shape = TShape(values.ndim() + 1, 1);
      condition_shape[0] = 3;
    }
    Random other(random.Bits(), random.Pick<int>({kBool, kBool, kFloat32, kInt64}));
    Tensor condition = Typed(Steps(other, condition_shape, -1, 1, 256), other.dtype());
    const TShape shape = WholeOf(values, condition_shape);
    const Tensor x = random.Normal(x_shape), y = random.Normal(y_shape), dy = random.Normal(shape);
    const Tensor chosen = Expanded(condition, shape), all_x = Expanded(x, shape);
    Tensor result = Expanded(y, shape), x_terms = dy, y_terms = dy;
    for (dim_t i = 0; i < result.size(); ++i) {
      if (chosen[i] != 0) result[i] = all_x[i];
      (chosen[i] != 0 ? y_terms : x_terms)[i] = 0;
    }
    if (by_rows) condition.shape = {values[0]};
    const std::string op = by_rows || condition.shape.ndim() != 1 ? "where" : "_npi_where";
    Case made = {{op, {}, DNNLWhereForward, {condition, x, y}, {Exactly(result)}}, {}, false};
    if (IsFloating(random.dtype()) && TypeSize(random.dtype()) > 1) {
      made.backward = {"_backward_" + op,
                       {},
                       DNNLWhereBackward,
                       {dy, condition, x, y},
                       {SummedTo(x, x_terms), SummedTo(y, y_terms)}};
    }
    return made;
  };
  CheckCases(78, generate, kAllTypes);
}

// These are the answers of MXNet 1.9.1, and with the attributes those of PyTorch 2.13.
TEST_P(Binary, KnownAnswers) {
  const Values ones(4, 1), a = {1, 2, NAN, 1}, b = {1, 1, 1, NAN};
  EXPECT_VALUES(Apply("broadcast_maximum", {}, {a, b})[0], {1, 2, NAN, NAN});
  EXPECT_VALUES(Apply("broadcast_minimum", {}, {a, b})[0], {1, 1, NAN, NAN});
  Arrays gradients = Apply("_backward_broadcast_minimum", {}, {ones, a, b});
  EXPECT_VALUES(gradients[0], {1, 0, 0, 0});
  EXPECT_VALUES(gradients[1], {0, 1, 0, 0});
  gradients = Apply("_backward_broadcast_maximum", {{"split_ties", "1"}}, {ones, a, b});
  EXPECT_VALUES(gradients[0], {0.5, 1, 1, 1});
  EXPECT_VALUES(gradients[1], {0.5, 0, 1, 1});

  const std::vector<Values> pairs = {{5, -5, 5, -5, 5, -3}, {3, 3, -3, -3, 0, INFINITY}};
  EXPECT_VALUES(Apply("broadcast_mod", {}, pairs)[0], {2, 1, -1, -2, 0, INFINITY});
  EXPECT_VALUES(Apply("_mod", {{"truncated", "1"}, {"zero_divisor_gives_nan", "1"}}, pairs)[0],
                {2, -2, 2, -2, NAN, -3});
  EXPECT_VALUES(Apply("_power", {}, {{0, -2, -2, 0, NAN}, {0, 3, 0.5, -1, 0}})[0],
                {1, -8, NAN, INFINITY, 1});
  gradients = Apply("_backward_power", {}, {{1, 1, 1}, {0, 0, -2}, {0, 2, 3}});
  EXPECT_VALUES(gradients[0], {0, 0, 12});
  EXPECT_VALUES(gradients[1], {0, 0, NAN});
  EXPECT_VALUES(Apply("_power", {}, {{2, -1, 1, 0, -3}, {-1, -1, -2, -1, 3}}, kInt32)[0],
                {0, -1, 1, 0, -27});
  EXPECT_VALUES(Apply("_plus_scalar", {{"scalar", "1.5"}}, {{7, -7}}, kInt32)[0], {8, -6});
  EXPECT_VALUES(Apply("_mul_scalar", {{"scalar", "1.5"}, {"is_int", "0"}}, {{7}}, kInt32)[0],
                {10.5});
  EXPECT_VALUES(Apply("_npi_true_divide", {}, {{7, 1}, {2, 0}}, kInt64)[0], {3.5, INFINITY});
  EXPECT_VALUES(Apply("_npi_true_divide_scalar", {{"scalar", "2"}}, {{7}}, kInt8)[0], {3.5});
  EXPECT_VALUES(Apply("_npi_rtrue_divide_scalar", {{"scalar", "7"}}, {{2}}, kInt8)[0], {3.5});
  // A comparison rounds the scalar to the data's type, and arithmetic does not.
  EXPECT_VALUES(Apply("_equal_scalar", {{"scalar", "0.1"}}, {{0.1}}, kBfloat16)[0], {1});
  EXPECT_VALUES(Apply("_mul_scalar", {{"scalar", "1e5"}}, {{1e-3}}, kFloat16)[0], {100.0625});
  EXPECT_VALUES(Apply("broadcast_add", {}, {{0, 1, 1}, {0, 0, 1}}, kBool)[0], {0, 1, 1});

  const Values x = {-0.0, 0, NAN, -INFINITY};
  EXPECT_VALUES(Apply("broadcast_prelu", {}, {x, {0.25}})[0], x);
  EXPECT_VALUES(Apply("_backward_broadcast_prelu", {}, {ones, x, {0.25}})[0], Values(4, 0.25));
}

// The sums are exact in float32, and many are ties.
TEST_P(Binary, Bfloat16ResultsAreRoundedToNearestEven) {
  Random random(1, kBfloat16);
  const Tensor a = Steps(random, {4099}, -4000, 4000, 1);
  const Tensor b = Steps(random, {4099}, -99, 99, 0.125);
  Values sums = a.values;
  for (dim_t i = 0; i < a.size(); ++i) sums[i] = RoundTo(kBfloat16, a[i] + b[i]);
  EXPECT_VALUES(Apply("broadcast_add", {}, {a.values, b.values}, kBfloat16)[0], sums);
}

TEST_P(Binary, ANanScalarOfAnyBitsStaysNanInBfloat16) {
  uint32_t bits = 0x7fffffff;
  const NDArray scalar = NDArray::Wrap(&bits, Layout(), kFloat32);
  const Arrays sum =
      Invoke(MakeAttrs("broadcast_add"), {}, {ToArray({{70}, 1.0}, kBfloat16), scalar});
  EXPECT_VALUES(sum[0], Values(70, NAN));
}

TEST(BinaryRules, IntegerDivisionNeverTraps) {
  const std::vector<Values> pairs = {{-0x1p63, 7, -7}, {-1, 0, 2}};
  EXPECT_VALUES(Apply("broadcast_div", {}, pairs, kInt64)[0], {-0x1p63, 0, -3});
  EXPECT_VALUES(Apply("broadcast_mod", {}, pairs, kInt64)[0], {0, 0, 1});
}

TEST(BinaryRules, Int64KeepsEveryBit) {
  int64_t values[] = {(int64_t{1} << 60) + 1, int64_t{1} << 60}, difference = 0;
  const NDArray a = NDArray::Wrap(values, Layout(), kInt64);
  const NDArray b = NDArray::Wrap(values + 1, Layout(), kInt64);
  Invoke(MakeAttrs("broadcast_sub"), {}, {a, b})[0].SyncCopyToCPU(&difference, 1);
  EXPECT_EQ(difference, 1);
  EXPECT_VALUES(Invoke(MakeAttrs("_npi_greater"), {}, {a, b})[0], {1});
}

TEST(BinaryRules, TypesPromote) {
  const TShape vector = {2}, scalar;
  const std::tuple<int, int, TShape, int> cases[] = {
      {kBfloat16, kFloat32, vector, kFloat32}, {kBfloat16, kFloat32, scalar, kBfloat16},
      {kFloat16, kBfloat16, vector, kFloat32}, {kInt64, kFloat16, vector, kFloat16},
      {kInt32, kFloat64, scalar, kFloat64},    {kInt32, kInt64, scalar, kInt32},
      {kInt32, kInt64, vector, kInt64},        {kUint8, kInt8, vector, kInt32},
      {kBool, kInt8, scalar, kInt8},           {kFloat32, kFloat64, scalar, kFloat32}};
  for (const auto& [a_type, b_type, b_shape, result] : cases) {
    const NDArray a = ToArray({vector, 1.0}, a_type), b = ToArray({b_shape, 3.0}, b_type);
    for (const Arrays& inputs : {Arrays{a, b}, Arrays{b, a}}) {
      const NDArray sum = Invoke(MakeAttrs("broadcast_add"), {}, inputs)[0];
      EXPECT_EQ(sum.dtype(), result) << a_type << " " << b_type;
      EXPECT_VALUES(sum, {4, 4});
    }
  }
  EXPECT_EQ(Apply("_plus_scalar", {}, {{1}}, kBool)[0].dtype(), kInt64);

  const NDArray narrow = ToArray({{70}, 1.0}, kBfloat16);
  DNNLBinaryForward(MakeAttrs("broadcast_add"), {}, {narrow, ToArray({{70}, 2.0})}, {kWriteInplace},
                    {narrow});
  EXPECT_VALUES(narrow, Values(70, 3));
}

TEST(BinaryRules, TheOutputTakesTheDatasLayout) {
  const TShape shape = {2, 16, 3, 5};
  const Tensor x = Random(1).Normal(shape), bias = Random(2).Normal({16, 1, 1});
  Tensor y = Expanded(bias, shape);
  for (dim_t i = 0; i < y.size(); ++i) y[i] += x[i];
  const NDArray vector = ToArray(bias);
  const WriteAccess access = vector.Write();
  const NDArray expanded =
      NDArray::Wrap(access.raw(), Layout::Strided(shape, {0, 1, 0, 0}), kFloat32);
  for (const Layout& layout :
       {Layout::Plain(shape), Layout::ChannelsLast(shape), Layout::Blocked(shape, 8)}) {
    for (const NDArray& operand : {ToArray(bias), expanded}) {
      const NDArray sum = Invoke(MakeAttrs("broadcast_add"), {}, {operand, ToArray(x, layout)})[0];
      EXPECT_EQ(sum.layout(), layout);
      EXPECT_EQ(Mismatch(ValuesOf(sum), {y, 1}, kFloat32), "");
    }
  }
}

TEST(BinaryRules, GradientsThatNeedNoOperandTakeNone) {
  const NDArray dy = ToArray({{2, 3}, 1.0}), da(TShape{2, 3}), db(TShape{3});
  DNNLBinaryBackward(MakeAttrs("broadcast_sub"), {}, {dy}, {kWriteTo, kWriteTo}, {da, db});
  EXPECT_VALUES(db, {-2, -2, -2});
  DNNLBinaryBackward(MakeAttrs("elemwise_add"), {}, {dy}, {kNullOp, kWriteTo}, {NDArray(), db});
  EXPECT_VALUES(db, {2, 2, 2});
  EXPECT_VALUES(Apply("_backward_div_scalar", {{"scalar", "4"}}, {{2}})[0], {0.5});
  const Arrays chosen = Apply("_backward_where", {}, {{5, INFINITY}, {1, 0}});
  EXPECT_VALUES(chosen[0], {5, 0});
  EXPECT_VALUES(chosen[1], {0, INFINITY});
}

TEST(BinaryRules, Errors) {
  const NDArray x(TShape{2, 3}), whole(TShape{2, 3}, kInt32);
  const NodeAttrs add = MakeAttrs("broadcast_add");
  EXPECT_ERROR(Invoke(add, {}, {x, NDArray(TShape{2})}), "broadcast_add", "lhs (2,3)", "rhs (2)");
  EXPECT_ERROR(Invoke(add, {}, {x, x}, {kWriteTo}, {NDArray(TShape{3})}), "output", "(2,3)");
  EXPECT_ERROR(Invoke(add, {}, {whole, x}, {kWriteTo}, {whole}), "int32", "float32");
  EXPECT_ERROR(Apply("broadcast_add", {{"alpha", "0.5"}}, {{1}, {1}}, kInt32), "alpha", "whole");
  EXPECT_ERROR(MakeAttrs("broadcast_mul", {{"alpha", "2"}}), "broadcast_mul", "alpha");
  EXPECT_ERROR(DNNLBinaryBackward(add, {}, {x}, {kWriteTo, kNullOp}, {NDArray(TShape{2}), x}),
               "(2)", "(2,3)");
  EXPECT_ERROR(DNNLBinaryBackward(add, {}, {whole}, {kWriteTo, kNullOp}, {x, x}), "out_grad",
               "int32");
  EXPECT_ERROR(DNNLBinaryBackward(MakeAttrs("_equal"), {}, {}, {}, {}), "equal", "no gradient");
  EXPECT_ERROR(DNNLBinaryForward(MakeAttrs("relu"), {}, {}, {}, {}), "relu", "not a binary");
  EXPECT_ERROR(DNNLBinaryForward({}, {}, {}, {}, {}), "MakeAttrs");
  EXPECT_ERROR(Invoke(MakeAttrs("_npi_where"), {}, {NDArray(TShape{2}), x, x}), "condition (2)");
}

}  // namespace
}  // namespace dnnl_ops::test
