// Magnitudes are compared as integers. Those order the bits of |x| as the numbers are ordered, and
// put NaN above infinity, where a floating-point maximum would lose it.
#include "kernels/conv/winograd/magnitudes.h"

#include "kernels/simd/vec.h"

namespace dnnl_ops::conv::winograd {
namespace {

using namespace simd;

using Quad = int32_t __attribute__((vector_size(16)));

constexpr int64_t kLineFloats = 16;
constexpr int32_t kInfinity = 0x7f800000;

template <typename Ints>
DNNL_OPS_INLINE Ints Larger(Ints a, Ints b) {
  return a > b ? a : b;
}
template <typename Ints>
DNNL_OPS_INLINE Ints WithoutNan(Ints magnitudes) {
  return magnitudes < kInfinity ? magnitudes : kInfinity;
}
DNNL_OPS_INLINE IntVec Magnitudes(Vec values) {
  return reinterpret_cast<IntVec>(values) & 0x7fffffff;
}

DNNL_OPS_INLINE Quad LoadQuad(const float* from) {
  Quad quad;
  __builtin_memcpy(&quad, from, sizeof(quad));
  return quad;
}

DNNL_OPS_INLINE Quad FoldToQuad(IntVec value) {
#if DNNL_OPS_LANES == 16
  const auto half = Larger(__builtin_shufflevector(value, value, 0, 1, 2, 3, 4, 5, 6, 7),
                           __builtin_shufflevector(value, value, 8, 9, 10, 11, 12, 13, 14, 15));
#elif DNNL_OPS_LANES == 8
  const IntVec half = value;
#endif
#if DNNL_OPS_LANES >= 8
  return Larger(__builtin_shufflevector(half, half, 0, 1, 2, 3),
                __builtin_shufflevector(half, half, 4, 5, 6, 7));
#else
  return value;
#endif
}

// The larger of each two neighbours in a, then in b.
DNNL_OPS_INLINE Quad FoldPairs(Quad a, Quad b) {
  return Larger(__builtin_shufflevector(a, b, 0, 2, 4, 6),
                __builtin_shufflevector(a, b, 1, 3, 5, 7));
}

DNNL_OPS_INLINE int32_t LargestLane(Quad quad) {
  quad = FoldPairs(quad, quad);
  return FoldPairs(quad, quad)[0];
}

DNNL_OPS_INLINE float AsFloat(int32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof(value));
  return value;
}

// The least is kept negated, so that both are maxima.
DNNL_OPS_INLINE Extremes FoldExtremes(Quad negated_least, Quad largest) {
  return {AsFloat(-LargestLane(negated_least)), AsFloat(LargestLane(largest))};
}

// Measures kPixels columns of a tile, in each row that `row_mask` has. This is the first reading of
// the image, so it fetches the pixels that lie `ahead`, in the next tile.
template <int kPixels, bool kWeighted>
void MeasureColumns(const MeasureArgs& args, const float* columns, uint32_t row_mask, int64_t ahead,
                    float* to) {
  const float* weights = args.weights;
  const int64_t channels = args.channels;
  const Tiles tiles = args.tiles;
  for (; row_mask != 0; row_mask &= row_mask - 1) {
    const int64_t row = __builtin_ctz(row_mask);
    const float* first = columns + row * tiles.row_step;
    IntVec largest[4] = {};
    const auto add = [&](int64_t at, int64_t left) __attribute__((always_inline)) {
      const Vec weight = kWeighted ? LoadUpTo(weights + at, left) : Vec{};
      DNNL_OPS_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        const Vec x = LoadUpTo(first + i * tiles.column_step + at, left);
        // The headroom comes first, so that a value which a transform would overflow does so here.
        largest[i] = Larger(largest[i], Magnitudes(kWeighted ? x * kHeadroom * weight : x));
      }
    };
    int64_t at = 0;
    for (; at + kLineFloats <= channels; at += kLineFloats) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kPixels; ++i)
        __builtin_prefetch(first + i * tiles.column_step + ahead + at, 0, 2);
      DNNL_OPS_UNROLL
      for (int64_t lane = 0; lane < kLineFloats; lane += kLanes) add(at + lane, kLanes);
    }
    for (; at < channels; at += kLanes) add(at, channels - at);
    const Quad four =
        WithoutNan(FoldPairs(FoldPairs(FoldToQuad(largest[0]), FoldToQuad(largest[1])),
                             FoldPairs(FoldToQuad(largest[2]), FoldToQuad(largest[3]))));
    __builtin_memcpy(to + row * kGridStride, &four, kPixels * sizeof(float));
  }
}

template <bool kWeighted>
void MeasureTiles(const MeasureArgs& args) {
  constexpr void (*kByCount[])(const MeasureArgs&, const float*, uint32_t, int64_t, float*) = {
      &MeasureColumns<1, kWeighted>, &MeasureColumns<2, kWeighted>, &MeasureColumns<3, kWeighted>,
      &MeasureColumns<4, kWeighted>};
  const uint32_t shared_columns = FirstBits(args.columns - args.advance);
  for (int64_t tile = 0; tile < args.count; ++tile) {
    const Spot* spot = args.tiles.spots + tile;
    Grid* grid = args.grids + tile;
    *grid = {};
    uint32_t columns = spot->column_mask & FirstBits(args.columns);
    if (tile > 0 && shared_columns != 0 &&
        spot->offset == spot[-1].offset + args.advance * args.tiles.column_step &&
        spot->row_mask == spot[-1].row_mask &&
        ((spot[-1].column_mask >> args.advance ^ columns) & shared_columns) == 0) {
      // At most two columns are shared, and what follows a single one is 0.
      for (int row = 0; row < args.rows; ++row) {
        __builtin_memcpy(grid->at[row], grid[-1].at[row] + args.advance, 2 * sizeof(float));
      }
      columns &= ~shared_columns;
    }
    const int64_t ahead = tile + 1 < args.count ? spot[1].offset - spot->offset : 0;
    // The bits of a mask adjoin.
    while (columns != 0) {
      const int first = __builtin_ctz(columns);
      const int count = static_cast<int>(Min(4, __builtin_ctz(~(columns >> first))));
      kByCount[count - 1](args, args.data + spot->offset + first * args.tiles.column_step,
                          spot->row_mask & FirstBits(args.rows), ahead, grid->at[0] + first);
      columns &= ~FirstBits(first + count);
    }
  }
}

void Measure(const MeasureArgs& args) {
  args.weights != nullptr ? MeasureTiles<true>(args) : MeasureTiles<false>(args);
}

// All ones in the lanes that stand for a column of `mask`, from `first` on.
DNNL_OPS_INLINE Quad LanesOf(uint32_t mask, int first) {
  return (static_cast<int32_t>(mask >> first) & Quad{1, 2, 4, 8}) != 0;
}

DNNL_OPS_INLINE Quad LargestInGrid(const Grid& grid) {
  Quad largest{};
  DNNL_OPS_UNROLL
  for (const auto& row : grid.at) {
    largest = Larger(largest, Larger(LoadQuad(row), LoadQuad(row + 4)));
  }
  return largest;
}

// The largest pixel in the windows of four outputs that lie side by side.
DNNL_OPS_INLINE Quad LargestInWindows(const WindowsArgs& args, int64_t tile, int row, int column) {
  Quad largest{};
  for (int64_t piece = 0; piece < args.pieces; ++piece) {
    const Grid& grid = args.grids[piece * args.tiles + tile];
    const PieceTaps taps = args.taps[piece];
    // No form has more than three taps, so the first, the middle and the last are all of them.
    const float* lines[] = {grid.at[row], grid.at[row + taps.rows / 2],
                            grid.at[row + taps.rows - 1]};
    DNNL_OPS_UNROLL
    for (const float* line : lines) {
      const float* first = line + column;
      largest =
          Larger(Larger(largest, LoadQuad(first)),
                 Larger(LoadQuad(first + taps.columns / 2), LoadQuad(first + taps.columns - 1)));
    }
  }
  return largest;
}

void CompareWindows(const WindowsArgs& args, Extremes* extremes) {
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    Quad largest{};
    for (int64_t piece = 0; piece < args.pieces; ++piece) {
      largest = Larger(largest, LargestInGrid(args.grids[piece * args.tiles + tile]));
    }
    const Spot& outputs = args.outputs[tile];
    Quad negated_least = -kInfinity - Quad{};
    // A fifth output is met by moving on one column.
    for (int column = 0; column <= Max(0, args.columns - 4); ++column) {
      const Quad inside = LanesOf(outputs.column_mask & FirstBits(args.columns), column);
      for (int row = 0; row < args.rows && (outputs.row_mask >> row & 1) != 0; ++row) {
        const Quad windows = LargestInWindows(args, tile, row, column);
        negated_least = Larger(negated_least, inside ? -windows : negated_least);
      }
    }
    extremes[tile] = FoldExtremes(negated_least, largest);
  }
}

void ComparePixels(const MeasureArgs& args, Extremes* extremes) {
  for (int64_t tile = 0; tile < args.count; ++tile) {
    const Spot& spot = args.tiles.spots[tile];
    const Grid& grid = args.grids[tile];
    Quad negated_least = -kInfinity - Quad{};
    for (int column = 0; column < args.columns; column += 4) {
      const Quad inside = LanesOf(spot.column_mask & FirstBits(args.columns), column);
      for (uint32_t rows = spot.row_mask & FirstBits(args.rows); rows != 0; rows &= rows - 1) {
        const Quad pixels = LoadQuad(grid.at[__builtin_ctz(rows)] + column);
        negated_least = Larger(negated_least, inside ? -pixels : negated_least);
      }
    }
    extremes[tile] = FoldExtremes(negated_least, LargestInGrid(grid));
  }
}

float Largest(const float* from, int64_t count) {
  IntVec largest{};
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    largest =
        Larger(largest, Larger(Magnitudes(Load(from + at)), Magnitudes(Load(from + at + kLanes))));
  }
  for (; at < count; at += kLanes) {
    largest = Larger(largest, Magnitudes(LoadUpTo(from + at, count - at)));
  }
  return AsFloat(LargestLane(WithoutNan(FoldToQuad(largest))));
}

void LargestInColumns(const float* from, int64_t rows, int64_t stride, int64_t columns, float* to) {
  // Few enough that rows which share a cache set do not evict one another.
  constexpr int64_t kRowsAtOnce = 4;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const float* lines[kRowsAtOnce];
    DNNL_OPS_UNROLL
    for (int64_t i = 0; i < kRowsAtOnce; ++i) lines[i] = from + Min(first + i, rows - 1) * stride;
    const auto add = [&](int64_t at, int64_t left) __attribute__((always_inline)) {
      IntVec largest = first == 0 ? IntVec{} : reinterpret_cast<IntVec>(LoadUpTo(to + at, left));
      DNNL_OPS_UNROLL
      for (const float* line : lines)
        largest = Larger(largest, Magnitudes(LoadUpTo(line + at, left)));
      StoreUpTo(to + at, reinterpret_cast<Vec>(WithoutNan(largest)), left);
    };
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) add(at, kLanes);
    if (at < columns) add(at, columns - at);
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(MagnitudeKernels, &Measure, &CompareWindows, &ComparePixels, &Largest,
                        &LargestInColumns)

}  // namespace dnnl_ops::conv::winograd
