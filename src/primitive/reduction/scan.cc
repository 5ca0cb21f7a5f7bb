// Each row is scanned in order by one thread, so the bits do not depend on the number of threads.
// Rows that lie side by side advance together, a strip at a time, which fills the vector lanes.
#include "primitive/reduction/scan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reduction/cumsum.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {
namespace {

// The totals of a strip take 8 KiB, and so stay in L1.
constexpr int64_t kStrip = 1024;

struct Sum {
  static constexpr double kIdentity = 0;
  static constexpr int64_t kCycles = 3;
  template <typename T>
  static T Combine(T total, T value) {
    return static_cast<T>(total + value);
  }
};

struct Product {
  static constexpr double kIdentity = 1;
  static constexpr int64_t kCycles = 3;
  template <typename T>
  static T Combine(T total, T value) {
    return static_cast<T>(total * value);
  }
};

struct LogSumExp {
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  static constexpr int64_t kCycles = 200;
  static double Combine(double total, double value) {
    // Equal infinities have no difference.
    const double gap = total == value ? 0 : std::abs(total - value);
    return std::max(total, value) + std::log1p(std::exp(-gap));
  }
};

template <typename T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, T, double>;

// The portable form of CumsumKernels::add_lines, for every kind and type.
template <typename Kind, typename T>
void CombineLines(const T* x, T* y, int64_t length, int64_t step, int64_t width,
                  TotalOf<T>* totals) {
  for (int64_t j = 0; j < length; ++j) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      totals[i] = Kind::Combine(totals[i], TotalOf<T>{x[j * step + i]});
      y[j * step + i] = static_cast<T>(totals[i]);
    }
  }
}

template <typename Kind, typename T>
void ScanRows(const Scan& scan, const void* src, void* dst) {
  constexpr auto kIdentity = static_cast<TotalOf<T>>(Kind::kIdentity);
  const AxisShape shape = scan.shape;
  const int64_t step = scan.reverse ? -shape.inner : shape.inner;
  const int64_t start = scan.reverse ? (shape.axis - 1) * shape.inner : 0;
  const T* x = static_cast<const T*>(src) + start;
  T* y = static_cast<T*>(dst) + start;
  // An exclusive scan is the inclusive one, written one place later.
  const bool exclusive = scan.exclusive;
  const int64_t length = shape.axis - (exclusive ? 1 : 0);
  const int64_t shift = exclusive && length > 0 ? step : 0;
  const int64_t cycles = shape.size() * Kind::kCycles;
  if (shape.inner == 1) {
    return ParallelFor(shape.outer, cycles, [=](int64_t begin, int64_t end) {
      for (int64_t first = begin * shape.axis; first < end * shape.axis; first += shape.axis) {
        TotalOf<T> total = kIdentity;
        if (exclusive) y[first] = static_cast<T>(total);
        for (int64_t j = 0, at = first; j < length; ++j, at += step) {
          total = Kind::Combine(total, TotalOf<T>{x[at]});
          y[at + shift] = static_cast<T>(total);
        }
      }
    });
  }
  auto combine_lines = &CombineLines<Kind, T>;
  if constexpr (std::is_same_v<Kind, Sum> && std::is_same_v<T, float>)
    combine_lines = GetKernels<CumsumKernels>().add_lines;
  // Threads share whole strips, since narrower parts would share cache lines. Vectors divide the
  // cost by about eight.
  const int64_t strips = CeilDiv(shape.inner, kStrip);
  ParallelFor(shape.outer * strips, cycles / 8, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const Range columns = EvenPart(shape.inner, strips, strip % strips);
      const int64_t first = strip / strips * shape.axis * shape.inner + columns.begin;
      TotalOf<T> totals[kStrip];
      std::fill_n(totals, columns.size(), kIdentity);
      if (exclusive) std::fill_n(y + first, columns.size(), static_cast<T>(kIdentity));
      combine_lines(x + first, y + first + shift, length, step, columns.size(), totals);
    }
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
