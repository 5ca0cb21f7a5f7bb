// Batched matrix products, blocked for the caches and divided among threads.
//
// Loops, outermost first: chunks of the depth, blocks of rows, blocks of panels, then tiles.
// The depth's chunks and splits follow from the shape alone, so threads do not change the sums.
//
// Sums are float32. A 16-bit A is widened a block at a time, and so is a 16-bit B that is packed on
// the way; one that is packed beforehand or read in place is widened by the microkernel.
// Where bfloat16 is multiplied in pairs instead, all depths count pairs.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/matmul/amx.h"
#include "kernels/matmul/block.h"
#include "kernels/matmul/pairs.h"
#include "kernels/matmul/widen.h"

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

enum class Products { kFloats, kPairs, kAmxPairs };

class Gemm {
 public:
  // Whether a kind of pairs can be used, and beats floats.
  static bool GainsFrom(Products pairs, const GemmShape& shape, Target target);

  Gemm(const GemmShape& shape, Target target, Products products = Products::kFloats);

  // The packed form depends on the ISA, on batch, n and k, on pairing, on chunk_depth() and on its
  // size.
  int64_t chunk_depth() const { return chunk_depth_; }
  int64_t PackedFloats() const { return PackedOffset(shape_.batch, {0, 0}, 0); }
  void PackB(const void* b, float* packed) const;
  void Run(const GemmArgs& args) const;

 private:
  friend class Region;

  // The kernels for a B that is in its own type, if they can read it so.
  const Panels& OwnPanels() const { return narrow_panels_ ? *narrow_panels_ : panels_; }
  Range Chunk(int64_t index) const;
  Range Elements(Range depth) const {
    return pairs_ != nullptr ? Range{2 * depth.begin, Min(2 * depth.end, elements_)} : depth;
  }
  int64_t PackedOffset(int64_t batch, Range depth, int64_t panel) const;
  void PackBlock(const TypedMatrix& b, Range depth, Range panels, float* packed) const;
  // Of a matrix whose rows are the depth.
  void PackRows(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                int64_t to_stride) const;
  bool StagesA(const GemmArgs& args) const;
  Destination DestinationOf(const GemmArgs& args, int64_t batch) const;
  void AddSplits(const GemmArgs& args, float* partial) const;
  void RunPart(const GemmArgs& args, int64_t product, Range rows, Range panels,
               float* partial) const;
  int64_t RowParts(int64_t parts, const GemmArgs& args) const;
  void RunOnWorkers(const GemmArgs& args, int workers, float* partial) const;

  GemmShape shape_;
  const Tuning& tuning_;
  // Of the whole depth.
  int64_t elements_;
  // Null unless the operands are paired.
  const PairKernels* pairs_;
  // Null unless the matrix unit multiplies them.
  const AmxKernels* amx_;
  const PackKernels& pack_;
  const WidenKernels& widen_;
  // As the microkernel reads it.
  bool a_column_major_;
  // Whether the microkernel can read A's elements as they are.
  bool a_fits_;
  Panels panels_;
  std::optional<Panels> narrow_panels_;
  // A small result of a deep product is summed in this many parts, which threads can share.
  int64_t splits_;
  int64_t chunk_depth_;
  int64_t chunks_;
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
