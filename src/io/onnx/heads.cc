#include "io/onnx/heads.h"

namespace dnnl_ops::io::onnx {

Value* CutIntoHeads(const Lowering& l, Value* x, const Size& heads) {
  Require(x->rank() == 3 && heads >= 1 && x->shape[2] % heads == 0, "its input ", x->shape,
          " cannot be cut into ", heads, " heads");
  return l.program.Reshape(x, {x->shape[0], x->shape[1], heads, x->shape[2] / heads});
}

Value* HeadsFirst(const Lowering& l, Value* x, const char* count_attribute) {
  Require(x->rank() == 3 || x->rank() == 4, "its input ", x->shape,
          " must have three or four axes");
  if (x->rank() == 4) return x;
  return l.program.Transpose(CutIntoHeads(l, x, l.Int(count_attribute)), {0, 2, 1, 3});
}

Value* JoinHeads(const Lowering& l, Value* x) {
  return l.program.Reshape(l.program.Transpose(x, {0, 2, 1, 3}),
                           {x->shape[0], x->shape[2], x->shape[1] * x->shape[3]});
}

RotaryEmbeddingParam RotationOf(const Lowering& l) {
  return {l.Int("rotary_embedding_dim", 0), l.Flag("interleaved")};
}

Value* Rotated(const Lowering& l, const RotaryEmbeddingParam& param, Value* x, const Size& heads,
               Value* cos, Value* sin, Value* positions) {
  const bool has_heads = x->rank() == 4;
  Value* data = has_heads ? x : CutIntoHeads(l, x, heads);
  const Size turning = param.rotary_size != 0 ? Size(param.rotary_size) : data->shape[3];
  const auto for_all_heads = [&](Value* table) {
    Value* rows = positions != nullptr
                      ? l.Add("take", {table, positions}, TakeParam{0, index_enum::kRaise})
                      : table;
    Require(rows->rank() == 3 && rows->shape[2] * 2 == turning, "its cache ", table->shape,
            " must give each token of each sample an entry for every two of the ", turning,
            " elements that turn");
    SizeList shape = rows->shape;
    shape.insert(shape.begin() + (has_heads ? 1 : 2), 1);
    return l.program.Reshape(rows, shape);
  };
  return l.program.Reshape(
      l.Add("RotaryEmbedding", {data, for_all_heads(cos), for_all_heads(sin)}, param), x->shape);
}

}  // namespace dnnl_ops::io::onnx
