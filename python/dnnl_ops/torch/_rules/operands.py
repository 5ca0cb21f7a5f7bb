"""PyTorch's rules for types, scalars and axes, which all families share."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch

from .._builder import Builder, Unsupported, Value, exact_double, require
from .._sizes import example_of

# aten passes Python numbers in the place of tensors too, as in add.Tensor(x, 2).
Operand = Value | float


def _kind(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def _type_of_number(number: object) -> torch.dtype:
    if isinstance(number, bool):
        return torch.bool
    if isinstance(number, int):
        return torch.int64
    require(isinstance(number, float), f"a scalar of type {type(number).__name__}")
    return torch.get_default_dtype()


def result_type(*operands: Operand) -> torch.dtype:
    """Tensors of rank 0, and then numbers, count only where they are of a higher kind."""
    tensors = [x for x in operands if isinstance(x, Value)]
    ranks = (
        [x.dtype for x in tensors if x.shape],
        [x.dtype for x in tensors if not x.shape],
        [_type_of_number(example_of(x)) for x in operands if not isinstance(x, Value)],
    )
    return max(
        (functools.reduce(torch.promote_types, types) for types in ranks if types), key=_kind
    )


def floating(dtype: torch.dtype) -> torch.dtype:
    """The result of a function such as exp, which takes integers too."""
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def arithmetic_type(dtype: torch.dtype) -> torch.dtype:
    """A rule of several steps computes in this type, so that 16-bit results are rounded once."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def widen(b: Builder, x: Value) -> Value:
    return b.cast(x, arithmetic_type(x.dtype))


def float_type(*tensors: Value | None) -> torch.dtype:
    """The one floating type of all these tensors."""
    types = {x.dtype for x in tensors if x is not None}
    require(len(types) == 1, "tensors of different types")
    dtype = types.pop()
    require(dtype.is_floating_point, "a type that is not floating")
    return dtype


def scalar(number: float, dtype: torch.dtype) -> float:
    """A number that `dtype` holds. For others PyTorch wraps or raises, operator by operator."""
    value = exact_double(number)
    if dtype.is_floating_point:
        fits = not torch.finfo(dtype).max < abs(value) < float("inf")
    elif dtype == torch.bool:
        fits = value in (0, 1)
    else:
        fits = value.is_integer() and torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max
    require(fits, "a scalar that the type does not hold")
    return value


def as_value(b: Builder, x: Operand, dtype: torch.dtype) -> Value:
    return b.cast(x, dtype) if isinstance(x, Value) else b.constant(scalar(x, dtype), dtype)


def axis_of(dim: int, rank: int) -> int:
    """A tensor of rank 0 takes the axes of a vector."""
    rank = max(rank, 1)
    require(-rank <= dim < rank, "an axis out of range")
    return dim % rank


def axes_of(dims: Sequence[int], rank: int) -> list[int]:
    axes = [axis_of(dim, rank) for dim in dims]
    require(len(set(axes)) == len(axes), "a repeated axis")
    return axes


def per_axis(sizes: int | Sequence[int], rank: int) -> tuple[int, ...]:
    """One size stands for all spatial axes."""
    sizes = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    require(len(sizes) in (1, rank), "a wrong number of sizes")
    return sizes * (rank // len(sizes))


def broadcast_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    result = [1] * max(len(shape) for shape in shapes)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise Unsupported("shapes that do not broadcast")
    return tuple(result)


def require_elements(*tensors: Value) -> None:
    """For operators whose treatment of empty tensors is a list of special cases in PyTorch."""
    require(all(x.numel for x in tensors), "an empty tensor")


def masked(results: Sequence[Value | None], mask: Sequence[bool]) -> tuple[Value | None, ...]:
    return tuple(x if wanted else None for x, wanted in zip(results, mask, strict=True))
