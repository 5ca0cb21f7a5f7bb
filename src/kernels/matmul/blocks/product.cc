#include "kernels/matmul/blocks/product.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "kernels/matmul/blocks/kernels.h"
#include "kernels/matmul/blocks/pack.h"
#include "kernels/matmul/driver.h"
#include "runtime/memory.h"
#include "runtime/partition.h"
#include "runtime/read_ahead.h"
#include "runtime/scratch.h"

namespace dnnl_ops::blocks {
namespace {

using brgemm::Step;

// Decoding a panel pays from so many rows on.
constexpr int64_t kLeastDecodedRows = 2 * int64_t{kTallRows};

const TileKernels& TilesFor(const Product& product, Target target) {
  const bool has_bytes = product.encoding.bits == 8;
  if (product.rounds_data) {
    const auto& kernels = KernelsFor<Int8Kernels>(target.isa);
    const Int8Kernels::Tiles& tiles = target.Has(kI8mm)      ? kernels.byte_matrices
                                      : target.HasByteDots() ? kernels.byte_dots
                                                             : kernels.words;
    return has_bytes ? tiles.bytes : tiles.nibbles;
  }
  const auto& kernels = KernelsFor<FloatKernels>(target.isa);
  if (product.code_values != nullptr) return kernels.table;
  if (has_bytes) return kernels.bytes;
  return product.encoding.zeros == Zeros::kMiddle ? kernels.centred_nibbles : kernels.nibbles;
}

// What all tasks of a product share.
struct Plan : Product {
  Plan(const Product& product, Target chosen)
      : Product(product),
        target(chosen),
        layout(LayoutFor(encoding, target.isa)),
        tiles(TilesFor(product, target)),
        floats(KernelsFor<FloatKernels>(target.isa)),
        data_run_bytes(rounds_data ? sizeof(RoundedRun) : layout.run_depth * sizeof(float)) {
    for (int layer = 0; layer < output_layers(); ++layer) {
      width += layers[layer].columns;
      panels += PanelsOf(layer);
    }
  }

  int output_layers() const { return gated ? 1 : layer_count; }
  // How many layers go into one element of the output.
  int factors() const { return gated ? 2 : 1; }
  int64_t PanelsOf(int layer) const { return CeilDiv(layers[layer].columns, layout.panel_width); }
  int64_t padded_depth() const { return layout.runs * layout.run_depth; }
  int64_t row_bytes() const { return Max(1, layout.runs) * data_run_bytes; }
  int64_t sum_stride() const { return kSumPanels * layout.panel_width; }

  Target target;
  PackLayout layout;
  const TileKernels& tiles;
  const FloatKernels& floats;
  int64_t data_run_bytes;
  // Of the output.
  int64_t width = 0;
  int64_t panels = 0;
};

void PadRow(const Plan& plan, const float* row, float* padded) {
  const auto [depth, block_size, bits, zeros] = plan.encoding;
  std::fill_n(padded, plan.padded_depth(), 0.0f);
  for (int64_t block = 0; block < plan.layout.blocks; ++block) {
    std::copy_n(row + block * block_size, Min(block_size, depth - block * block_size),
                padded + block * plan.layout.runs_per_block * plan.layout.run_depth);
  }
}

// Some rows of the data, as the tiles read them.
Rows PrepareRows(const Plan& plan, Range rows, Scratch& scratch) {
  const int64_t depth = plan.encoding.depth;
  const float* first = plan.data + rows.begin * depth;
  const bool is_padded = plan.padded_depth() == depth;
  if (!plan.rounds_data && is_padded && plan.data != plan.output)
    return {reinterpret_cast<const uint8_t*>(first), depth * int64_t{sizeof(float)}};

  auto* prepared = scratch.Take<uint8_t>(rows.size() * plan.row_bytes());
  const auto round = KernelsFor<Int8Kernels>(plan.target.isa).round;
  ParallelFor(rows.size(), rows.size() * depth / 2, [&](int64_t begin, int64_t end) {
    Scratch own;
    float* padded = plan.rounds_data && !is_padded ? own.Take<float>(plan.padded_depth()) : nullptr;
    for (int64_t row = begin; row < end; ++row) {
      const float* from = first + row * depth;
      void* to = prepared + row * plan.row_bytes();
      if (!plan.rounds_data) {
        PadRow(plan, from, static_cast<float*>(to));
        continue;
      }
      if (padded != nullptr) PadRow(plan, from, padded);
      round(plan.layout, padded != nullptr ? padded : from, static_cast<RoundedRun*>(to));
    }
  });
  return {prepared, plan.row_bytes()};
}

void FetchForWriting(const float* place) {
#if defined(__x86_64__)
  // Compilers emit it only for newer CPUs, but older ones ignore it.
  asm volatile("prefetchw (%0)" : : "r"(place));
#else
  __builtin_prefetch(place, 1);
#endif
}

// What no earlier tile has fetched ahead. GCC would drop a call of a function that only fetches.
[[gnu::always_inline]] inline void FetchStarts(const Panels& panels) {
  for (int64_t at = 0; at < kFetchDistance; at += kCacheLineBytes) {
    for (int64_t i = 0; i < panels.count; ++i) __builtin_prefetch(panels.starts[i] + at);
  }
}

// The format and the sink of one layer, or of a gate with its partner. `corner` is the place in the
// output of the first row and column.
class LayerTask {
 public:
  LayerTask(const Plan& plan, int layer, int64_t corner, int64_t block_rows)
      : plan_(plan),
        layers_(plan.layers + layer),
        corner_(corner),
        sums_(scratch_.Take<float>(block_rows * plan.sum_stride())) {
    chunk_runs_ = Max(1, plan.layout.runs);
    if (block_rows < kLeastDecodedRows || plan.tiles.decode == nullptr) return;
    // The rest of L1 is for the rows and the sums that pass by.
    const int64_t run_bytes = plan.tiles.decoded_run_bytes * plan.layout.panel_width;
    chunk_runs_ = EvenChunk(chunk_runs_, Max(1, plan.target.tuning->l1_bytes / 2 / run_bytes));
    decoded_ = scratch_.TakeBytes(chunk_runs_ * run_bytes);
  }

  void NoteReads(Range panels) const {
    for (int factor = 0; factor < plan_.factors(); ++factor) {
      const PackedPanels packed(plan_.layout, layers_[factor].columns, layers_[factor].pack);
      for (int64_t first = panels.begin; first < Min(panels.end, panels.begin + kStreams);
           ++first) {
        NoteStreamedRead(packed[first], CeilDiv(panels.end - first, kStreams) *
                                            plan_.layout.PanelBytes(packed.scales()));
      }
    }
  }

  void Aim(const Step& step, Rows* /*data*/) const {
    const Range columns = ColumnsOf(step);
    for (int factor = 0; factor < plan_.factors(); ++factor) {
      const float* bias = layers_[factor].bias;
      plan_.floats.start(bias != nullptr ? bias + columns.begin : nullptr, step.rows.size(),
                         columns.size(), SumsOf(factor));
    }
  }

  void Multiply(const Step& step, Rows data) const {
    for (int factor = 0; factor < plan_.factors(); ++factor) {
      const PackedPanels packed(plan_.layout, layers_[factor].columns, layers_[factor].pack);
      Panels panels{&plan_.layout, packed.scales(), plan_.code_values, {}, step.panels.size(), {}};
      for (int64_t i = 0; i < panels.count; ++i) panels.starts[i] = packed[step.panels.begin + i];
      if (step.first_panels) FetchStarts(panels);
      ForEachPiece({0, plan_.layout.runs}, chunk_runs_, [&](Range runs) {
        panels.runs = runs;
        const bool is_last = runs.end == plan_.layout.runs && factor + 1 == plan_.factors();
        MultiplyChunk(panels, {data.first + runs.begin * plan_.data_run_bytes, data.stride},
                      step.rows.size(), SumsOf(factor), is_last ? PlaceOf(step) : kNowhere);
      });
    }
  }

  void Finish(const Step& step, Rows /*data*/) const {
    const Range columns = ColumnsOf(step);
    const int64_t rows = step.rows.size();
    const int64_t at = PlaceOf(step);
    const auto* sum = static_cast<const float*>(plan_.epilogue.sum);
    const Activation* activation = plan_.epilogue.activation;
    if (activation != nullptr && sum == nullptr)
      activation->Apply(sums_, rows, columns.size(), plan_.sum_stride());
    plan_.floats.finish(sums_, plan_.gated ? SumsOf(1) : nullptr,
                        sum != nullptr ? sum + at : nullptr, rows, columns.size(),
                        plan_.output + at, plan_.width);
    if (activation != nullptr && sum != nullptr)
      activation->Apply(plan_.output + at, rows, columns.size(), plan_.width);
  }

 private:
  static constexpr int64_t kNowhere = -1;

  Range ColumnsOf(const Step& step) const {
    const int64_t width = plan_.layout.panel_width;
    return {step.panels.begin * width, Min(layers_->columns, step.panels.end * width)};
  }
  // In the output.
  int64_t PlaceOf(const Step& step) const {
    return corner_ + step.rows.begin * plan_.width + ColumnsOf(step).begin;
  }
  float* SumsOf(int factor) const { return sums_ + factor * plan_.sum_stride() / 2; }

  // Finish would wait for each of a tile's lines in turn.
  void FetchOutput(int64_t place) const {
    for (int64_t row = 0; row < kTallRows; ++row) {
      for (int64_t i = 0; i < plan_.layout.panel_width; i += kCacheLineBytes / sizeof(float)) {
        const int64_t at = place + row * plan_.width + i;
        FetchForWriting(plan_.output + at);
        if (plan_.epilogue.sum != nullptr)
          __builtin_prefetch(static_cast<const float*>(plan_.epilogue.sum) + at, 0, 2);
      }
    }
  }

  // `place` is where the sums will go, if this chunk ends them.
  void MultiplyChunk(const Panels& panels, Rows data, int64_t rows, float* sums,
                     int64_t place) const {
    const TileKernels& tiles = plan_.tiles;
    const int64_t stride = plan_.sum_stride();
    const int64_t runs = panels.runs.size();
    const auto from = [&](int64_t row) {
      return Rows{data.first + row * data.stride, data.stride};
    };
    const int64_t tall_rows = decoded_ != nullptr ? rows / kTallRows * kTallRows : 0;
    for (int64_t panel = 0; panel < panels.count && tall_rows > 0; ++panel) {
      // The tiles take turns to fetch the next chunk of this stream.
      const uint8_t* upcoming = tiles.decode(panels, panel, decoded_);
      const int64_t chunk_bytes =
          runs * (plan_.layout.run_bytes + plan_.layout.HeaderBytes(panels.scales));
      for (int64_t row = 0, fetched = 0; row < tall_rows; row += kTallRows) {
        if (place != kNowhere)
          FetchOutput(place + row * plan_.width + panel * plan_.layout.panel_width);
        tiles.tall(decoded_, runs, plan_.layout.run_depth, from(row),
                   sums + row * stride + panel * plan_.layout.panel_width, upcoming + fetched);
        fetched += runs * int64_t{kCacheLineBytes};
        if (fetched >= chunk_bytes) fetched = 0;
      }
    }
    ForEachPiece({tall_rows, rows}, kLowRows, [&](Range low) {
      tiles.low[low.size() - 1](panels, from(low.begin), sums + low.begin * stride);
    });
  }

  const Plan& plan_;
  const Layer* layers_;
  int64_t corner_;
  Scratch scratch_;
  float* sums_;
  int64_t chunk_runs_;
  void* decoded_ = nullptr;
};

// `rows` count from `first_row`, where `data` starts, and `panels` through all layers.
void RunTask(const Plan& plan, int64_t first_row, Rows data, Range rows, Range panels) {
  // A block of rows stays in L2, unless it would then be too low to pay for decoding.
  constexpr int64_t kLeastTiles = 16, kMostTiles = 48;
  const int64_t most_tiles = Clamp(plan.target.tuning->l2_bytes / 2 / plan.row_bytes() / kTallRows,
                                   kLeastTiles, kMostTiles);
  const int64_t block_rows =
      Min(rows.size(), EvenChunk(CeilDiv(rows.size(), kTallRows), most_tiles) * kTallRows);
  const brgemm::SourceOf source([&](const Step& step) {
    return Rows{data.first + step.rows.begin * data.stride, data.stride};
  });
  int64_t corner = first_row * plan.width;
  for (int layer = 0; layer < plan.output_layers(); ++layer) {
    const int64_t count = plan.PanelsOf(layer);
    if (const Range own{Max(0, panels.begin), Min(count, panels.end)}; own.size() > 0) {
      const LayerTask task(plan, layer, corner, block_rows);
      if (block_rows < kLeastDecodedRows) task.NoteReads(own);
      brgemm::Drive({rows, own}, {count, kStreams, block_rows}, source, task, task);
    }
    panels = {panels.begin - count, panels.end - count};
    corner += plan.layers[layer].columns;
  }
}

// A cell is a tall tile's rows of one panel. The costs were measured on Zen 3.
Work WorkOf(const Plan& plan, int64_t rows) {
  const int64_t cycles_per_row = plan.rounds_data ? 3 * int64_t{plan.layout.bits} : 32;
  const int64_t cycles_to_read = plan.layout.run_bytes / 4;
  const int64_t runs = plan.panels * plan.factors() * plan.layout.runs;
  Work work{1, CeilDiv(rows, kTallRows), plan.panels,
            runs * (cycles_to_read + rows * cycles_per_row) + rows * plan.width};
  work.row_cost = 0.1;
  work.column_cost = 1;
  work.shared_row_cost =
      plan.target.tuning->handover_cost / static_cast<double>(Max(1, plan.padded_depth()));
  return work;
}

}  // namespace

void Multiply(const Product& product, Target target) {
  constexpr int64_t kMostPreparedBytes = int64_t{8} << 20;
  const Plan plan(product, target);
  const int64_t strip_rows = EvenChunk(plan.rows, Max(256, kMostPreparedBytes / plan.row_bytes()));
  ForEachPiece({0, plan.rows}, strip_rows, [&](Range strip) {
    Scratch scratch;
    const Rows data = PrepareRows(plan, strip, scratch);
    ParallelGrid(WorkOf(plan, strip.size()), [&](int64_t, Range tiles, Range panels) {
      const Range rows{tiles.begin * kTallRows, Min(strip.size(), tiles.end * kTallRows)};
      RunTask(plan, strip.begin, data, rows, panels);
    });
  });
}

}  // namespace dnnl_ops::blocks
