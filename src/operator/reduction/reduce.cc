// sum, mean, prod, max, min, norm, sum_of_squares and logsumexp.
#include <iterator>

#include "dnnl_ops/ops/reduction.h"
#include "operator/reduction/axes.h"
#include "primitive/slabs.h"

namespace dnnl_ops {
namespace {

std::any ParseAs(int kind, Fields& fields) {
  ReduceParam param;
  param.kind = kind;
  if (kind == reduce_enum::kNorm) fields.Optional("ord", param.ord, "1 or 2.");
  fields.Optional("axis", param.axis, "The axes to reduce. None or () means all of them.");
  fields.Optional("exclude", param.exclude,
                  "Reduces the axes that `axis` does not name, if it names any.");
  DeclareResultShape(fields, param.keepdims, param.allow_scalar);
  fields.Optional("out_dtype", param.out_dtype,
                  "The output's type, to which the result is converted. None means the data's.",
                  TypeChoices());
  fields.Fill(param);
  return param;
}

// By reduce_enum::ReduceKind.
constexpr Reduction kReductions[] = {
    Reduction::kSum, Reduction::kMean,          Reduction::kProduct,      Reduction::kMax,
    Reduction::kMin, Reduction::kEuclideanNorm, Reduction::kSumOfSquares, Reduction::kLogSumExp};

bool IsKind(int kind) { return kind >= 0 && kind < static_cast<int>(std::size(kReductions)); }

Reduction ReductionOf(const ReduceParam& param) {
  const bool magnitudes = param.kind == reduce_enum::kNorm && param.ord == 1;
  return magnitudes ? Reduction::kSumOfMagnitudes : kReductions[param.kind];
}

bool IsLinear(const ReduceParam& param) {
  return param.kind == reduce_enum::kSum || param.kind == reduce_enum::kMean;
}

const ReduceParam& CheckedParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<ReduceParam>(attrs);
  Require(IsKind(param.kind), "kind ", param.kind, " is not a ReduceKind");
  Require(param.ord == 1 || param.ord == 2, "ord must be 1 or 2, but is ", param.ord);
  if (param.out_dtype) CheckReducibleType("output", *param.out_dtype);
  return param;
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckedParam(attrs);
  return UnarySignature(attrs);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const Ports inputs = IsLinear(CheckedParam(attrs)) ? Ports{"out_grad data", 2, 1}
                                                     : Ports{"out_grad data output", 3};
  return {inputs, {"data_grad", 1}};
}

enum BackwardInput { kOutGrad, kData, kOutput };

ReducedAxes AxesOf(const Node& node, const TShape& data) {
  const auto& param = node.param<ReduceParam>();
  return {data, param.axis.value_or(TShape()), param.exclude, param.keepdims, param.allow_scalar};
}

void ForwardShapes(Node& node) {
  node.OutputShapeIs(0, AxesOf(node, node.Shape(0)).result_shape());
}

// Without the data, its gradient tells the shape.
const TShape* FindDataShape(const Node& node) {
  return node.input_count() > kData ? &node.Shape(kData) : node.FindOutputShape(0);
}

void BackwardShapes(Node& node) {
  const TShape* data = FindDataShape(node);
  if (data == nullptr) {
    return Require(!node.infers(), "the shape of data_grad cannot be inferred without data");
  }
  const ReducedAxes axes = AxesOf(node, *data);
  node.InputShapeIs(kOutGrad, axes.result_shape());
  if (node.input_count() > kOutput) node.InputShapeIs(kOutput, axes.result_shape());
  node.OutputShapeIs(0, *data);
}

void ForwardTypes(Node& node) {
  CheckReducibleType("data", node.Type(0));
  node.OutputTypeIs(0, node.param<ReduceParam>().out_dtype.value_or(node.Type(0)));
}

// Without the data, its gradient tells the type.
int DataType(const Node& node) {
  if (node.input_count() > kData) return node.Type(kData);
  return node.FindOutputType(0).value_or(node.Type(kOutGrad));
}

void BackwardTypes(Node& node) {
  const std::optional<int> out_dtype = node.param<ReduceParam>().out_dtype;
  if (!out_dtype) return SameFloatTypes(node);
  node.InputTypeIs(kOutGrad, *out_dtype);
  if (node.input_count() > kOutput) node.InputTypeIs(kOutput, *out_dtype);
  const int dtype = DataType(node);
  Require(IsFloat(dtype) && !IsFloat8(dtype), "data has type ", TypeName(dtype),
          ", but must be float32, float64, float16 or bfloat16");
  node.OutputTypeIs(0, dtype);
}

void Forward(Call& call) {
  const auto& param = call.param<ReduceParam>();
  const Reduction reduction = ReductionOf(param);
  const ReducedAxes axes = AxesOf(call, call.Shape(0));
  const Form form = call.Size(0) > 0 ? call.FormOf(0).Unblocked() : Form::Plain();
  const bool needs_floats =
      reduction == Reduction::kEuclideanNorm || reduction == Reduction::kLogSumExp ||
      (reduction == Reduction::kMean && IsFloat(param.out_dtype.value_or(call.dtype())));
  const int dtype = needs_floats && !IsFloat(call.dtype()) ? kFloat64 : call.dtype();
  const bool converts = param.out_dtype.value_or(dtype) != dtype;
  const int result_type = converts ? TotalType(dtype) : ComputeType(dtype);
  const void* x = call.Size(0) > 0 ? call.ReadAs(0, form, dtype) : nullptr;
  axes.WriteResults(call, form, result_type, [&](void* results) {
    RunReduce(reduction, axes.ShapeIn(form), dtype, x, result_type, results);
  });
}

void Backward(Call& call) {
  const auto& param = call.param<ReduceParam>();
  const ReducedAxes axes = AxesOf(call, *FindDataShape(call));
  const Form form = call.input_count() > kData ? call.FormOf(kData).Unblocked() : Form::Plain();
  const Form result_form = axes.ResultForm(call, form);
  const int dtype = DataType(call);
  const void* dy = call.ReadAs(kOutGrad, result_form, ComputeType(dtype));
  const void* x = IsLinear(param) ? nullptr : call.Read(kData, form);
  const void* y = IsLinear(param) ? nullptr : call.ReadAs(kOutput, result_form, ComputeType(dtype));
  RunReduceBackward(ReductionOf(param), axes.ShapeIn(form), dtype, dy, x, y,
                    call.Write(0, form, InPlace::kYes));
}

struct Pair {
  Op forward;
  Op backward;
};

template <int kKind>
constexpr Pair MakePair(const char* name, const char* aliases, const char* description,
                        const char* backward_name, const char* backward_description) {
  constexpr auto kParse = [](Fields& fields) { return ParseAs(kKind, fields); };
  return {{name, aliases, description, traits::kInherit, kParse, ForwardSignature, ForwardShapes,
           ForwardTypes, Forward, Forward},
          {backward_name, "", backward_description, traits::kInherit.Backward(), kParse,
           BackwardSignature, BackwardShapes, BackwardTypes, Backward}};
}

// By reduce_enum::ReduceKind.
constexpr Pair kPairs[] = {
    MakePair<reduce_enum::kSum>(
        "sum", "sum_axis",
        "The sum over some axes, and 0 over none. Any type but float8. 16-bit types add in "
        "float32. Integers add in int64, and the result wraps unless out_dtype is another type.",
        "_backward_sum", "The gradient of sum, for floating types. Only data's shape is used."),
    MakePair<reduce_enum::kMean>(
        "mean", "",
        "sum over the number of its terms. Integers never wrap, and drop the fraction unless "
        "out_dtype is a floating type. No terms "
        "give NaN, or 0 for integers.",
        "_backward_mean", "The gradient of mean, for floating types. Only data's shape is used."),
    MakePair<reduce_enum::kProd>(
        "prod", "", "The product over some axes, and 1 over none. Types are as for sum.",
        "_backward_prod",
        "The gradient of prod, for floating types: output / x, or the product "
        "of the other factors where x is 0."),
    MakePair<reduce_enum::kMax>(
        "max", "max_axis",
        "The largest element over some axes, or NaN if there is one. No terms give -inf, or an "
        "integer type's lowest value. Any type but float8.",
        "_backward_max",
        "The gradient of max, for floating types. Every element that equals the output gets all "
        "of it."),
    MakePair<reduce_enum::kMin>(
        "min", "min_axis",
        "The smallest element over some axes, or NaN if there is one. No terms give +inf, or an "
        "integer type's highest value. Any type but float8.",
        "_backward_min",
        "The gradient of min, for floating types. Every element that equals the output gets all "
        "of it."),
    MakePair<reduce_enum::kNorm>(
        "norm", "",
        "The sum of |x| (ord 1), or the square root of sum_of_squares (ord 2), over some axes. "
        "Types are as for sum; integers take the root in float64, and drop its fraction.",
        "_backward_norm",
        "The gradient of norm, for floating types. It is 0 where x (ord 1) or the output is 0."),
    MakePair<reduce_enum::kSumOfSquares>(
        "sum_of_squares", "", "The sum of x^2 over some axes. Types are as for sum.",
        "_backward_sum_of_squares", "The gradient of sum_of_squares, for floating types."),
    MakePair<reduce_enum::kLogSumExp>(
        "logsumexp", "",
        "log(sum of exp(x)) over some axes, without overflow, and -inf over none. Any type but "
        "float8; integers compute in float64, and drop the fraction.",
        "_backward_logsumexp", "The gradient of logsumexp, for floating types: exp(x - output)."),
};

// Attributes that are not a reduction's go to the first, whose checks refuse them.
const Pair& PairOf(const NodeAttrs& attrs) {
  const auto* param = std::any_cast<ReduceParam>(&attrs.parsed);
  return kPairs[param != nullptr && IsKind(param->kind) ? param->kind : 0];
}

}  // namespace

OpList ReductionOperators() {
  OpList operators;
  for (const Pair& pair : kPairs)
    operators.insert(operators.end(), {&pair.forward, &pair.backward});
  return operators;
}

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLReduceForward, PairOf(attrs).forward)
DNNL_OPS_DEFINE_FUNCTION(DNNLReduceBackward, PairOf(attrs).backward)

}  // namespace dnnl_ops
