"""Copies, conversions and tensors made from numbers. Strides are the reader's concern."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Value, exact_double, require
from .operands import Operand, broadcast_shape, result_type, scalar
from .table import rule

_Sizes = Sequence[int]


def _type_from(
    default: torch.dtype,
    dtype: torch.dtype | None,
    layout: torch.layout | None,
    device: torch.device | None,
    pin_memory: bool | None,
    *_strides_and_blocking: object,
) -> torch.dtype:
    is_plain = layout in (None, torch.strided) and not pin_memory
    require(is_plain and (device is None or device.type == "cpu"), "another device or layout")
    return dtype or default


def _convert(b: Builder, x: Value, dtype: torch.dtype) -> Value:
    if x.dtype.is_floating_point and dtype in (torch.int8, torch.uint8):
        x = b.cast(x, torch.int64)  # PyTorch wraps where Cast saturates.
    return b.cast(x, dtype)


@rule("clone lift_fresh_copy")
def _clone(_b: Builder, x: Value, _memory_format: object = None) -> Value:
    return x


@rule("_to_copy")
def _to_copy(b: Builder, x: Value, *options: Any) -> Value:
    return _convert(b, x, _type_from(x.dtype, *options))


@rule("to_mkldnn _to_dense")
def _to_type(b: Builder, x: Value, dtype: torch.dtype | None, *_masked_grad: object) -> Value:
    return _convert(b, x, dtype or x.dtype)


@rule("copy")
def _copy(b: Builder, target: Value, source: Operand, _non_blocking: bool) -> Value:
    if not isinstance(source, Value):
        return _fill(b, target, source)
    require(broadcast_shape(target.shape, source.shape) == target.shape, "a larger source")
    return b.expand(_convert(b, source, target.dtype), target.shape)


def _filled(b: Builder, shape: _Sizes, value: float, dtype: torch.dtype) -> Value:
    require(all(size >= 0 for size in shape), "a negative size")
    return b.constant(scalar(value, dtype), dtype, shape)


@rule("fill.Scalar zero")
def _fill(b: Builder, x: Value, value: float = 0) -> Value:
    return _filled(b, x.shape, value, x.dtype)


@rule("fill.Tensor")
def _fill_from(b: Builder, x: Value, value: Operand) -> Value:
    if isinstance(value, Value):
        require(not value.shape and value.dtype == x.dtype, "a value of another type or rank")
    return _copy(b, x, value, False)


@rule("full")
def _full(b: Builder, shape: _Sizes, value: float, *options: Any) -> Value:
    return _filled(b, shape, value, _type_from(result_type(value), *options))


@rule("full_like")
def _full_like(b: Builder, x: Value, value: float, *options: Any) -> Value:
    return _new_full(b, x, x.shape, value, *options)


@rule("new_full")
def _new_full(b: Builder, x: Value, shape: _Sizes, value: float, *options: Any) -> Value:
    return _filled(b, shape, value, _type_from(x.dtype, *options))


@rule("zeros", 0.0)
@rule("ones", 1.0)
def _same(value: float, b: Builder, shape: _Sizes, *options: Any) -> Value:
    return _full(b, shape, value, *options)


@rule("zeros_like", 0)
@rule("ones_like", 1)
def _same_like(value: float, b: Builder, x: Value, *options: Any) -> Value:
    return _full_like(b, x, value, *options)


@rule("new_zeros", 0)
@rule("new_ones", 1)
def _new_same(value: float, b: Builder, x: Value, shape: _Sizes, *options: Any) -> Value:
    return _new_full(b, x, shape, value, *options)


@rule("scalar_tensor")
def _scalar_tensor(b: Builder, value: float, *options: Any) -> Value:
    return _filled(b, (), value, _type_from(torch.get_default_dtype(), *options))


@rule("arange.start_step")
def _arange(b: Builder, start: float, end: float, step: float, *options: Any) -> Value:
    dtype = _type_from(result_type(0, start, end, step), *options)
    require(dtype != torch.bool, "a bool range")
    require(all(abs(exact_double(n)) < math.inf for n in (start, end, step)), "an endless range")
    require(step and (end - start) * step >= 0, "a step that leads away from the end")
    bounds = {"start": start, "stop": end, "step": step}
    return b.op("_arange", dtype=dtype, **{key: scalar(n, dtype) for key, n in bounds.items()})


@rule("arange.start")
def _arange_from(b: Builder, start: float, end: float, *options: Any) -> Value:
    return _arange(b, start, end, 1, *options)


@rule("arange")
def _arange_to(b: Builder, end: float, *options: Any) -> Value:
    return _arange(b, 0, end, 1, *options)
