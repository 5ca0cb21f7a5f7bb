// The passes that rewrite a program, a file each. Those that work on a plan are in
// graph/plan/plan.h.
#pragma once

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Runs all of them, in their order.
void Optimize(Program& program);

// Drops copies and Dropout, joins reshapes and transposes, drops a scatter that covers all of its
// array, scales an array before it is broadcast, and makes a product with constant weights a layer.
void Simplify(Program& program);
// A product or a lookup on a dequantized constant, with float data, reads the integers in blocks.
void KeepWeightsQuantized(Program& program);
void RespellArithmetic(Program& program);
// GELU in both forms, SiLU, hard swish and Snake.
void FuseActivations(Program& program);
// Layer and RMS norm over one axis, with their scale and shift. One over the length with a scale
// and a shift for each channel (AdaIN) becomes InstanceNorm.
void FuseNorms(Program& program);
// Scaled products, up to two masks, softmax and a guard against NaN become a FusedAttention, which
// gives NaN exactly where the nodes would. A mask is added to the scores, or is a `where` that
// chooses between them and a constant of -1e30 or less; a score that it hides does not count.
//
// A causal mask is found from ranges of positions, or as a triangle among the constants. What is
// combined with it, such as padding, stays an array of its own small shape. Only a mask whose
// hidden entries differ from each other, as under T5's position bias, is built whole.
//
// Hidden keys are skipped only in heads whose arrays have been checked to be finite. With one query
// or up to four rows that check would cost as much as the work, so every key is read.
void FuseAttention(Program& program);
// Finds x*cos + concat(-x2, x1)*sin.
void FuseRotaryEmbeddings(Program& program);
// Attention reads repeated key and value heads without the copy.
void ShareKeyHeads(Program& program);
// Also constant factors and biases for each channel. Not for factors past 2^±40, or that would take
// the weights out of their type's range.
void FoldBatchNorms(Program& program);
// Layers on dequantized or dynamically quantized data run in 8 bits, and take in their bias, sum,
// activation and quantization, unless a constant scale is past 2^±40.
void FuseQuantized(Program& program);
// Additions, pooling and Concat stay in 8 bits.
void KeepBytes(Program& program);
// Finds three FullyConnected around a gate.
void FuseGatedMlps(Program& program);
// Moves a residual sum and an activation into the layer.
void FuseEpilogues(Program& program);
// Pointwise, depthwise and pointwise convolutions run a few rows at a time, where the arrays
// between them exceed twice the L2 cache.
void FuseInvertedResiduals(Program& program);
// FullyConnected layers with constant weights on the same data, such as Q, K and V, become one
// product, and each result a view of its columns. A layer stays apart in training, in float64, if
// it has taken an epilogue, or if its result would have to be copied. The step multiplies layer by
// layer where the weights together exceed 32 MiB.
void JoinSiblingProducts(Program& program);
void FoldConstants(Program& program);

}  // namespace dnnl_ops::graph
