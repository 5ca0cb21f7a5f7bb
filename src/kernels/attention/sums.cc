#include "kernels/attention/sums.h"

#include <algorithm>

namespace dnnl_ops::attention {

Sums::Sums(const Toolkit& tools, const Problem& problem, const Operand& gradient, int64_t size,
           const Room& room, Scratch& scratch)
    : tools_(tools), problem_(problem), gradient_(gradient), size_(size), room_(room) {
  const int64_t stride = RoundUp(size, tools.lanes());
  const bool fits = gradient.rows.dtype == kFloat32 && gradient.rows.sharing == 1 && stride == size;
  if (!gradient || (fits && room.parts == 1)) return;
  floats_ = {scratch.Take<float>(room.groups * room.parts * room.rows * stride), stride};
}

Buffer Sums::Of(int64_t group, int64_t part, int64_t row) const {
  if (floats_.data == nullptr) {
    const Rows own = problem_.RowsOf(gradient_, group);
    return Buffer{static_cast<float*>(own.data), own.position_stride}.From(row);
  }
  if (!room_.holds_all_rows) return floats_;
  return floats_.From((group % room_.groups * room_.parts + part) * room_.rows + row);
}

void Sums::Zero(int64_t group, int64_t part, Range rows) const {
  if (!wanted()) return;
  const Buffer sums = Of(group, part, rows.begin);
  for (int64_t row = 0; row < rows.size(); ++row) {
    std::fill_n(sums.Row(row), RoundUp(size_, tools_.lanes()), 0.0f);
  }
}

void Sums::Finish(int64_t group, Range rows) const {
  if (floats_.data == nullptr) return;
  const PanelKernels& kernels = tools_.panel();
  const Buffer total = Of(group, 0, rows.begin);
  for (int64_t part = 1; part < room_.parts; ++part) {
    kernels.add(total, 1, rows.size() * total.stride, Of(group, part, rows.begin));
  }
  kernels.write(total, nullptr, problem_.RowsOf(gradient_, group), rows, size_);
}

}  // namespace dnnl_ops::attention
