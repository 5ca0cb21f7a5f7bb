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

DNNL_OPS_INLINE void CopyClipped(const Windows& windows, const float* row, int64_t start,
                                 float* line) {
  const Range part = PartInside(windows, start);
  int64_t at = 0;
  for (; at < Min(part.begin, windows.length); at += kLanes) Store(line + at, Vec{});
  at = part.begin;
  if (at + 2 * kLanes <= part.end) {
    // The first vector overlaps the next, so that no other store straddles two cache lines.
    Store(line + at, Load(row + start + at));
    at = (at + kLanes) / kLanes * kLanes;
  }
  for (; at + kLanes <= part.end; at += kLanes) Store(line + at, Load(row + start + at));
  if (at < part.end) {
    Store(line + at, LoadFirst(row + start + at, part.end - at));
    at += kLanes;
  }
  for (; at < windows.length; at += kLanes) Store(line + at, Vec{});
}

void Gather(const Windows& shared, const float* row, float* lines) {
  const Windows windows = shared;  // Stores of vectors could alias the original.
  const int64_t padded = RoundUp(windows.length, kLanes);
  for (int64_t i = 0, start = windows.first; i < windows.count; ++i, start += windows.step) {
    float* line = lines + i * windows.line_stride;
    if (start < 0 || start + padded > windows.row_floats) {
      CopyClipped(windows, row, start, line);
      continue;
    }
    constexpr int64_t kAhead = 6;
    for (int64_t at = 0; at < padded; at += kLanes) {
      __builtin_prefetch(row + start + kAhead * windows.step + at);
      Store(line + at, Load(row + start + at));
    }
  }
}

void CopyRows(const Windows& shared, const float* first_row, float* lines) {
  const Windows windows = shared;
  for (int64_t i = 0; i < windows.count; ++i) {
    CopyClipped(windows, first_row + i * windows.step, windows.first,
                lines + i * windows.line_stride);
  }
}

void SplitRows(const Windows& shared, const Slices& shared_slices, const float* first_row,
               float* lines) {
  const Windows windows = shared;
  const Slices slices = shared_slices;
  const int64_t whole = slices.floats / kLanes * kLanes;
  for (int64_t i = 0; i < windows.count; ++i) {
    const float* row = first_row + i * windows.step;
    float* pixel = lines + i * windows.line_stride;
    for (int64_t from = windows.first; from < windows.first + windows.length;
         from += slices.pixel_floats, pixel += slices.floats) {
      const bool inside = from >= 0 && from < windows.row_floats;
      for (int64_t slice = 0; slice < slices.count; ++slice) {
        const float* own = row + from + slice * slices.floats;
        float* to = pixel + slice * slices.stride;
        for (int64_t at = 0; at < whole; at += kLanes)
          Store(to + at, inside ? Load(own + at) : Vec{});
        if (whole < slices.floats)
          Store(to + whole, inside ? LoadFirst(own + whole, slices.floats - whole) : Vec{});
      }
    }
  }
}

void ScatterAdd(const Windows& shared, const float* lines, int64_t rows, int64_t row_stride,
                float* first_row) {
  const Windows windows = shared;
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
        for (int64_t at = 0; at < last; at += kLanes) {
          Store(to + at, Load(to + at) + Load(line + at));
        }
        Store(to + last, Load(to + last) + (in_window ? Load(line + last) : Vec{}));
      }
    }
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(WindowKernels, &Gather, &CopyRows, &SplitRows, &ScatterAdd)

}  // namespace dnnl_ops::conv
