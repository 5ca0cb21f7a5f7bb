// The precompiled microkernel, for CPUs without AVX2 and for hosts that forbid generated code.
#include "kernels/matmul/tile.h"

#include "kernels/epilogue.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

template <int kRows, int kVectors>
DNNL_OPS_INLINE void AddProducts(const float* const* a_rows, int64_t a_depth_stride, const float* b,
                                 const TileArgs& args, Vec (&sums)[kRows][kVectors]) {
  for (int64_t k = 0; k < args.depth; ++k, b += args.b_stride) {
    const int64_t a_at = args.depth_offsets != nullptr ? args.depth_offsets[k] : k * a_depth_stride;
    Vec b_row[kVectors];
    DNNL_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) b_row[v] = Load(b + v * kLanes);
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const float* place = a_rows[row] + a_at;
#if defined(DNNL_OPS_BUILD_SVE256)
      // The load that fills a vector takes no index, and spreading a register takes an FMA's turn.
      asm("" : "+r"(place));
#endif
      const float element = *place;
      DNNL_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = FmaByScalar(element, b_row[v], sums[row][v]);
    }
  }
}

DNNL_OPS_INLINE Vec LoadBias(const TileArgs& args, int64_t repeat, int64_t column) {
  if (args.bias == nullptr) return Vec{};
  return LoadUpTo(args.bias + repeat * args.bias_step + column, args.columns - column);
}

[[gnu::noinline]] void FinishRow(const Vec* sums, const TileArgs& args, float* c) {
  for (int64_t column = 0; column < args.columns; column += kLanes) {
    const int64_t left = args.columns - column;
    Vec value = *sums++;
    if (args.accumulate != 0) value += LoadUpTo(AtDistance(c, args.addend_distance) + column, left);
    if (args.bounds != nullptr) value = Clamped(value, args.bounds);
    StoreUpTo(c + column, value, left);
  }
}

template <int kRows, int kVectors>
[[gnu::noinline]] void RunTiles(const TileArgs& args, Addressing addressing) {
  const bool listed = addressing == Addressing::kTable;
  const bool gathered = addressing == Addressing::kGathered;
  const bool column_major = addressing == Addressing::kColumnMajor;
  const int64_t a_row_stride = column_major ? 1 : args.a_stride;
  const int64_t* table = args.table;
  for (int64_t repeat = 0; repeat < args.repeats; ++repeat) {
    const float* a = args.a + repeat * args.a_step;
    const float* b = args.b + repeat * args.b_step;
    const int64_t* c_rows = table;
    const int64_t taps = listed ? table[kRows] : 1;
    if (listed) table += kRows + 1;

    Vec sums[kRows][kVectors];
    DNNL_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec start = LoadBias(args, repeat, v * kLanes);
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][v] = start;
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* a_rows[kRows];
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        a_rows[row] = a + (listed     ? table[1 + row]
                           : gathered ? table[repeat * kRows + row]
                                      : row * a_row_stride);
      }
      AddProducts(a_rows, column_major ? args.a_stride : 1, listed ? b + table[0] : b, args, sums);
      if (listed) table += kRows + 1;
    }

    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      Vec finished[kVectors];  // A copy, so that the sums' address is never taken.
      DNNL_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) finished[v] = sums[row][v];
      FinishRow(finished, args,
                args.c + repeat * args.c_step + (listed ? c_rows[row] : row * args.c_stride));
    }
  }
}

template <Addressing kAddressing, int kVectors, int kRows = MostRows(kIsa, kVectors)>
void FillFamily(TileFamily* family) {
  family->by_rows[kRows - 1] = [](const TileArgs* args) {
    RunTiles<kRows, kVectors>(*args, kAddressing);
  };
  if constexpr (kRows > 1) FillFamily<kAddressing, kVectors, kRows - 1>(family);
}

template <int kVectors>
TileFamily Family(Addressing addressing, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return Family<kVectors - 1>(addressing, vectors);
  }
  TileFamily family{};
  if (addressing == Addressing::kRowMajor) FillFamily<Addressing::kRowMajor, kVectors>(&family);
  if (addressing == Addressing::kColumnMajor) {
    FillFamily<Addressing::kColumnMajor, kVectors>(&family);
  }
  if (addressing == Addressing::kGathered) FillFamily<Addressing::kGathered, kVectors>(&family);
  if (addressing == Addressing::kTable) FillFamily<Addressing::kTable, kVectors>(&family);
  return family;
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(PrecompiledTiles, &Family<UsualVectors(kIsa) + 1>)

}  // namespace dnnl_ops::brgemm
