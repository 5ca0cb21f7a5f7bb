// One thread's loops over its part of one product.
#pragma once

#include "kernels/matmul/gemm.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {

struct Extent {
  int64_t batch;
  Range rows;
  Range panels;
  Range chunks;
};

class Region {
 public:
  // `c` and `bias` are those of the whole matrix.
  Region(const Gemm& plan, const GemmArgs& args, const Extent& extent, const Destination& c,
         const float* bias);

  void Run();

 private:
  void ChooseBlocks();
  void TakeBuffers();
  Upcoming FindUpcoming(Range depth) const;
  void SetA(Range rows, Range depth, Block* block) const;
  void SetC(Range rows, int64_t chunk, Block* block) const;
  void Finish(Range rows, const Block& block) const;
  void RunOnKeptB(Block block, Range depth, bool last_rows) const;
  void RunOnWidenedB(Block block) const;
  void RunOnFreshB(Block block, Range depth, bool first_rows) const;
  void RunOnUnpackedB(Block block, Range depth) const;
  void RunOnAmx(const Block& block) const;
  void RunPacked(const Panels& panels, const Block& block) const;

  const Gemm& plan_;
  const Panels& panels_;
  const GemmArgs& args_;
  const Extent extent_;
  const TypedMatrix a_;
  const TypedMatrix b_;
  const Destination c_;
  // Whether the microkernel writes C.
  const bool writes_c_;
  // The activation that is not left to `deliver`.
  const Epilogue direct_;
  const float* const bias_;
  const int64_t width_;
  const bool packs_b_;
  // Whether each panel of a kept 16-bit B is widened once, and not by every tile.
  const bool widens_b_;

  int64_t block_rows_ = 0;
  int64_t block_panels_ = 0;
  bool row_by_row_ = false;

  // Copies in float32, each null unless it is needed.
  Scratch scratch_;
  float* staged_a_ = nullptr;
  int64_t staged_a_stride_ = 0;
  float* own_b_ = nullptr;
  // Of one block, or of the whole region if there are several chunks to add up.
  float* staged_c_ = nullptr;
  int64_t staged_c_stride_ = 0;
};

}  // namespace dnnl_ops::brgemm
