#include "operator/matmul/gemm_call.h"

#include "base/error.h"

namespace dnnl_ops {
namespace {

// Keeps every offset in bytes, and every estimate of work, within 64 bits.
constexpr int64_t kMostElements = int64_t{1} << 48;

void CheckMatrix(const char* name, const char* leading_name, const void* data, int64_t rows,
                 int64_t columns, int64_t leading, bool is_used) {
  Require(leading >= rows, "gemm: ", leading_name, "=", leading, " must be at least ", rows,
          ", since ", name, " is stored as ", rows, " x ", columns, " in column-major order");
  if (rows == 0 || columns == 0 || !is_used) return;
  Require(data != nullptr, "gemm: ", name, " is a null pointer");
  Require(rows <= kMostElements && (columns == 1 || leading <= kMostElements / columns),
          "gemm: ", name, " of ", columns, " columns with ", leading_name, "=", leading,
          " spans more than 2^48 elements");
}

}  // namespace

void GemmCall::Check(bool reads_operands) const {
  for (const int flag : {transa, transb}) {
    Require(flag == kNoTranspose || flag == kTranspose, "gemm: ", flag, " is not a TransposeType");
  }
  Require(m >= 0 && n >= 0 && k >= 0, "gemm: m=", m, ", n=", n, " and k=", k,
          " must not be negative");
  const bool reads = reads_operands && m > 0 && n > 0;
  CheckMatrix("A", "lda", a, transa == kTranspose ? k : m, transa == kTranspose ? m : k, lda,
              reads);
  CheckMatrix("B", "ldb", b, transb == kTranspose ? n : k, transb == kTranspose ? k : n, ldb,
              reads);
  CheckMatrix("C", "ldc", c, m, n, ldc, true);
}

MatmulDesc GemmCall::RowMajor() const {
  // The leading dimension of a single column means nothing, and may be huge.
  const auto strides = [](TransposeType flag, int64_t rows, int64_t columns, int64_t leading) {
    return flag == kTranspose ? MatrixStrides{0, 1, columns == 1 ? rows : leading}
                              : MatrixStrides{0, rows == 1 ? columns : leading, 1};
  };
  return {1,
          n,
          m,
          k,
          strides(transb, n, k, ldb),
          strides(transa, k, m, lda),
          strides(kNoTranspose, n, m, ldc),
          kFloat32,
          0};
}

}  // namespace dnnl_ops
