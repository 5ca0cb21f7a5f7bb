// matmul and dot.
#include <algorithm>

#include "dnnl_ops/ops/matmul.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// An array whose axes are some of a nest of loops, in any order.
struct Indexed {
  Indexed(const TShape& loops, const TShape& axes)
      : shape(Permute(loops, axes)), strides(loops.ndim(), 0) {
    for (int i = 0; i < axes.ndim(); ++i)
      strides[static_cast<int>(axes[i])] = PlainStrides(shape)[i];
  }
  // Gives an axis size 1, so that its loop no longer moves it.
  void Broadcast(int axis, int loop) {
    const dim_t size = std::exchange(shape[axis], 1);
    for (int outer = 0; outer < loop && size > 0; ++outer) strides[outer] /= size;
    strides[loop] = 0;
  }

  TShape shape;
  TShape strides;
};

// The reference: y += a * b in the body of the loops, and likewise for the gradients.
Case ProductCase(Random& random, const std::string& op, const Attributes& attributes,
                 const TShape& loops, const Indexed& lhs, const Indexed& rhs,
                 const Indexed& output) {
  const Tensor a = random.Normal(lhs.shape);
  const Tensor b = random.Normal(rhs.shape);
  const Tensor dy = random.Normal(output.shape);
  Tensor y(dy.shape, 0.0);
  Tensor da(a.shape, 0.0);
  Tensor db(b.shape, 0.0);
  const std::vector<dim_t> a_at = Offsets(loops, lhs.strides);
  const std::vector<dim_t> b_at = Offsets(loops, rhs.strides);
  const std::vector<dim_t> y_at = Offsets(loops, output.strides);
  for (size_t i = 0; i < y_at.size(); ++i) {
    y[y_at[i]] += a[a_at[i]] * b[b_at[i]];
    da[a_at[i]] += dy[y_at[i]] * b[b_at[i]];
    db[b_at[i]] += dy[y_at[i]] * a[a_at[i]];
  }
  const auto sums = [&](const Tensor& tensor) {
    return SumOfProducts(tensor,
                         static_cast<dim_t>(y_at.size()) / std::max<dim_t>(1, tensor.size()));
  };
  const bool dot = op == "dot";
  return {{op, attributes, dot ? DNNLDotForward : DNNLMatMulForward, {a, b}, {sums(y)}},
          Call{"_backward_" + op,
               attributes,
               dot ? DNNLDotBackward : DNNLMatMulBackward,
               {dy, a, b},
               {sums(da), sums(db)}}};
}

TShape Joined(std::initializer_list<TShape> parts) {
  TShape all;
  for (const TShape& part : parts) {
    for (const dim_t entry : part) all.push_back(entry);
  }
  return all;
}

TShape Numbers(dim_t begin, dim_t end) {
  TShape numbers;
  for (dim_t number = begin; number < end; ++number) numbers.push_back(number);
  return numbers;
}

Case MatMulCase(Random& random, dim_t most_matrices, dim_t most_size) {
  const bool transpose_a = random.OneIn(3);
  const bool transpose_b = random.OneIn(3);
  const bool a_is_vector = random.OneIn(6);
  const bool b_is_vector = random.OneIn(6);
  const int levels = a_is_vector && b_is_vector ? 0 : static_cast<int>(random.Int(0, 4));
  const dim_t m = levels, n = levels + 1, k = levels + 2;
  TShape loops = Joined({levels == 0 ? TShape{} : random.Shape(levels, most_matrices),
                         {a_is_vector ? 1 : random.Size(most_size),
                          b_is_vector ? 1 : random.Size(most_size), random.Size(most_size)}});
  const bool empty = random.OneIn(15);
  if (empty) loops[static_cast<int>(random.Pick<dim_t>({k, levels > 0 ? 0 : k}))] = 0;

  // One operand may lack leading axes, and the other is then whole along those.
  const bool a_is_short = a_is_vector || (!b_is_vector && random.OneIn(2));
  const dim_t lacking = a_is_vector || b_is_vector ? levels : random.Int(0, levels);
  const int a_first = a_is_short ? static_cast<int>(lacking) : 0;
  const int b_first = a_is_short ? 0 : static_cast<int>(lacking);
  Indexed a(loops, Joined({Numbers(a_first, levels), a_is_vector   ? TShape{k}
                                                     : transpose_a ? TShape{k, m}
                                                                   : TShape{m, k}}));
  Indexed b(loops, Joined({Numbers(b_first, levels), b_is_vector   ? TShape{k}
                                                     : transpose_b ? TShape{n, k}
                                                                   : TShape{k, n}}));
  for (int level = static_cast<int>(lacking); level < levels; ++level) {
    const dim_t choice = random.Int(0, 2);
    if (choice == 0) a.Broadcast(level - a_first, level);
    if (choice == 1) b.Broadcast(level - b_first, level);
  }
  const Indexed y(loops, Joined({Numbers(0, levels), Numbers(m, a_is_vector ? m : m + 1),
                                 Numbers(n, b_is_vector ? n : n + 1)}));
  return ProductCase(random, "matmul",
                     {{"transpose_a", Flag(transpose_a)}, {"transpose_b", Flag(transpose_b)}},
                     loops, a, b, y);
}

Case DotCase(Random& random) {
  const bool transpose_a = random.OneIn(2);
  const bool transpose_b = random.OneIn(2);
  const dim_t a_axes = random.Int(0, 2);
  const dim_t k = a_axes + random.Int(0, 2);
  const TShape loops = random.Shape(static_cast<int>(k) + 1, 5000);
  const TShape rows = Numbers(0, a_axes);
  const TShape columns = Numbers(a_axes, k);
  Indexed y(loops, Numbers(0, k));
  if (k == 0) y.shape = {1};
  return ProductCase(random, "dot",
                     {{"transpose_a", Flag(transpose_a)}, {"transpose_b", Flag(transpose_b)}},
                     loops, {loops, transpose_a ? Joined({{k}, rows}) : Joined({rows, {k}})},
                     {loops, transpose_b ? Joined({columns, {k}}) : Joined({{k}, columns})}, y);
}

SUITE_ON_EACH_ISA(BroadcastMatmul);

TEST_P(BroadcastMatmul, ManySmallMatrices) {
  ExpectReached(CheckCases(150, [](Random& random) { return MatMulCase(random, 200, 7); }));
}
TEST_P(BroadcastMatmul, FewLargeMatrices) {
  ExpectReached(CheckCases(28, [](Random& random) { return MatMulCase(random, 12, 70); }));
}
TEST_P(BroadcastMatmul, IntegersWrap) {
  const auto draw = [](Random& random) {
    // The reference is exact only for small factors.
    Random bytes(random.Bits(), random.dtype() == kUint8 ? kUint8 : kInt8);
    Call call = MatMulCase(bytes, 12, 9).forward;
    call.outputs[0] = Exactly(RoundTo(random.dtype(), call.outputs[0].tensor));
    return Case{call};
  };
  CheckCases(24, draw, {kInt32, kInt64, kInt8, kUint8});
}
TEST_P(BroadcastMatmul, Dot) { CheckCases(42, DotCase); }

TEST(BroadcastMatmulErrors, NameTheirCause) {
  const auto run = [](const char* op, const TShape& a, const TShape& b) {
    Invoke(MakeAttrs(op), {}, {NDArray(a), NDArray(b)});
  };
  EXPECT_ERROR(run("_npi_matmul", {2, 3}, {4, 5}), "matmul", "(2,3)", "sizes 3 and 4");
  EXPECT_ERROR(run("matmul", {2, 1, 3}, {3, 3, 1}), "(2,1,3)", "(3,3,1)", "broadcast");
  EXPECT_ERROR(run("matmul", {}, {1}), "scalar");
  EXPECT_ERROR(run("dot", {2, 3}, {2, 3, 4}), "dot", "sizes 3 and 2");
  EXPECT_ERROR(run("dot", {1}, {}), "scalar");
}

}  // namespace
}  // namespace dnnl_ops::test
