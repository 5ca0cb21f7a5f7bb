// Any correlation as a batch-reduce GEMM: rows are output pixels, and the taps are reduced over.
// A table tells the microkernel where each row's inputs lie, so nothing is copied, tiles cross the
// ends of rows and images, and a tap that meets only padding is skipped.
//
// It is an indirect convolution, on the loops of matmul/driver.h:
//
//   for each block of pixels, for each phase      the table, which is the source of A
//     for each group, chunk of input channels and panel
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/matmul/format.h"

namespace dnnl_ops::conv {

class Direct {
 public:
  // If `paired`, the input is bfloat16 with an even number of channels a group, which are
  // multiplied in pairs (matmul/widen.h). The weights are still given as float32, and must hold
  // bfloat16 values.
  Direct(Correlation correlation, bool paired, Target target);

  // The depth of each chunk is [tap][input channel].
  int64_t PackedFloats() const { return format_.PackedFloats(); }
  int64_t chunk_depth() const { return chunk_depth_; }
  bool paired() const { return paired_; }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed. Unless `rounded` is null, each block of the output is also delivered there,
  // by the core that has it in its cache.
  void Run(const CorrelationArgs& args, const brgemm::Destination* rounded = nullptr) const;

  // For callers that need only some outputs, and divide the work themselves. They give blocks of
  // about MostBlockPixels(), and `units` that count the panels of one group after another.
  void RunPixels(const CorrelationArgs& args, const Phase& phase, PixelRuns runs, Range units,
                 PixelRuns whole_bands = {}, const brgemm::Destination* rounded = nullptr) const;
  int64_t MostBlockPixels() const;
  int64_t panels_per_group() const { return format_.panels().count(); }

  size_t bytes() const { return correlation_.bytes(); }

 private:
  struct Table;
  struct Windows;

  Table MakeTable(const Phase& phase, PixelRuns runs, int64_t tile_rows, int64_t panel_width,
                  int64_t zeros_offset, Scratch& room) const;
  // One more row keeps the taps from sharing cache sets while they are packed.
  int64_t RowsPerTap() const { return chunk_depth_ | 1; }

  // Its input channels count pairs, if they are paired.
  Correlation correlation_;
  bool paired_;
  const brgemm::PackKernels& pack_;
  int64_t chunk_depth_;
  brgemm::Format format_;
};

}  // namespace dnnl_ops::conv
