// Each worker owns a range of the table's rows and walks the whole list, so updates of one row
// arrive in the list's order at any number of threads.
#include "primitive/indexing/update_rows.h"

#include <cstring>

#include "base/element_type.h"
#include "kernels/load_element.h"
#include "primitive/elements.h"
#include "primitive/indexing/order.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// A function that applies the list to the rows in `owned`.
using Updater = void (*)(const IndexedRows& rows, Range owned, int64_t row_bytes, const void* list,
                         void* table);

bool Owns(Range owned, int64_t row) {
  return static_cast<uint64_t>(row - owned.begin) < static_cast<uint64_t>(owned.size());
}

// `row_bytes` is kBytes unless that is 0.
template <int64_t kBytes>
void Replace(const IndexedRows& rows, Range owned, int64_t row_bytes, const void* list,
             void* table) {
  if (kBytes != 0) row_bytes = kBytes;
  const int64_t* indices = rows.indices;
  for (int64_t j = 0, count = rows.count; j < count; ++j) {
    if (!Owns(owned, indices[j])) continue;
    std::memcpy(static_cast<char*>(table) + indices[j] * row_bytes,
                static_cast<const char*>(list) + j * row_bytes, row_bytes);
  }
}

// Integers wrap, bool adds as "or", and NaN wins a comparison.
template <Update kUpdate, typename T>
T Combined(T old, T value) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wrapping result = kUpdate == Update::kAdd
                              ? static_cast<Wrapping>(old) + static_cast<Wrapping>(value)
                              : static_cast<Wrapping>(old) * static_cast<Wrapping>(value);
  if (kUpdate == Update::kAdd || kUpdate == Update::kMultiply) return static_cast<T>(result);
  const bool wins = kUpdate == Update::kMax ? value > old : value < old;
  return wins || value != value ? value : old;
}

template <Update kUpdate, typename T>
void Combine(const IndexedRows& rows, Range owned, int64_t /*row_bytes*/, const void* list,
             void* table) {
  const int64_t inner = rows.table.inner;
  for (int64_t j = 0; j < rows.count; ++j) {
    if (!Owns(owned, rows.indices[j])) continue;
    const T* from = static_cast<const T*>(list) + j * inner;
    T* to = static_cast<T*>(table) + rows.indices[j] * inner;
    if (inner == 1) {
      *to = Combined<kUpdate>(LoadElement(to), LoadElement(from));
      continue;
    }
#pragma omp simd if (simd : std::is_same_v <T, float>)
    for (int64_t i = 0; i < inner; ++i)
      to[i] = Combined<kUpdate>(LoadElement(to + i), LoadElement(from + i));
  }
}

// Sorting the list brings each row's updates together, so that they are summed in a wider type.
template <typename T>
void Average(const IndexedRows& rows, const T* list, T* table) {
  using Total = std::conditional_t<std::is_integral_v<T>, __int128_t, double>;
  const int64_t inner = rows.table.inner;
  Scratch scratch;
  auto* order = scratch.Take<int64_t>(rows.count);
  OrderRow(kInt64, rows.indices, rows.count, rows.count, SortOrder::kAscending, order);
  for (int64_t begin = 0, end = 0; begin < rows.count; begin = end) {
    const int64_t row = rows.indices[order[begin]];
    while (end < rows.count && rows.indices[order[end]] == row) ++end;
    const auto terms = static_cast<Total>(end - begin) + 1;
    for (int64_t i = 0; i < inner; ++i) {
      Total total{table[row * inner + i]};
      for (int64_t j = begin; j < end; ++j) total += list[order[j] * inner + i];
      if (std::is_integral_v<T> && total < 0) total -= terms - 1;
      table[row * inner + i] = static_cast<T>(total / terms);
    }
  }
}

}  // namespace

void RunUpdateRows(Update update, int dtype, const IndexedRows& rows, const void* list,
                   void* table) {
  const int64_t row_bytes = rows.table.inner * ElementBytes(dtype);
  Updater updater = row_bytes == 1   ? Replace<1>
                    : row_bytes == 2 ? Replace<2>
                    : row_bytes == 4 ? Replace<4>
                    : row_bytes == 8 ? Replace<8>
                                     : Replace<0>;
  WithElementType(dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (!kIsNarrowFloat<T>) {
      if (update == Update::kAdd) updater = Combine<Update::kAdd, T>;
      if (update == Update::kMultiply) updater = Combine<Update::kMultiply, T>;
      if (update == Update::kMax) updater = Combine<Update::kMax, T>;
      if (update == Update::kMin) updater = Combine<Update::kMin, T>;
      if (update == Update::kMean)
        Average(rows, static_cast<const T*>(list), static_cast<T*>(table));
    }
  });
  if (update == Update::kMean) return;
  // With rows shorter than a cache line, passing over another worker's row costs as much as it
  // saves.
  constexpr int64_t kLeastSharedBytes = 64;
  const int64_t cycles =
      row_bytes < kLeastSharedBytes ? 0 : TrafficCycles(3 * rows.count * row_bytes);
  ParallelFor(rows.table.axis, cycles, [&](int64_t begin, int64_t end) {
    updater(rows, {begin, end}, row_bytes, list, table);
  });
}

}  // namespace dnnl_ops
