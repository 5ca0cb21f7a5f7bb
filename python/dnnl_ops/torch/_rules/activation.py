"""Activations and softmax, with their gradients."""

from __future__ import annotations

import torch

from .._builder import Builder, Value, exact_double, require
from .arithmetic import add, clamp, div, mul, where
from .operands import axis_of, broadcast_shape, float_type, scalar, widen
from .table import rule

_Attrs = dict[str, object]
_HARD_SIGMOID: _Attrs = {"alpha": 1 / 6, "beta": 0.5}
_LOG_SIGMOID: _Attrs = {"act_type": "log_sigmoid"}
_MISH: _Attrs = {"act_type": "mish"}


@rule("silu", "silu", {})
@rule("hardswish", "hard_swish", {})
@rule("hardsigmoid", "hard_sigmoid", _HARD_SIGMOID)
@rule("mish", "Activation", _MISH)
def _forward(name: str, attrs: _Attrs, b: Builder, x: Value) -> Value:
    float_type(x)
    return b.op(name, x, **attrs)


@rule("silu_backward", "silu", {})
@rule("hardswish_backward", "hard_swish", {})
@rule("hardsigmoid_backward", "hard_sigmoid", _HARD_SIGMOID)
@rule("sigmoid_backward", "sigmoid", {})
@rule("tanh_backward", "tanh", {})
def _backward(name: str, attrs: _Attrs, b: Builder, grad: Value, *saved: Value) -> Value:
    float_type(grad, *saved)
    shape = broadcast_shape(grad.shape, saved[0].shape)
    return b.op("_backward_" + name, *(b.expand(x, shape) for x in (grad, *saved)), **attrs)


@rule("mish_backward")
def _mish_backward(b: Builder, grad: Value, x: Value) -> Value:
    return _backward("Activation", _MISH, b, grad, _forward("Activation", _MISH, b, x), x)


@rule("log_sigmoid_forward")
def _log_sigmoid(b: Builder, x: Value) -> tuple[Value, Value]:
    output = _forward("Activation", _LOG_SIGMOID, b, x)
    return output, b.op("exp", b.op("negative", b.op("abs", x)))


@rule("log_sigmoid_backward")
def _log_sigmoid_backward(b: Builder, grad: Value, x: Value, _buffer: Value) -> Value:
    dtype = float_type(grad, x)
    return b.cast(mul(b, widen(b, grad), b.op("sigmoid", b.op("negative", widen(b, x)))), dtype)


@rule("gelu")
def _gelu(b: Builder, x: Value, approximate: str) -> Value:
    return _forward("gelu", {"approximate": approximate}, b, x)


@rule("gelu_backward")
def _gelu_backward(b: Builder, grad: Value, x: Value, approximate: str) -> Value:
    return _backward("gelu", {"approximate": approximate}, b, grad, x)


@rule("threshold")
def _threshold(b: Builder, x: Value, threshold: float, value: float) -> Value:
    require(x.dtype != torch.bool, "a bool tensor")
    return b.op("threshold", x, threshold=scalar(threshold, x.dtype), value=scalar(value, x.dtype))


@rule("threshold_backward")
def _threshold_backward(b: Builder, grad: Value, x: Value, threshold: float) -> Value:
    return _backward("threshold", {"threshold": exact_double(threshold)}, b, grad, x)


@rule("hardtanh")
def _hardtanh(b: Builder, x: Value, low: float, high: float) -> Value:
    require(low <= high, "bounds that cross")
    if not x.dtype.is_floating_point:
        low, high = int(scalar(low, x.dtype)), int(scalar(high, x.dtype))
    require(x.dtype != torch.bool, "a bool tensor")
    return clamp(b, x, low, high)


@rule("hardtanh_backward")
def _hardtanh_backward(b: Builder, grad: Value, x: Value, low: float, high: float) -> Value:
    bounds: _Attrs = {"a_min": exact_double(low), "a_max": exact_double(high)}
    return _backward("clip", {**bounds, "gradient_at_bounds": False}, b, grad, x)


@rule("leaky_relu")
def _leaky_relu(b: Builder, x: Value, slope: float) -> Value:
    return _forward("LeakyReLU", {"slope": exact_double(slope)}, b, x)


@rule("leaky_relu_backward")
def _leaky_relu_backward(b: Builder, grad: Value, x: Value, slope: float, is_result: bool) -> Value:
    require(not is_result or slope >= 0, "a negative slope in place")
    return _backward("LeakyReLU", {"slope": exact_double(slope)}, b, grad, x)


def _above(b: Builder, x: Value, bound: float) -> Value:
    return b.op("_npi_greater_scalar", x, scalar=exact_double(bound))


@rule("elu")
def _elu(b: Builder, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if scale == input_scale == 1:
        return _forward("LeakyReLU", {"act_type": "elu", "slope": exact_double(alpha)}, b, x)
    dtype, x = float_type(x), widen(b, x)
    below = mul(b, b.op("expm1", mul(b, x, input_scale)), alpha * scale)
    return b.cast(where(b, _above(b, x, 0), mul(b, x, scale), below), dtype)


@rule("celu")
def _celu(b: Builder, x: Value, alpha: float) -> Value:
    require(alpha != 0, "alpha=0")
    return _elu(b, x, alpha, 1, 1 / alpha)


@rule("elu_backward")
def _elu_backward(
    b: Builder, grad: Value, alpha: float, scale: float, inner: float, is_result: bool, x: Value
) -> Value:
    require(not is_result or alpha >= 0, "a negative alpha in place")
    dtype, x = float_type(grad, x), widen(b, x)
    if is_result:
        below = mul(b, add(b, x, alpha * scale, 1), inner)
    else:
        below = mul(b, b.op("exp", mul(b, x, inner)), alpha * scale * inner)
    return b.cast(mul(b, widen(b, grad), where(b, _above(b, x, 0), scale, below)), dtype)


@rule("softplus")
def _softplus(b: Builder, x: Value, beta: float, threshold: float) -> Value:
    dtype, x = float_type(x), widen(b, x)
    scaled = mul(b, x, beta)
    smooth = div(b, b.op("log1p", b.op("exp", scaled)), beta)
    return b.cast(where(b, _above(b, scaled, threshold), x, smooth), dtype)


@rule("softplus_backward")
def _softplus_backward(b: Builder, grad: Value, x: Value, beta: float, threshold: float) -> Value:
    dtype = float_type(grad, x)
    scaled = mul(b, widen(b, x), beta)
    slope = where(b, _above(b, scaled, threshold), 1, b.op("sigmoid", scaled))
    return b.cast(mul(b, widen(b, grad), slope), dtype)


@rule("_prelu_kernel")
def _prelu(b: Builder, x: Value, weight: Value) -> Value:
    float_type(x, weight)
    return b.op("broadcast_prelu", x, weight)


@rule("_prelu_kernel_backward")
def _prelu_backward(b: Builder, grad: Value, x: Value, weight: Value) -> tuple[Value, ...]:
    float_type(grad, x, weight)
    # Autograd sums the weight's gradient itself, and expects it in the shape of the data.
    return b.ops("_backward_broadcast_prelu", grad, x, b.expand(weight, x.shape))


def _along(b: Builder, name: str, dim: int, *inputs: Value, **attrs: object) -> Value:
    """Softmax and its kin, for which a scalar goes as a vector of one."""
    float_type(*inputs)
    shape = inputs[0].shape
    vectors = [b.reshape(x, x.shape or (1,)) for x in inputs]
    return b.reshape(b.op(name, *vectors, axis=axis_of(dim, len(shape)), **attrs), shape)


@rule("_softmax", "softmax")
@rule("_log_softmax", "log_softmax")
def _softmax(name: str, b: Builder, x: Value, dim: int, half_to_float: bool) -> Value:
    require(not half_to_float, "half_to_float")
    return _along(b, name, dim, x)


@rule("_safe_softmax")
def _safe_softmax(b: Builder, x: Value, dim: int, dtype: torch.dtype | None) -> Value:
    return _along(b, "softmax", dim, b.cast(x, dtype or x.dtype), zero_masked_rows=True)


@rule("_softmax_backward_data", "_backward_softmax")
@rule("_log_softmax_backward_data", "_backward_log_softmax")
def _softmax_backward(
    name: str, b: Builder, grad: Value, output: Value, dim: int, input_dtype: torch.dtype
) -> Value:
    require(grad.dtype == input_dtype, "half_to_float")
    return _along(b, name, dim, grad, output)
