"""Elementwise arithmetic, comparison and selection."""

from __future__ import annotations

from typing import Any

import torch

from .._builder import Builder, Value, require
from .._sizes import example_of
from .operands import (
    Operand,
    arithmetic_type,
    as_value,
    broadcast_shape,
    float_type,
    floating,
    result_type,
    scalar,
    widen,
)
from .table import rule

# Our operator for two tensors, and that for a tensor and a number.
_ADD = ("broadcast_add", "_plus_scalar")
_SUB = ("broadcast_sub", "_minus_scalar")
_MUL = ("broadcast_mul", "_mul_scalar")
_DIV = ("broadcast_div", "_div_scalar")
_POW = ("broadcast_power", "_power_scalar")
_MOD = ("broadcast_mod", "_mod_scalar")


def _binary(
    b: Builder, names: tuple[str, str], x: Operand, y: Operand, dtype: torch.dtype, **attrs: object
) -> Value:
    if isinstance(y, Value) or dtype == torch.bool:
        return b.op(names[0], as_value(b, x, dtype), as_value(b, y, dtype), **attrs)
    return b.op(names[1], as_value(b, x, dtype), scalar=scalar(y, arithmetic_type(dtype)), **attrs)


def _not_bool(dtype: torch.dtype) -> torch.dtype:
    require(dtype != torch.bool, "a bool tensor")
    return dtype


def _alpha(alpha: float, dtype: torch.dtype) -> float:
    if isinstance(alpha, bool):
        require(dtype == torch.bool, "a bool alpha for numbers")
    is_integer = isinstance(example_of(alpha), int)
    require(dtype.is_floating_point or is_integer, "a floating alpha for integers")
    return scalar(alpha, dtype)


@rule("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: float) -> Value:
    dtype = result_type(x, y)
    return _binary(b, _ADD, x, y, dtype, alpha=_alpha(alpha, dtype))


@rule("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Operand, y: Operand, alpha: float) -> Value:
    _not_bool(result_type(x))
    _not_bool(result_type(y))
    dtype = result_type(x, y)
    return _binary(b, _SUB, x, y, dtype, alpha=_alpha(alpha, dtype))


@rule("rsub.Tensor rsub.Scalar")
def rsub(b: Builder, x: Operand, y: Operand, alpha: float) -> Value:
    return sub(b, y, x, alpha)


def _scale(b: Builder, names: tuple[str, str], x: Operand, y: Operand, dtype: torch.dtype) -> Value:
    """Beside 16-bit data, a second operand of one element keeps its own precision."""
    is_wider = isinstance(y, Value) and y.dtype != dtype and y.numel == 1
    return b.cast(_binary(b, names, x, y, arithmetic_type(dtype) if is_wider else dtype), dtype)


@rule("mul.Tensor mul.Scalar")
def mul(b: Builder, x: Operand, y: Operand) -> Value:
    return _scale(b, _MUL, x, y, result_type(x, y))


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def div(b: Builder, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    require(rounding_mode is None, "a rounded quotient")
    return _scale(b, _DIV, x, y, floating(result_type(x, y)))


@rule("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(b: Builder, x: Operand, y: Operand) -> Value:
    dtype = _not_bool(result_type(x, y))
    if not isinstance(y, Value):
        require(dtype.is_floating_point or y >= 0, "a negative power of integers")
        if abs(y) == 0.5:  # Roots differ from powers at -0 and -inf.
            return b.op("sqrt" if y > 0 else "rsqrt", as_value(b, x, dtype))
    return _binary(b, _POW, x, y, dtype)


@rule("remainder.Tensor remainder.Scalar", False)
@rule("fmod.Tensor fmod.Scalar", True)
def _remainder(truncated: bool, b: Builder, x: Operand, y: Operand) -> Value:
    dtype = result_type(x, y)
    require(dtype.is_floating_point, "integers, whose divisor must not be 0")
    y = as_value(b, y, dtype)
    return _binary(b, _MOD, x, y, dtype, truncated=truncated, zero_divisor_gives_nan=True)


@rule("maximum", "broadcast_maximum")
@rule("minimum", "broadcast_minimum")
@rule("eq.Tensor eq.Scalar", "_npi_equal")
@rule("ne.Tensor ne.Scalar", "_npi_not_equal")
@rule("gt.Tensor gt.Scalar", "_npi_greater")
@rule("ge.Tensor ge.Scalar", "_npi_greater_equal")
@rule("lt.Tensor lt.Scalar", "_npi_less")
@rule("le.Tensor le.Scalar", "_npi_less_equal")
@rule("logical_and", "_npi_logical_and")
@rule("logical_or", "_npi_logical_or")
@rule("logical_xor", "_npi_logical_xor")
def _promoted(name: str, b: Builder, x: Operand, y: Operand) -> Value:
    dtype = result_type(x, y)
    return b.op(name, as_value(b, x, dtype), as_value(b, y, dtype))


@rule("bitwise_and.Tensor", "_npi_logical_and")
@rule("bitwise_or.Tensor", "_npi_logical_or")
@rule("bitwise_xor.Tensor", "_npi_logical_xor")
@rule("bitwise_not", "_npi_logical_not")
def _bitwise(name: str, b: Builder, *operands: Operand) -> Value:
    require(result_type(*operands) == torch.bool, "the bits of integers")
    return b.op(name, *(as_value(b, x, torch.bool) for x in operands))


@rule("isnan", "isnan")
@rule("isinf", "isinf")
@rule("logical_not", "_npi_logical_not")
def _predicate(name: str, b: Builder, x: Value) -> Value:
    return b.op(name, x)


def _floating_function(name: str, b: Builder, x: Value) -> Value:
    return b.op(name, b.cast(x, floating(x.dtype)))


for _name in ("cos", "erf", "exp", "expm1", "log", "log10", "log1p", "log2"):
    rule(_name, _name)(_floating_function)
for _name in ("reciprocal", "rsqrt", "sigmoid", "sin", "sqrt", "tanh"):
    rule(_name, _name)(_floating_function)


@rule("abs", "abs")
@rule("neg", "negative")
@rule("sign sgn", "sign")
@rule("ceil", "ceil")
@rule("floor", "floor")
@rule("trunc", "trunc")
@rule("relu", "relu")
def _function(name: str, b: Builder, x: Value) -> Value:
    _not_bool(x.dtype)
    return b.op(name, x)


@rule("round")
def _round(b: Builder, x: Value) -> Value:
    _not_bool(x.dtype)
    return b.op("round", x, ties_to_even=True)


@rule("clamp clamp.Tensor clamp_min clamp_min.Tensor")
def clamp(b: Builder, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    bounds = [bound for bound in (low, high) if bound is not None]
    require(bounds, "no bound")
    dtype = _not_bool(result_type(x, *bounds))
    x = b.cast(x, dtype)
    if all(not isinstance(bound, Value) and bound == bound for bound in bounds):
        given: dict[str, Any] = {"a_min": low, "a_max": high}
        limits = {key: scalar(n, dtype) for key, n in given.items() if n is not None}
        return b.op("clip", x, **limits)
    for name, bound in (("broadcast_maximum", low), ("broadcast_minimum", high)):
        if bound is not None:
            x = b.op(name, x, as_value(b, bound, dtype))
    return x


@rule("clamp_max clamp_max.Tensor")
def _clamp_max(b: Builder, x: Value, high: Operand) -> Value:
    return clamp(b, x, None, high)


@rule("where.self")
def where(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    require(condition.dtype == torch.bool, "a condition that is not bool")
    dtype = result_type(x, y)
    return b.op("_npi_where", condition, as_value(b, x, dtype), as_value(b, y, dtype))


@rule("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    if isinstance(value, Value):
        # PyTorch checks the value of another type for overflow.
        require(not value.shape and value.dtype == x.dtype, "a value of another type or rank")
    return where(b, mask, as_value(b, value, x.dtype), x)


@rule("addcmul", "broadcast_mul")
@rule("addcdiv", "broadcast_div")
def _add_scaled(name: str, b: Builder, x: Value, y: Value, z: Value, factor: float) -> Value:
    dtype = float_type(x, y, z)
    scaled = widen(b, y) if factor == 1 else mul(b, widen(b, y), factor)
    return b.cast(b.op("broadcast_add", widen(b, x), b.op(name, scaled, widen(b, z))), dtype)


@rule("lerp.Scalar")
def _lerp(b: Builder, start: Value, end: Value, weight: float) -> Value:
    dtype = float_type(start, end)
    start, end = widen(b, start), widen(b, end)
    span = sub(b, end, start, 1)
    # Measured from the nearer end, so that the weights 0 and 1 are exact.
    origin, share = (start, weight) if abs(weight) < 0.5 else (end, weight - 1)
    return b.cast(add(b, origin, span, share), dtype)


@rule("native_dropout_backward")
def _dropout_backward(b: Builder, grad: Value, mask: Value, scale: float) -> Value:
    require(broadcast_shape(grad.shape, mask.shape) == grad.shape, "a mask of another shape")
    return mul(b, mul(b, grad, b.cast(mask, float_type(grad))), scale)
