// FullyConnected and batch_dot.
#include <utility>

#include "dnnl_ops/ops/matmul.h"
#include "harness/harness.h"
#include "operators/fusion_case.h"

namespace dnnl_ops::test {
namespace {

// (m x k) times (k x n).
struct Sizes {
  dim_t m;
  dim_t n;
  dim_t k;
};

// The reference: `shape` is filled with one product after another. A transposed factor is stored
// with its two axes exchanged.
Expected Product(const TShape& shape, Sizes sizes, const Tensor& a, bool transpose_a,
                 const Tensor& b, bool transpose_b) {
  const auto [m, n, k] = sizes;
  Tensor c(shape, 0.0);
  for (dim_t index = 0; index < c.size(); ++index) {
    const dim_t matrix = index / (m * n);
    const dim_t row = index / n % m;
    const dim_t column = index % n;
    const dim_t a_start = matrix * m * k + (transpose_a ? row : row * k);
    const dim_t b_start = matrix * k * n + (transpose_b ? column * k : column);
    const dim_t a_step = transpose_a ? m : 1;
    const dim_t b_step = transpose_b ? 1 : n;
    double sum = 0;
    for (dim_t i = 0; i < k; ++i) sum += a[a_start + i * a_step] * b[b_start + i * b_step];
    c[index] = sum;
  }
  return SumOfProducts(std::move(c), k);
}

// One to three axes with `size` elements in all.
TShape Factors(Random& random, dim_t size) {
  TShape shape;
  for (const dim_t factor : {random.Int(1, 4), random.Int(1, 7)}) {
    if (size % factor != 0 || random.OneIn(3)) continue;
    shape.push_back(factor);
    size /= factor;
  }
  shape.push_back(size);
  return shape;
}

TShape Joined(TShape first, const TShape& second) {
  for (const dim_t size : second) first.push_back(size);
  return first;
}

Case FullyConnectedCase(Random& random, Sizes sizes, bool poisoned) {
  const auto [m, n, k] = sizes;
  const bool flatten = !random.OneIn(3);
  const bool has_bias = random.OneIn(2);
  Attributes attributes = {{"num_hidden", Text(n)}};
  if (!flatten || random.OneIn(2)) attributes["flatten"] = Flag(flatten);
  if (!has_bias || random.OneIn(2)) attributes["no_bias"] = Flag(!has_bias);

  const TShape rows = flatten ? TShape{m} : Factors(random, m);
  Tensor x = random.Normal(Joined(rows, flatten ? Factors(random, k) : TShape{k}));
  Tensor weight = random.Normal({n, k});
  Tensor dy = random.Normal(Joined(rows, {n}));
  if (poisoned) random.Poison(random.Pick({&x, &weight, &dy}));

  Call forward = {"FullyConnected",
                  attributes,
                  DNNLFCForward,
                  {x, weight},
                  {Product(dy.shape, sizes, x, false, weight, true)}};
  Call backward = {"_backward_FullyConnected",
                   attributes,
                   DNNLFCBackward,
                   {dy, x, weight},
                   {Product(x.shape, {m, k, n}, dy, false, weight, false),
                    Product(weight.shape, {n, k, m}, dy, true, x, false)}};
  if (has_bias) {
    Tensor bias = random.Normal({n});
    if (TypeSize(random.dtype()) == 2 && random.OneIn(2)) bias.dtype = kFloat32;
    Expected& y = forward.outputs[0];
    for (dim_t i = 0; i < y.tensor.size(); ++i) y.tensor[i] += bias[i % n];
    forward.inputs.push_back(bias);
    backward.outputs.push_back(Product(bias.shape, {1, n, m}, Tensor({m}, 1.0), false, dy, false));
    backward.outputs.back().tensor.dtype = bias.dtype;
    backward.infers_outputs = bias.dtype == kCaseType;
  }
  return {forward, backward, !poisoned};
}

Case BatchDotCase(Random& random, Sizes sizes, bool poisoned) {
  const auto [m, n, k] = sizes;
  const bool small = m * n * k < 100'000 && (m + n) * k + m * n < 10'000;
  const TShape batch = Factors(random, small ? random.Int(1, 12) : m * n * k < 1'000'000 ? 2 : 1);
  const bool transpose_a = random.OneIn(2);
  const bool transpose_b = random.OneIn(2);
  Attributes attributes;
  if (transpose_a || random.OneIn(2)) attributes["transpose_a"] = Flag(transpose_a);
  if (transpose_b || random.OneIn(2)) attributes["transpose_b"] = Flag(transpose_b);

  Tensor a = random.Normal(Joined(batch, transpose_a ? TShape{k, m} : TShape{m, k}));
  Tensor b = random.Normal(Joined(batch, transpose_b ? TShape{n, k} : TShape{k, n}));
  if (poisoned) random.Poison(random.Pick({&a, &b}));
  return {{"batch_dot",
           attributes,
           DNNLBatchDotForward,
           {a, b},
           {Product(Joined(batch, {m, n}), sizes, a, transpose_a, b, transpose_b)}}};
}

// A backward pass makes products of the same sizes in other roles, so any size may take any role.
Sizes Shuffled(Random& random, const TShape& sizes) {
  const TShape shuffled = Permute(sizes, random.Permutation(3));
  return {shuffled[0], shuffled[1], shuffled[2]};
}

Sizes Small(Random& random) { return {random.Size(40), random.Size(70), random.Size(40)}; }
Sizes Medium(Random& random) {
  return {random.Int(40, 150), random.Int(40, 150), random.Int(40, 150)};
}
Sizes FewRows(Random& random) {
  return {random.OneIn(3) ? 1 : random.Int(1, 5), random.Int(1, 400), random.Size(300)};
}
Sizes FewColumns(Random& random) { return {random.Size(300), random.Int(1, 5), random.Size(300)}; }
Sizes ShortReduction(Random& random) {
  return {random.Size(100), random.Size(100), random.Int(0, 2)};
}
Sizes NoRows(Random& random) { return {0, random.Size(20), random.Int(0, 20)}; }

Sizes OneLongAxis(Random& random) {
  return Shuffled(random, {random.Int(1000, 6000), random.Size(12), random.Size(20)});
}

Sizes TallReduction(Random& random) {
  return {random.Int(1, 6), random.Int(1, 6), random.Int(5000, 30000)};
}

Sizes PastCacheBlocks(Random& random) {
  return Shuffled(random, {random.Int(520, 650), random.Int(520, 650), random.Int(7, 40)});
}

// The depth is split among threads if it is 16 times the other sizes.
Sizes SeveralChunks(Random& random) {
  return {random.Int(7, 16), random.Pick({random.Int(7, 60), random.Int(290, 330)}),
          random.Int(1025, 1150)};
}

Coverage Check(int count, Sizes (*draw)(Random&), bool poisoned = false) {
  return CheckCases(count, [&](Random& random) {
    const Sizes sizes = draw(random);
    return random.Pick({FullyConnectedCase, BatchDotCase})(random, sizes, poisoned);
  });
}

Coverage CheckFused(int count, Sizes (*draw)(Random&), bool poisoned = false) {
  return CheckCases(count, [&](Random& random) {
    const Sizes sizes = draw(random);
    return FusedCase(random, FullyConnectedCase(random, sizes, poisoned).forward, poisoned);
  });
}

SUITE_ON_EACH_PATH(Matmul);

TEST_P(Matmul, Small) { Check(120, Small); }
TEST_P(Matmul, Medium) { ExpectReached(Check(15, Medium), {"gemm"}); }
TEST_P(Matmul, FewRows) { ExpectReached(Check(70, FewRows), {"dots", "row-sum"}); }
TEST_P(Matmul, FewColumns) { Check(40, FewColumns); }
TEST_P(Matmul, ShortReduction) { Check(30, ShortReduction); }
TEST_P(Matmul, NoRows) { Check(10, NoRows); }
TEST_P(Matmul, OneLongAxis) { Check(15, OneLongAxis); }
TEST_P(Matmul, TallReduction) { ExpectReached(Check(6, TallReduction)); }
TEST_P(Matmul, PastCacheBlocks) { Check(7, PastCacheBlocks); }
TEST_P(Matmul, NonFiniteData) { Check(40, Small, true); }

TEST_P(Matmul, Bfloat16InPairs) {
  if (!MultipliesPairs()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    const Sizes sizes =
        random.Pick({Small, Small, Medium, ShortReduction, OneLongAxis, TallReduction})(random);
    Case made = random.Pick({FullyConnectedCase, BatchDotCase})(random, sizes, random.OneIn(6));
    made.forward.math = made.backward->math = MathMode::kFast;
    return made;
  };
  ExpectReached(CheckCases(100, generate, {kBfloat16}), {HasAmx() ? "gemm-amx" : "gemm-pairs"});
}

TEST_P(Matmul, Bfloat16InPairsPastTheBlocks) {
  if (!MultipliesPairs()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    const Sizes deep{random.Int(17, 70), random.Int(33, 140), random.Int(2049, 2200)};
    const Sizes sizes = random.Pick({deep, PastCacheBlocks(random), Medium(random)});
    Case made = FullyConnectedCase(random, sizes, false);
    made.forward.math = made.backward->math = MathMode::kFast;
    return random.OneIn(2) ? FusedCase(random, made.forward, false) : made;
  };
  ExpectReached(CheckCases(10, generate, {kBfloat16}), {HasAmx() ? "gemm-amx" : "gemm-pairs"});
}

TEST_P(Matmul, FusedSmall) { CheckFused(50, Small); }
TEST_P(Matmul, FusedMedium) { ExpectReached(CheckFused(10, Medium), {"gemm"}); }
TEST_P(Matmul, FusedFewRows) { ExpectReached(CheckFused(50, FewRows), {"dots"}); }
TEST_P(Matmul, FusedFewColumns) { CheckFused(15, FewColumns); }
TEST_P(Matmul, FusedShortReduction) { CheckFused(20, ShortReduction); }
TEST_P(Matmul, FusedSeveralChunks) { CheckFused(8, SeveralChunks); }
TEST_P(Matmul, FusedPastCacheBlocks) { CheckFused(5, PastCacheBlocks); }
TEST_P(Matmul, FusedNonFiniteData) { CheckFused(30, Small, true); }

TEST_P(Matmul, PastCacheBlocksOnEveryAxis) {
  const auto generate = [](Random& random) {
    return BatchDotCase(random, {random.Int(520, 620), random.Int(520, 620), random.Int(520, 620)},
                        false);
  };
  ExpectReached(CheckCases(2, generate));
}

}  // namespace
}  // namespace dnnl_ops::test
