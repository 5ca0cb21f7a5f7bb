#include "kernels/attention/scorer.h"

#include <algorithm>

#include "kernels/attention/spelling.h"

namespace dnnl_ops::attention {

Scorer::Scorer(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t most_keys)
    : tools_(tools),
      problem_(problem),
      one_mask_row_(problem.mask.rows.position_stride == 0 &&
                    (problem.sharing == 1 || problem.mask.rows.head_stride == 0)) {
  if (!problem.mask) return;
  mask_block_ = TakeBuffer(scratch, tools.panel_width(), most_keys);
  mask_panel_ = TakeBuffer(scratch, most_keys, tools.panel_width());
}

void Scorer::SelectGroup(int64_t group) {
  band_ = problem_.BandOf(group);
  mask_ = problem_.RowsOf(problem_.mask, group);
  if (problem_.spelling != nullptr) keep_ = problem_.RowsOf(problem_.spelling->keep, group);
}

template <typename AddMask>
void Scorer::ApplyMasks(float* scores, int64_t row_stride, int64_t key_stride,
                        const AddMask& add_mask) const {
  if (problem_.spelling == nullptr) return add_mask();
  for (int64_t row = 0; row < rows_.size(); ++row) {
    DropUnkeptProducts(problem_, keep_, rows_.begin + row, keys_, scores + row * row_stride,
                       key_stride);
  }
  if (rows_.begin / problem_.sharing + problem_.spelling->diagonal + 1 >= keys_.end)
    return add_mask();
  Scratch scratch;
  const int64_t span = (rows_.size() - 1) * row_stride + (keys_.size() - 1) * key_stride + 1;
  float* products = std::copy_n(scores, span, scratch.Take<float>(span)) - span;
  add_mask();
  for (int64_t row = 0; row < rows_.size(); ++row) {
    FillLaterKeys(problem_, rows_.begin + row, keys_, products + row * row_stride,
                  scores + row * row_stride, key_stride);
  }
}

void Scorer::ReadMask(int64_t mask_rows) {
  const Range rows{rows_.begin, rows_.begin + mask_rows};
  if (problem_.mask.column_stride != 0)
    return tools_.panel().read(mask_, rows, keys_, 1, mask_block_);
  tools_.panel().read(mask_, rows, {0, 1}, 1, mask_block_);
  for (int64_t row = 0; row < mask_rows; ++row) {
    float* own = mask_block_.Row(row);
    std::fill(own + 1, own + RoundUp(keys_.size(), tools_.lanes()), own[0]);
  }
}

Range Scorer::Select(Range rows, Range keys) {
  rows_ = rows;
  keys_ = Within(band_.KeysSeenBy(rows), keys);
  if (!problem_.mask || keys_.size() == 0) return keys_;
  const int64_t mask_rows = one_mask_row_ ? 1 : rows.size();
  ReadMask(mask_rows);
  const Range kept = problem_.spelling != nullptr
                         ? Range{0, keys_.size()}
                         : tools_.panel().trim(mask_block_, mask_rows, keys_.size());
  selected_mask_ = {mask_block_.data + kept.begin, one_mask_row_ ? 0 : mask_block_.stride};
  keys_ = {keys_.begin + kept.begin, keys_.begin + kept.end};
  return keys_;
}

void Scorer::FinishPanel(Buffer panel, Buffer slopes) const {
  const PanelKernels& kernels = tools_.panel();
  const int64_t count = keys_.size();
  const int64_t width = rows_.size();
  if (problem_.softcap != 0) {
    kernels.cap(panel, count, width, static_cast<float>(problem_.softcap), slopes);
  }
  ApplyMasks(panel.data, 1, panel.stride, [&] {
    if (problem_.mask && one_mask_row_) {
      kernels.add_to_each_key(panel, count, width, selected_mask_.data);
    } else if (problem_.mask) {
      tools_.Transpose(selected_mask_, width, count, mask_panel_);
      kernels.add(panel, count, width, mask_panel_);
    }
  });
  HideOutsideBand(panel);
}

void Scorer::HideOutsideBand(Buffer panel) const {
  for (int64_t key = Max(keys_.begin, band_.KeysSeenBy(rows_.begin).end); key < keys_.end; ++key) {
    const int64_t first_to_see = (key - band_.last) * band_.sharing;
    std::fill_n(panel.Row(key - keys_.begin), first_to_see - rows_.begin, kHiddenScore);
  }
  const int64_t passed_end = Min(keys_.end, band_.KeysSeenBy(rows_.end - 1).begin);
  for (int64_t key = keys_.begin; key < passed_end; ++key) {
    const int64_t first_past = (key - band_.first + 1) * band_.sharing;
    float* scores = panel.Row(key - keys_.begin);
    std::fill(scores + (first_past - rows_.begin), scores + rows_.size(), kHiddenScore);
  }
}

void Scorer::FinishFewRows(Buffer scores, Buffer slopes) const {
  const PanelKernels& kernels = tools_.panel();
  const int64_t count = keys_.size();
  if (problem_.softcap != 0) {
    kernels.cap(scores, rows_.size(), count, static_cast<float>(problem_.softcap), slopes);
  }
  ApplyMasks(scores.data, scores.stride, 1, [&] {
    if (problem_.mask) kernels.add(scores, rows_.size(), count, selected_mask_);
  });
  if (band_.KeysSeenBy(rows_.begin).end >= keys_.end &&
      band_.KeysSeenBy(rows_.end - 1).begin <= keys_.begin)
    return;
  for (int64_t row = 0; row < rows_.size(); ++row) {
    const Range seen = Within(band_.KeysSeenBy(rows_.begin + row), keys_);
    float* own = scores.Row(row);
    std::fill(own, own + (seen.begin - keys_.begin), kHiddenScore);
    std::fill(own + (seen.end - keys_.begin), own + count, kHiddenScore);
  }
}

}  // namespace dnnl_ops::attention
