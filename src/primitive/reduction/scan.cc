// Each row is scanned in order by one thread, so the bits do not depend on the number of threads.
// Rows that lie side by side advance together, a strip at a time, which fills the vector lanes.
#include "primitive/reduction/scan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

// The totals of a strip take 8 KiB, and so stay in L1.
constexpr int64_t kStrip = 1024;

struct Sum {
  static constexpr double kIdentity = 0;
  static constexpr int64_t kCycles = 1;
  template <typename T>
  static T Combine(T total, T value) {
    return static_cast<T>(total + value);
  }
};

struct Product {
  static constexpr double kIdentity = 1;
  static constexpr int64_t kCycles = 1;
  template <typename T>
  static T Combine(T total, T value) {
    return static_cast<T>(total * value);
  }
};

struct LogSumExp {
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  static constexpr int64_t kCycles = 80;
  static double Combine(double total, double value) {
    // Equal infinities have no difference.
    const double gap = total == value ? 0 : std::abs(total - value);
    return std::max(total, value) + std::log1p(std::exp(-gap));
  }
};

// Scans `width` neighbouring rows of `length` elements, which lie `step` apart.
template <typename Kind, typename T>
void ScanStrip(const T* x, T* y, int64_t length, int64_t step, int64_t width) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  if (width == 1) {
    auto total = static_cast<Total>(Kind::kIdentity);
    for (int64_t j = 0; j < length; ++j) {
      total = Kind::Combine(total, Total{x[j * step]});
      y[j * step] = static_cast<T>(total);
    }
    return;
  }
  Total totals[kStrip];
  std::fill_n(totals, width, static_cast<Total>(Kind::kIdentity));
  for (int64_t j = 0; j < length; ++j) {
    const T* from = x + j * step;
    T* to = y + j * step;
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      totals[i] = Kind::Combine(totals[i], Total{from[i]});
      to[i] = static_cast<T>(totals[i]);
    }
  }
}

template <typename Kind, typename T>
void ScanRows(const Scan& scan, const void* src, void* dst) {
  const AxisShape& shape = scan.shape;
  const int64_t step = scan.reverse ? -shape.inner : shape.inner;
  const int64_t start = scan.reverse ? (shape.axis - 1) * shape.inner : 0;
  ParallelFor(shape.rows(), shape.size() * Kind::kCycles, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, shape.inner, [&](int64_t outer, Range part) {
      for (int64_t column = part.begin; column < part.end; column += kStrip) {
        const int64_t width = Min(kStrip, part.end - column);
        const int64_t first = outer * shape.axis * shape.inner + start + column;
        T* y = static_cast<T*>(dst) + first;
        // An exclusive scan is the inclusive one, written one place later.
        if (scan.exclusive) {
          std::fill_n(y, width, static_cast<T>(Kind::kIdentity));
          if (shape.axis > 1) y += step;
        }
        ScanStrip<Kind>(static_cast<const T*>(src) + first, y,
                        shape.axis - (scan.exclusive ? 1 : 0), step, width);
      }
    });
  });
}

// Integers are taken as unsigned, since that arithmetic wraps and gives the same bits.
template <typename Kind>
auto ScannerOf(int dtype) {
  if constexpr (!std::is_same_v<Kind, LogSumExp>) {
    if (dtype == kInt64) return ScanRows<Kind, uint64_t>;
    if (dtype == kInt32) return ScanRows<Kind, uint32_t>;
    if (dtype == kInt8 || dtype == kUint8) return ScanRows<Kind, uint8_t>;
  }
  return dtype == kFloat32 ? &ScanRows<Kind, float> : &ScanRows<Kind, double>;
}

}  // namespace

void RunScan(const Scan& scan, int dtype, const void* src, void* dst) {
  const auto scanner = scan.kind == ScanKind::kSum       ? ScannerOf<Sum>(dtype)
                       : scan.kind == ScanKind::kProduct ? ScannerOf<Product>(dtype)
                                                         : ScannerOf<LogSumExp>(dtype);
  scanner(scan, src, dst);
}

}  // namespace dnnl_ops
