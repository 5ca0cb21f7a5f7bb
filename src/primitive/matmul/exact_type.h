// Most checkpoints of language models are trained in 16 bits, and exported as float32. A pack of
// such weights in their old type gives the same results, and is read in half the time.
#pragma once

#include "primitive/matmul/matmul.h"

namespace dnnl_ops {

// For a float32 b: bfloat16 or float16 if that holds every element exactly, and otherwise float32.
int NarrowestExactType(const MatmulDesc& desc, const float* b);

}  // namespace dnnl_ops
