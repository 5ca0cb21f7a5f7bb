#include "kernels/gemm/panel.h"

#include <map>
#include <tuple>

#include "runtime/lock.h"

namespace dnnl_ops::gemm {
namespace {

TileFamily FindTiles(Target target, Addressing addressing, int columns) {
#if defined(__x86_64__)
  if (target.jit) {
    const std::lock_guard lock(LibraryMutex(LockName::kCode));
    static auto& generated = *new std::map<std::tuple<Isa, Addressing, int>, TileFamily>();
    const std::tuple key(target.isa, addressing, columns);
    if (const auto found = generated.find(key); found != generated.end()) return found->second;
    TileFamily family{};
    if (GenerateTiles(target.isa, addressing, columns, &family)) {
      return generated[key] = family;
    }
  }
#endif
  const int vectors = static_cast<int>(CeilDiv(columns, VectorLanes(target.isa)));
  return KernelsFor<PrecompiledTiles>(target.isa).family(addressing, vectors);
}

}  // namespace

PanelKernel::PanelKernel(Target target, Addressing addressing, int64_t columns)
    : tiles_(FindTiles(target, addressing, static_cast<int>(columns))),
      addressing_(addressing),
      columns_(columns),
      width_(RoundUp(columns, VectorLanes(target.isa))),
      most_rows_(MostRows(target.isa, static_cast<int>(width_ / VectorLanes(target.isa)))) {}

void PanelKernel::RunRows(TileArgs& args, const RowTiles& tiles, int64_t prefetch_floats,
                          const int64_t* low_table) const {
  const int64_t rounds = args.depth / kUnroll;
  if (rounds == 0) args.prefetch = nullptr;
  if (args.prefetch != nullptr) {
    args.prefetch_step = CeilDiv(prefetch_floats * int64_t{sizeof(float)}, rounds * tiles.count);
  }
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
    args.a += tiles.taller * args.a_step;
    args.c += tiles.taller * args.c_step;
    args.table = addressing_ == Addressing::kGathered ? args.table + tiles.taller * (tiles.low + 1)
                                                      : low_table;
    if (args.prefetch != nullptr) {
      args.prefetch =
          static_cast<const char*>(args.prefetch) + tiles.taller * rounds * args.prefetch_step;
    }
  }
  run(tiles.count - tiles.taller, tiles.low);
}

Panels::Panels(Target target, Addressing addressing, int64_t columns)
    : usual_width_(int64_t{UsualVectors(target.isa)} * VectorLanes(target.isa)),
      count_(Max(1, CeilDiv(Max(0, columns - VectorLanes(target.isa)), usual_width_))),
      last_(target, addressing, columns - (count_ - 1) * usual_width_),
      usual_(count_ == 1 ? last_ : PanelKernel(target, addressing, usual_width_)) {}

}  // namespace dnnl_ops::gemm
