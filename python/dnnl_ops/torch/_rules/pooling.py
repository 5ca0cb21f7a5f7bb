"""Pooling, adaptive pooling and upsampling, with or without a batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Value, require
from .operands import float_type, per_axis
from .table import rule

_Sizes = Sequence[int]
_Attrs = dict[str, object]


def _pool(b: Builder, name: str, rank: int, inputs: Sequence[Value], attrs: _Attrs) -> list[Value]:
    float_type(*inputs[:2])
    ndim = inputs[0].ndim
    require(ndim in (rank + 1, rank + 2) and all(x.ndim == ndim for x in inputs), "a wrong rank")
    batch = (1,) * (rank + 2 - ndim)
    outputs = b.ops(name, *(b.reshape(x, batch + x.shape) for x in inputs), **attrs)
    require(all(all(x.shape[-rank - 1 :]) for x in (*inputs, *outputs)), "an empty tensor")
    return [b.reshape(y, y.shape[len(batch) :]) for y in outputs]


def _window(rank: int, kernel: _Sizes, stride: _Sizes, padding: _Sizes, ceil_mode: bool) -> _Attrs:
    kernel, padding = per_axis(kernel, rank), per_axis(padding, rank)
    require(all(p <= k // 2 for p, k in zip(padding, kernel, strict=True)), "too much padding")
    return {
        "kernel": kernel,
        "stride": per_axis(stride or kernel, rank),
        "pad": padding,
        "pooling_convention": "ceil" if ceil_mode else "valid",
    }


def _max_window(
    x: Value,
    rank: int,
    kernel: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    ceil_mode: bool,
) -> _Attrs:
    dilation = per_axis(dilation, rank)
    axes = zip(x.shape[-rank:], per_axis(padding, rank), dilation, strict=False)
    require(
        all(pad == 0 or step <= size for size, pad, step in axes),
        "a window that may step over all the data",
    )
    return {"dilate": dilation, **_window(rank, kernel, stride, padding, ceil_mode)}


@rule("max_pool2d mkldnn_max_pool2d", 2)
@rule("max_pool3d mkldnn_max_pool3d", 3)
def _max_pool(rank: int, b: Builder, x: Value, *window: Any) -> Value:
    return _pool(b, "Pooling", rank, [x], _max_window(x, rank, *window))[0]


@rule("max_pool2d_with_indices", 2)
@rule("max_pool3d_with_indices", 3)
def _max_pool_with_indices(rank: int, b: Builder, x: Value, *window: Any) -> tuple[Value, ...]:
    attrs = {"indices": "plane", **_max_window(x, rank, *window)}
    return tuple(_pool(b, "Pooling", rank, [x], attrs))


@rule("max_pool2d_with_indices_backward", 2)
@rule("max_pool3d_with_indices_backward", 3)
def _max_pool_backward(rank: int, b: Builder, grad: Value, x: Value, *rest: Any) -> Value:
    *window, indices = rest
    attrs = {"indices": "plane", **_max_window(x, rank, *window)}
    # The forward output is not read, so the gradient stands for it.
    return _pool(b, "_backward_Pooling", rank, [grad, x, grad, indices], attrs)[0]


@rule("mkldnn_max_pool2d_backward", 2)
@rule("mkldnn_max_pool3d_backward", 3)
def _mkldnn_max_pool_backward(
    rank: int, b: Builder, grad: Value, output: Value, x: Value, *window: Any
) -> Value:
    return _pool(b, "_backward_Pooling", rank, [grad, x, output], _max_window(x, rank, *window))[0]


def _average_window(
    x: Value,
    rank: int,
    kernel: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> _Attrs:
    if rank == 3:
        sizes = zip(x.shape[-3:], per_axis(kernel, 3), strict=False)
        require(all(size >= k for size, k in sizes), "a kernel larger than the data")
    return {
        "pool_type": "avg",
        "count_include_pad": count_include_pad,
        "divisor_override": divisor,
        **_window(rank, kernel, stride, padding, ceil_mode),
    }


@rule("avg_pool2d", 2)
@rule("avg_pool3d", 3)
def _avg_pool(rank: int, b: Builder, x: Value, *window: Any) -> Value:
    return _pool(b, "Pooling", rank, [x], _average_window(x, rank, *window))[0]


@rule("avg_pool2d_backward", 2)
@rule("avg_pool3d_backward", 3)
def _avg_pool_backward(rank: int, b: Builder, grad: Value, x: Value, *window: Any) -> Value:
    attrs = _average_window(x, rank, *window)
    return _pool(b, "_backward_Pooling", rank, [grad, x, grad], attrs)[0]


def _output_size(rank: int, size: _Sizes) -> _Attrs:
    require(len(size) == rank, "a wrong number of sizes")
    require(all(size), "an empty tensor")
    return {"output_size": size}


@rule("adaptive_avg_pool2d _adaptive_avg_pool2d mkldnn_adaptive_avg_pool2d", 2)
@rule("adaptive_avg_pool3d _adaptive_avg_pool3d", 3)
def _adaptive_avg_pool(rank: int, b: Builder, x: Value, size: _Sizes) -> Value:
    return _pool(b, "AdaptivePooling", rank, [x], _output_size(rank, size))[0]


@rule("_adaptive_avg_pool2d_backward mkldnn_adaptive_avg_pool2d_backward", 2)
@rule("_adaptive_avg_pool3d_backward", 3)
def _adaptive_avg_pool_backward(rank: int, b: Builder, grad: Value, x: Value) -> Value:
    attrs = _output_size(rank, grad.shape[-rank:])
    return _pool(b, "_backward_AdaptivePooling", rank, [grad, x], attrs)[0]


@rule("adaptive_max_pool2d", 2)
@rule("adaptive_max_pool3d", 3)
def _adaptive_max_pool(rank: int, b: Builder, x: Value, size: _Sizes) -> tuple[Value, ...]:
    attrs = {"pool_type": "max", "indices": "plane", **_output_size(rank, size)}
    return tuple(_pool(b, "AdaptivePooling", rank, [x], attrs))


@rule("adaptive_max_pool2d_backward", 2)
@rule("adaptive_max_pool3d_backward", 3)
def _adaptive_max_pool_backward(
    rank: int, b: Builder, grad: Value, x: Value, indices: Value
) -> Value:
    attrs = {"pool_type": "max", "indices": "plane", **_output_size(rank, grad.shape[-rank:])}
    return _pool(b, "_backward_AdaptivePooling", rank, [grad, x, indices], attrs)[0]


def _resize_attrs(kind: str, x: Value, size: _Sizes, options: Sequence[Any]) -> _Attrs:
    """`options` are align_corners, for the linear kind alone, and then a scale for each axis."""
    dtype = float_type(x)
    align_corners, scales = (options[0], options[1:]) if kind == "linear" else (False, options)
    require(x.ndim - 2 == len(size) == len(scales), "a wrong rank")
    require(all(x.shape[1:]) and all(size), "an empty tensor")
    ratios = []
    for old, new, given in zip(x.shape[2:], size, scales, strict=True):
        ratio = given if given and given > 0 and not align_corners else new / old
        # PyTorch's kernels disagree with each other in these cases.
        is_shortcut = new == old or (kind == "nearest" and new == 2 * old)
        require(not is_shortcut or ratio == new / old, "a scale that the sizes do not show")
        ratios.append(ratio := ratio * 1.0)
        if kind != "linear" and dtype == torch.float64:
            require(ratio.is_integer() or (1 / ratio).is_integer(), "a float64 fraction")
    attrs: _Attrs = {"sizes": size, "scales": ratios, "float32_coordinates": dtype != torch.float64}
    if kind == "linear":
        return {
            **attrs,
            "mode": kind,
            "coordinates": "align_corners" if align_corners else "half_pixel",
        }
    if kind == "nearest":
        return {**attrs, "coordinates": "asymmetric", "rounding": "floor"}
    return {**attrs, "rounding": "round_prefer_ceil"}


def _upsample(kind: str, b: Builder, x: Value, size: _Sizes, *options: Any) -> Value:
    return b.op("Resize", x, **_resize_attrs(kind, x, size, options))


def _upsample_backward(
    kind: str, b: Builder, grad: Value, size: _Sizes, input_size: _Sizes, *options: Any
) -> Value:
    x = b.placeholder(input_size, grad.dtype)
    return b.op("_backward_Resize", grad, x, **_resize_attrs(kind, x, size, options))


for _kind, _names in {
    "nearest": ("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"),
    "exact": tuple(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
    "linear": ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
}.items():
    for _name in _names:
        rule(_name, _kind)(_upsample)
        rule(_name + "_backward", _kind)(_upsample_backward)
