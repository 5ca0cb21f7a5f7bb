// The input lines under some lines of a convolution's output, copied with their padding. The
// matrix unit reads each tap from there, which spares a copy of every window and stays in L1.
#pragma once

#include <vector>

#include "kernels/amx/operands.h"
#include "kernels/conv/correlation.h"

namespace dnnl_ops::amx {

class Band {
 public:
  // `units` are the input channels of a group, and `weight_units` the size of its pack.
  static bool Suits(const Tuning& tuning, const conv::Correlation& correlation, int64_t units);
  Band(const Tuning& tuning, const conv::Correlation& correlation, int64_t units,
       int64_t weight_units);

  int64_t blocks() const { return images_ * blocks_per_image_; }
  // The output pixels of a block, counted through the batch.
  Range Pixels(int64_t block) const;
  int64_t most_pixels() const { return most_lines_ * x_.count; }
  int64_t pixel_stride() const { return pixel_stride_; }
  int64_t Units() const { return InputLines(most_lines_) * columns_ * pixel_stride_; }
  size_t bytes() const { return offsets_.capacity() * sizeof(int64_t); }

  // Fills `band` from left to right, with pad(to, pixels) and copy(first input pixel, to, pixels).
  template <typename Unit, typename Pad, typename Copy>
  Rows Fill(Range pixels, Unit* band, const Pad& pad, const Copy& copy) const {
    const int64_t line = pixels.begin / x_.count;
    const int64_t lines = pixels.size() / x_.count;
    const Range inside = conv::StepsInside(x_.in_first, 1, columns_, in_width_);
    Unit* to = band;
    for (int64_t i = 0; i < InputLines(lines); ++i, to += columns_ * pixel_stride_) {
      const int64_t y = y_.Input(line % y_.count) + i;
      if (!conv::Inside(y, in_height_) || inside.size() == 0) {
        pad(to, columns_);
        continue;
      }
      pad(to, inside.begin);
      copy((line / y_.count * in_height_ + y) * in_width_ + x_.in_first + inside.begin,
           to + inside.begin * pixel_stride_, inside.size());
      pad(to + inside.end * pixel_stride_, columns_ - inside.end);
    }
    return RowsOf(band, lines);
  }

 private:
  Rows RowsOf(const void* band, int64_t lines) const;
  int64_t InputLines(int64_t lines) const {
    return y_.Input(lines - 1, y_.taps - 1) - y_.in_first + 1;
  }

  conv::Sweep y_;
  conv::Sweep x_;
  int64_t images_;
  int64_t in_height_;
  int64_t in_width_;
  int64_t columns_;
  int64_t pixel_stride_;
  int64_t most_lines_;
  int64_t blocks_per_image_;
  std::vector<int64_t> offsets_;
};

}  // namespace dnnl_ops::amx
