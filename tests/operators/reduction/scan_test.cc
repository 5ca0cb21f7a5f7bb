// Running sums and products.
#include "dnnl_ops/ops/scan.h"

#include <cmath>

#include "harness/throws.h"
#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

struct Scanning {
  explicit Scanning(Random& random) : exclusive(random.OneIn(3)), reverse(random.OneIn(3)) {
    data = shape = DrawShape(random);
    attributes = {{"exclusive", Flag(exclusive)}, {"reverse", Flag(reverse)}};
    if (random.OneIn(5)) {
      shape = {static_cast<dim_t>(data.Size())};
    } else {
      axis = DrawAxis(random, data.ndim());
      attributes["axis"] = AxisText(random, axis, data.ndim());
    }
  }

  Expected Sums(const Tensor& x, const TShape& result, bool backwards, int dtype) const {
    Expected y = Run(x, result, backwards, 0, [&](double a, double b) {
      return IsFloating(dtype) ? a + b : RoundTo(dtype, a + b);
    });
    // The error must not grow with the length, except as the sums do.
    y.magnitude = std::sqrt(y.terms);
    y.terms = 4;
    return y;
  }

  Expected Run(const Tensor& x, const TShape& result, bool backwards, double identity,
               const std::function<double(double, double)>& combine) const {
    Expected y{Tensor(result, identity), shape[axis] + 1};
    const dim_t step = PlainStrides(shape)[axis];
    std::vector<double> totals(x.size());
    for (dim_t n = 0; n < x.size(); ++n) {
      const dim_t i = backwards ? x.size() - 1 - n : n;
      const double before = n / step % shape[axis] == 0 ? identity : totals[n - step];
      totals[n] = combine(before, x[i]);
      y.tensor[i] = exclusive ? before : totals[n];
    }
    return y;
  }

  bool exclusive;
  bool reverse;
  TShape data;
  // As the operator sees the data.
  TShape shape;
  int axis = 0;
  Attributes attributes;
};

const Types kNumberTypes = {kFloat32, kInt64, kBfloat16, kFloat64, kInt8, kFloat32, kInt32, kUint8};

Case CumsumCase(Random& random) {
  const Scanning scan(random);
  const auto draw = [&](const TShape& shape) {
    Tensor tensor = random.Normal(shape);
    // The reference's doubles must hold the sums.
    for (double& value : tensor.values) value = std::fmod(value, 1U << 31);
    return tensor;
  };
  const Tensor x = draw(scan.data);
  const Tensor dy = draw(scan.shape);
  return MaybeWithData(random, {{"cumsum",
                                 scan.attributes,
                                 DNNLCumsumForward,
                                 {x},
                                 {scan.Sums(x, scan.shape, scan.reverse, random.dtype())}},
                                Call{"_backward_cumsum",
                                     scan.attributes,
                                     DNNLCumsumBackward,
                                     {dy},
                                     {scan.Sums(dy, scan.data, !scan.reverse, random.dtype())}}});
}

Case CumprodCase(Random& random) {
  const Scanning scan(random);
  const int dtype = random.dtype();
  Tensor x(scan.data, 0.0);
  for (double& value : x.values) {
    const double factor = IsFloating(dtype) ? 1 + random.Int(-1, 1) / 64.0
                          : dtype == kInt64 ? 1
                                            : 3;
    value = RoundTo(dtype, random.OneIn(2) ? factor : -factor);
  }
  const Expected y = scan.Run(x, scan.shape, scan.reverse, 1, [&](double a, double b) {
    return IsFloating(dtype) ? a * b : RoundTo(dtype, a * b);
  });
  return {{"cumprod", scan.attributes, DNNLCumprodForward, {x}, {y}}};
}

Case LogCumsumExpCase(Random& random) {
  const Scanning scan(random);
  Tensor x = random.Normal(scan.data, 3);
  if (random.OneIn(3)) random.Poison(&x);
  Expected y =
      scan.Run(x, scan.shape, scan.reverse, 0, [](double a, double b) { return a + std::exp(b); });
  for (double& value : y.tensor.values) value = std::log(value);
  y.magnitude = 1;
  return {{"logcumsumexp", scan.attributes, DNNLLogCumsumExpForward, {x}, {y}}};
}

SUITE_ON_EACH_ISA(Cumsum);
TEST_P(Cumsum, AnyAxis) { ExpectReached(CheckCases(120, CumsumCase, kNumberTypes), {"cumsum"}); }

// These have no vector kernels, so one code path is enough.
TEST(Scan, Cumprod) { CheckCases(48, CumprodCase, kNumberTypes); }
TEST(Scan, LogCumsumExp) { CheckCases(35, LogCumsumExpCase); }

TEST(Scan, KeepsWhatFloat32AndExpWouldLose) {
  const auto run = [](const char* op, const Values& x, int dtype, const Attributes& attributes) {
    const NDArray input = ToArray(Tensor({static_cast<dim_t>(x.size())}, x), dtype);
    return ValuesOf(Invoke(MakeAttrs(op, attributes), OpContext(), {input})[0]);
  };
  EXPECT_EQ(run("cumsum", {1 << 25, 1, -(1 << 25)}, kFloat32, {})[2], 1);
  EXPECT_EQ(run("logcumsumexp", {-2000, 0, 2000}, kFloat32, {}), (Values{-2000, 0, 2000}));
  EXPECT_EQ(run("cumsum", {1, 0, 1}, kBool, {{"dtype", "int64"}}), (Values{1, 1, 2}));
  EXPECT_ERROR(run("cumsum", {1}, kBool, {}), "cumsum", "bool", "dtype");
  EXPECT_ERROR(run("logcumsumexp", {1}, kInt32, {}), "logcumsumexp", "int32");
}

}  // namespace
}  // namespace dnnl_ops::test::moved
