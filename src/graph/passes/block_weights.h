// A matrix of a few bits in the form that the operators on blocks take. Lowerings and passes build
// it from constants, so its arrays are computed once, and one matrix at a time.
#pragma once

#include "dnnl_ops/ops/block_embedding.h"
#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Along the last axis.
Value* PackBits(Program& program, Value* codes, int bits);
Value* UnpackBits(Program& program, Value* bytes, int bits, dim_t count, int dtype = kUint8);
// The same from codes (rows, features) to (rows, blocks, bytes of a block).
Value* PackBlocks(Program& program, Value* codes, const BlockQuantizeParam& form);

// Those from which the integers and the zero points, which may be null, were unpacked, or else 8.
int BitsOfIntegers(const Value* integers, const Value* zero_points);

struct BlockWeights {
  // From int8 or uint8 integers (rows, features), with scales, and zero points of the integers'
  // type, that broadcast to (rows, blocks). Null zero points are 0. `bits` must hold all of them.
  static BlockWeights FromIntegers(Program& program, Value* integers, Value* scale,
                                   Value* zero_point, dim_t block_size, int bits);

  // Those rows, dequantized.
  Value* Rows(Program& program, Value* indices, int mode) const;
  // data times the transposed matrix. The bias may be null, and `layer` has any other attributes.
  Value* Product(Program& program, Value* data, Value* bias,
                 BlockQuantizedFullyConnectedParam layer = {}) const;

  BlockQuantizeParam form;
  dim_t features;
  // The codes, the scales and any zero points.
  Values arrays;
};

}  // namespace dnnl_ops::graph
