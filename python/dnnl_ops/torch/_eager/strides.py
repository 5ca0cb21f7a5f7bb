"""The strides that PyTorch's own kernels give their results, on which `view` depends."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._builder import require
from .._rules import RULES, activation, arithmetic, convolution, normalization, pooling

Sizes = tuple[int, ...]

_ELEMENTWISE_FAMILIES = (activation.__name__, arithmetic.__name__)
_IMAGE_FAMILIES = (convolution.__name__, normalization.__name__, pooling.__name__)
# Parts of the names of those in the families above whose results are contiguous all the same.
_ALWAYS_PLAIN = (
    "softmax",
    "layer_norm",
    "log_sigmoid_forward",
    "masked_fill",
    "avg_pool3d",
    "adaptive_max_pool3d",
)


class Geometry(NamedTuple):
    shape: Sizes
    strides: Sizes
    dtype: torch.dtype


def strides_in(shape: Sequence[int], order: Sequence[int]) -> Sizes:
    """Dense strides, with the axes in `order` from the outermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def channels_last(rank: int) -> Sizes:
    return (0, *range(2, rank), 1)


def _descends(x: Geometry, order: Sequence[int]) -> bool:
    steps = [x.strides[axis] for axis in order]
    return steps == sorted(steps, reverse=True)


def looks_channels_last(x: Geometry) -> bool:
    rank = len(x.shape)
    is_image = rank in (4, 5) and x.strides[1] > 0
    return is_image and _descends(x, channels_last(rank)) and not _descends(x, range(rank))


def _corner(x: Geometry) -> torch.Tensor:
    """At most two elements along each axis, which is enough to show PyTorch the order of axes."""
    shape = [min(size, 2) for size in x.shape]
    return torch.empty_strided(shape, x.strides, dtype=torch.uint8, device="cpu")


def _order_of(x: torch.Tensor) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: (-x.stride(axis), -x.shape[axis]))


def _elementwise_order(operands: Sequence[Geometry], rank: int) -> Sequence[int]:
    if all(x.strides == strides_in(x.shape, range(len(x.shape))) for x in operands):
        return range(rank)
    corners = [_corner(x) for x in operands]
    return _order_of(functools.reduce(torch.add, corners[1:] or corners, corners[0]))


def _convolution_is_channels_last(x: Geometry, weight: Geometry, args: Sequence[Any]) -> bool:
    if len(x.shape) == 3:  # PyTorch makes the data of a 1-D convolution contiguous.
        return _descends(weight, channels_last(3)) and not _descends(weight, range(3))
    if not (looks_channels_last(x) or looks_channels_last(weight)):
        return False
    # It depends on which of PyTorch's kernels would run.
    blanks = [torch.empty_strided(v.shape, v.strides, dtype=v.dtype) for v in (x, weight)]
    kernel = torch._C._select_conv_backend(*blanks, None, *args[3:], None)
    form = torch._C._conv_determine_backend_memory_format(*blanks, kernel)
    return bool(form != torch.contiguous_format)


def _order(
    target: torch._ops.OpOverload,
    args: Sequence[Any],
    form: object,
    operands: Sequence[Geometry],
    rank: int,
) -> Sequence[int]:
    plain = range(rank)
    if form in (torch.channels_last, torch.channels_last_3d):
        require(rank == (4 if form == torch.channels_last else 5), "a wrong rank for the format")
        return channels_last(rank)
    name, family = target._opname, RULES[target].func.__module__
    peers = [x for x in operands if len(x.shape) == rank]
    if "attention" in name and (rank == 3 or "backward" in name):
        return (0, 2, 1, 3)[:rank]
    if name in ("index", "stack"):
        is_ordered = all(_descends(x, range(len(x.shape))) or 0 in x.strides for x in operands)
        require(is_ordered, "permuted operands, whose order PyTorch's result takes")
    if not peers or form == torch.contiguous_format or any(w in name for w in _ALWAYS_PLAIN):
        return plain
    is_copy = name in ("clone", "_to_copy", "flip") or "index_put" in name
    if is_copy or name.endswith("_like") or "attention" in name:
        return _order_of(torch.empty_like(_corner(peers[0])))
    if family in _ELEMENTWISE_FAMILIES:
        return _elementwise_order(operands[::-1] if name == "rsub" else operands, rank)
    if name == "convolution":
        is_image = _convolution_is_channels_last(operands[0], operands[1], args)
    elif name == "cat" or (name == "roll" and len(args) > 2 and args[2]):
        is_image = all(map(looks_channels_last, peers))
    elif family in _IMAGE_FAMILIES or "pad" in name or name == "channel_shuffle":
        # A gradient follows the forward input, which comes after the output's gradient.
        sources = peers[1:] if "backward" in name else peers
        is_image = any(map(looks_channels_last, sources or peers))
    else:
        is_image = False
    return channels_last(rank) if is_image else plain


def result_strides(
    target: object,
    args: Sequence[Any],
    memory_format: object,
    operands: Sequence[Geometry],
    shape: Sizes,
) -> Sizes:
    """For a result of `target`, a functional operator that has a rule, or else a rule itself."""
    if target not in RULES:
        return strides_in(shape, range(len(shape)))
    return strides_in(shape, _order(target, args, memory_format, operands, len(shape)))
