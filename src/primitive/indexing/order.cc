// An element becomes an entry: an unsigned integer with the element's key in its upper half and its
// position in its lower half. No two entries are equal, and the least comes first in the result.
//
// Top-k makes one pass over the row. It collects the entries that beat the k-th best so far, and
// prunes them to k whenever about twice that many have gathered, so the pass takes linear time on
// any data. Most blocks of a long row hold no such entry, which a vector comparison shows. The k
// that remain are then sorted, by a radix sort if they are many. For a small k it is quicker to
// insert each such entry into a sorted list.
#include "primitive/indexing/order.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/element_type.h"
#include "primitive/elements.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kBlock = 16;

template <typename T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <typename T>
using EntryOf = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

template <typename T>
KeyOf<T> MakeKey(T value) {
  using Key = KeyOf<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  Key bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  if constexpr (std::is_integral_v<T>) return bits ^ kSign;
  // The signs of real data are random, so the magnitude is negated without a branch.
  const Key negative = Key{0} - (bits >> (8 * sizeof(Key) - 1));
  const Key key = kSign + (((bits & ~kSign) ^ negative) - negative);
  return value != value ? ~Key{0} : key;
}

// False only if no element of the block comes before `limit`.
template <typename T>
bool MayBeat(const T* block, T limit, SortOrder order) {
  int beaten = 0;
  if (order == SortOrder::kDescending) {
#pragma omp simd reduction(+ : beaten)
    for (int i = 0; i < kBlock; ++i) beaten += block[i] <= limit ? 1 : 0;
  } else {
#pragma omp simd reduction(+ : beaten)
    for (int i = 0; i < kBlock; ++i) beaten += block[i] >= limit ? 1 : 0;
  }
  return beaten < kBlock;
}

// Keeps the k least entries in their order, and returns the greatest of them.
template <typename Entry>
Entry Prune(Entry* entries, int64_t count, int64_t k, Entry* spare) {
  std::copy_n(entries, count, spare);
  std::nth_element(spare, spare + k - 1, spare + count);
  const Entry bar = spare[k - 1];
  int64_t kept = 0;
  for (int64_t j = 0; j < count; ++j) {
    const Entry entry = entries[j];
    entries[kept] = entry;
    kept += entry <= bar ? 1 : 0;
  }
  return bar;
}

// Sorts entries that are in the order of their positions. Returns the array that holds the result.
template <typename Entry>
const Entry* Sort(Entry* entries, int64_t count, Entry* spare) {
  constexpr int kKeyBytes = sizeof(Entry) / 2;
  constexpr int kDigits = 256;
  // Below this, clearing and adding up the radix sort's counters costs more than comparing.
  if (count < 16 * kKeyBytes) {
    std::sort(entries, entries + count);
    return entries;
  }
  const auto digit = [](Entry entry, int byte) {
    return static_cast<uint8_t>(entry >> 8 * (kKeyBytes + byte));
  };
  int64_t starts[kKeyBytes][kDigits] = {};
  for (int64_t j = 0; j < count; ++j) {
#pragma GCC unroll 8
    for (int byte = 0; byte < kKeyBytes; ++byte) ++starts[byte][digit(entries[j], byte)];
  }
  for (int byte = 0; byte < kKeyBytes; ++byte) {
    int64_t* next = starts[byte];
    if (next[digit(entries[0], byte)] == count) continue;
    for (int64_t value = 0, total = 0; value < kDigits; ++value)
      total += std::exchange(next[value], total);
    for (int64_t j = 0; j < count; ++j) {
      const Entry entry = entries[j];
      spare[next[digit(entry, byte)]++] = entry;
    }
    std::swap(entries, spare);
  }
  return entries;
}

template <typename T>
struct Row {
  using Key = KeyOf<T>;
  using Entry = EntryOf<T>;

  static int64_t PositionOf(Entry entry) { return static_cast<int64_t>(static_cast<Key>(entry)); }
  Entry At(int64_t j) const {
    const Key flip = order == SortOrder::kDescending ? ~Key{0} : 0;
    return Entry{MakeKey(values[j]) ^ flip} << 8 * sizeof(Key) | static_cast<Key>(j);
  }
  // The first block from `next` on that may have an element which comes before `bar`.
  Range FindBlock(int64_t next, Entry bar) const {
    const T limit = values[PositionOf(bar)];
    while (next + kBlock <= length && !MayBeat(values + next, limit, order)) next += kBlock;
    return {next, Min(next + kBlock, length)};
  }

  const T* values;
  int64_t length;
  SortOrder order;
};

// For k up to kBlock.
template <typename T>
void SelectFew(const Row<T> row, int64_t k, int64_t* positions) {
  using Entry = EntryOf<T>;
  Entry best[kBlock];
  std::fill_n(best, kBlock, ~Entry{0});
  for (Range block = {0, Min(kBlock, row.length)}; block.size() > 0;
       block = row.FindBlock(block.end, best[k - 1])) {
    // Collecting the block's candidates first, and inserting with min and max, leaves few branches.
    Entry found[kBlock];
    int64_t count = 0;
    for (int64_t j = block.begin; j < block.end; ++j) {
      found[count] = row.At(j);
      count += found[count] < best[k - 1] ? 1 : 0;
    }
    for (int64_t j = 0; j < count; ++j) {
      Entry entry = found[j];
      for (int64_t place = 0; place < k; ++place) {
        const Entry held = best[place];
        best[place] = entry < held ? entry : held;
        entry ^= held ^ best[place];
      }
    }
  }
  std::transform(best, best + k, positions, Row<T>::PositionOf);
}

template <typename T>
void SelectMany(const Row<T> row, int64_t k, int64_t* positions) {
  using Entry = EntryOf<T>;
  const int64_t full = Min(row.length, 2 * k);
  Scratch scratch;
  auto* entries = scratch.Take<Entry>(2 * (full + kBlock));
  Entry* spare = entries + full + kBlock;
  for (int64_t j = 0; j < full; ++j) entries[j] = row.At(j);

  for (int64_t count = full, next = full; count > k;) {
    const Entry bar = Prune(entries, count, k, spare);
    for (count = k; next < row.length && count < full;) {
      const Range block = row.FindBlock(next, bar);
      for (next = block.begin; next < block.end; ++next) {
        const Entry entry = row.At(next);
        entries[count] = entry;
        count += entry < bar ? 1 : 0;
      }
    }
  }
  const Entry* sorted = Sort(entries, k, spare);
  std::transform(sorted, sorted + k, positions, Row<T>::PositionOf);
}

template <typename T>
void Order(const T* values, int64_t length, int64_t k, SortOrder order, int64_t* positions) {
  (k <= kBlock ? SelectFew<T> : SelectMany<T>)({values, length, order}, k, positions);
}

template <typename Word>
void CopyStrided(const void* src, int64_t src_stride, void* dst, int64_t dst_stride,
                 int64_t count) {
  for (int64_t j = 0; j < count; ++j) {
    std::memcpy(static_cast<Word*>(dst) + j * dst_stride,
                static_cast<const Word*>(src) + j * src_stride, sizeof(Word));
  }
}

}  // namespace

int OrderingType(int dtype, int64_t length) {
  if (dtype == kInt32 || dtype == kInt64) return kInt64;
  return dtype == kFloat64 || length > UINT32_MAX ? kFloat64 : kFloat32;
}

void OrderRow(int dtype, const void* row, int64_t length, int64_t k, SortOrder order,
              int64_t* positions) {
  if (k == 0) return;
  if (dtype == kInt64) return Order(static_cast<const int64_t*>(row), length, k, order, positions);
  WithFloatType(dtype, [&](auto type) {
    Order(static_cast<const decltype(type)*>(row), length, k, order, positions);
  });
}

void RunOrder(int dtype, const AxisShape& shape, const void* src, int64_t k, SortOrder order,
              int64_t* positions) {
  constexpr int64_t kCyclesPerResult = 60;
  const int64_t bytes = ElementBytes(dtype);
  const int64_t inner = shape.inner;
  const int64_t cycles = shape.size() + shape.rows() * k * kCyclesPerResult;
  BalancedFor(shape.rows(), cycles, 1, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    void* row = scratch.TakeBytes(inner > 1 ? shape.axis * bytes : 0);
    auto* found = scratch.Take<int64_t>(inner > 1 ? k : 0);
    for (int64_t at = begin; at < end; ++at) {
      const void* from = Advance(src, (at / inner * shape.axis * inner + at % inner) * bytes);
      int64_t* to = positions + at / inner * k * inner + at % inner;
      if (inner == 1) {
        OrderRow(dtype, from, shape.axis, k, order, to);
        continue;
      }
      (bytes == 4 ? CopyStrided<uint32_t> : CopyStrided<uint64_t>)(from, inner, row, 1, shape.axis);
      OrderRow(dtype, row, shape.axis, k, order, found);
      CopyStrided<int64_t>(found, 1, to, inner, k);
    }
  });
}

void MakeOrderingKeys(int dtype, const void* src, int64_t count, uint64_t* keys) {
  for (int64_t j = 0; j < count; ++j) {
    keys[j] = dtype == kInt64 ? MakeKey(static_cast<const int64_t*>(src)[j])
                              : MakeKey(static_cast<const double*>(src)[j]);
  }
}

}  // namespace dnnl_ops
