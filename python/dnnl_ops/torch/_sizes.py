"""Sizes that may differ from call to call. Rules take them wherever they take a number.

This is the Python side of src/graph/sizes. A traced graph is translated on the example of one call,
and then serves all calls that would have translated to the same. Arithmetic on a Size looks at
nothing. A comparison guards its answer, and `int`, `float` or use as an index guards the number.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from dnnl_ops import Error

_Function = Callable[..., Any]


def _arithmetic(function: _Function, neutral: int | None = None, reflected: bool = False) -> Any:
    def method(self: Size, other: object) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        if type(other) is int and other == neutral:
            return self
        return self.table.apply(function, *((other, self) if reflected else (self, other)))

    return method


def _comparison(function: _Function) -> Any:
    def method(self: Size, other: object) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        return function(0, 0) if other is self else self.table.apply(function, self, other).pin()

    return method


class Size:
    """`function` of `operands`, or without one a number that the arguments of a call tell."""

    __slots__ = ("example", "function", "operands", "slot", "table")

    def __init__(
        self,
        table: SizeTable,
        slot: int,
        example: Any,
        function: _Function | None = None,
        operands: Sequence[Any] = (),
    ) -> None:
        self.table, self.slot, self.example = table, slot, example
        self.function, self.operands = function, operands

    def pin(self) -> Any:
        """Returns the example. Each other value will cost a translation."""
        self.table.guards[self.slot] = self.example
        return self.example

    __add__ = __radd__ = _arithmetic(operator.add, 0)
    __mul__ = __rmul__ = _arithmetic(operator.mul, 1)
    __sub__ = _arithmetic(operator.sub, 0)
    __rsub__ = _arithmetic(operator.sub, reflected=True)
    __floordiv__ = _arithmetic(operator.floordiv, 1)
    __rfloordiv__ = _arithmetic(operator.floordiv, reflected=True)
    __mod__ = _arithmetic(operator.mod)
    __rmod__ = _arithmetic(operator.mod, reflected=True)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(operator.truediv, reflected=True)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def is_integer(self) -> bool:
        return isinstance(self.example, int) or bool(self % 1 == 0)

    def __repr__(self) -> str:
        return f"<size {self.slot}>"


def find_size(item: object) -> Size | None:
    """The first Size in nested tuples and lists."""
    if isinstance(item, list | tuple):
        for entry in item:
            if (size := find_size(entry)) is not None:
                return size
    return item if isinstance(item, Size) else None


def example_of(item: Any) -> Any:
    """Guards nothing. Nested lists become tuples."""
    if isinstance(item, list | tuple):
        return tuple(map(example_of, item))
    return item.example if isinstance(item, Size) else item


def are_same(first: Sequence[int], second: Sequence[int]) -> bool:
    """Like ==, but guards nothing. It is for shortcuts, where a no is always safe."""
    return len(first) == len(second) and all(
        a is b or (type(a) is type(b) is int and a == b) for a, b in zip(first, second, strict=True)
    )


def _pack(*items: object) -> tuple[object, ...]:
    return items


class SizeTable:
    """How the sizes of one translation follow from those of a call, and the guards on them.

    `evaluate` gives a list with a slot for each size and each constant.
    """

    def __init__(self, examples: Sequence[int]) -> None:
        self.given = [Size(self, slot, example) for slot, example in enumerate(examples)]
        self.guards: dict[int, Any] = {}
        self._examples: list[Any] = list(examples)
        # By the function and the slots of its operands, so that repeated layers share their sizes.
        self._computed: dict[tuple[Any, ...], Size] = {}
        self._constants: dict[str, int] = {}
        self._kept: set[int] = set()
        self._calls: list[tuple[int, _Function, list[int]]] = []

    def apply(self, function: _Function, *operands: Any) -> Size:
        """`function` must depend on nothing else. Operands may be nested tuples of sizes."""
        slots = [self._slot_of(operand) for operand in operands]
        key = (function, *slots)
        if key not in self._computed:
            example = function(*(self._examples[slot] for slot in slots))
            self._computed[key] = Size(self, len(self._examples), example, function, operands)
            self._examples.append(example)
        return self._computed[key]

    def _slot_of(self, item: Any) -> int:
        if isinstance(item, Size):
            return item.slot
        if find_size(item) is not None:
            return self.apply(_pack, *item).slot
        # Unlike ==, the spelling tells True from 1.0, and 0.0 from -0.0.
        slot = self._constants.setdefault(repr(item), len(self._examples))
        if slot == len(self._examples):
            self._examples.append(example_of(item))
        return slot

    def keep(self, item: Any) -> int:
        """The slot in which `evaluate` will give a number, or nested tuples of them."""
        slot = self._slot_of(item)
        self._kept.add(slot)
        return slot

    def finish(self) -> None:
        """Drops the sizes that no guard and no reader needs."""
        needed = self._kept | self.guards.keys()
        for (function, *slots), size in reversed(self._computed.items()):
            if size.slot in needed:
                needed.update(slots)
                self._calls.append((size.slot, function, slots))
        self._calls.reverse()
        self._computed.clear()

    def evaluate(self, given: Sequence[int]) -> list[Any] | None:
        """None if a guard fails."""
        values = [*given, *self._examples[len(given) :]]
        read = values.__getitem__
        try:
            for slot, function, slots in self._calls:
                values[slot] = function(*map(read, slots))
        except (ArithmeticError, ValueError, Error):
            return None
        return values if [*map(read, self.guards)] == [*self.guards.values()] else None
