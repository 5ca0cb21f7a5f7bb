// Batched matrix products (GEMM), on the loops of driver.h. This class plans the depth's chunks and
// its split-K, which follow from the shape alone, so that threads do not change the sums. With a
// constant B they do not follow from the number of rows either.
//
// Sums are float32. A 16-bit A is widened a block at a time, and so is a 16-bit B that is packed on
// the way; one that is packed beforehand or read in place is widened by the microkernel.
#pragma once

#include <cstdint>

#include "kernels/matmul/format.h"

namespace dnnl_ops::brgemm {

// In elements.
struct MatrixStrides {
  int64_t batch;
  int64_t row;
  int64_t column;
};

// c[m x n] = a[m x k] * b[k x n] + bias[n], `batch` times. No size is 0, one of a's row and column
// strides is 1, and c.column is 1.
struct GemmShape {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  int a_dtype = kFloat32;
  int b_dtype = kFloat32;
  int c_dtype = kFloat32;
  // B will be packed once and kept.
  bool constant_b = false;
};

// An A that exists only a block at a time, such as the patches of a convolution.
class ComputedA {
 public:
  // Writes the block to `to`, column-major as the shape must say. Each column may be overrun by a
  // vector.
  virtual void Fill(int64_t batch, Range rows, Range depth, float* to, int64_t stride) const = 0;

 protected:
  ~ComputedA() = default;
};

struct GemmArgs {
  const void* a;
  const void* b;
  void* c;
  // Each of these may be null. `packed_b` is what PackB made, and `computed_a` replaces `a`, which
  // with its strides then only says what to prefetch.
  const float* bias = nullptr;
  const float* packed_b = nullptr;
  const ComputedA* computed_a = nullptr;

  // c = alpha * (a * b + bias), plus beta * c if `accumulate`.
  bool accumulate = false;
  float alpha = 1;
  float beta = 1;
  // A sum excludes `accumulate`.
  Epilogue epilogue = {};
};

// Rows of a B that are no further apart than this are as good as packed.
constexpr int64_t kCloseRows = 64;

// The cycles of a product that count toward more workers. Below about 4 us on Zen 3, handing its
// operands to another core costs up to as much again as the product.
constexpr int64_t CyclesToShare(int64_t cycles) { return cycles < 12000 ? 0 : cycles; }

class Gemm {
 public:
  // Whether kPairs or kAmxPairs can be used, and beats floats.
  static bool GainsFrom(const Multiplier& pairs, const GemmShape& shape, Target target);

  Gemm(const GemmShape& shape, Target target, const Multiplier& multiplier = kFloats);

  // The packed form depends on the ISA, on batch, n and k, on the multiplier, on chunk_depth() and
  // on its size.
  int64_t chunk_depth() const { return format_.chunk_depth(); }
  int64_t PackedFloats() const { return format_.PackedFloats(); }
  void PackB(const void* b, float* packed) const { PackB(b, shape_.b_dtype, packed); }
  // From an array of another type, whose elements fit the shape's.
  void PackB(const void* b, int dtype, float* packed) const {
    format_.Pack({b, shape_.b.row, shape_.b.column, dtype}, shape_.b.batch, packed);
  }
  void Run(const GemmArgs& args) const;

 private:
  class Worker;

  TypedMatrix MatrixB(const void* b) const {
    return {b, shape_.b.row, shape_.b.column, shape_.b_dtype};
  }
  bool StagesA(const GemmArgs& args) const;
  Destination DestinationOf(const GemmArgs& args, int64_t batch) const;
  void AddSplits(const GemmArgs& args, float* partial) const;
  void RunPart(const GemmArgs& args, int64_t product, Range rows, Range panels,
               float* partial) const;
  void RunProducts(const GemmArgs& args, float* partial) const;

  GemmShape shape_;
  const PackKernels& pack_;
  // As the microkernel reads it.
  bool a_column_major_;
  // Whether the microkernel can read A's elements as they are.
  bool a_fits_;
  // A small result of a deep product is summed in this many parts, which threads can share.
  int64_t splits_;
  Format format_;
  int64_t most_depth_;
  // As much of a chunk of A, and of B, as stays in L2.
  int64_t most_rows_;
  int64_t cached_columns_;
  int64_t cycles_;
  bool reads_b_in_place_;
  bool tiny_;
  // What is prefetched when it comes from memory: the next chunk of the depth, the next matrices of
  // the batch, or the next rows of A.
  bool fetches_chunks_;
  bool fetches_matrices_;
  bool fetches_a_;
};

}  // namespace dnnl_ops::brgemm
