// A padded array is a grid of boxes, each a strided copy. Planes go through all their boxes a
// batch at a time, so that borders are written while their cache lines are at hand.
#include "primitive/indexing/pad.h"

#include "base/axes.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

int64_t Modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

class Padder {
 public:
  Padder(int dtype, const Padding& padding, const Layout& src, const Layout& dst, bool accumulate)
      : dtype_(dtype), bytes_(ElementBytes(dtype)), padding_(padding), accumulate_(accumulate) {
    for (const dim_t entry : StorageOrder(dst)) {
      const auto axis = static_cast<int>(entry);
      const CopyLoop loop = {dst.shape()[axis], src.strides()[axis], dst.strides()[axis]};
      Append(padding.axes[axis], loop);
    }
  }

  void Run(const void* src, void* dst) const {
    constexpr int64_t kBatchBytes = 16 << 10;
    constexpr int64_t kLargePlaneBytes = 128 << 10;
    int64_t plane_bytes = bytes_;
    for (int at = 1; at < count_; ++at) plane_bytes *= loops_[at].size;
    const CopyLoop& planes = loops_[0];
    const int64_t cycles = TrafficCycles(2 * planes.size * plane_bytes);
    // Threads share each box instead where a few large planes would keep some of them waiting.
    const int workers = WorkersFor(cycles);
    const bool shares_evenly = planes.size % workers == 0 || planes.size >= 8 * workers;
    if (count_ < 2 || axes_[0].is_padded() || (plane_bytes > kLargePlaneBytes && !shares_evenly)) {
      return Padder(*this).CopyBoxes(0, src, dst);
    }
    const int64_t batch = Max(1, kBatchBytes / plane_bytes);
    ParallelFor(planes.size, cycles, [&](int64_t begin, int64_t end) {
      Padder part = *this;
      for (int64_t first = begin; first < end; first += batch) {
        part.loops_[0].size = Min(batch, end - first);
        part.CopyBoxes(1, Advance(src, first * planes.src_stride * bytes_),
                       Advance(dst, first * planes.dst_stride * bytes_));
      }
    });
  }

 private:
  // Joins axes without padding where one continues the other.
  void Append(const PadAxis& axis, const CopyLoop& loop) {
    if (!axis.is_padded() && loop.size == 1) return;
    if (!axis.is_padded() && count_ > 0 && !axes_[count_ - 1].is_padded()) {
      CopyLoop& outer = loops_[count_ - 1];
      if (outer.src_stride == loop.size * loop.src_stride &&
          outer.dst_stride == loop.size * loop.dst_stride) {
        outer = {outer.size * loop.size, loop.src_stride, loop.dst_stride};
        return;
      }
    }
    axes_[count_] = axis;
    loops_[count_++] = loop;
  }

  // Narrows the loop `at` to each of its stretches in turn. The loops before it are narrowed
  // already.
  void CopyBoxes(int at, const void* src, void* dst) {
    if (at == count_) return RunCopy(dtype_, loops_, count_, src, dst, accumulate_);
    if (!axes_[at].is_padded()) return CopyBoxes(at + 1, src, dst);
    const CopyLoop whole = loops_[at];
    for (int64_t position = 0; position < whole.size; position += loops_[at].size) {
      const PadStretch stretch = StretchAt(padding_.border, axes_[at], position);
      loops_[at] = {stretch.length, stretch.step * whole.src_stride, whole.dst_stride};
      void* to = Advance(dst, position * whole.dst_stride * bytes_);
      if (stretch.first < 0) {
        FillBox(to);
      } else {
        CopyBoxes(at + 1, Advance(src, stretch.first * whole.src_stride * bytes_), to);
      }
    }
    loops_[at] = whole;
  }

  void FillBox(void* dst) const {
    CopyLoop loops[TShape::kMaxRank];
    for (int at = 0; at < count_; ++at) loops[at] = {loops_[at].size, 0, loops_[at].dst_stride};
    RunCopy(dtype_, loops, count_, padding_.constant, dst, accumulate_);
  }

  int dtype_;
  int64_t bytes_;
  const Padding& padding_;
  bool accumulate_;
  // Outermost first.
  PadAxis axes_[TShape::kMaxRank] = {};
  CopyLoop loops_[TShape::kMaxRank] = {};
  int count_ = 0;
};

}  // namespace

PadStretch StretchAt(Border border, const PadAxis& axis, int64_t position) {
  const int64_t index = position - axis.before;
  const int64_t left = axis.padded_size() - position;
  if (index >= 0 && index < axis.size) return {index, 1, Min(axis.size - index, left)};

  const int64_t outside = index < 0 ? Min(-index, left) : left;
  if (border == Border::kConstant) return {-1, 0, outside};
  if (border == Border::kEdge || axis.size == 1) return {index < 0 ? 0 : axis.size - 1, 0, outside};
  if (border == Border::kWrap) {
    const int64_t first = Max(0, -axis.before);
    const int64_t period = axis.size - first - Max(0, -axis.after);
    const int64_t phase = Modulo(index - first, period);
    return {first + phase, 1, Min(period - phase, outside)};
  }
  const int64_t last = axis.size - 1;
  const int64_t phase = Modulo(index, 2 * last);
  if (phase < last) return {phase, 1, Min(last - phase, outside)};
  return {2 * last - phase, -1, Min(2 * last - phase, outside)};
}

void RunPad(int dtype, const Padding& padding, const void* src, const Layout& src_layout, void* dst,
            const Layout& dst_layout, bool accumulate) {
  Padder(dtype, padding, src_layout, dst_layout, accumulate).Run(src, dst);
}

}  // namespace dnnl_ops
