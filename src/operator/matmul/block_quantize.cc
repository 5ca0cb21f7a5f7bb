// Rounds a layer's weights to codes in blocks. It runs once for a model, so it has no vector
// kernel.
#include <algorithm>
#include <cmath>

#include "operator/matmul/block_quantized.h"
#include "operator/prelude.h"
#include "primitive/movement/reorder.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

enum Output { kCodes, kScale, kZeroPoint };

std::any Parse(Fields& fields) {
  BlockQuantizeParam param;
  DeclareBlocks(fields, param);
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BlockQuantizeParam>(attrs);
  CheckBlocks(param);
  return {{"data", 1}, {"codes scale zero_point", param.with_zero_point ? 3 : 2}};
}

void Shapes(Node& node) {
  const auto& param = node.param<BlockQuantizeParam>();
  const TShape& shape = node.Shape(0);
  Require(shape.ndim() == 2, "data must be (outputs, features), but has shape ", shape);
  const BlockSizes sizes(param, shape[1]);
  node.OutputShapeIs(kCodes, {shape[0], sizes.blocks, sizes.block_bytes});
  node.OutputShapeIs(kScale, {shape[0], sizes.blocks});
  if (param.with_zero_point) node.OutputShapeIs(kZeroPoint, {shape[0], sizes.zero_point_bytes});
}

void Types(Node& node) {
  const int dtype = node.FloatType(0);
  Require(dtype != kFloat64, "data must be float32, float16 or bfloat16, not float64");
  node.OutputTypeIs(kCodes, kUint8);
  node.OutputTypeIs(kScale, dtype);
  if (node.output_count() > kZeroPoint) node.OutputTypeIs(kZeroPoint, kUint8);
}

// Codes are chosen for the scale as it will be stored.
float AsStored(float scale, int dtype) {
  if (dtype == kFloat32) return scale;
  uint16_t narrow = 0;
  RunCast(kFloat32, &scale, dtype, &narrow, 1);
  RunCast(dtype, &narrow, kFloat32, &scale, 1);
  return scale;
}

void SetCode(uint8_t* codes, int64_t index, int bits, double code) {
  codes[index * bits / 8] |= static_cast<int>(code) << index * bits % 8;
}

struct Grid {
  float scale;
  double zero_point;
};

Grid QuantizeBlock(const BlockQuantizeParam& param, int dtype, const float* values, int64_t count,
                   uint8_t* codes) {
  const auto [least, most] = std::minmax_element(values, values + count);
  const double low = std::min(*least, 0.0f), high = std::max(*most, 0.0f);
  const double middle = 1 << (param.bits - 1), last = 2 * middle - 1;
  // Without a zero point there is one more code below 0 than above, so the extreme goes there.
  const double exact =
      param.with_zero_point ? (high - low) / last : (high > -low ? high : low) / -middle;
  const float scale = AsStored(static_cast<float>(exact), dtype);
  const auto code_of = [&](double value, double zero_point) {
    return std::clamp((scale == 0 ? 0 : std::nearbyint(value / scale)) + zero_point, 0.0, last);
  };
  const double zero_point = param.with_zero_point ? code_of(-low, 0) : middle;
  for (int64_t i = 0; i < count; ++i) SetCode(codes, i, param.bits, code_of(values[i], zero_point));
  return {scale, zero_point};
}

void Forward(Call& call) {
  const auto& param = call.param<BlockQuantizeParam>();
  const int dtype = call.dtype();
  const int64_t rows = call.Shape(0)[0], features = call.Shape(0)[1];
  const BlockSizes sizes(param, features);
  const auto* data = static_cast<const float*>(call.ReadAs(0, Form::Plain(), kFloat32));
  const float* bad =
      std::find_if(data, data + call.Size(0), [](float x) { return !std::isfinite(x); });
  if (const int64_t at = bad - data; at < call.Size(0)) {
    call.Refuse(StrCat("data must be finite, but holds ", *bad, " in row ", at / features,
                       " and column ", at % features));
  }

  const int64_t row_bytes = sizes.blocks * sizes.block_bytes;
  auto* weight = static_cast<uint8_t*>(call.Write(kCodes, Form::Plain()));
  auto* scales = static_cast<float*>(call.WriteAs(kScale, Form::Plain(), kFloat32));
  auto* zero_points = static_cast<uint8_t*>(call.Write(kZeroPoint, Form::Plain()));
  ParallelForEach(rows, 10 * call.Size(0), [&](int64_t row) {
    Scratch scratch;
    uint8_t* codes = weight ? weight + row * row_bytes : scratch.Take<uint8_t>(row_bytes);
    uint8_t* points = zero_points ? zero_points + row * sizes.zero_point_bytes
                                  : scratch.Take<uint8_t>(sizes.zero_point_bytes);
    std::fill_n(codes, row_bytes, 0);
    std::fill_n(points, sizes.zero_point_bytes, 0);
    for (int64_t block = 0; block < sizes.blocks; ++block) {
      const int64_t first = block * param.block_size;
      const Grid grid =
          QuantizeBlock(param, dtype, data + row * features + first,
                        Min(param.block_size, features - first), codes + block * sizes.block_bytes);
      if (scales) scales[row * sizes.blocks + block] = grid.scale;
      SetCode(points, block, param.bits, grid.zero_point);
    }
  });
}

}  // namespace

void DeclareBlocks(Fields& fields, BlockQuantizeParam& param) {
  fields.Optional("bits", param.bits, "The bits of a code: 2, 4 or 8.");
  fields.Optional("block_size", param.block_size,
                  "How many features share a scale. The last block may be short.");
  fields.Optional("with_zero_point", param.with_zero_point,
                  "Gives each block a zero point. Otherwise they are all 2^(bits - 1).");
}

void CheckBlocks(const BlockQuantizeParam& param) {
  Require(param.bits == 2 || param.bits == 4 || param.bits == 8, "bits must be 2, 4 or 8, not ",
          param.bits);
  Require(param.block_size >= 1, "block_size must be at least 1, not ", param.block_size);
}

BlockSizes::BlockSizes(const BlockQuantizeParam& param, dim_t features)
    : blocks(features / param.block_size + (features % param.block_size != 0 ? 1 : 0)),
      block_bytes(CeilDiv(param.block_size, 8 / param.bits)),
      zero_point_bytes(blocks == 0 ? 0 : (blocks - 1) / (8 / param.bits) + 1) {}

constexpr Op kBlockQuantizeOp = {
    "BlockQuantize",
    "",
    "Rounds finite weights (outputs, features) for BlockQuantizedFullyConnected. codes is uint8 "
    "(outputs, blocks, bytes of a block), with a byte's first code in its low bits. scale is "
    "(outputs, blocks), and zero_point is uint8 (outputs, bytes), packed like the codes. With zero "
    "points a block's codes span its values and 0. Without, code 0 stands for the value of the "
    "largest magnitude, so a scale may be negative.",
    traits::kPlain,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Forward};

DNNL_OPS_DEFINE_FUNCTION(DNNLBlockQuantizeForward, kBlockQuantizeOp)

}  // namespace dnnl_ops
