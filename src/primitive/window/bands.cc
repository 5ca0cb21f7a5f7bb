#include "primitive/window/bands.h"

#include <utility>

namespace dnnl_ops {

bool BandBuilder::Add(const SourceRow* rows, int64_t row_count, double divisor) {
  const int index = line_count_;
  if (row_count == 0) return false;
  const int64_t first = shape_.FirstRow(index);
  const int64_t end = shape_.EndRow(index);
  // The first line may lack its first rows, and later ones their last.
  if (index == 0) present_ = {end - row_count, end - row_count};
  const int64_t begin = Max(first, present_.begin);
  const int64_t shared = present_.end - begin;
  if (shared < 0 || shared > row_count || begin + row_count > end) return false;
  if (index > 0 && shared < row_count && present_.end < shape_.EndRow(index - 1)) return false;
  for (int64_t i = 0; i < shared; ++i) {
    if (band_.offsets[begin + i] != rows[i].offset) return false;
  }

  for (int64_t i = shared; i < row_count; ++i) band_.offsets[present_.end++] = rows[i].offset;
  WindowBand::Line& line = band_.lines[line_count_++];
  line.divisor = static_cast<float>(divisor);
  for (int64_t row = first; row < end; ++row) {
    const SourceRow& nearest = rows[Clamp(row - begin, 0, row_count - 1)];
    line.labels[row - first] = static_cast<int32_t>(nearest.label);
    line.weights[row - first] = static_cast<float>(nearest.weight);
  }
  return true;
}

const WindowBand& BandBuilder::Take() {
  for (int row = 0; row < shape_.EndRow(shape_.lines - 1); ++row) {
    band_.present[row] = row >= present_.begin && row < present_.end;
    band_.offsets[row] = band_.offsets[Clamp(row, present_.begin, present_.end - 1)];
  }
  band_.line_count = std::exchange(line_count_, 0);
  return band_;
}

}  // namespace dnnl_ops
