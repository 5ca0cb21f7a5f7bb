// The operators that passes look for or add. Each is looked up once, and from then on a pass
// compares addresses.
#pragma once

#include <memory>

#include "base/lasting.h"
#include "operator/lookup.h"

namespace dnnl_ops::graph {

struct KnownOperators {
  const Op* activation = &FindOperator("Activation");
  const Op* add_n = &FindOperator("add_n");
  const Op* arange = &FindOperator("_arange");
  const Op* attention = &FindOperator("Attention");
  const Op* batch_dot = &FindOperator("batch_dot");
  const Op* batch_norm = &FindOperator("BatchNorm");
  const Op* bitwise_xor = &FindOperator("_npi_bitwise_xor");
  const Op* block_quantized_embedding = &FindOperator("BlockQuantizedEmbedding");
  const Op* broadcast_add = &FindOperator("broadcast_add");
  const Op* broadcast_div = &FindOperator("broadcast_div");
  const Op* broadcast_maximum = &FindOperator("broadcast_maximum");
  const Op* broadcast_minimum = &FindOperator("broadcast_minimum");
  const Op* broadcast_mul = &FindOperator("broadcast_mul");
  const Op* broadcast_power = &FindOperator("broadcast_power");
  const Op* broadcast_sub = &FindOperator("broadcast_sub");
  const Op* broadcast_to = &FindOperator("broadcast_to");
  const Op* cast = &FindOperator("Cast");
  const Op* clip = &FindOperator("clip");
  const Op* concat = &FindOperator("Concat");
  const Op* copy = &FindOperator("_copy");
  const Op* dequantize_linear = &FindOperator("DequantizeLinear");
  const Op* div_scalar = &FindOperator("_div_scalar");
  const Op* dropout = &FindOperator("Dropout");
  const Op* dynamic_quantize_linear = &FindOperator("DynamicQuantizeLinear");
  const Op* elemwise_add = &FindOperator("elemwise_add");
  const Op* embedding = &FindOperator("Embedding");
  const Op* equal = &FindOperator("_npi_equal");
  const Op* erf = &FindOperator("erf");
  const Op* exp = &FindOperator("exp");
  const Op* fully_connected = &FindOperator("FullyConnected");
  const Op* fused_attention = &FindOperator("FusedAttention");
  const Op* fused_inverted_residual = &FindOperator("FusedInvertedResidual");
  const Op* gated_mlp = &FindOperator("GatedMLP");
  const Op* gelu = &FindOperator("gelu");
  const Op* gen_index = &FindOperator("gen_index");
  const Op* greater = &FindOperator("_npi_greater");
  const Op* greater_equal = &FindOperator("_npi_greater_equal");
  const Op* group_query_attention = &FindOperator("GroupQueryAttention");
  const Op* hard_sigmoid = &FindOperator("hard_sigmoid");
  const Op* hard_swish = &FindOperator("hard_swish");
  const Op* instance_norm = &FindOperator("InstanceNorm");
  const Op* index_put = &FindOperator("index_put");
  const Op* isnan = &FindOperator("isnan");
  const Op* layer_norm = &FindOperator("LayerNorm");
  const Op* leaky_relu = &FindOperator("LeakyReLU");
  const Op* less = &FindOperator("_npi_less");
  const Op* less_equal = &FindOperator("_npi_less_equal");
  const Op* log = &FindOperator("log");
  const Op* logical_and = &FindOperator("_npi_logical_and");
  const Op* logical_or = &FindOperator("_npi_logical_or");
  const Op* matmul = &FindOperator("matmul");
  const Op* max = &FindOperator("max");
  const Op* mean = &FindOperator("mean");
  const Op* min = &FindOperator("min");
  const Op* minus_scalar = &FindOperator("_minus_scalar");
  const Op* mul_scalar = &FindOperator("_mul_scalar");
  const Op* negative = &FindOperator("negative");
  const Op* numpy_where = &FindOperator("_npi_where");
  const Op* pack_bits = &FindOperator("pack_bits");
  const Op* plus_scalar = &FindOperator("_plus_scalar");
  const Op* pooling = &FindOperator("Pooling");
  const Op* power_scalar = &FindOperator("_power_scalar");
  const Op* quantize_linear = &FindOperator("QuantizeLinear");
  const Op* quantized_add = &FindOperator("QuantizedAdd");
  const Op* quantized_convolution = &FindOperator("QuantizedConvolution");
  const Op* quantized_fully_connected = &FindOperator("QuantizedFullyConnected");
  const Op* quantized_pooling = &FindOperator("QuantizedPooling");
  const Op* rdiv_scalar = &FindOperator("_rdiv_scalar");
  const Op* reciprocal = &FindOperator("reciprocal");
  const Op* relu = &FindOperator("relu");
  const Op* requantize_linear = &FindOperator("RequantizeLinear");
  const Op* reshape = &FindOperator("Reshape");
  const Op* rminus_scalar = &FindOperator("_rminus_scalar");
  const Op* rms_norm = &FindOperator("RMSNorm");
  const Op* rotary_embedding = &FindOperator("RotaryEmbedding");
  const Op* rsqrt = &FindOperator("rsqrt");
  const Op* shape_array = &FindOperator("shape_array");
  const Op* sigmoid = &FindOperator("sigmoid");
  const Op* silu = &FindOperator("silu");
  const Op* sin = &FindOperator("sin");
  const Op* slice = &FindOperator("slice");
  const Op* slice_axis = &FindOperator("slice_axis");
  const Op* softmax = &FindOperator("softmax");
  const Op* split = &FindOperator("_split_v2");
  const Op* sqrt = &FindOperator("sqrt");
  const Op* square = &FindOperator("square");
  const Op* sum = &FindOperator("sum");
  const Op* take = &FindOperator("take");
  const Op* tanh = &FindOperator("tanh");
  const Op* transpose = &FindOperator("transpose");
  const Op* true_divide = &FindOperator("_npi_true_divide");
  const Op* true_divide_scalar = &FindOperator("_npi_true_divide_scalar");
  const Op* unpack_bits = &FindOperator("unpack_bits");
  const Op* where = &FindOperator("where");
};

inline const KnownOperators& Ops() {
  return Lasting([] { return std::make_unique<KnownOperators>(); });
}

}  // namespace dnnl_ops::graph
