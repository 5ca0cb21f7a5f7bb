#include "kernels/matmul/block.h"

namespace dnnl_ops::brgemm {
namespace {

void FetchRowsAhead(const PanelKernel& kernel, TileArgs* args) {
  args->a_ahead = kernel.most_rows() * args->a_stride;
  if (args->prefetch == nullptr) args->prefetch = args->b;
}

}  // namespace

int64_t Upcoming::TakeTurn(int64_t work, TileArgs* args) {
  Run* longest = runs_;
  int64_t left = 0;
  for (Run* run = runs_; run < runs_ + count_; ++run) {
    left += run->floats;
    if (run->floats > longest->floats) longest = run;
  }
  if (left == 0) return 0;
  const int64_t floats = Min(longest->floats, left * work / Max(work, work_left_));
  work_left_ -= work;
  args->prefetch = longest->first;
  *longest = {longest->first + floats, longest->floats - floats};
  return floats;
}

void Block::SkipPanels(const Panels& kernels, int64_t count) {
  const int64_t width = kernels.usual_width();
  panels.begin += count;
  if (args.b != nullptr)
    args.b += kernels.FloatsOfB(count * width * (args.b_stride == 0 ? args.depth : 1));
  args.SkipC(count * width);
  if (args.bias != nullptr) args.bias += count * width;
  if (count > 0) fetches_a = false;
}

void RunPanelByPanel(const Panels& panels, Block block) {
  for (; block.panels.size() > 0; block.SkipPanels(panels, 1)) {
    const PanelKernel& kernel = panels[block.panels.begin];
    int64_t ahead =
        block.next_b == nullptr ? 0 : panels.FloatsOfB(kernel.width() * block.args.depth);
    TileArgs args = block.args;
    args.b_stride = kernel.width();
    if (ahead > 0) args.prefetch = block.panels.size() > 1 ? args.b + ahead : block.next_b;
    if (ahead == 0 && block.upcoming != nullptr) {
      ahead = block.upcoming->TakeTurn(block.rows * kernel.width(), &args);
    }
    if (block.fetches_a) FetchRowsAhead(kernel, &args);
    kernel.RunRows(args, RowTiles(block.rows, kernel.most_rows()), ahead);
  }
}

void RunRowByRow(const Panels& panels, const Block& block) {
  const int64_t width = panels.usual_width();
  const int64_t usual = panels.Usual(block.panels).size();
  const PanelKernel& kernel = panels[block.panels.begin];
  if (usual == 0) return RunPanelByPanel(panels, block);
  for (int64_t first = 0; first < block.rows; first += kBandRows) {
    Block band = block;
    band.rows = Min(kBandRows, block.rows - first);
    band.args.SkipA(first * block.a_row_stride);
    band.args.SkipC(first * band.args.c_stride);
    TileArgs args = band.args;
    args.repeats = usual;
    args.b_step = args.b_stride == 0 ? width * args.depth : width;
    args.b_stride = args.b_stride == 0 ? width : args.b_stride;
    args.c_step = args.bias_step = width;
    const int64_t ahead =
        block.upcoming == nullptr ? 0 : block.upcoming->TakeTurn(band.rows * usual * width, &args);
    if (block.fetches_a) FetchRowsAhead(kernel, &args);
    kernel.RunEachTile(args, RowTiles(band.rows, kernel.most_rows()), block.a_row_stride, ahead);
    band.SkipPanels(panels, usual);
    band.next_b = nullptr;
    if (band.panels.size() > 0) RunPanelByPanel(panels, band);
  }
}

}  // namespace dnnl_ops::brgemm
