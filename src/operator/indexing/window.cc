#include "operator/indexing/window.h"

#include <utility>

#include "operator/indexing/arrays.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// The loops of a copy from the window in `data` to `part`. Returns the window's offset.
dim_t WindowLoops(const SliceWindow& window, const Layout& data, const Layout& part,
                  CopyLoop* loops) {
  dim_t offset = 0;
  for (int axis = 0; axis < window.shape.ndim(); ++axis) {
    const dim_t stride = data.strides()[axis];
    loops[axis] = {window.shape[axis], window.step[axis] * stride, part.strides()[axis]};
    offset += window.first[axis] * stride;
  }
  return offset;
}

}  // namespace

void SliceWindow::Narrow(int axis, std::optional<dim_t> begin, std::optional<dim_t> end, dim_t by) {
  const dim_t size = shape[axis];
  const dim_t low = by > 0 ? 0 : -1;
  const dim_t high = low + size;
  const auto bound = [&](std::optional<dim_t> index, dim_t otherwise) {
    return index ? Clamp(*index < 0 ? *index + size : *index, low, high) : otherwise;
  };
  first[axis] = bound(begin, by > 0 ? low : high);
  const dim_t distance = bound(end, by > 0 ? high : low) - first[axis];
  const dim_t direction = by > 0 ? 1 : -1;
  shape[axis] = distance * direction > 0 ? (distance - direction) / by + 1 : 0;
  // A huge step would overflow once it is multiplied by a stride.
  step[axis] = shape[axis] > 1 ? by : 1;
}

void CopyFromWindow(Call& call, const SliceWindow& window) {
  const Source data = ReadStrided(call);
  const Sink part = WriteStrided(call);
  CopyLoop loops[TShape::kMaxRank];
  const dim_t offset = WindowLoops(window, *data.layout, *part.layout, loops);
  RunCopy(call.dtype(), loops, window.shape.ndim(),
          Advance(data.data, offset * ElementBytes(call.dtype())), part.data, part.accumulate);
}

void CopyToWindow(Call& call, const SliceWindow& window) {
  const Source part = ReadStrided(call);
  const Sink data = WriteStrided(call);
  const int rank = window.shape.ndim();
  if (!data.accumulate) {
    constexpr int64_t kZero = 0;
    RunReorder(call.dtype(), &kZero, Layout::Strided(data.layout->shape(), TShape(rank, 0)),
               data.data, *data.layout);
  }
  CopyLoop loops[TShape::kMaxRank];
  const dim_t offset = WindowLoops(window, *data.layout, *part.layout, loops);
  for (int axis = 0; axis < rank; ++axis) std::swap(loops[axis].src_stride, loops[axis].dst_stride);
  RunCopy(call.dtype(), loops, rank, part.data,
          Advance(data.data, offset * ElementBytes(call.dtype())), data.accumulate);
}

}  // namespace dnnl_ops
