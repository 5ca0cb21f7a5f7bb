// Functions of one array. Each is a row of kRows.
#include <cmath>
#include <memory>
#include <utility>

#include "base/lasting.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/elementwise/rules.h"
#include "operator/elementwise/table.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"
#include "primitive/elementwise/binary.h"

namespace dnnl_ops {
namespace {

using Kind = EltwiseKind;

struct Row {
  const char* name;
  const char* aliases;
  Kind kind;
  const char* description;
  // For a predicate: the default of bool_output.
  bool bool_output = false;
};

// clang-format off
constexpr Row kRows[] = {
    {"relu", "_npx_relu", Kind::kRelu, "max(x, 0). NaN and -0 stay. The gradient is 0 where x <= 0."},
    {"sigmoid", "_npx_sigmoid", Kind::kSigmoid, "1 / (1 + e^-x)."},
    {"tanh", "_npi_tanh", Kind::kTanh, "The hyperbolic tangent."},
    {"softsign", "", Kind::kSoftSign, "x / (1 + |x|)."},
    {"silu", "", Kind::kSilu, "x * sigmoid(x)."},
    {"gelu", "", Kind::kGelu, "x * (1 + erf(x / sqrt(2))) / 2."},
    {"hard_swish", "", Kind::kHardSwish, "x * clip(x + 3, 0, 6) / 6. Its slope is 0 at -3 and 1 at 3."},
    {"hard_sigmoid", "", Kind::kHardSigmoid, "clip(alpha * x + beta, 0, 1). The gradient is 0 at both corners."},
    {"clip", "_npi_clip", Kind::kClip, "min(max(x, a_min), a_max). NaN stays."},
    {"threshold", "", Kind::kThreshold, "value if x <= threshold, else x. The gradient is 0 where x <= threshold."},
    {"abs", "_npi_abs _npi_absolute", Kind::kAbs, "|x|. The gradient is 0 at 0."},
    {"negative", "_npi_negative", Kind::kNegative, "-x."},
    {"square", "_npi_square", Kind::kSquare, "x * x."},
    {"sqrt", "_npi_sqrt", Kind::kSqrt, "The square root."},
    {"rsqrt", "", Kind::kRsqrt, "1 / sqrt(x)."},
    {"reciprocal", "_npi_reciprocal", Kind::kReciprocal, "1 / x."},
    {"exp", "_npi_exp", Kind::kExp, "e^x."},
    {"expm1", "_npi_expm1", Kind::kExpm1, "e^x - 1."},
    {"log", "_npi_log", Kind::kLog, "The natural logarithm."},
    {"log1p", "_npi_log1p", Kind::kLog1p, "ln(1 + x)."},
    {"log2", "_npi_log2", Kind::kLog2, "The logarithm to base 2."},
    {"log10", "_npi_log10", Kind::kLog10, "The logarithm to base 10."},
    {"erf", "_npx_erf", Kind::kErf, "The error function."},
    {"sin", "_npi_sin", Kind::kSin, "The sine."},
    {"cos", "_npi_cos", Kind::kCos, "The cosine."},
    {"tan", "_npi_tan", Kind::kTan, "The tangent."},
    {"arcsin", "_npi_arcsin", Kind::kAsin, "The inverse sine."},
    {"arccos", "_npi_arccos", Kind::kAcos, "The inverse cosine."},
    {"arctan", "_npi_arctan", Kind::kAtan, "The inverse tangent."},
    {"sinh", "_npi_sinh", Kind::kSinh, "The hyperbolic sine."},
    {"cosh", "_npi_cosh", Kind::kCosh, "The hyperbolic cosine."},
    {"arcsinh", "_npi_arcsinh", Kind::kAsinh, "The inverse hyperbolic sine."},
    {"arccosh", "_npi_arccosh", Kind::kAcosh, "The inverse hyperbolic cosine."},
    {"arctanh", "_npi_arctanh", Kind::kAtanh, "The inverse hyperbolic tangent."},
    {"sign", "_npi_sign", Kind::kSign, "1 if x > 0, -1 if x < 0, else 0, for NaN too."},
    {"floor", "_npi_floor", Kind::kFloor, "Rounds down."},
    {"ceil", "_npi_ceil", Kind::kCeil, "Rounds up."},
    {"trunc", "fix _npi_trunc _npi_fix", Kind::kTrunc, "Rounds toward zero."},
    {"round", "", Kind::kRoundTiesAway, "Rounds to the nearest whole number, with ties away from zero."},
    {"rint", "_npi_rint", Kind::kRoundTiesDown, "Rounds to the nearest whole number, with ties down."},
    {"_npi_bitwise_not", "_npi_invert", Kind::kInvert, "Flips every bit of an integer or a bool."},
    {"logical_not", "", Kind::kIsZero, "1 if x is 0, else 0."},
    {"_npi_logical_not", "", Kind::kIsZero, "1 if x is 0, else 0.", true},
    {"isnan", "_npi_isnan", Kind::kIsNan, "1 if x is NaN, else 0.", true},
    {"isinf", "_npi_isinf", Kind::kIsInf, "1 if x is infinite, else 0.", true},
};
// clang-format on

bool IsPredicate(Kind kind) { return kind >= Kind::kIsZero; }
bool RoundsTies(Kind kind) { return kind == Kind::kRoundTiesAway || kind == Kind::kRoundTiesDown; }

[[gnu::noinline]] std::any Parse(const Row& row, Fields& fields) {
  UnaryParam param;
  param.bool_output = row.bool_output;
  if (row.kind == Kind::kClip) {
    fields.Optional("a_min", param.a_min, "The lower bound. Integer data drops its fraction.");
    fields.Optional("a_max", param.a_max, "The upper bound, likewise.");
    fields.Optional("gradient_at_bounds", param.gradient_at_bounds,
                    "Whether the gradient passes where x equals a bound.");
  } else if (row.kind == Kind::kHardSigmoid) {
    fields.Optional("alpha", param.alpha, "The slope.");
    fields.Optional("beta", param.beta, "The value at 0.");
  } else if (row.kind == Kind::kThreshold) {
    fields.Optional("threshold", param.threshold,
                    "The greatest x that is replaced. Integer data drops its fraction.");
    fields.Optional("value", param.value, "What replaces it, likewise.");
  } else if (row.kind == Kind::kGelu) {
    fields.Optional("approximate", param.approximate,
                    "tanh takes tanh(sqrt(2 / pi) * (x + 0.044715 x^3)) for the erf.",
                    {{"none", 0}, {"tanh", 1}});
  } else if (RoundsTies(row.kind)) {
    fields.Optional("ties_to_even", param.ties_to_even, "Ties go to the even number instead.");
  } else if (IsPredicate(row.kind)) {
    fields.Optional("bool_output", param.bool_output,
                    "The output is bool, and not of the data's type.");
  }
  fields.Fill(param);
  return param;
}

Eltwise FunctionOf(Kind kind, const UnaryParam& param) {
  if (kind == Kind::kClip) {
    return {param.gradient_at_bounds ? kind : Kind::kOpenClip, param.a_min.value_or(NAN),
            param.a_max.value_or(NAN)};
  }
  if (kind == Kind::kHardSigmoid) return {kind, param.alpha, param.beta};
  if (kind == Kind::kThreshold) return {kind, param.threshold, param.value};
  if (kind == Kind::kGelu && param.approximate != 0) return {Kind::kTanhGelu};
  return {RoundsTies(kind) && param.ties_to_even ? Kind::kRoundTiesEven : kind};
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<UnaryParam>(attrs);
  Require(!std::isnan(param.a_min.value_or(0)) && !std::isnan(param.a_max.value_or(0)),
          "a_min and a_max must not be NaN; None is no bound");
  return UnarySignature(attrs);
}

[[gnu::noinline]] Signature BackwardSignature(Kind kind, const NodeAttrs& attrs) {
  ForwardSignature(attrs);
  return {{GradientReadsOutput(kind) ? "out_grad output" : "out_grad data", 2}, {"data_grad", 1}};
}

[[gnu::noinline]] void Types(Kind kind, Node& node) {
  const int dtype = node.Type(0);
  Require(kind != Kind::kInvert || !IsFloat(dtype), "data must hold integers or bool, not ",
          TypeName(dtype));
  if (IsPredicate(kind)) {
    return ResultTypeIs(node, 0, node.param<UnaryParam>().bool_output ? kBool : dtype);
  }
  node.OutputTypeIs(0, IsFloat(dtype) || IntegerKernel(kind) ? dtype : kFloat32);
}

// The kernels of clip and threshold take their two numbers as doubles. On int64 data, numbers that
// a double may round are operands of binary functions instead.
void ClipByOperands(Call& call) {
  const auto& param = call.param<UnaryParam>();
  const AttributeOperand low(call, "a_min", param.a_min.value_or(-HUGE_VAL), kInt64);
  const AttributeOperand high(call, "a_max", param.a_max.value_or(HUGE_VAL), kInt64);
  const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
  const MapOutput y = WriteForMap(call, 0);
  RunBinary(BinaryKind::kMaximum, 0, kInt64, x, low.input(), y);
  RunBinary(BinaryKind::kMinimum, 0, kInt64, {y.data, y.dtype, y.layout}, high.input(), y);
}

void ThresholdByOperands(Call& call) {
  const auto& param = call.param<UnaryParam>();
  const AttributeOperand threshold(call, "threshold", param.threshold, kInt64);
  const AttributeOperand value(call, "value", param.value, kInt64);
  const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
  const Layout* plain = call.Keep(Layout::Plain(call.Shape(0)));
  void* replaced = call.scratch().Take<bool>(call.Size(0));
  RunBinary(BinaryKind::kLessEqual, 0, kInt64, x, threshold.input(), {replaced, kBool, plain});
  RunSelect({replaced, kBool, plain}, value.input(), x, WriteForMap(call, 0));
}

[[gnu::noinline]] void Forward(Kind kind, Call& call) {
  if (kind == Kind::kInvert && call.Type(0) == kBool) kind = Kind::kIsZero;
  const Eltwise function = FunctionOf(kind, call.param<UnaryParam>());
  if (call.Type(0) == kInt64 &&
      (MayBeRoundedInteger(function.p) || MayBeRoundedInteger(function.q))) {
    if (kind == Kind::kClip) return ClipByOperands(call);
    if (kind == Kind::kThreshold) return ThresholdByOperands(call);
  }
  ApplyEltwise(call, function);
}

[[gnu::noinline]] void Backward(Kind kind, Call& call) {
  if (IsStep(kind)) return call.Broadcast(0, nullptr, 0);
  ApplyEltwiseBackward(call, FunctionOf(kind, call.param<UnaryParam>()), 1);
}

// Binds the functions to a row. MakeTable fills in the rest.
template <size_t kIndex>
struct Functions {
  static constexpr const Row& kRow = kRows[kIndex];
  static constexpr Op kForward = {kRow.name,
                                  kRow.aliases,
                                  nullptr,
                                  traits::kElementwise,
                                  [](Fields& fields) { return Parse(kRow, fields); },
                                  ForwardSignature,
                                  SameShapes,
                                  [](Node& node) { Types(kRow.kind, node); },
                                  [](Call& call) { Forward(kRow.kind, call); }};
  static constexpr Op kBackward = {
      nullptr,
      "",
      nullptr,
      traits::kElementwise.Backward(),
      nullptr,
      [](const NodeAttrs& attrs) { return BackwardSignature(kRow.kind, attrs); },
      SameShapes,
      SameFloatTypes,
      [](Call& call) { Backward(kRow.kind, call); }};
};

template <size_t... kIndices>
std::unique_ptr<OpTable> MakeTable(std::index_sequence<kIndices...>) {
  static constexpr Op kForward[] = {Functions<kIndices>::kForward...};
  static constexpr Op kBackward[] = {Functions<kIndices>::kBackward...};
  auto table = std::make_unique<OpTable>("a unary math operator");
  for (size_t i = 0; i < std::size(kRows); ++i) {
    const Kind kind = kRows[i].kind;
    Op forward = kForward[i], backward = kBackward[i];
    const bool takes_integers = IsPredicate(kind) || IntegerKernel(kind);
    forward.description =
        table->Keep(StrCat(kRows[i].description, takes_integers ? "" : " Integers give float32."));
    backward.description = table->Keep(
        StrCat("The gradient of ", forward.name, IsStep(kind) ? ", which is zero." : "."));
    if (kind == Kind::kNegative) forward.traits.gradient = Gradient::kLinear;
    if (IsPredicate(kind) || kind == Kind::kInvert) {
      forward.traits.gradient = Gradient::kZero;
      backward.run = nullptr;
    }
    table->Add(forward, backward);
  }
  return table;
}

const OpTable& Table() {
  return Lasting([] { return MakeTable(std::make_index_sequence<std::size(kRows)>()); });
}

}  // namespace

OpList UnaryOperators() { return Table().List(); }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLUnaryForward, Table().Forward(attrs))
DNNL_OPS_DEFINE_FUNCTION(DNNLUnaryBackward, Table().Backward(attrs))

}  // namespace dnnl_ops
