// Arrays of one value.
#include <memory>

#include "base/lasting.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/elementwise/table.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"
#include "primitive/elementwise/binary.h"

namespace dnnl_ops {
namespace {

enum Value { kZero, kOne, kGiven };

template <bool kLike, Value kValue>
std::any Parse(Fields& fields) {
  FillParam param;
  param.value = kValue == kOne ? 1 : 0;
  if (!kLike) fields.Optional("shape", param.shape, "The shape. None is that of a given output.");
  fields.Optional("dtype", param.dtype,
                  kLike ? "The type. None is that of the data."
                        : "The type. None is that of a given output, or else float32.",
                  TypeChoices());
  if (kValue == kGiven) {
    fields.Required(kLike ? "fill_value" : "value", param.value,
                    "It is converted as Cast converts a float64, but every int64 is exact.");
  }
  fields.Fill(param);
  return param;
}

template <bool kLike>
Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<FillParam>(attrs);
  if (param.shape) param.shape->Size();
  if (param.dtype) TypeSize(*param.dtype);
  return {{"data", kLike ? 1 : 0}, {"output", 1}};
}

void Shapes(Node& node) {
  const auto& shape = node.param<FillParam>().shape;
  Require(shape || !node.infers(), "the attribute shape is needed unless an output is given");
  if (shape) node.OutputShapeIs(0, *shape);
}

void Types(Node& node) {
  const int usual =
      node.input_count() > 0 ? node.Type(0) : node.FindOutputType(0).value_or(kFloat32);
  node.OutputTypeIs(0, node.param<FillParam>().dtype.value_or(usual));
}

void Fill(Call& call) {
  const AttributeOperand value(call, call.input_count() > 0 ? "fill_value" : "value",
                               call.param<FillParam>().value,
                               call.FindOutputType(0) == kInt64 ? kInt64 : kFloat64);
  RunCopy(value.input(), WriteForMap(call, 0));
}

template <bool kLike, Value kValue>
constexpr Op Row(const char* name, const char* aliases, const char* description) {
  return {name,
          aliases,
          description,
          kLike ? traits::kPlain.ReadingOnlyShapes() : traits::kPlain,
          Parse<kLike, kValue>,
          SignatureOf<kLike>,
          kLike ? SameShapes : Shapes,
          Types,
          Fill};
}

constexpr Op kRows[] = {
    Row<false, kZero>("_zeros", "_npi_zeros", "Stores zeros, whatever the output held."),
    Row<false, kOne>("_ones", "_npi_ones", "Stores ones."),
    Row<false, kGiven>("_full", "_npi_full", "Stores one value."),
    Row<true, kZero>("zeros_like", "", "Zeros in the shape of the data, which is not read."),
    Row<true, kOne>("ones_like", "", "Ones in the shape of the data, which is not read."),
    Row<true, kGiven>("full_like", "_npi_full_like",
                      "One value in the shape of the data, which is not read."),
};

const OpTable& Table() {
  return Lasting([] {
    auto made = std::make_unique<OpTable>("an operator that fills");
    for (const Op& op : kRows) made->Add(op);
    return made;
  });
}

}  // namespace

OpList FillOperators() { return Table().List(); }

DNNL_OPS_DEFINE_FUNCTION(DNNLFillForward, Table().Forward(attrs))

}  // namespace dnnl_ops
