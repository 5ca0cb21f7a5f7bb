// What turns the 32-bit sums of an 8-bit product into its output.
#pragma once

#include <cstdint>

#include "dnnl_ops/types.h"
#include "runtime/target.h"

namespace dnnl_ops::int8 {

// A 32-bit sum. It is unsigned so that it may wrap on its way to a result that fits.
using Sum = uint32_t;

// Arrays with an entry for each column can be read this far past their end.
constexpr int64_t kColumnSlack = 64;

// Kernels see all bytes as uint8. Flipping this bit of an int8 adds 128 to it.
constexpr int kByteSign = 0x80;
[[gnu::always_inline]] constexpr int FlipOf(int dtype) { return dtype == kInt8 ? kByteSign : 0; }

//   int32:        alpha * sum + beta * output
//   float32:      sum * scale + bias
//   int8, uint8:  the same, rounded, plus `zero`, saturated
struct Epilogue {
  int dtype = kInt32;
  bool relu = false;
  int32_t alpha = 1;
  int32_t beta = 0;
  // For each column. Biases may be null. For an 8-bit output all are finite, and without
  // biases the scales are below 1 in magnitude, so that no result outgrows an int32.
  const float* scales = nullptr;
  const float* biases = nullptr;
  int32_t zero = 0;
  // For an 8-bit output: the rounded result is subtracted from `zero`, after the relu.
  bool negates = false;

  // Kernels add the first to a result, saturate it to uint8, and flip the bits of the second.
  // Flipping all eight takes a byte from 255.
  [[gnu::always_inline]] int32_t ByteZero() const {
    return (zero + FlipOf(dtype)) ^ (negates ? 0xff : 0);
  }
  [[gnu::always_inline]] int32_t ByteFlip() const { return FlipOf(dtype) ^ (negates ? 0xff : 0); }
};

// Rows of sums can be read up to a multiple of four vectors.
struct SumBlock {
  const Sum* sums;
  int64_t stride;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

struct EpilogueKernels {
  template <Isa>
  static const EpilogueKernels& For();

  // Row i of the block goes to row first_row + i of `dst`.
  void (*finish)(const Epilogue& epilogue, const SumBlock& block, void* dst, int64_t first_row,
                 int64_t dst_stride);
};

}  // namespace dnnl_ops::int8
