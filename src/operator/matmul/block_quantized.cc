#include "operator/matmul/block_quantized.h"

#include <algorithm>
#include <functional>

#include "kernels/matmul/blocks/pack.h"
#include "kernels/matmul/blocks/product.h"
#include "operator/fusion.h"
#include "operator/prelude.h"
#include "primitive/matmul/block_product.h"
#include "runtime/per_thread.h"

namespace dnnl_ops {
namespace {

using Param = BlockQuantizedFullyConnectedParam;
using JoinedParam = JoinedBlockQuantizedParam;

constexpr int kData = 0;
constexpr size_t kCodeValues = 16;

// Where a layer's arrays are among the inputs. Those that it lacks must not be used.
struct LayerInputs {
  LayerInputs(const Param& param, int layer)
      : weight(1 + layer * (2 + (param.with_zero_point ? 1 : 0) + (param.no_bias ? 0 : 1))),
        scale(weight + 1),
        zero_point(scale + 1),
        bias(zero_point + (param.with_zero_point ? 1 : 0)) {}

  int weight, scale, zero_point, bias;
};

// The input after the arrays of so many layers.
int InputAfter(const Param& param, int layers) { return LayerInputs(param, layers).weight; }

void Declare(Fields& fields, Param& param) {
  fields.Required("num_hidden", param.num_hidden, "The number of output features.");
  DeclareBlocks(fields, param);
  fields.Optional("no_bias", param.no_bias, "Leaves out the bias.");
  fields.Optional("quantize_data", param.quantize_data,
                  "Rounds each block of each row of the data to the nearest multiple of its "
                  "largest magnitude / 127, and multiplies integers. It has no effect with real "
                  "zero points or code_values.");
  fields.Optional("code_values", param.code_values,
                  "What the 16 codes of 4 bits stand for, in place of code - zero_point.");
  affine::DeclareFusion(fields, param);
}

std::any Parse(Fields& fields) {
  Param param;
  Declare(fields, param);
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  Require(param.num_hidden >= 1, "num_hidden must be at least 1, not ", param.num_hidden);
  CheckBlocks(param);
  affine::CheckFusion(param);
  if (!param.code_values.empty()) {
    Require(param.code_values.size() == kCodeValues, "code_values must have 16 entries, not ",
            param.code_values.size());
    Require(param.bits == 4 && !param.with_zero_point,
            "code_values is only for bits=4 without zero points");
  }
  static constexpr const char* kNames[2][2] = {
      {"data weight:w weight_scale:w bias:p sum:s", "data weight:w weight_scale:w sum:s"},
      {"data weight:w weight_scale:w weight_zero_point:w bias:p sum:s",
       "data weight:w weight_scale:w weight_zero_point:w sum:s"}};
  return {{kNames[param.with_zero_point ? 1 : 0][param.no_bias ? 1 : 0],
           InputAfter(param, 1) + (param.with_sum ? 1 : 0)},
          {"output", 1}};
}

dim_t FeaturesOf(const Node& node) {
  const TShape& shape = node.Shape(kData);
  Require(shape.ndim() >= 1, "data must have at least one axis, but has shape ", shape);
  return shape[shape.ndim() - 1];
}

// The type tells packed zero points from real ones. Inference of shapes has no types, so there
// either shape is accepted, and packed ones are assumed.
bool HasRealZeros(const Node& node, int zero_point, dim_t blocks) {
  if (!node.infers()) return node.Type(zero_point) != kUint8;
  const TShape* shape = node.FindShape(zero_point);
  return shape != nullptr && shape->ndim() == 2 && (*shape)[1] == blocks;
}

void LayerShapes(const Param& param, Node& node, int layer, dim_t outputs) {
  const LayerInputs in(param, layer);
  const dim_t features = FeaturesOf(node);
  const BlockSizes sizes(param, features);
  if (const TShape* given = node.FindShape(in.weight);
      given != nullptr && !Sizes({outputs, sizes.blocks, sizes.block_bytes}).Equals(*given)) {
    Fail("weight has shape ", *given, ", but ", outputs, " outputs of ", features,
         " features in blocks of ", param.block_size, " codes of ", param.bits, " bits need ",
         TShape{outputs, sizes.blocks, sizes.block_bytes});
  }
  node.InputShapeIs(in.weight, {outputs, sizes.blocks, sizes.block_bytes});
  node.InputShapeIs(in.scale, {outputs, sizes.blocks});
  if (param.with_zero_point) {
    const bool real = HasRealZeros(node, in.zero_point, sizes.blocks);
    node.InputShapeIs(in.zero_point, {outputs, real ? sizes.blocks : sizes.zero_point_bytes});
  }
  if (!param.no_bias) node.InputShapeIs(in.bias, {outputs});
}

void OutputShapes(const Param& param, Node& node, dim_t outputs) {
  const TShape& data = node.Shape(kData);
  dim_t sizes[TShape::kMaxRank];
  std::copy(data.begin(), data.end(), sizes);
  sizes[data.ndim() - 1] = outputs;
  if (param.with_sum) node.InputShapeIs(node.input_count() - 1, {sizes, data.ndim()});
  node.OutputShapeIs(0, {sizes, data.ndim()});
}

void Types(const Param& param, Node& node, int layers) {
  const int dtype = node.FloatType(kData);
  Require(dtype != kFloat64, "data must be float32, float16 or bfloat16, not float64");
  for (int layer = 0; layer < layers; ++layer) {
    const LayerInputs in(param, layer);
    node.InputTypeIs(in.weight, kUint8);
    node.ParameterType(in.scale, dtype, dtype);
    if (param.with_zero_point && node.FindType(in.zero_point) != kUint8)
      node.ParameterType(in.zero_point, dtype, kUint8);
    if (!param.no_bias) node.ParameterType(in.bias, dtype, dtype);
  }
  if (param.with_sum) node.InputTypeIs(node.input_count() - 1, dtype);
  node.OutputTypeIs(0, dtype);
}

// One pack holds the codes, the scales and the zero points. It is kept with the codes, under a key
// that names the others.
const void* PackOf(Call& call, const LayerInputs& in, const blocks::Encoding& encoding, Isa isa) {
  struct Key {
    PackFormat format;
  };
  const int64_t columns = call.Shape(in.weight)[0];
  const blocks::PackLayout layout = blocks::LayoutFor(encoding, isa);
  // Reusing the thread's key spares a warm call an allocation.
  PackFormat& key = PerThread<Key>().format;
  key.bytes = blocks::PackBytes(layout, columns);
  key.words = {encoding.depth, encoding.block_size, encoding.bits, static_cast<int64_t>(isa)};

  Weights arrays[3];
  const int count = encoding.zeros == blocks::Zeros::kMiddle ? 2 : 3;
  bool is_kept = true;
  for (int i = 0; i < count; ++i) {
    const int input = in.weight + i;
    arrays[i] = call.ReadWeightsAs(input, Form::Plain(), call.Type(input));
    const Layout* own = call.LayoutOf(input);
    is_kept = is_kept && arrays[i].packs != nullptr && (i == 0 || (own && own->block() == 1));
    if (is_kept && i > 0) call.AppendIdentity(input, &key.words);
  }
  const auto fill = [&](void* pack) {
    const auto floats = [&](int input) { return call.ReadAs(input, Form::Plain(), kFloat32); };
    const bool float16 = call.Type(in.scale) == kFloat16;
    const bool real_zeros = encoding.zeros == blocks::Zeros::kFloats;
    blocks::Pack(
        encoding, layout, columns,
        {static_cast<const uint8_t*>(arrays[0].data), float16 ? arrays[1].data : floats(in.scale),
         float16, real_zeros ? floats(in.zero_point) : arrays[2].data},
        pack);
    for (int i = 1; i < count && is_kept; ++i) arrays[i].packs->NotePacked();
  };
  if (is_kept) return arrays[0].packs->Get(key, std::cref(fill));
  void* pack = call.scratch().TakeBytes(key.bytes);
  fill(pack);
  return pack;
}

blocks::Zeros ZerosOf(const Call& call, const Param& param) {
  if (!param.with_zero_point) return blocks::Zeros::kMiddle;
  return call.Type(LayerInputs(param, 0).zero_point) == kUint8 ? blocks::Zeros::kBytes
                                                               : blocks::Zeros::kFloats;
}

void Forward(Call& call, const Param& param, int layer_count, bool gated) {
  call.Widen();
  const auto floats = [&](int input) {
    return static_cast<const float*>(call.Read(input, Form::Plain()));
  };
  blocks::Product product{};
  product.encoding = {FeaturesOf(call), param.block_size, param.bits, ZerosOf(call, param)};
  float code_values[kCodeValues];
  std::copy(param.code_values.begin(), param.code_values.end(), code_values);
  product.code_values = param.code_values.empty() ? nullptr : code_values;
  product.rounds_data = param.quantize_data && param.code_values.empty() &&
                        product.encoding.zeros != blocks::Zeros::kFloats;
  const Target target = BlockProductTarget(product.rounds_data);

  auto* layers = call.scratch().Take<blocks::Layer>(layer_count);
  for (int layer = 0; layer < layer_count; ++layer) {
    const LayerInputs in(param, layer);
    layers[layer] = {PackOf(call, in, product.encoding, target.isa), call.Shape(in.weight)[0],
                     param.no_bias ? nullptr : floats(in.bias)};
  }
  product.layers = layers;
  product.layer_count = layer_count;
  product.gated = gated;
  const TShape& shape = call.Shape(kData);
  product.rows = static_cast<int64_t>(shape.ProdShape(0, shape.ndim() - 1));
  product.data = floats(kData);
  product.output = static_cast<float*>(call.Write(0, Form::Plain(), InPlace::kYes));
  if (param.with_sum) product.epilogue.sum = floats(call.input_count() - 1);
  Activation activation{};
  if (param.activation != fused_enum::kNone) {
    activation = affine::ActivationOf(param, kFloat32);
    product.epilogue.activation = &activation;
  }
  blocks::Multiply(product, target);
}

void ForwardOne(Call& call) { Forward(call, call.param<Param>(), 1, false); }

std::any ParseJoined(Fields& fields) {
  JoinedParam param;
  Declare(fields, param);
  fields.Required("num_weights", param.num_weights, "The number of layers.");
  fields.Optional("gated", param.gated, "Multiplies the activated first layer by the second.");
  fields.Fill(param);
  return param;
}

}  // namespace

extern const Op kBlockQuantizedFullyConnectedOp;
constexpr LayerForms kForms = {nullptr, &kBlockQuantizedFullyConnectedOp, nullptr};

constexpr Op kBlockQuantizedFullyConnectedOp = {
    "BlockQuantizedFullyConnected",
    "",
    "activation(data W^T + bias + sum) on the last axis, without a gradient, where W is "
    "(code - zero_point) * scale with a scale for each block of a row. The arrays are those that "
    "BlockQuantize gives, but zero points may also be real numbers in the shape of the scales. "
    "Sums "
    "are float32, and a row's result does not depend on the other rows.",
    traits::kPlain.AsFusedLayer(kForms),
    Parse,
    SignatureOf,
    [](Node& node) {
      const auto& param = node.param<Param>();
      LayerShapes(param, node, 0, param.num_hidden);
      OutputShapes(param, node, param.num_hidden);
    },
    [](Node& node) { Types(node.param<Param>(), node, 1); },
    ForwardOne,
    ForwardOne};

constexpr Op kJoinedBlockQuantizedOp = {
    "JoinedBlockQuantizedFullyConnected",
    "",
    "Several BlockQuantizedFullyConnected layers on the same data. No array is empty.",
    traits::kPlain,
    ParseJoined,
    [](const NodeAttrs& attrs) {
      const auto& param = ParamOf<JoinedParam>(attrs);
      return Signature{{"data array#:w", InputAfter(param, param.num_weights)}, {"output", 1}};
    },
    [](Node& node) {
      const auto& param = node.param<JoinedParam>();
      dim_t width = 0;
      for (int layer = 0; layer < param.num_weights; ++layer) {
        const dim_t outputs = node.Shape(LayerInputs(param, param.gated ? 0 : layer).weight)[0];
        LayerShapes(param, node, layer, outputs);
        width = param.gated ? outputs : width + outputs;
      }
      OutputShapes(param, node, width);
    },
    [](Node& node) {
      Types(node.param<JoinedParam>(), node, node.param<JoinedParam>().num_weights);
    },
    [](Call& call) {
      const auto& param = call.param<JoinedParam>();
      Forward(call, param, param.num_weights, param.gated);
    }};

OpList BlockQuantizedOperators() { return {&kBlockQuantizeOp, &kBlockQuantizedFullyConnectedOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLBlockQuantizedFCForward, kBlockQuantizedFullyConnectedOp)

}  // namespace dnnl_ops
