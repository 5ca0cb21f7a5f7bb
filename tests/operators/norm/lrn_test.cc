#include "dnnl_ops/ops/lrn.h"

#include <algorithm>
#include <cmath>

#include "harness/harness.h"
#include "harness/rows.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

Case MakeCase(Random& random) {
  const TShape shape =
      random.Shape(random.Pick({2, 3, 4, 4, 5}), random.Pick({2000, 2000, 50'000}));
  const dim_t size = random.Pick({1, 2, 3, 4, 5, 5, 5, 9});
  const bool after = random.OneIn(2);
  const float alpha = random.Pick({1e-4f, 0.1f, 1.0f});
  const float beta = random.Pick({0.75f, 0.75f, 0.75f, 0.6f, 1.0f, 3.5f});
  const float k = random.Pick({1.0f, 2.0f});
  const Attributes attributes = {{"nsize", Text(size)},
                                 {"alpha", Text(alpha)},
                                 {"beta", Text(beta)},
                                 {"knorm", Text(k)},
                                 {"extra_channel", after ? "after" : "before"}};
  Tensor x = random.Normal(shape);
  const bool poisoned = random.OneIn(5);
  if (poisoned) random.Poison(&x);
  const Tensor dy = random.Normal(shape);

  const Rows rows(shape, 1);
  const double scale = static_cast<double>(alpha) / static_cast<double>(size);
  Tensor y = x;
  Tensor dx(shape, 0.0);
  for (dim_t row = 0; row < rows.count; ++row) {
    for (dim_t c = 0; c < rows.length; ++c) {
      const dim_t first = c - (after ? (size - 1) / 2 : size / 2);
      const dim_t begin = std::max<dim_t>(first, 0);
      const dim_t end = std::min(first + size, rows.length);
      const dim_t at = rows.At(row, c);
      double base = k;
      for (dim_t i = begin; i < end; ++i) base += scale * x[rows.At(row, i)] * x[rows.At(row, i)];
      const double power = std::pow(base, -static_cast<double>(beta));
      y[at] = x[at] * power;
      dx[at] += dy[at] * power;
      for (dim_t i = begin; i < end; ++i) {
        dx[rows.At(row, i)] -= dy[at] * y[at] / base * 2 * scale * beta * x[rows.At(row, i)];
      }
    }
  }
  const Call forward = {"LRN", attributes, DNNLLRNForward, {x}, {{y, size}}};
  if (poisoned) return {forward};
  return {forward, Call{"_backward_LRN", attributes, DNNLLRNBackward, {dy, x}, {{dx, size, 1}}}};
}

SUITE_ON_EACH_ISA(Lrn);

TEST_P(Lrn, AnyShape) { ExpectReached(CheckCases(56, MakeCase), {"lrn"}); }

TEST_P(Lrn, AnswerOfMxnet) {
  const Tensor y({1, 5, 1, 1}, {0.45790642, 0.6659067, 0.70981765, 0.69403225, 0.97583526});
  CheckCall({"LRN",
             {{"nsize", "3"}, {"alpha", "0.5"}},
             DNNLLRNForward,
             {Tensor(y.shape, {1, 2, 3, 4, 5})},
             {{y, 3}}});
}

TEST_P(Lrn, EvenSizeAsInPytorch) {
  CheckCall({"LRN",
             {{"nsize", "2"}, {"alpha", "1"}, {"beta", "1"}, {"knorm", "1"}},
             DNNLLRNForward,
             {Tensor({1, 4}, {1, 2, 3, 4})},
             {{Tensor({1, 4}, {2.0 / 3, 4.0 / 7, 0.4, 8.0 / 27}), 2}}});
}

TEST_P(Lrn, BasesOfAnySize) {
  Tensor x({1, 1, 120}, 0.0);
  Tensor y = x;
  for (int i = 0; i < 120; ++i) {
    x[i] = std::ldexp(1.25, i - 60);
    y[i] = 1 / std::sqrt(x[i]);
  }
  CheckCall({"LRN", {{"nsize", "1"}, {"alpha", "1"}, {"knorm", "0"}}, nullptr, {x}, {{y, 1}}});
}

TEST(LrnErrors, NameTheCause) {
  EXPECT_ERROR(MakeAttrs("LRN"), "LRN", "nsize");
  EXPECT_ERROR(MakeAttrs("LRN", {{"nsize", "0"}}), "nsize", "at least 1");
  EXPECT_ERROR(MakeAttrs("LRN", {{"nsize", "3"}, {"beta", "inf"}}), "beta");
  EXPECT_ERROR(Invoke(MakeAttrs("LRN", {{"nsize", "3"}}), {}, {ToArray({{4}, 1.0})}), "(4",
               "channel axis");
}

}  // namespace
}  // namespace dnnl_ops::test
