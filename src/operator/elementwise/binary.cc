// Operators of two operands that broadcast, or of one and a scalar. Each is a row of kRows.
#include "primitive/elementwise/binary.h"

#include <cmath>
#include <memory>
#include <utility>

#include "base/lasting.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/elementwise/binary_rows.h"
#include "operator/elementwise/rules.h"
#include "operator/elementwise/table.h"
#include "operator/movement/sum.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"

namespace dnnl_ops {
namespace {

using namespace binary;

bool Has(const Row& row, Trait trait) { return (row.traits & trait) != 0; }

std::string Description(const Row& row) {
  std::string text = row.formula;
  text += Has(row, kScalar) ? "." : ", with broadcasting and type promotion.";
  if (IsPredicate(row.kind)) return text + " It gives 1 or 0.";
  if (Has(row, kRealResult)) return text + " Integers give float32.";
  switch (row.kind) {
    case Kind::kDiv:
      return text + " A quotient of integers drops its fraction, and is 0 for a divisor of 0.";
    case Kind::kMaximum:
    case Kind::kMinimum:
      return text + " NaN on either side gives NaN.";
    case Kind::kPower:
      return text + " A negative power of an integer other than 1 and -1 is 0.";
    case Kind::kFlooredMod:
      return text + " The remainder has the sign of the divisor, and is 0 for a divisor of 0.";
    case Kind::kShiftLeft:
    case Kind::kShiftRight:
      return text + " It takes integers. A negative or too large count shifts every bit out.";
    default:
      return IsBitwise(row.kind) ? text + " It takes integers and bool." : text;
  }
}

[[gnu::noinline]] std::any Parse(const Row& row, Fields& fields) {
  BinaryParam param;
  param.bool_output = Has(row, kBoolResult);
  if (Has(row, kScalar)) {
    fields.Optional("scalar", param.scalar, "The other operand.");
    fields.Optional("is_int", param.is_int,
                    "Whether integer data stays integer, and the scalar drops its fraction there. "
                    "Otherwise such data is taken as float32.");
  }
  if (row.kind == Kind::kAdd) {
    fields.Optional("alpha", param.alpha, "The factor of the second term. Whole for integers.");
  }
  if (row.kind == Kind::kMaximum || row.kind == Kind::kMinimum) {
    fields.Optional("split_ties", param.split_ties,
                    "Equal operands get half of the gradient each, and at NaN both get all of it. "
                    "Otherwise the first gets that of a tie, and neither gets any at NaN.");
  }
  if (row.kind == Kind::kFlooredMod) {
    fields.Optional("truncated", param.truncated, "The remainder has the sign of the dividend.");
    fields.Optional("zero_divisor_gives_nan", param.zero_divisor_gives_nan,
                    "A floating remainder by 0 is NaN.");
  }
  if (IsPredicate(row.kind)) {
    fields.Optional("bool_output", param.bool_output,
                    "The output is bool, and not of the operands' type.");
  }
  fields.Fill(param);
  return param;
}

// The type that the operands are brought to.
int OperandType(const Row& row, Node& node) {
  const int dtype = Has(row, kScalar) ? node.Type(0) : PromoteInputs(node, 0);
  if (IsFloat(dtype)) return dtype;
  if (Has(row, kRealResult)) return kFloat32;
  if (!Has(row, kScalar)) return dtype;
  if (!node.param<BinaryParam>().is_int) return kFloat32;
  return dtype == kBool && !IsPredicate(row.kind) ? kInt64 : dtype;
}

[[gnu::noinline]] void Types(const Row& row, Node& node) {
  const auto& param = node.param<BinaryParam>();
  const int dtype = OperandType(row, node);
  Require(!IsBitwise(row.kind) || !IsFloat(dtype), "the operands must hold integers or bool, not ",
          TypeName(dtype));
  Require(IsFloat(dtype) || param.alpha == std::trunc(param.alpha), "alpha is ", param.alpha,
          ", but must be a whole number for integer operands");
  ResultTypeIs(node, 0, param.bool_output && IsPredicate(row.kind) ? kBool : dtype);
}

Kind KindOf(const Row& row, const BinaryParam& param) {
  return row.kind == Kind::kFlooredMod && param.truncated ? Kind::kTruncatedMod : row.kind;
}

double Alpha(const Row& row, const BinaryParam& param) {
  return Has(row, kNegated) ? -param.alpha : param.alpha;
}

// A comparison sees its operands rounded to a narrow type, so that x == 0.1 can hold in it.
MapInput RoundedTo(Call& call, int dtype, const MapInput& operand) {
  if (operand.dtype == dtype) return operand;
  const Layout* layout = call.Keep(Layout::Plain(operand.layout->shape()));
  void* rounded = call.scratch().TakeBytes(layout->Size() * TypeSize(dtype));
  RunCopy(operand, {rounded, dtype, layout});
  return {rounded, dtype, layout};
}

// For an alpha that the kernels, which take it as a double, would round.
MapInput TimesWholeAlpha(Call& call, const MapInput& operand) {
  const AttributeOperand alpha(call, "alpha", call.param<BinaryParam>().alpha, kInt64);
  const Layout* layout = call.Keep(Layout::Plain(operand.layout->shape()));
  auto* products = call.scratch().Take<int64_t>(layout->Size());
  RunBinary(Kind::kMul, 0, kInt64, operand, alpha.input(), {products, kInt64, layout});
  return {products, kInt64, layout};
}

[[gnu::noinline]] void Forward(const Row& row, Call& call) {
  const auto& param = call.param<BinaryParam>();
  const int dtype = OperandType(row, call);
  const int rank = call.FindOutputShape(0)->ndim();
  const AttributeOperand scalar(call, "scalar", param.scalar, ArithmeticType(dtype));
  MapInput a = ReadForMap(call, 0, rank);
  MapInput b = Has(row, kScalar) ? scalar.input() : ReadForMap(call, 1, rank);
  if (IsPredicate(row.kind) && IsNarrowFloat(dtype)) {
    a = RoundedTo(call, dtype, a);
    b = RoundedTo(call, dtype, b);
  }
  if (Has(row, kSwapped)) std::swap(a, b);
  if (row.kind == Kind::kAdd && !IsFloat(dtype) && MayBeRoundedInteger(param.alpha)) {
    return RunBinary(Kind::kAdd, Has(row, kNegated) ? -1 : 1, dtype, a, TimesWholeAlpha(call, b),
                     WriteForMap(call, 0));
  }
  const double p = row.kind == Kind::kAdd         ? Alpha(row, param)
                   : param.zero_divisor_gives_nan ? NAN
                                                  : 0;
  RunBinary(KindOf(row, param), p, dtype, a, b, WriteForMap(call, 0));
}

// Writes the terms of the gradient of a or b, which are in the kind's order.
void WriteTerms(Kind kind, bool of_a, bool split_ties, const MapInput& dy, const MapInput& a,
                const MapInput& b, const MapOutput& terms) {
  const auto partial = [&](PartialKind which) { RunPartial(which, 0, 0, dy, a, b, terms); };
  switch (kind) {
    case Kind::kMul:
      return RunBinary(Kind::kMul, 0, dy.dtype, dy, of_a ? b : a, terms);
    case Kind::kDiv:
      return of_a ? RunBinary(Kind::kDiv, 0, dy.dtype, dy, b, terms)
                  : partial(PartialKind::kDivisor);
    case Kind::kPower:
      return partial(of_a ? PartialKind::kBase : PartialKind::kExponent);
    case Kind::kFlooredMod:
      return partial(PartialKind::kFlooredModulus);
    case Kind::kTruncatedMod:
      return partial(PartialKind::kTruncatedModulus);
    default:
      const bool a_above = of_a == (kind == Kind::kMaximum);
      const double tie_share = split_ties ? 0.5 : of_a ? 1 : 0;
      return RunPartial(PartialKind::kGreater, tie_share, split_ties ? 1 : 0, dy, a_above ? a : b,
                        a_above ? b : a, terms);
  }
}

[[gnu::noinline]] void Backward(const Row& row, Call& call) {
  const auto& param = call.param<BinaryParam>();
  const Kind kind = KindOf(row, param);
  const int rank = call.Shape(0).ndim();
  const MapInput dy = ReadForMap(call, 0, rank);
  const Constant scalar(param.scalar, ArithmeticType(dy.dtype));
  const auto operand = [&](int input) {
    return input < call.input_count() && kind != Kind::kAdd ? ReadForMap(call, input, rank)
                                                            : scalar.input();
  };
  MapInput a = operand(1), b = operand(2);
  if (kind == Kind::kPrelu) return WritePreluGradients(call, a, b);
  if (Has(row, kSwapped)) std::swap(a, b);

  for (int output = 0; output < call.output_count(); ++output) {
    if (!NeedsGradient(call, output)) continue;
    const TShape& shape = *call.FindOutputShape(output);
    const bool of_a = (output == 0) != Has(row, kSwapped);
    if (kind == Kind::kAdd || (row.kind == Kind::kFlooredMod && of_a)) {
      SumGradient(call, output, shape, dy, of_a ? 1 : Alpha(row, param));
    } else {
      const auto map = [&](const MapInputs& in, const MapOutput& terms) {
        WriteTerms(kind, of_a, param.split_ties, in[0], in[1], in[2], terms);
      };
      WriteGradient(call, output, shape, {dy, a, b}, std::cref(map));
    }
  }
}

Signature ForwardSignature(const Row& row) {
  return {Has(row, kScalar) ? Ports{"data", 1} : Ports{"lhs rhs", 2}, {"output", 1}};
}

Gradient GradientOf(const Row& row) {
  if (IsPredicate(row.kind) || IsBitwise(row.kind)) return Gradient::kZero;
  const bool scales = row.kind == Kind::kMul || (row.kind == Kind::kDiv && !Has(row, kSwapped));
  if (row.kind == Kind::kAdd || (scales && Has(row, kScalar))) return Gradient::kLinear;
  return row.kind == Kind::kMul ? Gradient::kProduct : Gradient::kGeneral;
}

Signature BackwardSignature(const Row& row) {
  const bool is_linear = GradientOf(row) == Gradient::kLinear;
  if (Has(row, kScalar)) return {{"out_grad data", 2, is_linear ? 1 : 2}, {"data_grad", 1}};
  return {{"out_grad lhs rhs", 3, is_linear ? 1 : 3}, {"lhs_grad rhs_grad", 2}};
}

void Shapes(Node& node) { node.OutputShapeIs(0, BroadcastShape(node, 0)); }

void BackwardTypes(Node& node) { GradientTypes(node, 1); }

void BackwardShapes(Node& node) {
  if (node.input_count() > 1) node.InputShapeIs(0, BroadcastShape(node, 1));
  GradientShapes(node, 1);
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
                                  [](const NodeAttrs&) { return ForwardSignature(kRow); },
                                  Shapes,
                                  [](Node& node) { Types(kRow, node); },
                                  [](Call& call) { Forward(kRow, call); }};
  static constexpr Op kBackward = {nullptr,
                                   kRow.backward_aliases,
                                   nullptr,
                                   traits::kElementwise.Backward(),
                                   nullptr,
                                   [](const NodeAttrs&) { return BackwardSignature(kRow); },
                                   BackwardShapes,
                                   BackwardTypes,
                                   [](Call& call) { Backward(kRow, call); }};
};

template <size_t... kIndices>
std::unique_ptr<OpTable> MakeTable(std::index_sequence<kIndices...>) {
  static constexpr Op kForward[] = {Functions<kIndices>::kForward...};
  static constexpr Op kBackward[] = {Functions<kIndices>::kBackward...};
  auto table = std::make_unique<OpTable>("a binary operator");
  for (size_t i = 0; i < std::size(kRows); ++i) {
    Op forward = kForward[i], backward = kBackward[i];
    forward.description = table->Keep(Description(kRows[i]));
    backward.description = table->Keep(StrCat("The gradients of ", forward.name, "."));
    forward.traits.gradient = GradientOf(kRows[i]);
    if (forward.traits.gradient == Gradient::kZero) backward.run = nullptr;
    table->Add(forward, backward);
  }
  return table;
}

const OpTable& Table() {
  return Lasting([] { return MakeTable(std::make_index_sequence<std::size(kRows)>()); });
}

// elemwise_add belongs with the sums, and has no attributes.
const NodeAttrs& AsBinary(const NodeAttrs& attrs) {
  if (attrs.op != &kElemwiseAddOp && attrs.op != &kElemwiseAddBackwardOp) return attrs;
  return Lasting([] { return std::make_unique<NodeAttrs>(MakeAttrs("broadcast_add")); });
}

}  // namespace

OpList BinaryOperators() { return Table().List(); }

void DNNLBinaryForward(const NodeAttrs& attrs, const OpContext& ctx,
                       const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                       const std::vector<NDArray>& outputs) {
  const NodeAttrs& binary = AsBinary(attrs);
  RunOperator(Table().Forward(binary), binary, ctx, inputs, req, outputs);
}

void DNNLBinaryBackward(const NodeAttrs& attrs, const OpContext& ctx,
                        const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                        const std::vector<NDArray>& outputs) {
  const NodeAttrs& binary = AsBinary(attrs);
  RunOperator(Table().Backward(binary), binary, ctx, inputs, req, outputs);
}

}  // namespace dnnl_ops
