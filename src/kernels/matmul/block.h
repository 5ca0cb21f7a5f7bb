// The loops over tiles for one block of a product, in the order that suits the block.
#pragma once

#include "kernels/amx/operands.h"
#include "kernels/matmul/driver.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::brgemm {

// The operands that will be read next. Kernels that have nothing else to fetch take turns at them.
class Upcoming {
 public:
  // `work` counts the elements of C that will be computed meanwhile.
  explicit Upcoming(int64_t work) : work_left_(work) {}

  // Runs past the first few are dropped.
  void Add(const float* first, int64_t floats) {
    if (count_ < kMostRuns) runs_[count_++] = {first, floats};
  }
  int64_t count() const { return count_; }
  // Sets args->prefetch, and returns how many floats to fetch during `work`.
  int64_t TakeTurn(int64_t work, TileArgs* args);

 private:
  struct Run {
    const float* first;
    int64_t floats;
  };
  static constexpr int kMostRuns = 5;
  Run runs_[kMostRuns] = {};
  int count_ = 0;
  int64_t work_left_;
};

// What the driver's three parts pass one another, where sums are float32.
struct Block {
  Block(Range rows_of_c, const float* a, int64_t a_stride, int64_t depth)
      : args{a, a_stride, nullptr, 0, nullptr, 0, depth},
        first_row(rows_of_c.begin),
        rows(rows_of_c.size()),
        a_row_stride(a_stride) {}

  void Select(const Step& step) {
    panels = step.panels;
    fetches_a &= step.first_panels;
  }
  // Moves on by a number of panels of the usual width.
  void SkipPanels(const Panels& kernels, int64_t count);

  // Points at the first row and the first panel. `b_stride` is set only for an unpacked B.
  TileArgs args;
  int64_t first_row;
  int64_t rows;
  int64_t a_row_stride;
  Range panels{};
  // Unless null, it stands in for A on the matrix unit.
  const amx::Rows* lines = nullptr;
  // The packed panel that follows the last one, or null if B is in the cache already.
  const float* next_b = nullptr;
  Upcoming* upcoming = nullptr;
  // Whether the first panel has to bring A in from memory.
  bool fetches_a = false;
  // Which of the two orders below suits it.
  bool row_by_row = false;
};

// A stays in L2 while a packed B streams past it, each panel fetched during the one before.
void RunPanelByPanel(const Panels& panels, Block block);
// B stays in the cache while A and C stream, both along their rows. If B is unpacked, all its
// panels must have the usual width.
void RunRowByRow(const Panels& panels, const Block& block);

}  // namespace dnnl_ops::brgemm
