#include "kernels/matmul/panel.h"

#include <map>
#include <tuple>

#include "base/element_type.h"
#include "kernels/amx/operands.h"
#include "runtime/lock.h"

namespace dnnl_ops::brgemm {
namespace {

TileFamily FindTiles(Target target, Addressing addressing, int columns, int b_dtype) {
#if defined(__x86_64__)
  if (target.jit) {
    const std::lock_guard lock(LibraryMutex(LockName::kCode));
    static auto& generated =
        *new std::map<std::tuple<Isa, const Tuning*, Addressing, int, int>, TileFamily>();
    const std::tuple key(target.isa, target.tuning, addressing, columns, b_dtype);
    if (const auto found = generated.find(key); found != generated.end()) return found->second;
    TileFamily family{};
    if (GenerateTiles(target, addressing, columns, b_dtype, &family)) {
      return generated[key] = family;
    }
  }
#endif
  if (b_dtype != kFloat32) return {};
  const int vectors = static_cast<int>(CeilDiv(columns, VectorLanes(target.isa)));
  return KernelsFor<PrecompiledTiles>(target.isa).family(addressing, vectors);
}

// Sets the step that fetches `floats` in the course of `tiles`, and returns a tile's share in
// bytes.
int64_t SpreadPrefetch(int64_t floats, int64_t tiles, TileArgs* args) {
  const int64_t rounds = args->depth / kUnroll;
  if (args->prefetch == nullptr || rounds == 0) return 0;
  args->prefetch_step = CeilDiv(floats * int64_t{sizeof(float)}, rounds * tiles);
  return rounds * args->prefetch_step;
}

}  // namespace

PanelKernel::PanelKernel(Target target, Addressing addressing, int64_t columns, int b_dtype)
    : tiles_(FindTiles(target, addressing, static_cast<int>(columns), b_dtype)),
      addressing_(addressing),
      columns_(columns),
      width_(RoundUp(columns, VectorLanes(target.isa))),
      most_rows_(MostRows(target.isa, static_cast<int>(width_ / VectorLanes(target.isa)))) {}

void PanelKernel::RunEachTile(TileArgs& args, const RowTiles& tiles, int64_t a_row_stride,
                              int64_t prefetch_floats) const {
  const int64_t tile_bytes =
      SpreadPrefetch(prefetch_floats, tiles.count * args.repeats, &args) * args.repeats;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const int64_t rows = tiles[tile].size();
    RunTiles(args, rows);
    args.SkipA(rows * a_row_stride);
    args.SkipC(rows * args.c_stride);
    args.prefetch = static_cast<const char*>(args.prefetch) + tile_bytes;
  }
}

void PanelKernel::RunRows(TileArgs& args, const RowTiles& tiles, int64_t prefetch_floats,
                          const int64_t* low_table) const {
  const int64_t tile_bytes = SpreadPrefetch(prefetch_floats, tiles.count, &args);
  const bool listed = addressing_ == Addressing::kTable;
  const int64_t a_row_stride = addressing_ == Addressing::kRowMajor ? args.a_stride : 1;
  const auto run = [&](int64_t count, int64_t rows) {
    args.repeats = count;
    args.a_step = args.table != nullptr ? 0 : rows * a_row_stride;
    args.c_step = listed ? 0 : rows * args.c_stride;
    RunTiles(args, rows);
  };
  if (tiles.taller > 0) {
    run(tiles.taller, tiles.low + 1);
    args.SkipA(tiles.taller * args.a_step);
    args.SkipC(tiles.taller * args.c_step);
    args.table = addressing_ == Addressing::kGathered ? args.table + tiles.taller * (tiles.low + 1)
                                                      : low_table;
    args.prefetch = static_cast<const char*>(args.prefetch) + tiles.taller * tile_bytes;
  }
  run(tiles.count - tiles.taller, tiles.low);
}

Panels::Panels(Target target, Addressing addressing, int64_t columns, int b_dtype, Last last)
    : Panels(target, addressing, columns, b_dtype,
             int64_t{UsualVectors(target.isa)} * VectorLanes(target.isa),
             last == Last::kMayBeWider ? VectorLanes(target.isa) : 0) {}

Panels Panels::ForAmx(Target target, int64_t columns) {
  target.jit = false;
  return {target, Addressing::kRowMajor, columns, kBfloat16Pairs, amx::kPanel, 0};
}

Panels::Panels(Target target, Addressing addressing, int64_t columns, int b_dtype,
               int64_t usual_width, int64_t excess)
    : narrow_(IsHalf(b_dtype)),
      usual_width_(usual_width),
      count_(Max(1, CeilDiv(Max(0, columns - excess), usual_width_))),
      last_(target, addressing, columns - (count_ - 1) * usual_width_, b_dtype),
      usual_(count_ == 1 ? last_ : PanelKernel(target, addressing, usual_width_, b_dtype)) {}

bool MultipliesPairs(Target target, Addressing addressing, int64_t columns) {
  return target.Has(kBfloat16Dots) && target.tuning->fast_bfloat16_pairs &&
         Panels(target, addressing, columns, kBfloat16Pairs).exist();
}

}  // namespace dnnl_ops::brgemm
