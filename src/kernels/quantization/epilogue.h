// What turns the 32-bit sums of an 8-bit product into its output, and the other sums of bytes that
// end likewise.
#pragma once

#include <cstdint>

#include "dnnl_ops/types.h"
#include "runtime/target.h"

namespace dnnl_ops {
struct Activation;
}

namespace dnnl_ops::int8 {

// A 32-bit sum. It is unsigned so that it may wrap on its way to a result that fits.
using Sum = uint32_t;

// Arrays with an entry for each column can be read this far past their end.
constexpr int64_t kColumnSlack = 64;

// Kernels see all bytes as uint8. Flipping this bit of an int8 adds 128 to it.
constexpr int kByteSign = 0x80;
[[gnu::always_inline]] constexpr int FlipOf(int dtype) { return dtype == kInt8 ? kByteSign : 0; }

// How a rounded result becomes a byte. Kernels add `zero` to it, saturate it to uint8, and flip
// the bits of `flip`.
struct ByteForm {
  // If `negates`, the result is subtracted from the zero point, after the relu. Flipping all eight
  // bits takes a byte from 255.
  static ByteForm Of(int dtype, int32_t zero_point, bool negates, bool relu) {
    const int all = negates ? 0xff : 0;
    return {(zero_point + FlipOf(dtype)) ^ all, FlipOf(dtype) ^ all, relu};
  }

  int32_t zero = 0;
  int32_t flip = 0;
  bool relu = false;
};

// A byte stands for ((byte ^ flip) - zero) * scale.
struct ByteTerm {
  int32_t flip;
  int32_t zero;
  float scale;
};

// The sum of two terms, as a byte. 255 times each scale is finite.
struct ByteAddition {
  ByteTerm terms[2];
  ByteForm output;
};

// 255 times as many fit an int32.
constexpr int64_t kMostWindowTaps = int64_t{1} << 23;

// Pixels whose channels are adjacent. Their sum is exact, and is scaled once.
struct ByteWindow {
  const uint8_t* first;
  // Along each of three axes: the taps, and the bytes from one to the next.
  int64_t counts[3];
  int64_t steps[3];
  int64_t channels;
  ByteTerm term;
};

//   int32:        alpha * sum + beta * output
//   float32:      activation(sum * scale + bias + the other array)
//   int8, uint8:  sum * scale + bias as a byte, and then its addition to the other array
struct Epilogue {
  int dtype = kInt32;
  // For int32 and float32, as the last step.
  bool relu = false;
  int32_t alpha = 1;
  int32_t beta = 0;
  // For each column. Biases may be null. For an 8-bit output all are finite, and without
  // biases the scales are below 1 in magnitude, so that no result outgrows an int32.
  const float* scales = nullptr;
  const float* biases = nullptr;
  ByteForm bytes = {};
  // The other array, if any, of the output's type and layout. It is exactly the output, or does not
  // overlap it.
  const void* sum = nullptr;
  ByteAddition addition = {};
  const Activation* activation = nullptr;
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
  static constexpr const char* kName = "int8-sums";
  template <Isa>
  static const EpilogueKernels& For();

  // Row i of the block goes to row first_row + i of `dst`.
  void (*finish)(const Epilogue& epilogue, const SumBlock& block, void* dst, int64_t first_row,
                 int64_t dst_stride);
  // `dst` may be either operand.
  void (*add)(const ByteAddition& addition, const uint8_t* lhs, const uint8_t* rhs, uint8_t* dst,
              int64_t count);
  // To float32 if `form` is null.
  void (*sum_window)(const ByteWindow& window, const ByteForm* form, void* dst);
};

}  // namespace dnnl_ops::int8
