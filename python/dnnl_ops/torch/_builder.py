"""What a rule writes on: a record of our operators, with shapes and types but no data.

A rule is a function of shapes, types and plain arguments alone, so one record serves every call
with the same signature. Eager tensors replay its steps, and the compiler makes graph nodes of them.

Sizes: under the compiler, any size or number may be a Size (_sizes.py), so that one record serves
many shapes. A rule should compare no more than it must, and never take a size for an int.

Training and inference: no step depends on `is_train`, so a reader may set it either way. Batch norm
says which statistics it uses by `no_moving_stats` or `use_global_stats`, its running statistics are
computed by further steps, and no rule draws random numbers.

Unused outputs: a step lists all of its operator's outputs, and a reader should not compute those
that nothing uses. A rule returns None for a result that an `output_mask` turns off.

Mutation: steps change no input. The few aten operators that do are recorded in `writes`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from dnnl_ops import Error, Operator

from ._sizes import Size, are_same, example_of, find_size

TYPE_NAMES = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.int8: "int8",
    torch.uint8: "uint8",
    torch.int32: "int32",
    torch.int64: "int64",
    torch.bool: "bool",
}
_TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}
_MAX_RANK = 16


class Unsupported(Exception):
    """Our operators cannot give exactly what PyTorch would, be that a result or an error."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


class Value:
    """Stands for a tensor. Values compare and hash by identity."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        if dtype not in TYPE_NAMES or len(shape) > _MAX_RANK:
            raise Unsupported(f"a tensor of {dtype} with {len(shape)} axes")
        self.shape = tuple(shape)
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


class Step(NamedTuple):
    name: str
    attrs: dict[str, Any]
    operator: Operator
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]


@functools.lru_cache(maxsize=4096)
def _parse(name: str, attrs: tuple[tuple[str, Any], ...], _spelling: str) -> Operator:
    """The spelling keeps apart what compares equal, such as 0.0 and -0.0."""
    return Operator(name, **dict(attrs))


def _infer_shapes(name: str, attrs: Any, shapes: Sequence[Sequence[int]]) -> Any:
    return _parse(name, attrs, repr(attrs)).infer_shape(shapes)[1]


def _size_at(shapes: Sequence[Sequence[int]], output: int, axis: int) -> int:
    return shapes[output][axis]


def _output_shapes(name: str, attrs: Any, shapes: Sequence[Sequence[int]]) -> Any:
    """Where sizes vary, the operator's own shape rule is their formula."""
    size = find_size((attrs, shapes))
    if size is None:
        return _infer_shapes(name, attrs, shapes)
    if name == "Cast":
        return shapes
    apply = size.table.apply
    results = apply(_infer_shapes, name, attrs, shapes)
    return [
        [apply(_size_at, results, output, axis) for axis in range(len(shape))]
        for output, shape in enumerate(results.example)
    ]


def _attribute(value: object) -> object:
    if isinstance(value, torch.dtype):
        require(value in TYPE_NAMES, f"a result of {value}")
        return TYPE_NAMES[value]
    return tuple(value) if isinstance(value, list | tuple) else value


class Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        # Pairs of an argument and what it holds once all steps have run.
        self.writes: list[tuple[Value, Value]] = []

    def ops(self, name: str, /, *inputs: Value | None, **attrs: object) -> tuple[Value, ...]:
        """Records an operator and returns all its outputs. Inputs that are None are left out."""
        given = tuple(value for value in inputs if value is not None)
        attrs = {key: _attribute(value) for key, value in attrs.items()}
        try:
            examples = example_of(tuple(attrs.items()))
            operator = _parse(name, examples, repr(examples))
            shapes = _output_shapes(name, tuple(attrs.items()), [value.shape for value in given])
            _, types = operator.infer_type([TYPE_NAMES[value.dtype] for value in given])
        except Error as error:
            raise Unsupported(str(error)) from None
        outputs = tuple(Value(s, _TYPES[t]) for s, t in zip(shapes, types, strict=True))
        self.steps.append(Step(name, attrs, operator, given, outputs))
        return outputs

    def op(self, name: str, /, *inputs: Value | None, **attrs: object) -> Value:
        """As `ops`, for the first output."""
        return self.ops(name, *inputs, **attrs)[0]

    def constant(self, number: float, dtype: torch.dtype, shape: Sequence[int] = ()) -> Value:
        return self.op("_full", shape=shape, dtype=dtype, value=exact_double(number))

    def placeholder(self, shape: Sequence[int], dtype: torch.dtype) -> Value:
        """For an input of which an operator reads only the shape and the type."""
        return self.expand(self.constant(0, dtype), shape)

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        return x if x.dtype == dtype else self.op("Cast", x, dtype=dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if are_same(x.shape, shape):
            return x
        if not shape:  # Reshape takes an empty shape for a missing one.
            return self.op("squeeze", x, allow_scalar=True)
        return self.op("Reshape", x, shape=shape, allow_zero=True)

    def expand(self, x: Value, shape: Sequence[int]) -> Value:
        if are_same(x.shape, shape):
            return x
        return self.op("broadcast_to", x, shape=shape, allow_zero=True)


def exact_double(number: float) -> float:
    """Attributes are doubles, which hold neither complex numbers nor every int64."""
    example = example_of(number)
    require(isinstance(example, float | int), f"a scalar of type {type(number).__name__}")
    require(isinstance(example, float) or -(2**53) <= number <= 2**53, "an integer past 2^53")
    return number if isinstance(number, Size) else float(number)
