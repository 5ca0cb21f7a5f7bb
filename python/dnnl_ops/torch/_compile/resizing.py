"""Keeps F.interpolate whole. Tracing would spell it out as gathers, which are many times slower.

It is traced as a custom operator, and becomes aten's again before it is translated.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._prims_common import suggest_memory_format

from .tensors import Spec

_NAMES = {
    **{("nearest", rank): f"upsample_nearest{rank}d" for rank in (1, 2, 3)},
    **{("nearest-exact", rank): f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)},
    ("linear", 1): "upsample_linear1d",
    ("bilinear", 2): "upsample_bilinear2d",
    ("trilinear", 3): "upsample_trilinear3d",
}

# `name` is the aten operator's, and `sizes` are the spatial ones of the result.
torch.library.define(
    "dnnl_ops::_resize",
    "(Tensor x, str name, SymInt[] sizes, bool? align_corners, float[]? scales) -> Tensor",
)
_resize = torch.ops.dnnl_ops._resize.default


def _like_result(x: torch.Tensor, _name: str, sizes: Sequence[int], *_options: object) -> Any:
    shape = [*x.shape[:2], *sizes]
    return torch.empty(
        shape, dtype=x.dtype, device=x.device, memory_format=suggest_memory_format(x)
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, name, _, *options = inputs
    ctx.arguments = (name + "_backward", x.shape[2:], *options)


def _gradient(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    return _resize(grad, *ctx.arguments), None, None, None, None


torch.library.register_fake(_resize, _like_result)
torch.library.register_autograd(_resize, _gradient, setup_context=_save)


def interpolate(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    """Stands in for F.interpolate, whose arguments Dynamo has checked."""
    rank = input.ndim - 2
    given = scale_factor if size is None else size
    numbers = list(given) if isinstance(given, Sequence) else [given] * rank
    kinds = int | float if size is None else int | torch.SymInt
    if (
        (mode, rank) not in _NAMES
        or recompute_scale_factor
        or antialias
        or not all(isinstance(number, kinds) for number in numbers)
        or not (input.is_cpu and input.is_floating_point())
        or torch._C._are_functorch_transforms_active()
    ):
        arguments = (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
        return torch.nn.functional.interpolate(input, *arguments)
    scales = [float(number) for number in numbers] if size is None else None
    if scales:
        pairs = zip(input.shape[2:], scales, strict=True)
        numbers = [n * int(s) if s.is_integer() else torch.sym_int(n * s) for n, s in pairs]
    align_corners = bool(align_corners) if "linear" in mode else None
    return _resize(input, _NAMES[mode, rank], numbers, align_corners, scales)


def _as_aten(
    shape: Sequence[Any],
    name: str,
    sizes: Sequence[Any],
    align_corners: bool | None,
    scales: Sequence[float] | None,
) -> tuple[Any, tuple[Any, ...]]:
    """The aten operator for a tensor of this shape, and its further arguments."""
    shapes = (list(shape[2:]), [*shape[:2], *sizes]) if name.endswith("_backward") else (sizes,)
    alignment = () if align_corners is None else (align_corners,)
    return getattr(torch.ops.aten, name).default, (*shapes, *alignment, *(scales or ()))


def _run(x: torch.Tensor, *options: Any) -> Any:
    operator, arguments = _as_aten(x.shape, *options)
    return operator(x, *arguments).contiguous(memory_format=suggest_memory_format(x))


torch.library.impl(_resize.name(), "cpu", _run)


def restore_resizing(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=_resize):
        x, *options = node.args
        if isinstance(x.meta["spec"], Spec):
            node.target, arguments = _as_aten(x.meta["spec"].shape, *options)
            node.args = (x, *arguments)
