// From the products of queries and keys to scores: the soft cap, the mask and the band.
#pragma once

#include "kernels/attention/toolkit.h"

namespace dnnl_ops::attention {

// One thread's. It works on at most a panel of rows and `most_keys` keys at a time.
class Scorer {
 public:
  Scorer(const Toolkit& tools, const Problem& problem, Scratch& scratch, int64_t most_keys);

  void SelectGroup(int64_t group);
  const Band& band() const { return band_; }

  // Chooses the scores that the functions below make. Unless the problem has a spelling, it leaves
  // out keys at either end that are hidden from all the rows. It returns the rest, which may be
  // none.
  Range Select(Range rows, Range keys);

  // Turns the scaled products of the selected keys and rows into scores. `slopes` is as for
  // PanelKernels::cap.
  void FinishPanel(Buffer panel, Buffer slopes = {}) const;
  // The same with a row for each query.
  void FinishFewRows(Buffer scores, Buffer slopes = {}) const;

 private:
  void ReadMask(int64_t mask_rows);
  void HideOutsideBand(Buffer panel) const;
  // Calls add_mask(), within the problem's spelling if it has one, for scores with these strides.
  template <typename AddMask>
  void ApplyMasks(float* scores, int64_t row_stride, int64_t key_stride,
                  const AddMask& add_mask) const;

  const Toolkit& tools_;
  const Problem& problem_;
  // Whether all rows of a group have the same mask, as with padding.
  bool one_mask_row_;
  Buffer mask_block_{};
  Buffer mask_panel_{};

  Band band_{};
  Rows mask_{};
  Rows keep_{};
  Range rows_{};
  Range keys_{};
  Buffer selected_mask_{};
};

}  // namespace dnnl_ops::attention
