#include "primitive/indexing/indexed_rows.h"

#include <algorithm>
#include <cstring>

#include "base/element_type.h"
#include "kernels/load_element.h"
#include "kernels/movement/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// Finding a row costs a cycle or two, however short it is.
int64_t RowCycles(int64_t rows, int64_t row_bytes) {
  return 2 * rows + TrafficCycles(2 * rows * row_bytes);
}

// Copies rows of `bytes` each, which is kBytes unless that is 0.
template <int64_t kBytes>
void GatherSome(const int64_t* indices, Range part, int64_t bytes, const char* table, char* list) {
  if (kBytes != 0) bytes = kBytes;
  for (int64_t j = part.begin; j < part.end; ++j) {
    std::memcpy(list + j * bytes, table + indices[j] * bytes, bytes);
  }
}

template <typename T>
T Add(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a || b;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

// Walks down the list, so only the outer axis is shared out.
template <typename T>
void ScatterShortRows(const IndexedRows& rows, const T* list, T* table, bool accumulate) {
  const int64_t inner = rows.table.inner;
  const int64_t table_size = rows.table.axis * inner;
  const int64_t cycles = rows.table.outer * (2 * rows.count * inner + table_size / 8);
  ParallelForEach(rows.table.outer, cycles, [&](int64_t outer) {
    const T* from = list + outer * rows.count * inner;
    T* to = table + outer * table_size;
    if (!accumulate) std::memset(to, 0, table_size * sizeof(T));
    for (int64_t j = 0; j < rows.count; ++j, from += inner) {
      if (rows.indices[j] < 0) continue;
      T* row = to + rows.indices[j] * inner;
      for (int64_t i = 0; i < inner; ++i) row[i] = Add(LoadElement(row + i), LoadElement(from + i));
    }
  });
}

// The list's rows by index: those of index k are order[starts[k]] to order[starts[k + 1] - 1].
struct Buckets {
  Buckets(const IndexedRows& rows, Scratch& scratch)
      : starts(scratch.Take<int64_t>(rows.table.axis + 1)),
        order(scratch.Take<int64_t>(rows.count)) {
    std::fill_n(starts, rows.table.axis + 1, 0);
    for (int64_t j = 0; j < rows.count; ++j) {
      if (rows.indices[j] >= 0) largest = Max(largest, ++starts[rows.indices[j]]);
    }
    for (int64_t k = 0; k < rows.table.axis; ++k) starts[k + 1] += starts[k];
    for (int64_t j = rows.count - 1; j >= 0; --j) {
      if (rows.indices[j] >= 0) order[--starts[rows.indices[j]]] = j;
    }
  }

  int64_t* starts;
  int64_t* order;
  int64_t largest = 0;
};

// Walks down the table and sums each row in registers, so narrow floats are rounded once.
void ScatterLongRows(int dtype, const IndexedRows& rows, const void* list, void* table,
                     bool accumulate) {
  constexpr int64_t kPiece = 4096;
  const SumKernels& kernels = GetKernels<SumKernels>();
  Scratch shared;
  const Buckets buckets(rows, shared);
  const AxisShape& shape = rows.table;
  const int64_t bytes = ElementBytes(dtype);
  const int64_t row_bytes = shape.inner * bytes;
  const int64_t pieces = CeilDiv(shape.inner, kPiece);
  const int64_t cycles = RowCycles(shape.outer * (rows.count + shape.axis), row_bytes);
  BalancedFor(shape.outer * pieces * shape.axis, cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    const void** sources = scratch.Take<const void*>(buckets.largest + 1);
    ForEachOuter(begin, end, shape.axis, [&](int64_t strip, Range part) {
      const int64_t outer = strip / pieces;
      const int64_t first = strip % pieces * kPiece;
      const int64_t last = Min(first + kPiece, shape.inner);
      for (int64_t k = part.begin; k < part.end; ++k) {
        char* row = static_cast<char*>(table) + (outer * shape.axis + k) * row_bytes;
        int64_t count = 0;
        for (int64_t at = buckets.starts[k]; at < buckets.starts[k + 1]; ++at) {
          sources[count++] = Advance(list, (outer * rows.count + buckets.order[at]) * row_bytes);
        }
        if (count > 0) {
          if (accumulate) sources[count++] = row;
          kernels.sum(dtype, sources, count, row, first, last, false);
        } else if (!accumulate) {
          std::memset(row + first * bytes, 0, (last - first) * bytes);
        }
      }
    });
  });
}

}  // namespace

void RunGatherRows(int dtype, const IndexedRows& rows, const void* table, void* list) {
  const int64_t bytes = rows.table.inner * ElementBytes(dtype);
  const auto gather = bytes == 1   ? GatherSome<1>
                      : bytes == 2 ? GatherSome<2>
                      : bytes == 4 ? GatherSome<4>
                      : bytes == 8 ? GatherSome<8>
                                   : GatherSome<0>;
  const int64_t cycles = RowCycles(rows.table.outer * rows.count, bytes);
  ParallelForOuter(rows.table.outer, rows.count, cycles, [&](int64_t outer, Range part) {
    gather(rows.indices, part, bytes,
           static_cast<const char*>(table) + outer * rows.table.axis * bytes,
           static_cast<char*>(list) + outer * rows.count * bytes);
  });
}

void RunScatterRows(int dtype, const IndexedRows& rows, const void* list, void* table,
                    bool accumulate) {
  if (ScattersNarrowFloats(rows.table.inner)) {
    return ScatterLongRows(dtype, rows, list, table, accumulate);
  }
  WithElementType(dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (!kIsNarrowFloat<T>) {
      ScatterShortRows(rows, static_cast<const T*>(list), static_cast<T*>(table), accumulate);
    }
  });
}

}  // namespace dnnl_ops
