// The floating forms of the public gemm.
#include "dnnl_ops/gemm.h"

#include <cmath>

#include "harness/harness.h"
#include "harness/operand.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// A column-major matrix that ends at an unmapped page, with NaN between its columns.
struct Matrix {
  Matrix(Random& random, dim_t row_count, dim_t column_count, int dtype)
      : rows(row_count),
        columns(column_count),
        leading(rows + (random.OneIn(2) ? 0 : random.Int(1, 40))),
        memory(Random(random.Bits(), dtype)
                   .Normal({columns > 0 && rows > 0 ? leading * (columns - 1) + rows : 0})),
        array(WrapGuarded(Layout::Plain(memory.shape), dtype, true)) {
    for (dim_t i = 0; i < memory.size(); ++i) {
      if (i % leading >= rows) memory[i] = NAN;
    }
  }

  double At(dim_t row, dim_t column, bool transposed) const {
    return transposed ? memory[column + row * leading] : memory[row + column * leading];
  }
  template <typename T>
  T* Reset() const {
    void* data = array.Write().raw();
    for (dim_t i = 0; i < memory.size(); ++i) Store(array.dtype(), data, i, memory[i]);
    return static_cast<T*>(data);
  }

  dim_t rows, columns, leading;
  Tensor memory;
  NDArray array;
};

TShape DrawSizes(Random& random) {
  const TShape sizes =
      random.Pick<TShape>({{random.Int(0, 20), random.Size(40), random.Size(40)},
                           {1, random.Size(400), random.Size(400)},
                           {random.Int(2, 16), random.Size(200), random.Size(200)},
                           {random.Int(1030, 2300), random.Size(30), random.Size(30)},
                           {random.Int(50, 130), random.Int(50, 130), random.Int(50, 200)}});
  return Permute(sizes, random.Permutation(3));
}

template <typename In, typename Out>
std::string CheckRandomCall(Random& random, const TShape& sizes) {
  const dim_t m = sizes[0];
  const dim_t n = sizes[1];
  const dim_t k = sizes[2];
  const bool transa = random.OneIn(2);
  const bool transb = random.OneIn(2);
  const float alpha = random.Pick({1.0f, 1.0f, -0.75f, 2.0f});
  const float beta = random.Pick({0.0f, 0.0f, 1.0f, -0.5f});
  const Matrix a(random, transa ? k : m, transa ? m : k, TypeFlagOf<In>());
  const Matrix b(random, transb ? n : k, transb ? k : n, TypeFlagOf<In>());
  Matrix c(random, m, n, TypeFlagOf<Out>());
  if (beta == 0) c.memory = Tensor(c.memory.shape, NAN);

  Expected expected{c.memory, k + 1, std::abs(alpha) * std::sqrt(k) + 1};
  for (dim_t index = 0; index < m * n; ++index) {
    double sum = 0;
    for (dim_t i = 0; i < k; ++i) sum += a.At(index % m, i, transa) * b.At(i, index / m, transb);
    double& element = expected.tensor[index % m + index / m * c.leading];
    element = alpha * sum + (beta == 0 ? 0 : beta * element);
  }

  const SettingsGuard guard;
  const In* left = a.Reset<In>();
  const In* right = b.Reset<In>();
  Values first;
  for (const int threads : {1, 3}) {
    SetNumThreads(threads);
    gemm(transa ? kTranspose : kNoTranspose, transb ? kTranspose : kNoTranspose, m, n, k, alpha,
         left, a.leading, right, b.leading, beta, c.Reset<Out>(), c.leading);
    const Values result = ValuesOf(c.array);
    const std::string fault =
        threads == 1 ? Mismatch(result, expected, TypeFlagOf<Out>()) : BitMismatch(result, first);
    if (!fault.empty()) {
      return Text(fault, " in ", TypeName(TypeFlagOf<In>()), " to ", TypeName(TypeFlagOf<Out>()),
                  ", (m,n,k) ", sizes, ", transposes ", transa, transb, ", alpha ", alpha,
                  ", beta ", beta, ", threads ", threads);
    }
    first = result;
  }
  return "";
}

SUITE_ON_EACH_PATH(Gemm);

TEST_P(Gemm, EveryForm) {
  constexpr decltype(&CheckRandomCall<float, float>) kForms[] = {
      CheckRandomCall<Bfloat16, float>,  CheckRandomCall<float, float>,
      CheckRandomCall<Float16, Float16>, CheckRandomCall<Bfloat16, Bfloat16>,
      CheckRandomCall<Float16, float>,   CheckRandomCall<double, double>};
  for (const int number : CaseNumbers(150)) {
    Random random(CaseSeed(number));
    SetCrashNote(RerunCommand(number));
    const TShape sizes = DrawSizes(random);
    ASSERT_EQ(kForms[number % std::size(kForms)](random, sizes), "") << RerunCommand(number);
  }
}

TEST_P(Gemm, ManyNarrowSumsPastTheCaches) {
  // Several chunks of depth for more rows than a thread holds.
  const dim_t m = 1000;
  const dim_t n = 1100;
  const dim_t k = 140;
  const std::vector<Bfloat16> a(m * k, Bfloat16(1));
  std::vector<Bfloat16> b(n * k, Bfloat16(0));
  for (dim_t column = 0; column < n; ++column) {
    b[column] = Bfloat16(static_cast<float>(column % 100));
    b[column + (k - 1) * n] = Bfloat16(1);
  }
  std::vector<Bfloat16> c(m * n, Bfloat16(2));
  gemm(kNoTranspose, kTranspose, m, n, k, 1, a.data(), m, b.data(), n, 1, c.data(), m);
  dim_t wrong = 0;
  for (dim_t i = 0; i < m * n; ++i)
    wrong += static_cast<float>(c[i]) != static_cast<float>(i / m % 100 + 3) ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST_P(Gemm, SumsBfloat16InFloat32AndIgnoresOldNan) {
  for (const dim_t k : {1024, 4096}) {
    const std::vector<Bfloat16> ones(20 * k, Bfloat16(1));
    for (const dim_t side : {1, 20}) {
      std::vector<float> c(side * side, NAN);
      gemm(kTranspose, kNoTranspose, side, side, k, 1, ones.data(), k, ones.data(), k, 0, c.data(),
           side);
      EXPECT_EQ(c, std::vector<float>(c.size(), static_cast<float>(k)));
    }
  }
}

TEST_P(Gemm, KeepsSubnormalBfloat16UnlessFastMathPairsIt) {
  constexpr dim_t kSide = 40;
  const std::vector<Bfloat16> tiny(kSide * kSide, Bfloat16(0x1p-130f));
  const std::vector<Bfloat16> huge(kSide * kSide, Bfloat16(0x1p120f));
  for (const MathMode math : {MathMode::kStrict, MathMode::kFast}) {
    SetMathMode(math);
    std::vector<float> c(kSide * kSide, NAN);
    gemm(kTranspose, kNoTranspose, kSide, kSide, kSide, 1, tiny.data(), kSide, huge.data(), kSide,
         0, c.data(), kSide);
    const bool flushes = math == MathMode::kFast && MultipliesPairs();
    EXPECT_EQ(c, std::vector<float>(c.size(), flushes ? 0 : kSide * 0x1p-10f));
  }
}

TEST(GemmArguments, WithoutProductsCIsOnlyScaled) {
  const float* none = nullptr;
  std::vector<float> c(20, NAN);
  gemm(kNoTranspose, kNoTranspose, 4, 5, 0, 1, none, 4, none, 1, 0, c.data(), 4);
  EXPECT_EQ(c, std::vector<float>(20, 0));
  const std::vector<float> nans(4, NAN);
  c = {1, 2, 3, 4};
  gemm(kNoTranspose, kNoTranspose, 2, 2, 2, 0, nans.data(), 2, nans.data(), 2, 3, c.data(), 2);
  EXPECT_EQ(c, (std::vector<float>{3, 6, 9, 12}));
}

TEST(GemmArguments, AreCheckedBeforeCIsTouched) {
  const std::vector<float> a(12, 1);
  std::vector<float> c(12, 7);
  const auto call = [&](TransposeType transa, dim_t m, const float* b, dim_t lda, dim_t ldc) {
    gemm(transa, kNoTranspose, m, 2, 4, 1, a.data(), lda, b, 4, 0, c.data(), ldc);
  };
  EXPECT_ERROR(call(kNoTranspose, -1, a.data(), 3, 3), "gemm", "m=-1");
  EXPECT_ERROR(call(kNoTranspose, 3, a.data(), 2, 3), "lda=2", "at least 3");
  EXPECT_ERROR(call(kTranspose, 3, a.data(), 3, 3), "lda=3", "4 x 3");
  EXPECT_ERROR(call(kNoTranspose, 3, a.data(), 3, 2), "ldc=2");
  EXPECT_ERROR(call(kNoTranspose, 3, nullptr, 3, 3), "B is a null pointer");
  EXPECT_ERROR(call(kNoTranspose, 3, a.data(), INT64_MAX, 3), "2^48");
  EXPECT_ERROR(call(static_cast<TransposeType>(5), 3, a.data(), 3, 3), "TransposeType");
  EXPECT_EQ(c, std::vector<float>(12, 7));
}

}  // namespace
}  // namespace dnnl_ops::test
