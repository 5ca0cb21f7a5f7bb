#include "dnnl_ops/ops/attention.h"
#include "operator/attention/binder.h"
#include "operator/attention/broadcast.h"
#include "operator/prelude.h"
#include "primitive/attention/attention.h"

namespace dnnl_ops {
namespace {

using attention::HasContiguousRows;
using attention::RotaryRows;

std::any Parse(Fields& fields) {
  RotaryEmbeddingParam param;
  fields.Optional("rotary_size", param.rotary_size,
                  "How many of a head's first elements turn. The rest are copied. 0 means all.");
  fields.Optional("interleaved", param.interleaved,
                  "Pairs are neighbours. Otherwise they are rotary_size / 2 apart.");
  fields.Fill(param);
  return param;
}

attention::Rotation CheckedRotation(const Node& node) {
  const auto& param = node.param<RotaryEmbeddingParam>();
  const TShape& data = node.Shape(RotaryRows::kData);
  const TShape& cos = node.Shape(RotaryRows::kCos);
  Require(data.ndim() >= 1 && cos.ndim() >= 1, "data ", data, " and cos ", cos,
          " must have at least one axis");
  const dim_t size = data[data.ndim() - 1];
  const dim_t turning = param.rotary_size == 0 ? size : param.rotary_size;
  Require(turning >= 0 && turning <= size && turning % 2 == 0, "an even number of the ", size,
          " elements of a head must turn, not ", turning);
  const dim_t entries = cos[cos.ndim() - 1];
  Require(entries == turning / 2 || entries == turning, "the last axis of cos ", cos,
          " must have size ", turning / 2, " or ", turning);
  TShape table = data;
  table[data.ndim() - 1] = entries;
  Require(BroadcastsTo(cos, table), "cos ", cos, " cannot be broadcast to the heads of data ",
          data);
  return {size, turning / 2, param.interleaved, entries == turning};
}

void Shapes(Node& node) {
  CheckedRotation(node);
  node.InputShapeIs(RotaryRows::kSin, node.Shape(RotaryRows::kCos));
  node.OutputShapeIs(0, node.Shape(RotaryRows::kData));
}

void Types(Node& node) {
  const int dtype = node.FloatType(RotaryRows::kData);
  node.InputTypeIs(RotaryRows::kSin, node.ParameterType(RotaryRows::kCos, dtype, dtype));
  node.OutputTypeIs(0, dtype);
}

void Forward(Call& call) {
  RotaryArrays arrays{call.dtype(), {}, {}};
  for (int input = 0; input < call.input_count(); ++input) {
    const Layout* own = call.LayoutOf(input);
    const bool in_place = own && call.Type(input) == arrays.dtype && HasContiguousRows(*own);
    const Source source = call.ReadWithLayout(input, in_place ? Form::Like(*own) : Form::Plain());
    arrays.data[input] = source.data;
    arrays.layouts[input] = source.layout;
  }
  const TShape& shape = call.Shape(RotaryRows::kData);
  Form form = call.OutputForm(0, Form::Plain());
  if (!HasContiguousRows(form.For(shape))) form = Form::Plain();
  const Layout output = form.For(shape);
  arrays.data[RotaryRows::kOutput] = call.Write(0, form);
  arrays.layouts[RotaryRows::kOutput] = &output;
  RunRotary(CheckedRotation(call), arrays);
}

constexpr Op kRotaryEmbeddingOp = {
    "RotaryEmbedding",
    "",
    "Rotary position embeddings (RoPE). Each pair (a, b) in the last axis of data becomes (a cos - "
    "b sin, b cos + a sin). The last axis of cos and sin has an entry for each pair, or one for "
    "each element that turns, and their other axes are broadcast to the data's. They may be "
    "float32 beside 16-bit data. float32 and float64 arrays whose last axis is contiguous are used "
    "in place. There is no backward operator.",
    traits::kStrided,
    Parse,
    [](const NodeAttrs&) {
      return Signature{{"data cos sin", 3}, {"output", 1}};
    },
    Shapes,
    Types,
    Widened<Forward>};

}  // namespace

OpList RotaryEmbeddingOperators() { return {&kRotaryEmbeddingOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLRotaryEmbeddingForward, kRotaryEmbeddingOp)

}  // namespace dnnl_ops
