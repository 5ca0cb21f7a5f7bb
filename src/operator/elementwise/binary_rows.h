// Every binary operator. Only binary.cc includes this.
#pragma once

#include "kernels/elementwise/kind.h"

namespace dnnl_ops::binary {

using Kind = BinaryKind;

enum Trait {
  // The second operand is the attribute `scalar`.
  kScalar = 1,
  // The kind takes the second operand first.
  kSwapped = 2,
  // kAdd subtracts.
  kNegated = 4,
  // Integer operands give float32.
  kRealResult = 8,
  // bool_output is true unless it is set.
  kBoolResult = 16,
};

struct Row {
  const char* name;
  const char* aliases;
  Kind kind;
  int traits;
  const char* formula;
  const char* backward_aliases = "";
};

// clang-format off
constexpr Row kRows[] = {
    {"broadcast_add", "broadcast_plus _npi_add", Kind::kAdd, 0, "lhs + alpha * rhs", "_backward_npi_broadcast_add"},
    {"broadcast_sub", "broadcast_minus elemwise_sub _sub _minus _Minus _npi_subtract", Kind::kAdd, kNegated, "lhs - alpha * rhs", "_backward_sub _backward_npi_broadcast_sub"},
    {"broadcast_mul", "elemwise_mul _mul _Mul _npi_multiply", Kind::kMul, 0, "lhs * rhs", "_backward_mul _backward_npi_broadcast_mul"},
    {"broadcast_div", "elemwise_div _div _Div", Kind::kDiv, 0, "lhs / rhs", "_backward_div"},
    {"_npi_true_divide", "", Kind::kDiv, kRealResult, "lhs / rhs", "_backward_npi_broadcast_div"},
    {"broadcast_maximum", "_maximum _Maximum _npi_maximum", Kind::kMaximum, 0, "max(lhs, rhs)", "_backward_maximum"},
    {"broadcast_minimum", "_minimum _Minimum _npi_minimum", Kind::kMinimum, 0, "min(lhs, rhs)", "_backward_minimum"},
    {"broadcast_power", "_power _Power _npi_power", Kind::kPower, 0, "lhs ^ rhs", "_backward_power _backward_npi_broadcast_power"},
    {"broadcast_mod", "_mod _Mod _npi_mod", Kind::kFlooredMod, 0, "lhs mod rhs", "_backward_mod _backward_npi_broadcast_mod"},
    {"broadcast_prelu", "", Kind::kPrelu, 0, "lhs if lhs > 0, else lhs * rhs"},
    {"broadcast_equal", "_equal _Equal", Kind::kEqual, 0, "lhs == rhs"},
    {"broadcast_not_equal", "_not_equal _Not_Equal", Kind::kNotEqual, 0, "lhs != rhs"},
    {"broadcast_greater", "_greater _Greater", Kind::kLess, kSwapped, "lhs > rhs"},
    {"broadcast_greater_equal", "_greater_equal _Greater_Equal", Kind::kLessEqual, kSwapped, "lhs >= rhs"},
    {"broadcast_lesser", "_lesser _Lesser", Kind::kLess, 0, "lhs < rhs"},
    {"broadcast_lesser_equal", "_lesser_equal _Lesser_Equal", Kind::kLessEqual, 0, "lhs <= rhs"},
    {"broadcast_logical_and", "_logical_and _Logical_And", Kind::kAnd, 0, "lhs != 0 and rhs != 0"},
    {"broadcast_logical_or", "_logical_or _Logical_Or", Kind::kOr, 0, "lhs != 0 or rhs != 0"},
    {"broadcast_logical_xor", "_logical_xor _Logical_Xor", Kind::kXor, 0, "(lhs != 0) != (rhs != 0)"},
    {"_npi_equal", "", Kind::kEqual, kBoolResult, "lhs == rhs"},
    {"_npi_not_equal", "", Kind::kNotEqual, kBoolResult, "lhs != rhs"},
    {"_npi_greater", "", Kind::kLess, kBoolResult | kSwapped, "lhs > rhs"},
    {"_npi_greater_equal", "", Kind::kLessEqual, kBoolResult | kSwapped, "lhs >= rhs"},
    {"_npi_less", "", Kind::kLess, kBoolResult, "lhs < rhs"},
    {"_npi_less_equal", "", Kind::kLessEqual, kBoolResult, "lhs <= rhs"},
    {"_npi_logical_and", "", Kind::kAnd, kBoolResult, "lhs != 0 and rhs != 0"},
    {"_npi_logical_or", "", Kind::kOr, kBoolResult, "lhs != 0 or rhs != 0"},
    {"_npi_logical_xor", "", Kind::kXor, kBoolResult, "(lhs != 0) != (rhs != 0)"},
    {"_npi_bitwise_and", "", Kind::kBitAnd, 0, "lhs & rhs"},
    {"_npi_bitwise_or", "", Kind::kBitOr, 0, "lhs | rhs"},
    {"_npi_bitwise_xor", "", Kind::kBitXor, 0, "lhs ^ rhs, bit by bit"},
    {"_npi_bitwise_left_shift", "", Kind::kShiftLeft, 0, "lhs << rhs"},
    {"_npi_bitwise_right_shift", "", Kind::kShiftRight, 0, "lhs >> rhs, which keeps the sign"},

    {"_plus_scalar", "_PlusScalar _npi_add_scalar", Kind::kAdd, kScalar, "data + alpha * scalar"},
    {"_minus_scalar", "_MinusScalar _npi_subtract_scalar", Kind::kAdd, kScalar | kNegated, "data - alpha * scalar"},
    {"_rminus_scalar", "_RMinusScalar _npi_rsubtract_scalar", Kind::kAdd, kScalar | kNegated | kSwapped, "scalar - alpha * data"},
    {"_mul_scalar", "_MulScalar _npi_multiply_scalar", Kind::kMul, kScalar, "data * scalar"},
    {"_div_scalar", "_DivScalar", Kind::kDiv, kScalar, "data / scalar"},
    {"_rdiv_scalar", "_RDivScalar", Kind::kDiv, kScalar | kSwapped, "scalar / data"},
    {"_npi_true_divide_scalar", "", Kind::kDiv, kScalar | kRealResult, "data / scalar"},
    {"_npi_rtrue_divide_scalar", "", Kind::kDiv, kScalar | kRealResult | kSwapped, "scalar / data"},
    {"_maximum_scalar", "_MaximumScalar _npi_maximum_scalar", Kind::kMaximum, kScalar, "max(data, scalar)"},
    {"_minimum_scalar", "_MinimumScalar _npi_minimum_scalar", Kind::kMinimum, kScalar, "min(data, scalar)"},
    {"_power_scalar", "_PowerScalar _npi_power_scalar", Kind::kPower, kScalar, "data ^ scalar"},
    {"_rpower_scalar", "_RPowerScalar _npi_rpower_scalar", Kind::kPower, kScalar | kSwapped, "scalar ^ data"},
    {"_mod_scalar", "_ModScalar _npi_mod_scalar", Kind::kFlooredMod, kScalar, "data mod scalar"},
    {"_rmod_scalar", "_RModScalar _npi_rmod_scalar", Kind::kFlooredMod, kScalar | kSwapped, "scalar mod data"},
    {"_equal_scalar", "_EqualScalar", Kind::kEqual, kScalar, "data == scalar"},
    {"_not_equal_scalar", "_NotEqualScalar", Kind::kNotEqual, kScalar, "data != scalar"},
    {"_greater_scalar", "_GreaterScalar", Kind::kLess, kScalar | kSwapped, "data > scalar"},
    {"_greater_equal_scalar", "_GreaterEqualScalar", Kind::kLessEqual, kScalar | kSwapped, "data >= scalar"},
    {"_lesser_scalar", "_LesserScalar", Kind::kLess, kScalar, "data < scalar"},
    {"_lesser_equal_scalar", "_LesserEqualScalar", Kind::kLessEqual, kScalar, "data <= scalar"},
    {"_logical_and_scalar", "_LogicalAndScalar", Kind::kAnd, kScalar, "data != 0 and scalar != 0"},
    {"_logical_or_scalar", "_LogicalOrScalar", Kind::kOr, kScalar, "data != 0 or scalar != 0"},
    {"_logical_xor_scalar", "_LogicalXorScalar", Kind::kXor, kScalar, "(data != 0) != (scalar != 0)"},
    {"_npi_equal_scalar", "", Kind::kEqual, kScalar | kBoolResult, "data == scalar"},
    {"_npi_not_equal_scalar", "", Kind::kNotEqual, kScalar | kBoolResult, "data != scalar"},
    {"_npi_greater_scalar", "", Kind::kLess, kScalar | kBoolResult | kSwapped, "data > scalar"},
    {"_npi_greater_equal_scalar", "", Kind::kLessEqual, kScalar | kBoolResult | kSwapped, "data >= scalar"},
    {"_npi_less_scalar", "", Kind::kLess, kScalar | kBoolResult, "data < scalar"},
    {"_npi_less_equal_scalar", "", Kind::kLessEqual, kScalar | kBoolResult, "data <= scalar"},
};
// clang-format on

}  // namespace dnnl_ops::binary
