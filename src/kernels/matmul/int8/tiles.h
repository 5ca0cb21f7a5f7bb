// Cuts an 8-bit product into tiles of up to kTileRows rows by one panel. For *.simd.cc files.
#pragma once

#include "kernels/matmul/int8/product.h"
#include "kernels/matmul/int8/words.h"

namespace dnnl_ops::simd {
namespace {

constexpr int kPanelVectors = int8::PanelVectors(kIsa);
constexpr int64_t kPanel = kPanelVectors * kLanes;
// A round is so many units of the depth, and fetches so many lines of the next panel.
constexpr int64_t kRoundUnits = 4;
constexpr int kLinesFetched = kIsa == Isa::kAvx512 ? 4 : 1;

// Tiles of one panel, one below the other. Meanwhile the next panel is fetched.
struct Tiles {
  const int8::Unit* a;
  const int8::Unit* b;
  const int8::Sum* start;
  int8::Sum* c;
  // Of the next tile's first sum.
  int64_t row;
  int64_t column;
  int64_t count;
  const char* prefetch;
  int64_t prefetch_step;
};

DNNL_OPS_INLINE void FetchLines(const char* from) {
  DNNL_OPS_UNROLL
  for (int line = 0; line < kLinesFetched; ++line) __builtin_prefetch(from + line * 64, 0, 2);
}

template <typename Kernel, int kRows = int8::kTileRows, int kVectors = kPanelVectors>
DNNL_OPS_INLINE void MultiplyTilesOf(int64_t rows, int64_t vectors, const int8::ProductArgs& args,
                                     Tiles& tiles) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return MultiplyTilesOf<Kernel, kRows, kVectors - 1>(rows, vectors, args, tiles);
    }
  }
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return MultiplyTilesOf<Kernel, kRows - 1, kVectors>(rows, vectors, args, tiles);
  }
  Kernel::template Multiply<kRows, kVectors>(args, tiles);
}

// Kernel::Multiply<rows, vectors>(args, tiles) computes the tiles, and moves `tiles` past them.
// Their heights differ by at most one, since a very low tile waits for B.
template <typename Kernel>
void MultiplyInTiles(const int8::ProductArgs& args) {
  const auto count = static_cast<uint32_t>(CeilDiv(args.rows, int8::kTileRows));
  const int64_t low = static_cast<uint32_t>(args.rows) / count;
  const int64_t taller = args.rows - low * count;
  const auto read_per_round = static_cast<uint32_t>(kRoundUnits * kPanel * sizeof(int8::Unit));
  const int64_t prefetch_step = args.fetches ? Min(kLinesFetched * 64, read_per_round / count) : 0;
  for (int64_t column = 0; column < args.columns; column += kPanel) {
    const int64_t vectors = Min(kPanelVectors, CeilDiv(args.columns - column, kLanes));
    const int8::Unit* b = args.b + column * args.units;
    const auto* next = reinterpret_cast<const char*>(b + vectors * kLanes * args.units);
    Tiles tiles{args.a, b,    args.start + column, args.c + column, 0, column,
                taller, next, prefetch_step};
    if (taller > 0) MultiplyTilesOf<Kernel>(low + 1, vectors, args, tiles);
    tiles.count = count - taller;
    MultiplyTilesOf<Kernel>(low, vectors, args, tiles);
  }
}

}  // namespace
}  // namespace dnnl_ops::simd
