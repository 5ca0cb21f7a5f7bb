// The work between attention's matrix products. With queries in the lanes, a softmax runs down the
// columns of a panel and nothing is reduced across a vector.
#include "kernels/attention/vectors.h"

namespace dnnl_ops::attention {
namespace {

using namespace simd;

// The hardware does not prefetch rows that lie apart, such as one head's among those of the others.
constexpr int64_t kPositionsAhead = 6;

// Calls body(index from 0, offset) for each row, without dividing for each.
template <typename Body>
DNNL_OPS_INLINE void ForEachRow(Rows array, Range rows, const Body& body) {
  int64_t head = rows.begin % array.sharing;
  int64_t position_offset = rows.begin / array.sharing * array.position_stride;
  for (int64_t row = 0; row < rows.size(); ++row) {
    body(row, position_offset + head * array.head_stride);
    if (++head < array.sharing) continue;
    head = 0;
    position_offset += array.position_stride;
  }
}

template <typename T, typename Convert>
DNNL_OPS_INLINE void ReadAs(const Rows& from, Range rows, Range columns, Buffer to,
                            const Convert& convert) {
  const T* first = static_cast<const T*>(from.data) + columns.begin;
  const int64_t count = columns.size();
  const int64_t ahead = kPositionsAhead * from.position_stride;
  ForEachRow(from, rows, [&](int64_t row, int64_t offset) DNNL_OPS_ALWAYS {
    const T* source = first + offset;
    float* target = to.Row(row);
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
      __builtin_prefetch(source + ahead + at);
      Store(target + at, convert(LoadAsFloats(source + at)));
    }
    if (at == count) return;
    const Vec last = convert(LoadAsFloats(source + at, count - at));
    Store(target + at, LaneIndices() < static_cast<int32_t>(count - at) ? last : 0);
  });
}

void Read(const Rows& from, Range rows, Range columns, float scale, Buffer to) {
  if (from.dtype == kBool) {
    return ReadAs<bool>(from, rows, columns, to, [](Vec seen) DNNL_OPS_ALWAYS {
      return seen > 0 ? 0 : Splat(kHiddenScore);
    });
  }
  WithStoredType(from.dtype, [&](auto type) {
    ReadAs<decltype(type)>(from, rows, columns, to,
                           [scale](Vec value) DNNL_OPS_ALWAYS { return value * scale; });
  });
}

template <typename T>
void WriteAs(Buffer from, const float* factors, const Rows& to, Range rows, int64_t columns) {
  T* first = static_cast<T*>(to.data);
  const int64_t ahead = kPositionsAhead * to.position_stride;
  ForEachRow(to, rows, [&](int64_t row, int64_t offset) DNNL_OPS_ALWAYS {
    const Vec factor = Splat(factors != nullptr ? factors[row] : 1);
    const auto kept = reinterpret_cast<BitsVec>(factor != 0);
    const auto scaled = [&](int64_t at) DNNL_OPS_ALWAYS {
      return FromBits(ToBits(Load(from.Row(row) + at) * factor) & kept);
    };
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) {
      __builtin_prefetch(first + offset + ahead + at);
      StoreFloatsAs(first + offset + at, scaled(at));
    }
    if (at < columns) StoreFloatsAs(first + offset + at, scaled(at), columns - at);
  });
}

void Write(Buffer from, const float* factors, const Rows& to, Range rows, int64_t columns) {
  WithStoredType(to.dtype,
                 [&](auto type) { WriteAs<decltype(type)>(from, factors, to, rows, columns); });
}

Range Trim(Buffer mask, int64_t rows, int64_t columns) {
  const auto hides = [&](int64_t column) {
    IntVec seen{};
    for (int64_t row = 0; row < rows; ++row) seen |= Load(mask.Row(row) + column) != kHiddenScore;
    seen &= LaneIndices() < static_cast<int32_t>(columns - column);
    return AllAbove(Pack<1>(seen != 0 ? 0 : Splat(1)), 0.0f);
  };
  Range kept{0, RoundUp(columns, kLanes)};
  while (kept.size() > 0 && hides(kept.end - kLanes)) kept.end -= kLanes;
  while (kept.size() > 0 && hides(kept.begin)) kept.begin += kLanes;
  return {kept.begin, Min(kept.end, columns)};
}

// Calls body(row, column) for each vector.
template <typename Body>
DNNL_OPS_INLINE void ForEachVector(int64_t rows, int64_t columns, const Body& body) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    _Pragma("GCC unroll 2") for (int64_t row = 0; row < rows; ++row) body(row, column);
  }
}

void Cap(Buffer scores, int64_t rows, int64_t columns, float cap, Buffer slopes) {
  const float inverse = 1 / cap;
  ForEachVector(rows, columns, [&](int64_t row, int64_t column) DNNL_OPS_ALWAYS {
    float* at = scores.Row(row) + column;
    const Vec tanh = Tanh(Pack<1>(Load(at) * inverse))[0];
    Store(at, tanh * cap);
    if (slopes.data != nullptr) Store(slopes.Row(row) + column, (1 - tanh) * (1 + tanh));
  });
}

void Scale(Buffer scores, int64_t rows, int64_t columns, float factor) {
  ForEachVector(rows, columns, [&](int64_t row, int64_t column) DNNL_OPS_ALWAYS {
    float* at = scores.Row(row) + column;
    Store(at, Load(at) * factor);
  });
}

void Add(Buffer scores, int64_t rows, int64_t columns, Buffer addends) {
  ForEachVector(rows, columns, [&](int64_t row, int64_t column) DNNL_OPS_ALWAYS {
    float* at = scores.Row(row) + column;
    Store(at, Load(at) + Load(addends.Row(row) + column));
  });
}

void AddToEachKey(Buffer panel, int64_t keys, int64_t width, const float* addends) {
  ForEachVector(keys, width, [&](int64_t key, int64_t column) DNNL_OPS_ALWAYS {
    float* at = panel.Row(key) + column;
    Store(at, Load(at) + addends[key]);
  });
}

void Soften(Buffer panel, int64_t keys, int64_t width, const Partial& partial) {
  for (int64_t column = 0; column < width; column += kLanes) {
    const Vec largest = LargestOf(panel.data + column, panel.stride, keys, Splat(kLowestScore));
    Vec sums[4] = {};
    Exponentiate(panel.data + column, panel.stride, keys, largest,
                 [&](int turn, Vec powers) DNNL_OPS_ALWAYS { sums[turn] += powers; });
    Store(partial.largest + column, largest);
    Store(partial.sums + column, SumInAnyRotation(sums));
  }
}

void Merge(const Partial& total, const Partial& next, int64_t width, int64_t value_size) {
  for (int64_t column = 0; column < width; column += kLanes) {
    const Merger merger(Load(total.largest + column), Load(next.largest + column));
    Store(total.largest + column, merger.largest);
    Store(total.sums + column, merger.Add(Load(total.sums + column), Load(next.sums + column)));
    merger.AddVectors(total.weighted.data + column, total.weighted.stride,
                      next.weighted.data + column, next.weighted.stride, value_size);
  }
}

void Finish(const Partial& total, int64_t rows) {
  for (int64_t at = 0; at < rows; at += kLanes) {
    const int64_t left = rows - at;
    const Vec sums = LoadUpTo(total.sums + at, left);
    const Vec divisors = sums == 0 ? 1 : sums;
    const Vec log_sums = LoadUpTo(total.largest + at, left) + Log(Pack<1>(divisors))[0];
    StoreUpTo(total.largest + at, sums == 0 ? kHiddenScore : log_sums, left);
    StoreUpTo(total.sums + at, sums == 0 ? 0 : 1 / divisors, left);
  }
}

void Differentiate(Buffer panel, Buffer gradients, int64_t keys, int64_t width,
                   const float* log_sums, const float* mean_gradients) {
  for (int64_t column = 0; column < width; column += kLanes) {
    DifferentiateVectors(panel.From(0, column), gradients.From(0, column), keys,
                         Load(log_sums + column), Load(mean_gradients + column));
  }
}

void DotRows(Buffer a, Buffer b, int64_t rows, int64_t columns, float* dots) {
  for (int64_t row = 0; row < rows; ++row) {
    Vec sum{};
    for (int64_t at = 0; at < columns; at += kLanes) {
      sum = Fma(Load(a.Row(row) + at), Load(b.Row(row) + at), sum);
    }
    dots[row] = SumLanes(sum);
  }
}

// Compared as integers, the bits of magnitudes have the same order, with NaN above infinity.
template <typename T>
float LargestMagnitudeAs(const Rows& from, int64_t rows, int64_t columns) {
  IntVec largest{};
  const auto take = [&](Vec values) DNNL_OPS_ALWAYS {
    const IntVec bits = reinterpret_cast<IntVec>(values) & INT32_MAX;
    largest = bits > largest ? bits : largest;
  };
  const int64_t ahead = kPositionsAhead * from.position_stride;
  ForEachRow(from, {0, rows}, [&](int64_t /*row*/, int64_t offset) DNNL_OPS_ALWAYS {
    const T* source = static_cast<const T*>(from.data) + offset;
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) {
      __builtin_prefetch(source + ahead + at);
      take(LoadAsFloats(source + at));
    }
    if (at == columns) return;
    const Vec last = LoadAsFloats(source + at, columns - at);
    take(LaneIndices() < static_cast<int32_t>(columns - at) ? last : 0);
  });
  int32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits = largest[lane] > bits ? largest[lane] : bits;
  return __builtin_bit_cast(float, bits);
}

float LargestMagnitude(const Rows& from, int64_t rows, int64_t columns) {
  float largest = 0;
  if (from.data == nullptr) return largest;
  WithStoredType(from.dtype, [&](auto type) {
    largest = LargestMagnitudeAs<decltype(type)>(from, rows, columns);
  });
  return largest;
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(PanelKernels, &Read, &Write, &Trim, &Cap, &Scale, &Add, &AddToEachKey,
                        &Soften, &Merge, &Finish, &Differentiate, &DotRows, &LargestMagnitude)

}  // namespace dnnl_ops::attention
