// Depthwise 3x3 convolution to 8 bits, wholly in registers. With so few taps, Depthwise spends more
// on storing pairs and sums than on products.
//
// A window slides along a line for a vector of words. Each new column makes two pairs: its upper
// two pixels, and its bottom pixel with the previous column's. Five products then finish one output
// and advance the next ones.
#pragma once

#include "base/integer.h"
#include "kernels/conv/int8/problem.h"
#include "kernels/matmul/int8/product.h"

namespace dnnl_ops::int8 {

// The packed weights of a vector of words take this many vectors.
constexpr int kSlidingWeightVectors = 10;

// One output line. There is at least a vector of words of channels, and the last vector ends with
// the last channel, overlapping the one before.
struct SlideArgs {
  const uint8_t* lines[3];
  int64_t src_stride;
  int64_t channels;
  ConvAxis x;
  int flip;
  int zero;
  const Unit* weights;
  const Sum* bias;
  const Epilogue* epilogue;
  uint8_t* dst;
  int64_t dst_stride;
};

struct SlidingKernels {
  template <Isa>
  static const SlidingKernels& For();

  // From a vector of words for each tap.
  void (*pack)(const int16_t* taps, Unit* packed);
  void (*slide)(const SlideArgs& args);
};

class Sliding {
 public:
  // The reason for declining, or null.
  static const char* Objection(const Problem& problem, Isa isa);

  Sliding(const Problem& problem, Isa isa);

  int64_t PackedBytes() const;
  // Subtracts the weights' zero points, so a pack made with any must not be kept.
  void Pack(const Operands& operands, void* packed) const;
  void Run(const Operands& operands, const void* packed) const;

 private:
  int64_t WeightUnits() const {
    return CeilDiv(problem_.shape.groups, 2 * lanes_) * kSlidingWeightVectors * lanes_;
  }

  Problem problem_;
  const SlidingKernels& kernels_;
  int64_t lanes_;
};

}  // namespace dnnl_ops::int8
