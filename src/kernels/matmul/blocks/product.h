// Products with weights in blocks, on the loops of driver.h.
//
// - A is rows that all workers share: in place, padded like the weights, or rounded to int8.
// - B is the pack of layout.h. Few rows decode it in registers, and many a panel at a time.
// - C is float sums that start from the bias, and leave with a gate, a sum or an activation.
//
// Every sum runs through the whole depth in order, so a row's result depends on nothing else.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/matmul/blocks/layout.h"
#include "runtime/target.h"

namespace dnnl_ops::blocks {

struct Layer {
  const void* pack;
  int64_t columns;
  // May be null.
  const float* bias;
};

// Layers on the same dense data, with their outputs side by side.
struct Product {
  Encoding encoding;
  // What the 16 codes stand for, or null.
  const float* code_values;
  // Not with code_values or real zero points.
  bool rounds_data;
  const Layer* layers;
  int layer_count;
  // There are two layers, and the output is activation(first) * second.
  bool gated;
  int64_t rows;
  const float* data;
  // It may be exactly the data.
  float* output;
  Epilogue epilogue;
};

void Multiply(const Product& product, Target target);

}  // namespace dnnl_ops::blocks
