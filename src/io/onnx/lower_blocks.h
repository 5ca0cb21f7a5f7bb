// What other lowerings need of lower_blocks.cc.
#pragma once

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {

// For a DequantizeLinear of a constant matrix of integers in blocks: its result, in a form that a
// product or a look-up can take without dequantizing it. Null for any other node.
Value* DequantizedMatrix(const Lowering& l, int output_type);

}  // namespace dnnl_ops::io::onnx
