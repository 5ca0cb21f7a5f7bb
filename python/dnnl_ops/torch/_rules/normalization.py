"""Batch, layer and group norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Value, require
from .arithmetic import add, mul
from .operands import arithmetic_type, float_type, masked, require_elements, widen
from .table import rule

_Optional = Value | None
_Results = tuple[_Optional, ...]


def _parameter_type(x: Value, *parameters: _Optional) -> torch.dtype:
    """That of the data or, beside 16-bit data, float32. The saved statistics have it too."""
    dtype = float_type(x)
    require_elements(x)
    if not any(parameters):
        return dtype
    given = float_type(*parameters)
    require(given in (dtype, arithmetic_type(dtype)), "parameters of another type")
    return given


def _widen_all(b: Builder, *values: _Optional) -> list[_Optional]:
    return [x and widen(b, x) for x in values]


def _gradients(
    b: Builder, grads: Sequence[Value], dtype: torch.dtype, mask: Sequence[bool]
) -> _Results:
    """From those of the data, the weight and the bias."""
    return masked((grads[0], b.cast(grads[1], dtype), b.cast(grads[2], dtype)), mask)


def _statistics_attrs(training: bool, eps: float) -> dict[str, object]:
    choice = "no_moving_stats" if training else "use_global_stats"
    return {choice: True, "eps": eps, "fix_gamma": False}


def _blend(b: Builder, running: Value, batch: Value, momentum: float, factor: float) -> Value:
    require(running.shape == batch.shape, "running statistics of another shape")
    kept = mul(b, widen(b, running), 1.0 - momentum)
    return b.cast(add(b, kept, batch, momentum * factor), running.dtype)


@rule("_native_batch_norm_legit_functional")
def _batch_norm_functional(
    b: Builder,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    running_mean: _Optional,
    running_var: _Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> _Results:
    dtype = _parameter_type(x, weight, bias, running_mean, running_var)
    require(x.ndim >= 2, "a wrong rank")
    require((running_mean is None) == (running_var is None), "one running statistic alone")
    require(training or running_mean, "no statistics")
    vectors = (weight, bias) if training else (weight, bias, running_mean, running_var)
    if x.dtype != arithmetic_type(x.dtype) and not any(vectors):
        vectors = (b.constant(1, torch.float32, x.shape[1:2]), None)  # For float32 statistics.
    output, mean, inverse = b.ops(
        "BatchNorm",
        x,
        *_widen_all(b, *vectors),
        no_gamma=vectors[0] is None,
        no_beta=bias is None,
        **_statistics_attrs(training, eps),
    )
    if not training:
        nothing = b.constant(0, dtype, (0,))
        return output, nothing, nothing, running_mean, running_var
    if running_mean and running_var:
        count = x.numel // x.shape[1]
        require(count > 1, "the variance of one value")
        # This recovers the variance to within a rounding of variance + eps, which is all that
        # inference uses of it.
        variance = b.op("relu", add(b, b.op("_power_scalar", inverse, scalar=-2), -eps, 1))
        running_mean = _blend(b, running_mean, mean, momentum, 1.0)
        running_var = _blend(b, running_var, variance, momentum, count / (count - 1))
    return output, b.cast(mean, dtype), b.cast(inverse, dtype), running_mean, running_var


@rule("native_batch_norm _native_batch_norm_legit")
def _batch_norm(
    b: Builder,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    mean: _Optional,
    var: _Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> _Results:
    results = _batch_norm_functional(b, x, weight, bias, mean, var, training, momentum, eps)
    for old, new in zip((mean, var), results[3:], strict=True):
        if training and old and new:
            b.writes.append((old, new))
    return results[:3]


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_no_stats(
    b: Builder,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> _Results:
    return _batch_norm(b, x, weight, bias, None, None, training, momentum, eps)


@rule("_native_batch_norm_legit_no_training")
def _batch_norm_no_training(
    b: Builder,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    mean: Value,
    var: Value,
    momentum: float,
    eps: float,
) -> _Results:
    return _batch_norm(b, x, weight, bias, mean, var, False, momentum, eps)


@rule("_batch_norm_with_update")
def _batch_norm_with_update(b: Builder, x: Value, *arguments: Any) -> _Results:
    weight, bias, mean, var, momentum, eps = arguments
    reserve = b.constant(0, torch.uint8, (0,))
    return *_batch_norm(b, x, weight, bias, mean, var, True, momentum, eps), reserve


@rule("native_batch_norm_backward batch_norm_backward")
def _batch_norm_backward(
    b: Builder,
    grad: Value,
    x: Value,
    weight: _Optional,
    running_mean: _Optional,
    running_var: _Optional,
    mean: _Optional,
    inverse: _Optional,
    training: bool,
    eps: float,
    mask: Sequence[bool],
    _reserve: _Optional = None,
) -> _Results:
    float_type(grad, x)
    require(x.ndim >= 2, "a wrong rank")
    statistics = (mean, inverse) if training else (running_mean, running_var)
    require(all(statistics), "no statistics")
    dtype = _parameter_type(x, weight, *statistics)
    first, second, gamma = _widen_all(b, *statistics, weight)
    gamma = gamma or b.constant(1, arithmetic_type(dtype), x.shape[1:2])
    moving = () if training else (first, second)
    # beta is not read, nor are the saved statistics outside training.
    inputs = (grad, first, second, x, gamma, gamma, *moving)
    grads = b.ops("_backward_BatchNorm", *inputs, **_statistics_attrs(training, eps))
    return _gradients(b, grads, dtype, mask)


def _layer_attrs(x: Value, shape: Sequence[int]) -> dict[str, object]:
    require(shape and x.shape[-len(shape) :] == tuple(shape), "a wrong normalized_shape")
    return {"axis": -len(shape), "trailing_axes": len(shape) > 1, "save_inverse": True}


@rule("native_layer_norm")
def _layer_norm(
    b: Builder, x: Value, shape: Sequence[int], weight: _Optional, bias: _Optional, eps: float
) -> _Results:
    dtype = _parameter_type(x, weight, bias)
    attrs = {"no_gamma": weight is None, "no_beta": bias is None, **_layer_attrs(x, shape)}
    output, mean, inverse = b.ops("LayerNorm", x, weight, bias, eps=eps, **attrs)
    return output, b.cast(mean, dtype), b.cast(inverse, dtype)


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    b: Builder,
    grad: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    inverse: Value,
    weight: _Optional,
    bias: _Optional,
    mask: Sequence[bool],
) -> _Results:
    float_type(grad, x)
    dtype = _parameter_type(x, weight, bias)
    gamma = weight or b.constant(1, dtype, shape)
    grads = b.ops("_backward_LayerNorm", grad, x, gamma, mean, inverse, **_layer_attrs(x, shape))
    return _gradients(b, grads, dtype, mask)


def _group_attrs(x: Value, sizes: tuple[int, int, int], groups: int) -> dict[str, object]:
    require(x.ndim >= 2 and (*x.shape[:2], math.prod(x.shape[2:])) == sizes, "wrong sizes")
    return {"num_groups": groups, "save_inverse": True}


@rule("native_group_norm")
def _group_norm(
    b: Builder,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    batch: int,
    channels: int,
    plane: int,
    groups: int,
    eps: float,
) -> _Results:
    dtype = _parameter_type(x, weight, bias)
    require(all(p.shape == (channels,) for p in (weight, bias) if p), "wrong sizes")
    attrs = _group_attrs(x, (batch, channels, plane), groups)
    output, mean, inverse = b.ops(
        "GroupNorm", x, weight, bias, eps=eps, no_gamma=not weight, no_beta=not bias, **attrs
    )
    return output, b.cast(mean, dtype), b.cast(inverse, dtype)


@rule("native_group_norm_backward")
def _group_norm_backward(
    b: Builder,
    grad: Value,
    x: Value,
    mean: Value,
    inverse: Value,
    weight: _Optional,
    batch: int,
    channels: int,
    plane: int,
    groups: int,
    mask: Sequence[bool],
) -> _Results:
    float_type(grad, x)
    dtype = _parameter_type(x, weight, mean, inverse)
    gamma = weight or b.constant(1, dtype, (channels,))
    attrs = _group_attrs(x, (batch, channels, plane), groups)
    grads = b.ops("_backward_GroupNorm", grad, x, gamma, mean, inverse, **attrs)
    return _gradients(b, grads, dtype, mask)
