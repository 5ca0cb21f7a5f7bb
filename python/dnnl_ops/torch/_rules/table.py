"""The one table from aten operators to rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from .._builder import Builder, Unsupported

# A rule takes a Builder and then every argument of the aten operator by position, with Values for
# tensors. It returns what the operator does: a Value, or a tuple or list of Values and Nones. A
# result may be one of the arguments, even where aten's is a copy.
Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

RULES: dict[torch._ops.OpOverload, functools.partial[Any]] = {}


def rule(names: str, *leading: object) -> Callable[[_R], _R]:
    """Registers a rule for operators such as "relu add.Tensor", with `leading` before the Builder.

    Names that this version of PyTorch lacks are passed over.
    """

    def register(function: _R) -> _R:
        for name in names.split():
            packet, _, overload = name.partition(".")
            target = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
            if target is not None:
                RULES[target] = functools.partial(function, *leading)
        return function

    return register


@functools.cache
def _parameters(target: torch._ops.OpOverload) -> list[tuple[str, Any]]:
    return [(argument.name, argument.default_value) for argument in target._schema.arguments]


def translate(
    b: Builder, target: torch._ops.OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Records one aten call and returns its results, or raises Unsupported and records nothing."""
    if target not in RULES:
        raise Unsupported("no rule")
    rest = [kwargs.get(name, default) for name, default in _parameters(target)[len(args) :]]
    steps, writes = len(b.steps), len(b.writes)
    try:
        return RULES[target](b, *args, *rest)
    except Unsupported:
        del b.steps[steps:], b.writes[writes:]
        raise
