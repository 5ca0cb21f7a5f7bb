#include <cstring>

#include "dnnl_ops/ops/selection.h"
#include "operator/indexing/indices.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  OneHotParam param;
  fields.Required("depth", param.depth, "The size of the new last axis.");
  fields.Optional("on_value", param.on_value, "The value at each index.");
  fields.Optional("off_value", param.off_value, "The value elsewhere.");
  fields.Optional("dtype", param.dtype, "The output's type.", TypeChoices());
  fields.Fill(param);
  return param;
}

Signature CheckedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<OneHotParam>(attrs);
  Require(param.depth >= 0, "depth must not be negative, but is ", param.depth);
  return {{"indices", 1}, {"output", 1}};
}

void Shapes(Node& node) {
  const TShape& indices = node.Shape(0);
  node.OutputShapeIs(0, WithAxis(indices, indices.ndim(), node.param<OneHotParam>().depth));
}

void Types(Node& node) {
  IndexType(node, 0);
  node.OutputTypeIs(0, node.param<OneHotParam>().dtype);
}

// An attribute as an element of `dtype`, in the first bytes of the result.
int64_t ElementOf(const Call& call, const char* key, double value, int dtype) {
  if (dtype == kInt64) return WholeAttribute(call, key, value);
  int64_t element = 0;
  RunCast(kFloat64, &value, dtype, &element, 1);
  return element;
}

void Forward(Call& call) {
  const auto& param = call.param<OneHotParam>();
  const int64_t on = ElementOf(call, "on_value", param.on_value, param.dtype);
  const int64_t off = ElementOf(call, "off_value", param.off_value, param.dtype);
  const int64_t* indices = ReadIndices(call, 0);
  void* output = call.Write(0, Form::Plain());
  const CopyLoop fill = {call.Size(0) * param.depth, 0, 1};
  RunCopy(param.dtype, &fill, 1, &off, output);
  const int64_t bytes = ElementBytes(param.dtype);
  for (int64_t j = 0; j < call.Size(0); ++j) {
    if (indices[j] >= 0 && indices[j] < param.depth)
      std::memcpy(static_cast<char*>(output) + (j * param.depth + indices[j]) * bytes, &on, bytes);
  }
}

}  // namespace

constexpr Op kOneHotOp = {"one_hot",
                          "_npx_one_hot",
                          "output[i..., j] is on_value where indices[i...] = j, and otherwise "
                          "off_value. So an index out of range marks nothing. Indices are as for "
                          "take.",
                          traits::kPlain.WithGradient(Gradient::kZero),
                          Parse,
                          CheckedSignature,
                          Shapes,
                          Types,
                          Forward};

OpList OneHotOperators() { return {&kOneHotOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLOneHotForward, kOneHotOp)

}  // namespace dnnl_ops
