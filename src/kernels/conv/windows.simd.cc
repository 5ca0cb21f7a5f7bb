#include "kernels/conv/windows.h"

#include "kernels/simd/vec.h"

namespace dnnl_ops::conv {
namespace {

using namespace simd;

// The windows that lie inside the row even if they are `length` long.
Range WindowsInside(const Windows& windows, int64_t length) {
  const int64_t begin = Min(windows.count, CeilDiv(Max(0, -windows.first), windows.step));
  const int64_t room = windows.row_floats - length - windows.first;
  return {begin, room < 0 ? begin : Clamp(room / windows.step + 1, begin, windows.count)};
}

// The floats of a window that lie inside the row.
DNNL_OPS_INLINE Range PartInside(const Windows& windows, int64_t start) {
  return {Max(0, -start), Min(windows.length, windows.row_floats - start)};
}

template <int kFloats>
void CopyShortWindows(const float* from, int64_t step, int64_t count, float* to, int64_t stride) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i, from += step, to += stride) {
    if constexpr (kFloats < kLanes) {
      __builtin_memcpy(to, from, kFloats * sizeof(float));
    } else {
      DNNL_OPS_UNROLL
      for (int at = 0; at < kFloats; at += kLanes) Store(to + at, Load(from + at));
    }
  }
}

void Gather(const Windows& windows, const float* row, float* lines) {
  const int64_t length = windows.length;
  const int64_t copied = length <= 4 ? 4 : length <= 8 ? 8 : RoundUp(length, kLanes);
  const Range inside = WindowsInside(windows, copied);
  const auto gather_clipped = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t start = windows.first + i * windows.step;
      const Range part = PartInside(windows, start);
      float* line = lines + i * windows.line_stride;
      for (int64_t at = 0; at < length; at += kLanes) Store(line + at, Vec{});
      for (int64_t at = part.begin; at < part.end; at += kLanes) {
        Store(line + at, LoadUpTo(row + start + at, part.end - at));
      }
    }
  };
  gather_clipped(0, inside.begin);
  gather_clipped(inside.end, windows.count);
  if (inside.size() == 0) return;

  const int64_t step = windows.step;
  const int64_t stride = windows.line_stride;
  const float* from = row + windows.first + inside.begin * step;
  float* to = lines + inside.begin * stride;
  if (copied == 4) return CopyShortWindows<4>(from, step, inside.size(), to, stride);
  if (copied == 8) return CopyShortWindows<8>(from, step, inside.size(), to, stride);
  if (copied == 2 * kLanes)
    return CopyShortWindows<2 * kLanes>(from, step, inside.size(), to, stride);
  if (copied == 3 * kLanes)
    return CopyShortWindows<3 * kLanes>(from, step, inside.size(), to, stride);
  for (int64_t i = 0; i < inside.size(); ++i, from += step, to += stride) {
    for (int64_t at = 0; at < copied; at += kLanes) Store(to + at, Load(from + at));
  }
}

void ScatterAdd(const Windows& shared, const float* lines, int64_t rows, int64_t row_stride,
                float* first_row) {
  const Windows windows = shared;  // Stores of vectors could alias the original.
  const int64_t padded = RoundUp(windows.length, kLanes);
  const int64_t last = padded - kLanes;
  const IntVec in_window = LaneIndices() < static_cast<int32_t>(windows.length - last);
  const Range inside = WindowsInside(windows, padded);
  // A load that overlaps a recent store in part must wait for it, so each pass takes only windows
  // that lie apart.
  const int64_t passes = CeilDiv(padded, windows.step);
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (int64_t r = 0; r < rows; ++r) {
      float* row = first_row + r * row_stride;
      for (int64_t i = pass; i < windows.count; i += passes) {
        const int64_t start = windows.first + i * windows.step;
        const float* line = lines + i * windows.line_stride + r * windows.length;
        if (i < inside.begin || i >= inside.end) {
          const Range part = PartInside(windows, start);
          for (int64_t at = part.begin; at < part.end; ++at) row[start + at] += line[at];
          continue;
        }
        float* to = row + start;
        for (int64_t at = 0; at < last; at += kLanes)
          Store(to + at, Load(to + at) + Load(line + at));
        Store(to + last, Load(to + last) + (in_window ? Load(line + last) : Vec{}));
      }
    }
  }
}

}  // namespace

template <>
const WindowKernels& WindowKernels::For<kIsa>() {
  static constexpr WindowKernels kKernels{&Gather, &ScatterAdd};
  return kKernels;
}

}  // namespace dnnl_ops::conv
