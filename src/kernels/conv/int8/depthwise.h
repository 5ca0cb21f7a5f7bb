// 8-bit convolutions whose groups have 1, 2, 4 or 8 channels on both sides.
//
// Lanes are output channels, and a lane multiplies a pair at once: two neighbouring taps, or two of
// its group's channels. So each source line is first widened into pairs, a block of channels and a
// strip of pixels at a time, and kept in a ring for the output lines that need it.
#pragma once

#include "base/integer.h"
#include "kernels/conv/int8/problem.h"
#include "kernels/matmul/int8/product.h"
#include "runtime/target.h"

namespace dnnl_ops::int8 {

// A block has four vectors of channels, and that is the stride of pairs, weights and sums.
constexpr int kBlockVectors = 4;

// Makes pairs of uint8 for the pixels at first + i * step. Those outside the line are the zero
// point. With one channel a group, a pair is the pixel and the one `distance` further on. With
// more, each two of them make a part of the output, `part_stride` after the last.
struct PairArgs {
  const uint8_t* line;
  int64_t pixel_stride;
  int64_t width;
  int64_t first;
  int64_t step;
  int64_t distance;
  int64_t count;
  int64_t channels;
  int64_t group_channels;
  int64_t part_stride;
  // Of the source, which is read in whole vectors as far as this allows.
  const uint8_t* end;
  int flip;
  int zero;
  Unit* pairs;
};

struct StripArgs {
  // For each pair of weights, the pairs of the first output.
  const Unit* const* taps;
  int64_t tap_count;
  const Unit* weights;
  const Sum* bias;
  int64_t channels;
  int64_t pixels;
  Sum* sums;
};

struct DepthwiseKernels {
  template <Isa>
  static const DepthwiseKernels& For();

  void (*make_pairs)(const PairArgs& args);
  void (*multiply)(const StripArgs& args);
};

class Depthwise {
 public:
  // The reason for declining, or null.
  static const char* Objection(const Problem& problem);

  Depthwise(const Problem& problem, Target target);

  int64_t PackedBytes() const;
  // Subtracts the weights' zero points, so a pack made with any must not be kept.
  void Pack(const Operands& operands, void* packed) const;
  void Run(const Operands& operands, const void* packed) const;

 private:
  class Worker;

  int64_t WeightUnits() const { return blocks_ * lines_ * line_pairs_ * block_; }

  Problem problem_;
  const DepthwiseKernels& kernels_;
  const ProductKernels& product_;
  const EpilogueKernels& epilogue_;
  int64_t block_;
  int64_t blocks_;
  // The source lines under a window, and the pairs of weights on each.
  int64_t lines_;
  int64_t line_pairs_;
  int64_t parts_;
  // From one pair of a part to the next, in source pixels.
  int64_t pair_distance_;
  int64_t strip_;
  int64_t band_;
  // How far apart the pairs for successive taps start. Taps share them where they can.
  int64_t tap_step_;
  bool shares_pairs_;
};

}  // namespace dnnl_ops::int8
