#include "kernels/rnn/product.h"

#include <algorithm>

#include "base/element_type.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::rnn {
namespace {

using brgemm::Addressing;
using brgemm::MatrixView;
using brgemm::TileArgs;

// So much of kMostRows rows stays in L2 beside two panels.
constexpr int64_t kMostDepth = 512;

}  // namespace

GateProduct::GateProduct(Target target, int64_t gates, int64_t units, int64_t depth, int dtype)
    : gates_(gates),
      units_(units),
      depth_(depth),
      width_(int64_t{brgemm::UsualVectors(target.isa)} * VectorLanes(target.isa)),
      panels_(Columns(units) / width_),
      chunk_depth_(RoundUp(EvenChunk(Max(1, depth), kMostDepth), 16)),
      dtype_(ReadableType(target, dtype)),
      stays_in_l2_(PackedFloats() * int64_t{sizeof(float)} <= target.tuning->l2_bytes / 2),
      usual_(target, Addressing::kRowMajor, width_, dtype_),
      last_(target, Addressing::kRowMajor, LastColumns(), dtype_),
      low_(KernelsFor<LowTiles>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      cast_(KernelsFor<CastKernels>(target.isa)) {}

int GateProduct::ReadableType(Target target, int dtype) const {
  const auto exists = [&](int64_t columns) {
    return brgemm::PanelKernel(target, Addressing::kRowMajor, columns, dtype).exists();
  };
  return IsHalf(dtype) && exists(width_) && exists(LastColumns()) ? dtype : kFloat32;
}

int64_t GateProduct::Cycles(int64_t rows) const {
  // Reading the weights takes as long as multiplying this many rows by them.
  const int64_t least_rows = stays_in_l2_ ? 2 : 4;
  return Columns(units_) * (depth_ + 8) * Max(rows, least_rows) / 16;
}

Range GateProduct::PanelsOf(Range units) const {
  return {units.begin * gates_ / width_, Columns(units.end) / width_};
}

// In float32. `packed` starts at the first of `units`.
void GateProduct::PackUnits(const MatrixView& weights, Range units, float* packed) const {
  const int64_t panel_floats = depth_ * width_;
  const int64_t count = units.size();
  const int64_t whole = count / grain() * grain();
  std::fill(packed + whole * gates_ * depth_, packed + Columns(count) * depth_, 0.0f);
  const int64_t done = gates_ == 1 ? whole : 0;
  if (done > 0) {
    pack_.pack_panels(weights.From(0, units.begin), depth_, done / width_, packed, panel_floats);
  }
  const int64_t strip = Min(kGroup, width_);
  for (int64_t gate = 0; gate < gates_; ++gate) {
    for (int64_t unit = done; unit < count; unit += strip) {
      const int64_t column = (unit / kGroup * gates_ + gate) * kGroup + unit % kGroup;
      pack_.pack(weights.From(0, gate * units_ + units.begin + unit), depth_,
                 Min(strip, count - unit),
                 packed + column / width_ * panel_floats + column % width_, width_);
    }
  }
}

void GateProduct::Pack(const MatrixView& weights, float* packed) const {
  if (depth_ == 0) return;
  const int64_t grain_size = grain() * gates_ * depth_;
  ParallelFor(Grains(), Grains() * grain_size / 2, [&](int64_t begin, int64_t end) {
    if (dtype_ == kFloat32)
      return PackUnits(weights, Units({begin, end}), packed + begin * grain_size);
    Scratch scratch;
    auto* wide = scratch.Take<float>(grain_size);
    for (int64_t i = begin; i < end; ++i) {
      const Range units = Units({i, i + 1});
      PackUnits(weights, units, wide);
      cast_.from_float(dtype_, wide, packed + FloatsOf(i * grain_size),
                       Columns(units.size()) * depth_);
    }
  });
}

void GateProduct::PackBias(const float* bias, float* packed) const {
  std::fill_n(packed, Columns(units_), 0.0f);
  for (int64_t unit = 0; unit < units_; unit += kGroup) {
    for (int64_t gate = 0; gate < gates_; ++gate, packed += kGroup) {
      std::copy_n(bias + gate * units_ + unit, Min(kGroup, units_ - unit), packed);
    }
  }
}

// For the chunk of the depth that starts at `k`.
TileArgs GateProduct::TileAt(const ProductArgs& args, Range panels, int64_t panel,
                             int64_t k) const {
  TileArgs tile{args.a + k,
                args.a_stride,
                args.packed + FloatsOf((panel * depth_ + k) * width_),
                width_,
                args.c + (panel - panels.begin) * width_,
                args.c_stride,
                Min(chunk_depth_, depth_ - k)};
  tile.bias = k == 0 && args.bias != nullptr ? args.bias + panel * width_ : nullptr;
  tile.accumulate = k > 0 ? 1 : 0;
  return tile;
}

void GateProduct::RunLow(const ProductArgs& args, const LowTile& low, Range panels) const {
  const int64_t sets = CeilDiv(panels.size(), low.panels);
  for (int64_t i = 0; i < sets; ++i) {
    const int64_t wanted = panels.begin + (args.descending ? sets - 1 - i : i) * low.panels;
    // The last set overlaps the one before, whose results it gives again.
    const int64_t first = Min(wanted, panels.end - low.panels);
    for (int64_t k = 0; k == 0 || k < depth_; k += chunk_depth_) {
      TileArgs tile = TileAt(args, panels, first, k);
      tile.b_step = depth_ * width_;
      low.run(&tile);
    }
  }
}

void GateProduct::RunBlock(const ProductArgs& args, Range panels) const {
  const brgemm::RowTiles tiles(args.rows, usual_.most_rows());
  const int64_t step = args.descending ? -1 : 1;
  const int64_t first = args.descending ? panels.end - 1 : panels.begin;
  const int64_t stop = first + step * panels.size();
  for (int64_t k = 0; k == 0 || k < depth_; k += chunk_depth_) {
    for (int64_t panel = first; panel != stop; panel += step) {
      TileArgs tile = TileAt(args, panels, panel, k);
      // Fetches what is read next: the next panel, the next chunk, or the next call's first panel.
      const bool turns = panel + step == stop && k + chunk_depth_ < depth_;
      const int64_t next_panel = turns ? first : panel + step;
      const int64_t next_k = turns ? k + chunk_depth_ : panel + step == stop ? 0 : k;
      if (!stays_in_l2_ && next_panel >= 0 && next_panel < panels_) {
        tile.prefetch = args.packed + FloatsOf((next_panel * depth_ + next_k) * width_);
      }
      KernelOf(panel).RunRows(tile, tiles, FloatsOf(Min(chunk_depth_, depth_ - next_k) * width_));
    }
  }
}

void GateProduct::Run(const ProductArgs& args, Range units) const {
  const Range panels = PanelsOf(units);
  const LowTile low = low_.find(args.rows, dtype_);
  if (low.run != nullptr && panels.size() >= low.panels) return RunLow(args, low, panels);
  const int64_t block_rows = EvenChunk(args.rows, kMostRows);
  for (int64_t row = 0; row < args.rows; row += block_rows) {
    ProductArgs block = args;
    block.a += row * args.a_stride;
    block.c += row * args.c_stride;
    block.rows = Min(block_rows, args.rows - row);
    RunBlock(block, panels);
  }
}

}  // namespace dnnl_ops::rnn
