"""Reductions, and the losses that end in one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import torch

from .._builder import Builder, Value, require
from .arithmetic import div, mul, sub, where
from .movement import unsqueeze
from .operands import axes_of, axis_of, float_type, floating, require_elements, widen
from .table import rule

_Dims = int | Sequence[int] | None
_Type: TypeAlias = torch.dtype | None
_NO_REDUCTION, _MEAN = 0, 1


def _axes(x: Value, dims: _Dims) -> list[int]:
    """No axis means all of them."""
    axes = axes_of([dims] if isinstance(dims, int) else dims or (), x.ndim)
    return axes if axes and x.ndim else list(range(x.ndim))


def _reduce(
    b: Builder, name: str, x: Value, dims: _Dims = None, keepdim: bool = False, **attrs: object
) -> Value:
    return b.op(name, x, axis=_axes(x, dims), keepdims=keepdim, allow_scalar=True, **attrs)


def _as_terms(b: Builder, x: Value, dtype: _Type) -> Value:
    """In the type of a sum or a product."""
    dtype = dtype or (x.dtype if x.dtype.is_floating_point else torch.int64)
    require(dtype.is_floating_point or not x.dtype.is_floating_point, "floats as integers")
    return b.cast(x, dtype)


@rule("sum.dim_IntList", "sum")
@rule("prod.dim_int", "prod")
def _accumulate(name: str, b: Builder, x: Value, dims: _Dims, keepdim: bool, dtype: _Type) -> Value:
    return _reduce(b, name, _as_terms(b, x, dtype), dims, keepdim)


@rule("cumsum")
def _cumsum(b: Builder, x: Value, dim: int, dtype: _Type) -> Value:
    terms = b.reshape(_as_terms(b, x, dtype), x.shape or (1,))
    return b.reshape(b.op("cumsum", terms, axis=axis_of(dim, x.ndim)), x.shape)


@rule("sum", "sum")
@rule("prod", "prod")
def _accumulate_all(name: str, b: Builder, x: Value, dtype: _Type) -> Value:
    return _accumulate(name, b, x, None, False, dtype)


@rule("mean.dim")
def _mean(b: Builder, x: Value, dims: _Dims, keepdim: bool, dtype: _Type) -> Value:
    require((dtype or x.dtype).is_floating_point, "the mean of integers")
    return _accumulate("mean", b, x, dims, keepdim, dtype)


@rule("mean")
def _mean_of_all(b: Builder, x: Value, dtype: _Type) -> Value:
    return _mean(b, x, None, False, dtype)


@rule("amax max", "max")
@rule("amin min", "min")
def _extreme(name: str, b: Builder, x: Value, dims: _Dims = None, keepdim: bool = False) -> Value:
    require_elements(x)
    return _reduce(b, name, x, dims, keepdim)


@rule("any any.dim any.dims", "max")
@rule("all all.dim all.dims", "min")
def _truth(name: str, b: Builder, x: Value, dims: _Dims = None, keepdim: bool = False) -> Value:
    result = b.cast(x, torch.bool)
    if dims not in ([], ()):  # Here no axis means none.
        result = _extreme(name, b, result, dims, keepdim)
    return b.cast(result, x.dtype) if x.dtype == torch.uint8 else result


@rule("argmax", "argmax")
@rule("argmin", "argmin")
def _position(name: str, b: Builder, x: Value, dim: int | None, keepdim: bool) -> Value:
    require_elements(x)
    require(x.dtype != torch.bool, "a bool tensor")
    axes = _axes(x, dim)
    axis = axes[0] if axes and dim is not None else None
    return b.op(name, x, axis=axis, keepdims=keepdim, allow_scalar=True, out_dtype=torch.int64)


@rule("max.dim", "max")
@rule("min.dim", "min")
def _extreme_and_position(
    name: str, b: Builder, x: Value, dim: int, keepdim: bool
) -> tuple[Value, Value]:
    return _extreme(name, b, x, dim, keepdim), _position("arg" + name, b, x, dim, keepdim)


@rule("logsumexp")
def _logsumexp(b: Builder, x: Value, dims: _Dims, keepdim: bool) -> Value:
    require(dims not in ([], ()), "no axis")
    return _reduce(b, "logsumexp", b.cast(x, floating(x.dtype)), dims, keepdim)


@rule("linalg_vector_norm")
def _norm(b: Builder, x: Value, order: float, dims: _Dims, keepdim: bool, dtype: _Type) -> Value:
    float_type(x)
    require(dtype in (None, x.dtype), "a norm in another type")
    if order in (math.inf, -math.inf):
        return _extreme("max" if order > 0 else "min", b, b.op("abs", x), dims, keepdim)
    require(order in (1, 2), "another order than 1, 2 or infinity")
    return _reduce(b, "norm", x, dims, keepdim, ord=int(order))


@rule("var.correction", False)
@rule("std.correction", True)
def _variance(
    takes_root: bool, b: Builder, x: Value, dims: _Dims, correction: float | None, keepdim: bool
) -> Value:
    dtype = float_type(x)
    count = math.prod(x.shape[axis] for axis in _axes(x, dims))
    freedom = count - (1 if correction is None else correction)
    require(count and freedom > 0, "no degrees of freedom")
    x = b.cast(x, torch.float64)  # As PyTorch does: the deviations may cancel many digits.
    deviations = sub(b, x, _reduce(b, "mean", x, dims, True), 1)
    variance = div(b, _reduce(b, "sum_of_squares", deviations, dims, keepdim), freedom)
    return b.cast(b.op("sqrt", variance) if takes_root else variance, dtype)


@rule("mse_loss")
def _mse_loss(b: Builder, x: Value, target: Value, reduction: int) -> Value:
    dtype = float_type(x, target)
    loss = b.op("square", sub(b, widen(b, x), widen(b, target), 1))
    if reduction != _NO_REDUCTION:
        loss = _reduce(b, "mean" if reduction == _MEAN else "sum", loss)
    return b.cast(loss, dtype)


@rule("mse_loss_backward")
def _mse_loss_backward(b: Builder, grad: Value, x: Value, target: Value, reduction: int) -> Value:
    dtype = float_type(grad, x, target)
    require_elements(x)
    error = sub(b, widen(b, x), widen(b, target), 1)
    factor = 2 / x.numel if reduction == _MEAN else 2.0
    return b.cast(mul(b, mul(b, error, factor), widen(b, grad)), dtype)


def _class_axis(x: Value) -> int:
    return min(x.ndim - 1, 1)


def _classes(
    b: Builder, x: Value, target: Value, weight: Value | None, ignored: int
) -> tuple[Value, Value, Value]:
    """For each row: whether it counts, its class with an axis to gather along, and its weight."""
    float_type(x, weight)
    require_elements(x)
    axis = _class_axis(x)
    require(x.ndim == len(target.shape) + 1, "wrong shapes")
    require(target.shape == x.shape[:axis] + x.shape[axis + 1 :], "wrong shapes")
    require(target.dtype == torch.int64, "classes that are not int64")
    require(weight is None or weight.shape == (x.shape[axis],), "wrong shapes")
    counts = b.op("_npi_not_equal_scalar", target, scalar=ignored)
    classes = where(b, counts, target, 0)
    weights = b.op("take", weight, classes, mode="raise") if weight else b.constant(1, x.dtype)
    return counts, unsqueeze(b, classes, axis), where(b, counts, widen(b, weights), 0)


@rule("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    b: Builder, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> tuple[Value, Value]:
    counts, classes, weights = _classes(b, x, target, weight, ignored)
    picked = b.op("gather_elements", x, classes, axis=_class_axis(x), mode="raise")
    picked = widen(b, b.reshape(picked, target.shape))
    loss = where(b, counts, mul(b, b.op("negative", picked), weights), 0)
    if reduction == _NO_REDUCTION and x.ndim > 1:
        return b.cast(loss, x.dtype), b.constant(0, x.dtype)
    loss, total = _reduce(b, "sum", loss), _reduce(b, "sum", weights)
    if reduction == _MEAN:
        loss = div(b, loss, total)
    return b.cast(loss, x.dtype), b.cast(total, x.dtype)


@rule("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    b: Builder,
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total: Value,
) -> Value:
    float_type(grad, x, total)
    counts, classes, weights = _classes(b, x, target, weight, ignored)
    grad = div(b, widen(b, grad), widen(b, total)) if reduction == _MEAN else widen(b, grad)
    rows = b.cast(where(b, counts, mul(b, b.op("negative", grad), weights), 0), x.dtype)
    inputs = (b.reshape(rows, classes.shape), classes, x)
    return b.op("_backward_gather_elements", *inputs, axis=_class_axis(x), mode="raise")
