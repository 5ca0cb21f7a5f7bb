// Batched matrix products, blocked for the caches and divided among threads.
//
// Loops, outermost first: chunks of the depth, blocks of rows, blocks of panels, then tiles.
// The depth's chunks and splits follow from the shape alone, so threads do not change the sums.
#pragma once

#include <cstdint>

#include "kernels/gemm/pack.h"
#include "kernels/gemm/panel.h"

namespace dnnl_ops::gemm {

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
  const float* a;
  const float* b;
  float* c;
  // Each of these may be null. `packed_b` is what PackB made, and `computed_a` replaces `a`.
  const float* bias = nullptr;
  const float* packed_b = nullptr;
  const ComputedA* computed_a = nullptr;
  int64_t bias_batch_stride = 0;
  bool accumulate = false;
};

class Gemm {
 public:
  Gemm(const GemmShape& shape, Target target);

  // The packed form depends on the ISA and on batch, n and k, but not on m.
  int64_t PackedFloats() const { return shape_.batch * shape_.k * panels_.padded_columns(); }
  void PackB(const float* b, float* packed) const;
  void Run(const GemmArgs& args) const;

 private:
  struct Region;
  struct Block;

  Range Chunk(int64_t index) const;
  void PackBlock(const MatrixView& b, int64_t depth, Range panels, float* packed) const;
  int64_t RowParts(int64_t parts, bool packed) const;
  void RunRegion(const GemmArgs& args, const Region& region) const;
  void RunPanelByPanel(const Block& block) const;
  void RunRowByRow(const Block& block) const;
  void RunUnpacked(const Block& block, const MatrixView& b, float* last_panel) const;

  GemmShape shape_;
  const PackKernels& pack_;
  bool a_column_major_;
  Panels panels_;
  int64_t chunk_depth_;
  int64_t chunks_;
  // A small result of a deep product is summed in this many parts, which threads can share.
  int64_t splits_;
  bool reads_b_in_place_;
};

}  // namespace dnnl_ops::gemm
