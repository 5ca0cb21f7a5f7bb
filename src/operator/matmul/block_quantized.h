// What the operators on weights in blocks share.
#pragma once

#include "dnnl_ops/ops/block_quantization.h"
#include "operator/op.h"

namespace dnnl_ops {

void DeclareBlocks(Fields& fields, BlockQuantizeParam& param);
void CheckBlocks(const BlockQuantizeParam& param);

// The sizes along the rows of a layer's arrays.
struct BlockSizes {
  BlockSizes(const BlockQuantizeParam& param, dim_t features);

  dim_t blocks;
  dim_t block_bytes;
  dim_t zero_point_bytes;
};

extern const Op kBlockQuantizeOp;

// JoinedBlockQuantizedFullyConnected: data, then each layer's weight, scale, [zero_point], [bias]
// -> output. The layers differ only in their arrays, and num_hidden is not used. Only the
// graph's passes add it, so it is not in the registry.
struct JoinedBlockQuantizedParam : BlockQuantizedFullyConnectedParam {
  int num_weights = 0;
  // The output is activation(first layer) * second layer, and not the layers side by side.
  bool gated = false;
};
extern const Op kJoinedBlockQuantizedOp;

}  // namespace dnnl_ops
