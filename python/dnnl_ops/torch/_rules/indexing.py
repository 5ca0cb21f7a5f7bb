"""Gathers and scatters. An index out of range is an error when the steps run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Value, require
from .movement import permute, stack
from .operands import Operand, as_value, axis_of, broadcast_shape, float_type, require_elements
from .table import rule


def _require_indices(*indices: Value) -> None:
    require(
        all(x.dtype in (torch.int32, torch.int64) for x in indices), "indices that are not integers"
    )


@rule("embedding")
def _embedding(b: Builder, weight: Value, indices: Value, *_for_backward: object) -> Value:
    _require_indices(indices)
    require(weight.ndim == 2, "a weight that is no matrix")
    return b.op("take", weight, indices, mode="raise")


@rule("embedding_dense_backward")
def _embedding_backward(
    b: Builder, grad: Value, indices: Value, rows: int, padding: int, by_frequency: bool
) -> Value:
    float_type(grad)
    _require_indices(indices)
    require(grad.ndim, "a wrong rank")
    require(not by_frequency, "scale_grad_by_freq")
    attrs = {"input_dim": rows, "output_dim": grad.shape[-1], "mode": "raise", "dtype": grad.dtype}
    padding_idx = padding if 0 <= padding < rows else None
    return b.ops("_backward_Embedding", grad, indices, padding_idx=padding_idx, **attrs)[1]


@rule("index_select")
def _index_select(b: Builder, x: Value, dim: int, indices: Value) -> Value:
    _require_indices(indices)
    require(x.ndim and indices.ndim <= 1, "a wrong rank")
    vector = b.reshape(indices, (indices.numel,))
    return b.op("take", x, vector, axis=axis_of(dim, x.ndim), mode="raise")


@rule("gather")
def _gather(b: Builder, x: Value, dim: int, indices: Value, _sparse_grad: bool) -> Value:
    require_elements(indices)
    _require_indices(indices)
    operands = [b.reshape(v, v.shape or (1,)) for v in (x, indices)]
    result = b.op("gather_elements", *operands, axis=axis_of(dim, x.ndim), mode="raise")
    return b.reshape(result, indices.shape)


@rule("scatter_add")
def _scatter_add(b: Builder, x: Value, dim: int, indices: Value, source: Value) -> Value:
    float_type(x, source)
    _require_indices(indices)
    require(x.ndim, "a wrong rank")
    attrs = {"axis": axis_of(dim, x.ndim), "mode": "raise"}
    return b.op("elemwise_add", x, b.op("_backward_gather_elements", source, indices, x, **attrs))


@rule("scatter.src scatter.value")
def _scatter(b: Builder, x: Value, dim: int, indices: Value, source: Operand) -> Value:
    require_elements(x, indices)
    _require_indices(indices)
    require(x.ndim and x.ndim == indices.ndim, "a wrong rank")
    if not isinstance(source, Value):
        source = b.expand(as_value(b, source, x.dtype), indices.shape)
    require(source.ndim == x.ndim, "a wrong rank")
    if source.shape != indices.shape:
        source = b.op("slice_like", source, indices)
    return b.op("scatter_elements", x, indices, source, axis=axis_of(dim, x.ndim), mode="raise")


def _indices_by_axis(x: Value, indices: Sequence[Value | None]) -> dict[int, Value]:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(given and len(indices) <= x.ndim, "a wrong number of indices")
    _require_indices(*given.values())
    require_elements(x)
    return given


@rule("index_put _unsafe_index_put")
def _index_put(
    b: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    given = _indices_by_axis(x, indices)
    first, last = min(given), max(given)
    require(last - first < len(given), "indices on axes that are not adjacent")
    # The axes before the indices count as a batch, so that a call in place moves only the values.
    shape = x.shape[:first] + broadcast_shape(*(index.shape for index in given.values()))
    tuples = stack(b, [b.expand(index, shape) for index in given.values()], 0)
    shape += x.shape[last + 1 :]
    surplus = max(values.ndim - len(shape), 0)
    require(all(size == 1 for size in values.shape[:surplus]), "a wrong rank")
    values = b.expand(b.reshape(values, values.shape[surplus:]), shape)
    reduction = "add" if accumulate else "none"
    return b.op("index_put", x, tuples, values, batch_dims=first, reduction=reduction)


@rule("_index_put_impl")
def _index_put_impl(b: Builder, x: Value, *arguments: Any) -> Value:
    """The gradient of indexing. Its last argument only allows the checks to be left out."""
    return _index_put(b, x, *arguments[:-1])


@rule("topk")
def _topk(
    b: Builder, x: Value, k: int, dim: int, largest: bool, is_sorted: bool
) -> tuple[Value, ...]:
    require(x.ndim, "a wrong rank")
    # PyTorch promises no order among ties, nor of an unsorted result, but programs may rely on one.
    require(is_sorted, "an unsorted result")
    require(x.dtype in (torch.float32, torch.float64), "a type in which ties are common")
    attrs = {"axis": axis_of(dim, x.ndim), "is_ascend": not largest, "dtype": torch.int64}
    return b.ops("topk", x, k=k, ret_typ="both", allow_zero=True, **attrs)


@rule("index.Tensor")
def _index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    given = _indices_by_axis(x, indices)
    first, last = min(given), max(given)
    if first == last:
        return b.op("take", x, given[first], axis=first, mode="from_end")
    shape = broadcast_shape(*(index.shape for index in given.values()))
    tuples = stack(b, [b.expand(index, shape) for index in given.values()], 0)
    others = [axis for axis in range(x.ndim) if axis not in given]
    result = b.op("gather_nd", permute(b, x, [*given, *others]), tuples)
    if last - first >= len(given):
        return result
    # The axes of adjacent indices stand where those did, and not in front.
    axes = list(range(result.ndim))
    rank = len(shape)
    return permute(b, result, axes[rank : rank + first] + axes[:rank] + axes[rank + first :])
