// What ONNX's operators of attention share with ONNX Runtime's.
#pragma once

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {

// From (batch, length, heads * size) to (batch, length, heads, size).
Value* CutIntoHeads(const Lowering& l, Value* x, const Size& heads);
// From the same to (batch, heads, length, size), which an array of four axes already is.
Value* HeadsFirst(const Lowering& l, Value* x, const char* count_attribute);
// The other way.
Value* JoinHeads(const Lowering& l, Value* x);

// By the attributes `interleaved` and `rotary_embedding_dim`.
RotaryEmbeddingParam RotationOf(const Lowering& l);
// Turns `x`, of either shape, by angles whose cosines and sines are (batch or 1, length, pairs).
// With `positions`, they are rows of tables instead. It reads `heads` only for three axes.
Value* Rotated(const Lowering& l, const RotaryEmbeddingParam& param, Value* x, const Size& heads,
               Value* cos, Value* sin, Value* positions);

}  // namespace dnnl_ops::io::onnx
