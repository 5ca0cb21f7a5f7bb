// The 8-bit forms of the public gemm.
#include "dnnl_ops/gemm.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// Column-major, with a gap after every column but the last.
template <typename T>
struct Matrix {
  Matrix(Random& random, dim_t rows, dim_t columns, bool is_transposed)
      : transposed(is_transposed) {
    if (transposed) std::swap(rows, columns);
    stride = std::max<dim_t>(1, rows) + (random.OneIn(2) ? 0 : random.Int(1, 9));
    values.resize(rows * columns == 0 ? 0 : (columns - 1) * stride + rows);
    for (T& value : values) value = static_cast<T>(random.Bits());
  }
  T& operator()(dim_t i, dim_t j) { return values[transposed ? j + i * stride : i + j * stride]; }
  TransposeType flag() const { return transposed ? kTranspose : kNoTranspose; }

  bool transposed;
  dim_t stride;
  std::vector<T> values;
};

template <typename A, typename B>
void CheckProduct(Random& random) {
  const dim_t m = random.Size(150) - (random.OneIn(10) ? 1 : 0);
  const dim_t n = random.OneIn(3) ? random.Int(0, 5) : random.Size(70);
  const dim_t k = random.OneIn(10) ? 0 : random.Size(400);
  Matrix<A> a(random, m, k, random.OneIn(2));
  Matrix<B> b(random, k, n, random.OneIn(2));
  Matrix<int32_t> c(random, m, n, false);
  const int32_t alpha = random.Pick({1, 1, 1, 0, -3});
  const int32_t beta = random.Pick({0, 0, 1, -2});
  Matrix<int32_t> expected = c;
  for (dim_t i = 0; i < m; ++i) {
    for (dim_t j = 0; j < n; ++j) {
      int64_t sum = 0;
      for (dim_t l = 0; l < k; ++l) sum += int64_t{a(i, l)} * b(l, j);
      expected(i, j) = static_cast<int32_t>(alpha * sum + int64_t{beta} * c(i, j));
    }
  }
  SetNumThreads(static_cast<int>(random.Int(1, 3)));
  gemm(a.flag(), b.flag(), m, n, k, alpha, alpha == 0 ? nullptr : a.values.data(), a.stride,
       alpha == 0 ? nullptr : b.values.data(), b.stride, beta, c.values.data(), c.stride);
  EXPECT_TRUE(c.values == expected.values) << "m " << m << ", n " << n << ", k " << k;
}

SUITE_ON_EACH_BYTE_PRODUCT(GemmInt8);

TEST_P(GemmInt8, EveryMixOfSigns) {
  for (const int number : CaseNumbers(30)) {
    SCOPED_TRACE(RerunCommand(number));
    Random random(CaseSeed(number));
    CheckProduct<int8_t, int8_t>(random);
    CheckProduct<int8_t, uint8_t>(random);
    CheckProduct<uint8_t, int8_t>(random);
    CheckProduct<uint8_t, uint8_t>(random);
  }
}

TEST(GemmInt8Errors, LeaveTheResultAlone) {
  const int8_t ones[4] = {1, 1, 1, 1};
  int32_t c[4] = {7, 7, 7, 7};
  EXPECT_ERROR(gemm(kNoTranspose, kNoTranspose, 2, 2, 2, 1, ones, 1, ones, 2, 0, c, 2), "lda");
  EXPECT_EQ(c[0], 7);
}

}  // namespace
}  // namespace dnnl_ops::test
