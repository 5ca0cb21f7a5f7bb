// An 8-bit convolution, as all its kernels take it. A matrix product is one with a single tap.
//
//   sum = bias + the sum of (source - its zero point) * (weight - its zero point)
//
// Padding counts as the source's zero point. The sum is exact modulo 2^32.
#pragma once

#include <cstdint>

#include "kernels/conv/shape.h"
#include "kernels/matmul/int8/chains.h"
#include "kernels/quantization/epilogue.h"
#include "runtime/scratch.h"

namespace dnnl_ops::int8 {

// Activations are channels-last. A filter is a row: its taps, each with its channels.
struct Problem {
  ConvShape shape;
  // In elements, from pixel to pixel or from filter to filter.
  int64_t src_stride;
  int64_t weight_stride;
  int64_t dst_stride;
  int64_t dst_dtype;  // Wide, so that the struct has no padding.
  int32_t src_dtype;
  int32_t weight_dtype;
  // Whether Operands::weight_zeros is given.
  int32_t has_weight_zeros;
  int32_t keeps_packs;
  // Whether Epilogue::sum is given.
  int32_t has_sum = 0;
  // RunInt8Convolution sets it from the weights.
  Chains chains = {};

  int64_t Depth() const { return shape.Taps() * shape.SrcPerGroup(); }
  // Whether there is just one plane, with something in it.
  bool IsPlanar() const {
    const ConvAxis& z = shape.axes[0];
    return z.src == 1 && z.taps == 1 && z.dst == 1 && z.pad == 0 && shape.SrcPixels() > 0;
  }
  int64_t SrcBytes() const {
    const int64_t pixels = shape.batch * shape.SrcPixels();
    return pixels == 0 ? 0 : (pixels - 1) * src_stride + shape.src_channels;
  }
};

// Arrays with an entry for each output channel have kColumnSlack more.
struct Operands {
  const uint8_t* src;
  // Once the source is flipped to uint8.
  int32_t src_zero;
  const uint8_t* weights;
  // Once the weights are flipped to int8. Null stands for zeros.
  const int32_t* weight_zeros;
  const Sum* bias;
  Epilogue epilogue;
  void* dst;
};

// For a kernel whose source values still include `zero`: the bias, less what that adds to each sum.
// `filter_sums` are those of the weights as int8.
const Sum* BiasWithoutZero(Scratch& scratch, const Problem& problem, const Operands& operands,
                           int32_t zero, const Sum* filter_sums);

}  // namespace dnnl_ops::int8
