// Look-ups in a table of a few bits, and the packing of such codes. The table's arrays are those of
// block_quantization.h, so one set serves the embeddings and an output layer that is tied to them.
#pragma once

#include "dnnl_ops/ops/block_quantization.h"
#include "dnnl_ops/ops/indexing.h"

namespace dnnl_ops {

struct DNNL_OPS_API BlockQuantizedEmbeddingParam : BlockQuantizeParam {
  dim_t input_dim = 0;
  dim_t output_dim = 0;
  int mode = index_enum::kRaise;
};

/// BlockQuantizedEmbedding: indices, weight, scale, [uint8 zero_point] -> y (..., output_dim).
DNNL_OPS_API OperatorFunction DNNLBlockQuantizedEmbeddingForward;

struct DNNL_OPS_API PackBitsParam {
  int bits = 4;
};

/// pack_bits: int8 or uint8 codes (..., n) -> uint8 (..., ceil(n * bits / 8)).
DNNL_OPS_API OperatorFunction DNNLPackBitsForward;

struct DNNL_OPS_API UnpackBitsParam : PackBitsParam {
  /// The codes in a row. Empty takes all that its bytes hold.
  std::optional<dim_t> count;
  int out_type = kUint8;
};

/// unpack_bits: uint8 bytes -> int8 or uint8 codes.
DNNL_OPS_API OperatorFunction DNNLUnpackBitsForward;

}  // namespace dnnl_ops
