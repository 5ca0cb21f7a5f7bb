// Embedding for a table in blocks. Only the rows that are looked up are read and dequantized.
#include "dnnl_ops/ops/block_embedding.h"

#include "operator/indexing/indices.h"
#include "operator/indexing/shapes.h"
#include "operator/matmul/block_quantized.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "primitive/movement/reorder.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

using Param = BlockQuantizedEmbeddingParam;

enum Input { kIndices, kWeight, kScale, kZeroPoint };

std::any Parse(Fields& fields) {
  Param param;
  fields.Required("input_dim", param.input_dim, "The table's number of rows.");
  fields.Required("output_dim", param.output_dim, "The length of a row.");
  DeclareBlocks(fields, param);
  DeclareIndexMode(fields, param.mode);
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  CheckBlocks(param);
  CheckIndexMode(param.mode);
  Require(param.input_dim >= 1 && param.output_dim >= 1,
          "input_dim and output_dim must be positive, not ", param.input_dim, " and ",
          param.output_dim);
  return {{"data weight:w weight_scale:w weight_zero_point:w", param.with_zero_point ? 4 : 3},
          {"output", 1}};
}

void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  const BlockSizes sizes(param, param.output_dim);
  node.InputShapeIs(kWeight, {param.input_dim, sizes.blocks, sizes.block_bytes});
  node.InputShapeIs(kScale, {param.input_dim, sizes.blocks});
  if (param.with_zero_point)
    node.InputShapeIs(kZeroPoint, {param.input_dim, sizes.zero_point_bytes});
  const TShape& indices = node.Shape(kIndices);
  node.OutputShapeIs(0, WithAxis(indices, indices.ndim(), param.output_dim));
}

void Types(Node& node) {
  IndexType(node, kIndices);
  node.InputTypeIs(kWeight, kUint8);
  if (node.input_count() > kZeroPoint) node.InputTypeIs(kZeroPoint, kUint8);
  node.OutputTypeIs(0, quantization::TypeAmong(node, kScale, quantization::kRealTypes, kFloat32));
}

int CodeAt(const uint8_t* codes, uint64_t index, unsigned bits) {
  return codes[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
}

void Forward(Call& call) {
  const auto& param = call.param<Param>();
  const BlockSizes sizes(param, param.output_dim);
  const int64_t count = call.Size(kIndices);
  int64_t* rows = ReadIndices(call, kIndices);
  ResolveIndices(call, param.mode, param.input_dim, rows, count);

  const auto bytes = [&](int input) {
    return static_cast<const uint8_t*>(call.Read(input, Form::Plain()));
  };
  const uint8_t* weight = bytes(kWeight);
  const uint8_t* scales = bytes(kScale);
  const uint8_t* zero_points = param.with_zero_point ? bytes(kZeroPoint) : nullptr;
  const int scale_type = call.Type(kScale);
  auto* output = static_cast<float*>(call.WriteAs(0, Form::Plain(), kFloat32));
  ParallelForEach(count, 3 * count * param.output_dim, [&](int64_t at) {
    const int64_t first_block = rows[at] * sizes.blocks;
    Scratch scratch;
    auto* steps = scratch.Take<float>(sizes.blocks);
    RunCast(scale_type, scales + first_block * TypeSize(scale_type), kFloat32, steps, sizes.blocks);
    for (int64_t block = 0; block < sizes.blocks; ++block) {
      const uint8_t* codes = weight + (first_block + block) * sizes.block_bytes;
      const int zero =
          zero_points != nullptr
              ? CodeAt(zero_points + rows[at] * sizes.zero_point_bytes, block, param.bits)
              : 1 << (param.bits - 1);
      const int64_t first = block * param.block_size;
      float* values = output + at * param.output_dim + first;
      for (int64_t i = 0; i < Min(param.block_size, param.output_dim - first); ++i)
        values[i] = static_cast<float>(CodeAt(codes, i, param.bits) - zero) * steps[block];
    }
  });
  call.NoteLookedUp(kWeight, call.input_count() - kWeight);
}

constexpr Op kOp = {
    "BlockQuantizedEmbedding",
    "",
    "output[i..., k] = (code - zero_point) * scale, for element k of row data[i...] of a table "
    "that lies as BlockQuantize gives it. The output has the scale's type: float32, float16 or "
    "bfloat16. The indices' types are as for take.",
    traits::kPlain,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Forward};

}  // namespace

OpList BlockEmbeddingOperators() { return {&kOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLBlockQuantizedEmbeddingForward, kOp)

}  // namespace dnnl_ops
