// Windows over one plane of plain data, whose lanes are neighbours in a row, and over whole images.
#include "kernels/window/kernels.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <bool kMax>
constexpr float kNeutral = kMax ? -__builtin_inff() : 0;

// Maximum keeps a NaN in `so_far`, and a mask of all ones is one too.
template <bool kMax>
DNNL_OPS_INLINE Vec Combine(Vec so_far, Vec value) {
  if constexpr (!kMax) return so_far + value;
  return FromBits(ToBits(Maximum(value, so_far)) | reinterpret_cast<BitsVec>(value != value));
}

DNNL_OPS_INLINE Vec Divide(Vec sum, Vec divisor, bool rounds) {
  return rounds ? RoundToInteger(sum / divisor) : sum / divisor;
}

template <bool kMax, int kCount>
DNNL_OPS_INLINE void CombineColumns(const SlidingRows& job, const Window& window, int64_t column,
                                    int64_t lanes, float* partial) {
  Vec results[kCount];
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) results[i] = Splat(kNeutral<kMax>);
  for (int64_t slice = 0; slice < job.slice_count; ++slice) {
    const float* from =
        job.source + (job.slices[slice].offset + window.first * job.source_pitch + column);
    for (int64_t row = 0; row < window.count; ++row, from += job.source_pitch) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        results[i] = Combine<kMax>(results[i], LoadUpTo(from + i * kLanes, lanes));
      }
    }
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    Store(partial + (column - job.covered.begin) + i * kLanes, results[i]);
  }
}

// Fills a partial row with the results down each column, and pads it.
template <bool kMax>
DNNL_OPS_INLINE void CombineRows(const SlidingRows& job, const Window& window, float* partial) {
  const auto [begin, end] = job.inside;
  const Vec neutral = Splat(kNeutral<kMax>);
  for (int64_t i = 0; i < begin - job.covered.begin; i += kLanes) Store(partial + i, neutral);
  if (end - begin >= 4 * kLanes) {
    for (int64_t column = begin; column < end - kLanes; column += 4 * kLanes) {
      CombineColumns<kMax, 4>(job, window, Min(column, end - 4 * kLanes), kLanes, partial);
    }
    if ((end - begin - 1) % (4 * kLanes) < kLanes) {
      CombineColumns<kMax, 1>(job, window, end - kLanes, kLanes, partial);
    }
  } else {
    for (int64_t column = begin; column < end; column += kLanes) {
      CombineColumns<kMax, 1>(job, window, column, end - column, partial);
    }
  }
  for (int64_t i = end - job.covered.begin; i < job.covered.size(); i += kLanes) {
    Store(partial + i, neutral);
  }
}

// Two passes over all the rows, since a load that straddles two recent stores has to wait.
template <bool kMax, int kStride>
void Slide(const SlidingRows& given) {
  const SlidingRows job = given;
  for (int64_t y = 0; y < job.height; ++y) {
    CombineRows<kMax>(job, job.windows[y], job.partial + y * job.partial_pitch);
  }
  const float* ahead = job.ahead;
  const auto load = [](const float* from) {
    return kStride == 1 ? Load(from) : Alternate<0>(Load(from), Load(from + kLanes));
  };
  for (int64_t y = 0; y < job.height; ++y) {
    const Vec divisor = Spread<float>(job.divisor * job.windows[y].divisor);
    for (int64_t x = 0; x < job.width; x += kLanes) {
      const float* from = job.partial + y * job.partial_pitch + x * kStride;
      for (int64_t i = 0; i < job.ahead_count * kLanes; i += 16)
        __builtin_prefetch(ahead + i, 0, 2);
      ahead += job.ahead_count * Min(kLanes, job.width - x);
      Vec result = load(from);
      for (int64_t tap = 1; tap < job.kernel; ++tap) {
        result = Combine<kMax>(result, load(from + tap));
      }
      if (kStride == 2) result = InOrder(result);
      if (!kMax) result = Divide(result, divisor * Load(job.column_divisors + x), job.rounds);
      StoreUpTo(job.target + y * job.target_pitch + x, result, job.width - x);
    }
  }
}

void SlideAny(WindowOp op, const SlidingRows& job) {
  if (op == WindowOp::kMax) return job.stride == 1 ? Slide<true, 1>(job) : Slide<true, 2>(job);
  job.stride == 1 ? Slide<false, 1>(job) : Slide<false, 2>(job);
}

template <bool kMax>
DNNL_OPS_INLINE float ReducePlane(const float* plane, int64_t size) {
  const Vec neutral = Splat(kNeutral<kMax>);
  Vec parts[4] = {neutral, neutral, neutral, neutral};
  int64_t at = 0;
  for (; at + 4 * kLanes <= size; at += 4 * kLanes) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) parts[i] = Combine<kMax>(parts[i], Load(plane + at + i * kLanes));
  }
  for (; at + kLanes <= size; at += kLanes) parts[0] = Combine<kMax>(parts[0], Load(plane + at));
  if (at < size) {
    const IntVec inside = LaneIndices() < static_cast<int32_t>(size - at);
    parts[1] = Combine<kMax>(parts[1], inside ? LoadFirst(plane + at, size - at) : neutral);
  }
  const Vec all =
      Combine<kMax>(Combine<kMax>(parts[0], parts[1]), Combine<kMax>(parts[2], parts[3]));
  if constexpr (!kMax) return SumLanes(all);
  float largest = all[0];
  DNNL_OPS_UNROLL
  for (int lane = 1; lane < kLanes; ++lane) largest = all[lane] > largest ? all[lane] : largest;
  return AnyLane(all != all) ? __builtin_nanf("") : largest;
}

void Reduce(WindowOp op, const float* source, int64_t planes, int64_t size, float divisor,
            bool rounds, float* target) {
  if (op == WindowOp::kMax) {
    for (int64_t i = 0; i < planes; ++i) target[i] = ReducePlane<true>(source + i * size, size);
    return;
  }
  for (int64_t i = 0; i < planes; ++i) target[i] = ReducePlane<false>(source + i * size, size);
  for (int64_t i = 0; i < planes; i += kLanes) {
    const Vec quotients = Divide(LoadUpTo(target + i, planes - i), Splat(divisor), rounds);
    StoreUpTo(target + i, quotients, planes - i);
  }
}

// The totals stay in the first-level cache, so that the image is read in the order of memory.
template <bool kMax>
DNNL_OPS_INLINE void CombinePixels(const float* source, int64_t channels, int64_t pixels,
                                   int64_t pitch, float divisor, float* target) {
  constexpr int64_t kMostVectors = 2048 / kLanes;
  Vec totals[kMostVectors];
  for (int64_t first = 0; first < channels; first += kMostVectors * kLanes) {
    const int64_t count = Min(channels - first, kMostVectors * kLanes);
    const int64_t whole = count / kLanes;
    for (int64_t i = 0; i * kLanes < count; ++i) totals[i] = Splat(kNeutral<kMax>);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const float* from = source + pixel * pitch + first;
#pragma GCC unroll 4
      for (int64_t i = 0; i < whole; ++i)
        totals[i] = Combine<kMax>(totals[i], Load(from + i * kLanes));
      if (whole * kLanes == count) continue;
      totals[whole] =
          Combine<kMax>(totals[whole], LoadFirst(from + whole * kLanes, count % kLanes));
    }
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec total = totals[i / kLanes];
      StoreUpTo(target + first + i, kMax ? total : total / divisor, count - i);
    }
  }
}

void ReducePixels(WindowOp op, const float* source, int64_t channels, int64_t pixels, int64_t pitch,
                  float divisor, float* target) {
  op == WindowOp::kMax ? CombinePixels<true>(source, channels, pixels, pitch, divisor, target)
                       : CombinePixels<false>(source, channels, pixels, pitch, divisor, target);
}

void SpreadOverPlanes(const float* source, int64_t planes, int64_t size, float divisor,
                      float* target) {
  for (int64_t i = 0; i < planes; ++i, target += size) {
    const Vec share = Splat(source[i] / divisor);
    for (int64_t at = 0; at < size; at += kLanes) StoreUpTo(target + at, share, size - at);
  }
}

// A window is the end of one block and the start of the next. This gives the first `count` windows
// that start in a block, for kCount vectors of channels.
template <bool kMax, int kCount>
DNNL_OPS_INLINE void ScanBlock(const float* source, int64_t pitch, int64_t lanes, int64_t length,
                               int64_t count, float* target) {
  Vec totals[kCount];
  const auto each = [](const auto& body) DNNL_OPS_ALWAYS {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) body(i);
  };
  const auto take = [&](int64_t column) DNNL_OPS_ALWAYS {
    each([&](int i) DNNL_OPS_ALWAYS {
      totals[i] = Combine<kMax>(totals[i], LoadUpTo(source + column * pitch + i * kLanes, lanes));
    });
  };
  const auto start = [&](int i) DNNL_OPS_ALWAYS { totals[i] = Splat(kNeutral<kMax>); };
  each(start);
  for (int64_t column = length - 1; column >= count; --column) take(column);
  for (int64_t column = count - 1; column >= 0; --column) {
    take(column);
    each([&](int i) DNNL_OPS_ALWAYS {
      StoreUpTo(target + column * pitch + i * kLanes, totals[i], lanes);
    });
  }
  each(start);
  for (int64_t column = 1; column < count; ++column) {
    take(length + column - 1);
    each([&](int i) DNNL_OPS_ALWAYS {
      float* to = target + column * pitch + i * kLanes;
      StoreUpTo(to, Combine<kMax>(LoadUpTo(to, lanes), totals[i]), lanes);
    });
  }
}

template <bool kMax>
void ScanBlocks(const float* source, int64_t channels, int64_t length, int64_t count,
                float* target) {
  for (int64_t first = 0; first < count; first += length) {
    const auto scan = [&](auto vectors, int64_t channel, int64_t lanes) DNNL_OPS_ALWAYS {
      const int64_t at = first * channels + channel;
      ScanBlock<kMax, vectors>(source + at, channels, lanes, length, Min(length, count - first),
                               target + at);
    };
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) {
      scan(std::integral_constant<int, 4>{}, channel, kLanes);
    }
    for (; channel < channels; channel += kLanes) {
      scan(std::integral_constant<int, 1>{}, Max(0, Min(channel, channels - kLanes)), channels);
    }
  }
}

void Scan(WindowOp op, const float* source, int64_t channels, int64_t length, int64_t count,
          float* target) {
  (op == WindowOp::kMax ? ScanBlocks<true> : ScanBlocks<false>)(source, channels, length, count,
                                                                target);
}

// The pairs at places 0, 1, 4, 5, 8, 9, ...
DNNL_OPS_INLINE Vec LoadPairs(const float* source, const int32_t* places) {
  using Pairs = double __attribute__((vector_size(sizeof(Vec))));
  const auto at = [&](int i) DNNL_OPS_ALWAYS {
    double pair;
    __builtin_memcpy(&pair, source + places[i], sizeof(pair));
    return pair;
  };
#if DNNL_OPS_LANES == 16
  return reinterpret_cast<Vec>(Pairs{at(0), at(1), at(4), at(5), at(8), at(9), at(12), at(13)});
#elif DNNL_OPS_LANES == 8
  return reinterpret_cast<Vec>(Pairs{at(0), at(1), at(4), at(5)});
#else
  return reinterpret_cast<Vec>(Pairs{at(0), at(1)});
#endif
}

void Resize(WindowOp op, const ColumnPairs& given, const float* source, float* target) {
  const ColumnPairs pairs = given;
  for (int64_t x = 0; x < pairs.width; x += kLanes) {
    const Vec low = LoadPairs(source, pairs.places + x);
    const Vec high = LoadPairs(source, pairs.places + x + 2);
    const Vec left_weight = Load(pairs.left + x);
    const Vec right_weight = Load(pairs.right + x);
    const Vec left = left_weight != 0 ? Alternate<0>(low, high) : 0;
    const Vec right = right_weight != 0 ? Alternate<1>(low, high) : 0;
    const Vec result = op == WindowOp::kMax ? FromBits(ToBits(left) | ToBits(right))
                                            : Fma(left, left_weight, right * right_weight);
    StoreUpTo(target + x, result, pairs.width - x);
  }
}

template <int kRows, bool kCopies = false>
DNNL_OPS_INLINE void BlendRows(const float* source, const SourceRow* rows, float* target,
                               int64_t width) {
  const float* from[kRows];
  Vec weights[kRows];
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    from[i] = source + rows[i].offset;
    weights[i] = Spread<float>(rows[i].weight);
  }
  for (int64_t x = 0; x < width; x += kLanes) {
    Vec sum = kCopies ? Load(from[0] + x) : Load(from[0] + x) * weights[0];
    DNNL_OPS_UNROLL
    for (int i = 1; i < kRows; ++i) sum = Fma(Load(from[i] + x), weights[i], sum);
    StoreUpTo(target + x, sum, width - x);
  }
}

void Blend(const float* source, const SourceRow* rows, int64_t row_count, float* target,
           int64_t width) {
  if (row_count == 0) return static_cast<void>(__builtin_memset(target, 0, width * sizeof(float)));
  if (row_count == 1 && rows->weight == 1) return BlendRows<1, true>(source, rows, target, width);
  if (row_count == 1) return BlendRows<1>(source, rows, target, width);
  if (row_count == 2) return BlendRows<2>(source, rows, target, width);
  BlendRows<4>(source, rows, target, width);
}

bool AreInPlane(const int64_t* indices, int64_t count, int64_t size) {
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t shifted = static_cast<uint64_t>(indices[i]) + 1;
    signs |= shifted | (static_cast<uint64_t>(size) - shifted);
  }
  return signs >> 63 == 0;
}

template <typename From, typename To>
void Convert(const void* __restrict from, void* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(to)[i] = static_cast<To>(static_cast<const From*>(from)[i]);
  }
}

void ConvertLabels(int from_dtype, const void* from, int to_dtype, void* to, int64_t count) {
  if (from_dtype == kUint8) return Convert<uint8_t, int32_t>(from, to, count);
  if (from_dtype == kInt64) return Convert<int64_t, int32_t>(from, to, count);
  if (to_dtype == kUint8) return Convert<int32_t, uint8_t>(from, to, count);
  Convert<int32_t, int64_t>(from, to, count);
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(PlaneKernels, &simd::SlideAny, &simd::Reduce, &simd::ReducePixels,
                        &simd::SpreadOverPlanes, &simd::Scan, &simd::Resize, &simd::Blend,
                        &simd::AreInPlane, &simd::ConvertLabels)

}  // namespace dnnl_ops
