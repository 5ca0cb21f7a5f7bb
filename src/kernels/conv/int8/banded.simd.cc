#include "kernels/conv/int8/banded.h"

#include <utility>

#include "kernels/matmul/int8/byte_dots.h"
#include "kernels/matmul/int8/finish_tile.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)

// The pixels of a tile. One that has fewer than its kernel's rows repeats the last.
struct TilePixels {
  DNNL_OPS_ALWAYS BandedPixel operator[](int row) const {
    return first[row < least_count ? row : Min(row, count - 1)];
  }

  const BandedPixel* first;
  int64_t count;
  // What the compiler knows of the count.
  int least_count = 1;
};

template <int kRows, int kVectors>
DNNL_OPS_INLINE void Deliver(const BandedArgs& args, TilePixels pixels,
                             const BitsVec (&sums)[kRows][kVectors]) {
  if (args.epilogue != nullptr) {
    uint8_t* dst = args.dst;
    const int64_t stride = args.dst_stride;
    return FinishTile<kRows>(*args.epilogue, sums, args.first_column, args.columns,
                             [&](int i) DNNL_OPS_ALWAYS { return dst + pixels[i].row * stride; });
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    Sum* to = args.sums + pixels[i].row * kBlockColumns;
    DNNL_OPS_UNROLL
    for (int j = 0; j < kVectors; ++j) StoreBits(to + j * kLanes, sums[i][j]);
  }
}

template <int kVectors>
struct OneGroup {
  // A narrow panel needs more rows to keep the multipliers busy.
  static constexpr int kMostRows = kVectors <= kPanelVectors / 2 ? 8 : kTileRows;
  static constexpr int kRowStep = kMostRows == 8 ? 2 : 1;

  template <int kRows>
  DNNL_OPS_INLINE void Multiply(BandedArgs& args, TilePixels pixels) {
    const char* prefetch = args.prefetch;
    const int64_t prefetch_step = args.prefetch_step;
    BitsVec sums[kRows][kVectors];
    const uint8_t* corners[kRows];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      corners[i] = args.band + pixels[i].corner;
      DNNL_OPS_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = LoadBits(args.start + j * kLanes);
    }
    for (const WindowRun* run = args.runs; run != args.runs + args.run_count; ++run) {
      const Unit* b = args.panel + run->first_unit * kVectors * kLanes;
      int64_t at = run->byte;
      const int64_t end = at + run->units * int64_t{sizeof(Unit)};
      do {
        if constexpr (kMostRows == kTileRows) {
          __builtin_prefetch(prefetch, 0, 2);
          prefetch += prefetch_step;
        }
        BitsVec columns[kVectors];
        DNNL_OPS_UNROLL
        for (int j = 0; j < kVectors; ++j) columns[j] = LoadBits(b + j * kLanes);
        DNNL_OPS_UNROLL
        for (int i = 0; i < kRows; ++i) {
          Unit unit;
          __builtin_memcpy(&unit, corners[i] + at, sizeof(unit));
          DNNL_OPS_UNROLL
          for (int j = 0; j < kVectors; ++j)
            sums[i][j] = AddByteDots(sums[i][j], BitsVec{} + unit, columns[j]);
        }
        b += kVectors * kLanes;
        at += sizeof(Unit);
        asm("" : "+r"(at));  // The compiler would step each row's pointer instead.
      } while (at != end);
    }
    args.prefetch = prefetch;
    Deliver(args, pixels, sums);
  }
};

template <size_t kTurn, size_t... kLane>
DNNL_OPS_INLINE BitsVec Turned(BitsVec units, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(units, units, (kLane ^ kTurn)...);
}

// Alternates the lanes of one half of each.
template <size_t kHalf, size_t... kLane>
DNNL_OPS_INLINE BitsVec Zip(BitsVec a, BitsVec b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
}

template <int kTurns>
struct NarrowGroups {
  static constexpr int kMostRows = kTileRows * kPanelVectors / 4;
  static constexpr int kRowStep = 1;
  static constexpr auto kEachLane = std::make_index_sequence<kLanes>();

  template <int kTurn, int kRows>
  DNNL_OPS_INLINE void AddTurns(BitsVec (&units)[kRows], const Unit* b, BitsVec (&sums)[kRows][4]) {
    DNNL_OPS_UNROLL
    for (int j = 0; j < 4; ++j) {
      const BitsVec columns = LoadBits(b + (4 * kTurn + j) * kLanes);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) sums[i][j] = AddByteDots(sums[i][j], units[i], columns);
    }
    if constexpr (kTurn + 1 < kTurns) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        auto turned = FromBits(Turned<(kTurn ^ (kTurn + 1))>(units[i], kEachLane));
        KeepInRegister(turned);  // No register is left for the units as they were loaded.
        units[i] = ToBits(turned);
      }
      AddTurns<kTurn + 1>(units, b, sums);
    }
  }

  template <int kRows>
  DNNL_OPS_INLINE void Multiply(BandedArgs& args, TilePixels pixels) {
    BitsVec sums[kRows][4];
    const uint8_t* corners[kRows];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      corners[i] = args.band + pixels[i].corner;
      DNNL_OPS_UNROLL
      for (int j = 0; j < 4; ++j) sums[i][j] = BitsVec{};
    }
    for (const WindowRun* run = args.runs; run != args.runs + args.run_count; ++run) {
      BitsVec units[kRows];
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) units[i] = LoadBits(corners[i] + run->byte);
      AddTurns<0>(units, args.panel + run->first_unit * 4 * kLanes, sums);
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      BitsVec(&row)[4] = sums[i];
      const BitsVec even[2] = {Zip<0>(row[0], row[2], kEachLane),
                               Zip<1>(row[0], row[2], kEachLane)};
      const BitsVec odd[2] = {Zip<0>(row[1], row[3], kEachLane), Zip<1>(row[1], row[3], kEachLane)};
      DNNL_OPS_UNROLL
      for (int j = 0; j < 4; ++j) {
        row[j] = LoadBits(args.start + j * kLanes) +
                 (j % 2 == 0 ? Zip<0>(even[j / 2], odd[j / 2], kEachLane)
                             : Zip<1>(even[j / 2], odd[j / 2], kEachLane));
      }
    }
    Deliver(args, pixels, sums);
  }
};

// Does `tiles` tiles, each of as many pixels as the first.
template <typename Kernel, int kRows = Kernel::kMostRows>
[[gnu::noinline]] void MultiplyTiles(BandedArgs& args, TilePixels pixels, int64_t tiles) {
  // A lower tile would wait for the panel anyway.
  constexpr int kLeastRows = 4;
  if constexpr (kRows > kLeastRows) {
    if (pixels.count <= kRows - Kernel::kRowStep)
      return MultiplyTiles<Kernel, kRows - Kernel::kRowStep>(args, pixels, tiles);
  }
  constexpr int kSureRows = kRows > kLeastRows ? kRows - Kernel::kRowStep + 1 : 1;
  for (; tiles > 0; --tiles, pixels.first += pixels.count)
    Kernel::template Multiply<kRows>(args, {pixels.first, pixels.count, kSureRows});
}

// The tiles' heights differ by at most one.
template <typename Kernel>
void MultiplyEvenly(BandedArgs* args) {
  const int64_t count = CeilDiv(args->pixel_count, Kernel::kMostRows);
  const int64_t low = args->pixel_count / count;
  const int64_t taller = args->pixel_count - low * count;
  if (taller > 0) MultiplyTiles<Kernel>(*args, {args->pixels, low + 1}, taller);
  MultiplyTiles<Kernel>(*args, {args->pixels + taller * (low + 1), low}, count - taller);
}

template <int kVectors = kPanelVectors>
DNNL_OPS_INLINE void MultiplyOneGroup(BandedArgs* args) {
  if constexpr (kVectors > 1) {
    if (args->columns <= (kVectors - 1) * kLanes) return MultiplyOneGroup<kVectors - 1>(args);
  }
  MultiplyEvenly<OneGroup<kVectors>>(args);
}

void Multiply(BandedArgs* args) {
  if (args->turns == 0) return MultiplyOneGroup(args);
  if (args->turns == 1) return MultiplyEvenly<NarrowGroups<1>>(args);
  args->turns == 2 ? MultiplyEvenly<NarrowGroups<2>>(args) : MultiplyEvenly<NarrowGroups<4>>(args);
}

constexpr BandedKernels kKernels = {&Multiply};
#else
constexpr BandedKernels kKernels = {};
#endif

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::BandedKernels, simd::kKernels)

}  // namespace dnnl_ops
