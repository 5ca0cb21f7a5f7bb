// The microkernels for weights in blocks. Each adds to float sums, run after run, so every one of a
// table gives a row the same bits.
#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/matmul/blocks/layout.h"

namespace dnnl_ops::blocks {

// Tiles of up to so many rows decode the pack in registers.
constexpr int kLowRows = 4;
// A tile of so many reads a panel that has been decoded once for all rows.
constexpr int kTallRows = 6;
// A row of the sums has room for the panels of a gate, and for those that it gates.
constexpr int kSumPanels = 2 * kStreams;

// How many bytes ahead low tiles fetch the pack.
constexpr int64_t kFetchDistance = 768;

// A run of a row of the data, rounded to int8.
struct RoundedRun {
  int8_t values[kLongRun];
  float step;
  // What a zero point of 1 adds to the run's integer product.
  float negated_sum;
};

// Rows of floats that are padded like the weights, or of RoundedRun.
struct Rows {
  const uint8_t* first;
  // In bytes.
  int64_t stride;
};

// Some runs of neighbouring panels of one pack.
struct Panels {
  const PackLayout* layout;
  Scales scales;
  // What the 16 codes stand for, or null.
  const float* values;
  const uint8_t* starts[kStreams];
  int64_t count;
  Range runs;
};

struct TileKernels {
  // `data` starts at the first of the runs. Rows of `sums` are kSumPanels panels apart.
  using Low = void (*)(const Panels& panels, Rows data, float* sums);

  // By the number of rows, less one.
  Low low[kLowRows];
  // Null where decoding gains nothing. It returns the end of what it has read of the panel.
  const uint8_t* (*decode)(const Panels& panels, int64_t panel, void* decoded);
  // For each run, it also fetches a cache line from `upcoming` on.
  void (*tall)(const void* decoded, int64_t runs, int64_t run_depth, Rows data, float* sums,
               const uint8_t* upcoming);
  // For each column.
  int64_t decoded_run_bytes;
};

struct FloatKernels {
  template <Isa>
  static const FloatKernels& For();

  // For Zeros::kMiddle.
  TileKernels centred_nibbles;
  TileKernels nibbles;
  TileKernels bytes;
  TileKernels table;
  // Sets rows of sums to `bias`, or to 0 if that is null.
  void (*start)(const float* bias, int64_t rows, int64_t columns, float* sums);
  // output = sums * factors + addends, without those that are null. Factors lie like the sums, and
  // addends like the output.
  void (*finish)(const float* sums, const float* factors, const float* addends, int64_t rows,
                 int64_t columns, float* output, int64_t stride);
};

struct Int8Kernels {
  template <Isa>
  static const Int8Kernels& For();

  struct Tiles {
    TileKernels nibbles;
    TileKernels bytes;
  };

  Tiles words;
  // These exist only where Target::HasByteDots, and with kI8mm.
  Tiles byte_dots;
  Tiles byte_matrices;
  // Rounds a padded row.
  void (*round)(const PackLayout& layout, const float* row, RoundedRun* runs);
};

}  // namespace dnnl_ops::blocks
