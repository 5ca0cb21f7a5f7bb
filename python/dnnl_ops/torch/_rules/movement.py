"""Views, which are values like any other here, and joins, cuts and padding."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import torch

from .._builder import Builder, Value, require
from .._sizes import are_same
from .operands import axes_of, axis_of, float_type, require_elements, scalar
from .table import rule

_Sizes = Sequence[int]
# An end past any axis, as tracing spells it.
_FARTHEST = 2**63 - 1


@rule("alias alias_copy detach detach_copy")
def _alias(_b: Builder, x: Value) -> Value:
    return x


@rule("view view_copy _unsafe_view _mkldnn_reshape")
def _view(b: Builder, x: Value, shape: _Sizes) -> Value:
    require(all(size >= -1 for size in shape), "a negative size")
    require(shape or x.numel == 1, "another number of elements")
    return b.reshape(x, shape)


@rule("permute permute_copy")
def permute(b: Builder, x: Value, dims: _Sizes) -> Value:
    require(len(dims) == x.ndim, "a wrong number of axes")
    axes = axes_of(dims, x.ndim)
    return x if axes == sorted(axes) else b.op("transpose", x, axes=axes)


@rule("transpose.int transpose_copy.int _mkldnn_transpose")
def transpose(b: Builder, x: Value, dim0: int, dim1: int) -> Value:
    first, second = axis_of(dim0, x.ndim), axis_of(dim1, x.ndim)
    swapped = {first: second, second: first}
    return permute(b, x, [swapped.get(axis, axis) for axis in range(x.ndim)])


@rule("t t_copy")
def _t(b: Builder, x: Value) -> Value:
    require(x.ndim <= 2, "a wrong rank")
    return transpose(b, x, 0, -1)


@rule("expand expand_copy")
def _expand(b: Builder, x: Value, shape: _Sizes, _implicit: bool) -> Value:
    added = len(shape) - x.ndim
    require(added >= 0 and all(size >= 0 for size in shape[:added]), "a wrong shape")
    return b.expand(x, [x.shape[i - added] if n == -1 else n for i, n in enumerate(shape)])


@rule("unsqueeze unsqueeze_copy")
def unsqueeze(b: Builder, x: Value, dim: int) -> Value:
    axis = axis_of(dim, x.ndim + 1)
    return b.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@rule("squeeze squeeze.dim squeeze.dims squeeze_copy squeeze_copy.dim squeeze_copy.dims")
def _squeeze(b: Builder, x: Value, dims: int | _Sizes | None = None) -> Value:
    dims = [dims] if isinstance(dims, int) else dims
    axes = axes_of(range(x.ndim) if dims is None else dims, x.ndim)
    return b.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in axes or n != 1])


def _range(shape: _Sizes, dim: int, *bounds: int | None) -> dict[str, object]:
    """The attributes of `slice` for a start, an end and a step on one axis."""
    require(shape and (bounds[2] or 0) > 0, "a wrong slice")
    axis = axis_of(dim, len(shape))
    whole = {"begin": 0, "end": _FARTHEST, "step": 1}
    return {
        key: (*[usual] * axis, usual if bound is None else bound)
        for (key, usual), bound in zip(whole.items(), bounds, strict=True)
    }


@rule("slice.Tensor slice_copy.Tensor")
def _slice(b: Builder, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    attrs = _range(x.shape, dim, start, end, step)
    bounds = (0 if start is None else start, _FARTHEST if end is None else end, step)
    if any(are_same(bounds, (0, last, 1)) for last in (x.shape[dim], _FARTHEST)):
        return x
    return b.op("slice", x, **attrs)


@rule("slice_backward")
def _slice_backward(b: Builder, grad: Value, shape: _Sizes, dim: int, *bounds: int) -> Value:
    x = b.placeholder(shape, grad.dtype)
    return b.op("_backward_slice", grad, x, **_range(shape, dim, *bounds))


def _one_index(shape: _Sizes, dim: int, index: int) -> tuple[int, int, int]:
    require(shape, "a wrong rank")
    size = shape[axis_of(dim, len(shape))]
    require(-size <= index < size, "an index out of range")
    return index, _FARTHEST if index == -1 else index + 1, 1


@rule("select.int select_copy.int")
def _select(b: Builder, x: Value, dim: int, index: int) -> Value:
    return _squeeze(b, _slice(b, x, dim, *_one_index(x.shape, dim, index)), dim)


@rule("select_backward")
def _select_backward(b: Builder, grad: Value, shape: _Sizes, dim: int, index: int) -> Value:
    return _slice_backward(b, unsqueeze(b, grad, dim), shape, dim, *_one_index(shape, dim, index))


@rule("split_with_sizes split_with_sizes_copy unsafe_split_with_sizes")
def _split_with_sizes(b: Builder, x: Value, sizes: _Sizes, dim: int) -> list[Value]:
    require(x.ndim and sizes, "nothing to split")
    return list(b.ops("_split_v2", x, sizes=sizes, axis=axis_of(dim, x.ndim)))


@rule("split.Tensor split_copy.Tensor unsafe_split.Tensor")
def _split(b: Builder, x: Value, size: int, dim: int) -> list[Value]:
    require(x.ndim and size > 0, "nothing to split")
    total = x.shape[axis_of(dim, x.ndim)]
    whole = max(int((total - 1) // size), 0)
    return _split_with_sizes(b, x, [*[size] * whole, total - size * whole], dim)


@rule("unbind.int unbind_copy.int")
def _unbind(b: Builder, x: Value, dim: int) -> list[Value]:
    require_elements(x)
    return [_squeeze(b, part, dim) for part in _split(b, x, 1, dim)]


def _common_type(parts: Sequence[Value]) -> torch.dtype:
    require(parts, "no tensor")
    return functools.reduce(torch.promote_types, (x.dtype for x in parts))


@rule("cat")
def cat(b: Builder, parts: Sequence[Value], dim: int) -> Value:
    dtype = _common_type(parts)
    require(all(x.ndim for x in parts), "a wrong rank")
    parts = [
        x for x in parts if x.ndim != 1 or x.numel
    ] or parts  # Empty vectors go with any shape.
    axis = axis_of(dim, parts[0].ndim)
    return b.op("Concat", *(b.cast(x, dtype) for x in parts), num_args=len(parts), dim=axis)


@rule("stack")
def stack(b: Builder, parts: Sequence[Value], dim: int) -> Value:
    dtype = _common_type(parts)
    axis = axis_of(dim, parts[0].ndim + 1)
    return b.op("stack", *(b.cast(x, dtype) for x in parts), num_args=len(parts), axis=axis)


@rule("repeat")
def _repeat(b: Builder, x: Value, repeats: _Sizes) -> Value:
    require(len(repeats) >= x.ndim, "too few repeats")
    return b.op("tile", x, reps=repeats) if repeats else x


@rule("flip")
def _flip(b: Builder, x: Value, dims: _Sizes) -> Value:
    axes = axes_of(dims, x.ndim)
    steps = [-1 if axis in axes else 1 for axis in range(x.ndim)]
    whole = [None] * x.ndim
    return b.op("slice", x, begin=whole, end=whole, step=steps) if steps else x


@rule("roll")
def _roll(b: Builder, x: Value, shifts: _Sizes, dims: _Sizes) -> Value:
    require(len(shifts) == max(len(dims), 1), "a wrong number of shifts")
    return b.op("roll", x, shift=shifts, axis=dims or None)


@rule("channel_shuffle")
def _channel_shuffle(b: Builder, x: Value, groups: int) -> Value:
    require(x.ndim > 2, "a wrong rank")
    return b.op("channel_shuffle", x, num_group=groups)


def _widths(x: Value, padding: _Sizes) -> list[int]:
    """PyTorch lists the pairs from the last axis on."""
    require(len(padding) % 2 == 0 and len(padding) <= 2 * x.ndim, "a wrong number of widths")
    pairs = [padding[i : i + 2] for i in reversed(range(0, len(padding), 2))]
    return [0] * (2 * x.ndim - len(padding)) + list(itertools.chain(*pairs))


@rule("constant_pad_nd")
def _constant_pad(b: Builder, x: Value, padding: _Sizes, value: float) -> Value:
    widths = _widths(x, padding)
    left = [n + min(widths[2 * i], 0) + min(widths[2 * i + 1], 0) for i, n in enumerate(x.shape)]
    require(all(size >= 0 for size in left), "more cropped than there is")
    if not any(widths):
        return x
    return b.op("Pad", x, mode="constant", pad_width=widths, constant_value=scalar(value, x.dtype))


def _border_attrs(mode: str, rank: int, x: Value, padding: _Sizes) -> dict[str, object]:
    require(x.ndim in (rank + 1, rank + 2) and len(padding) == 2 * rank, "a wrong rank")
    require(x.dtype != torch.bool, "a bool tensor")
    require_elements(x)
    widths = _widths(x, padding)
    for size, before, after in zip(x.shape, widths[::2], widths[1::2], strict=True):
        require(size + min(before, 0) + min(after, 0) > 0, "more cropped than there is")
        require(
            mode == "edge" or (before < size and after < size), "a reflection wider than the data"
        )
    return {"mode": mode, "pad_width": widths}


def _border(mode: str, rank: int, b: Builder, x: Value, padding: _Sizes) -> Value:
    return b.op("Pad", x, **_border_attrs(mode, rank, x, padding))


def _border_backward(
    mode: str, rank: int, b: Builder, grad: Value, x: Value, padding: _Sizes
) -> Value:
    float_type(grad, x)
    result = b.op("_backward_Pad", grad, **_border_attrs(mode, rank, x, padding))
    require(result.shape == x.shape, "a gradient of another shape")
    return result


for _rank in (1, 2, 3):
    for _mode, _name in (("reflect", "reflection_pad"), ("edge", "replication_pad")):
        rule(f"{_name}{_rank}d", _mode, _rank)(_border)
        rule(f"{_name}{_rank}d_backward", _mode, _rank)(_border_backward)
