// The loops over tiles for one block of a product, in the order that suits the block.
#pragma once

#include "kernels/gemm/panel.h"

namespace dnnl_ops::gemm {

// Memory that will be copied next. Panels that have nothing else to fetch take turns at it.
class Upcoming {
 public:
  void Add(const float* first, int64_t floats) { runs_[count_++] = {first, floats}; }
  void ShareAmong(int64_t panels) { turns_left_ = panels; }
  // Sets args->prefetch, and returns how many floats to fetch.
  int64_t TakeTurn(TileArgs* args);

 private:
  struct Run {
    const float* first;
    int64_t floats;
  };
  Run runs_[2] = {};
  int count_ = 0;
  int64_t turns_left_ = 0;
};

struct Block {
  // Points at the first row and the first panel. `b_stride` is set only for an unpacked B.
  TileArgs args;
  int64_t rows;
  Range panels;
  int64_t a_row_stride;
  // The packed panel that follows the last one, or null if B is in the cache already.
  const float* next_b = nullptr;
  Upcoming* upcoming = nullptr;
  // Whether the first panel has to bring A in from memory.
  bool fetches_a = false;

  // Moves on by a number of panels of the usual width.
  void SkipPanels(int64_t count, int64_t width);
};

// A stays in L2 while a packed B streams past it, each panel fetched during the one before.
void RunPanelByPanel(const Panels& panels, Block block);
// B stays in the cache while A and C stream, both along their rows. If B is unpacked, all its
// panels must have the usual width.
void RunRowByRow(const Panels& panels, const Block& block);

}  // namespace dnnl_ops::gemm
