"""From a traced graph, whose sizes are PyTorch's symbols, to one whose sizes are ours.

In that graph, `meta["spec"]` says what a node gives: a Spec, a list of such things, None for no
tensor, or a string with the reason why our graphs cannot hold it. Arithmetic on sizes has no nodes
there: each reader has the Size among its arguments.
"""

from __future__ import annotations

import collections
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from .._builder import TYPE_NAMES
from .._sizes import Size, SizeTable, find_size
from .dropout import split_dropout
from .norms import correct_statistics
from .resizing import restore_resizing
from .tensors import Spec

aten = torch.ops.aten
# Arithmetic with a Python float that may change is traced with this.
_CONVERT = torch.ops.prims.convert_element_type.default

# By the name of SymPy's class.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": max,
    "Min": min,
}


def _expression(size: int | torch.SymInt) -> Any:
    return size if isinstance(size, int) else size.node.expr


def _describe(example: object) -> Any:
    """As `meta["spec"]`, with expressions for sizes. A symbolic integer is its expression."""
    if isinstance(example, list | tuple):
        return [_describe(item) for item in example]
    if isinstance(example, torch.SymInt):
        return _expression(example)
    if not isinstance(example, torch.Tensor):
        return None
    if example.device.type != "cpu":
        return f"a tensor on {example.device}"
    if example.layout != torch.strided or example.is_nested or example.is_neg():
        return "a tensor that is not plainly strided"
    if example.dtype not in TYPE_NAMES:
        return f"a tensor of {example.dtype}"
    shape, strides = map(_expression, example.shape), map(_expression, example.stride())
    return Spec(tuple(shape), tuple(strides), example.dtype)


def _substitute(expression: Any, symbols: Sequence[Any], *values: int) -> Any:
    """SymPy is slow, so this serves only the functions that `_FORMULAS` lacks."""
    value = expression.subs(dict(zip(symbols, values, strict=True)))
    return int(value) if value.is_Integer else None


class _Converter:
    def __init__(self, table: SizeTable, given: Sequence[Any]) -> None:
        self._table = table
        self._given = dict(zip(given, table.given, strict=True))
        # Two sizes may agree by chance. More are taken to stay alike, as the lengths of the layers'
        # KV caches do, and then all layers share their guards.
        alike = collections.defaultdict(list)
        for expression, size in self._given.items():
            alike[size.example].append(expression)
        for first, *others in alike.values():
            for other in others if len(others) > 2 else ():
                if self._given[other] == self._given[first]:
                    self._given[other] = self._given[first]
        self._sizes: dict[Any, Any] = dict(self._given)

    def integer(self, expression: Any) -> Any:
        """An int, a Size, or None if the arguments do not tell it."""
        if isinstance(expression, int) or expression.is_Integer:
            return int(expression)
        if expression not in self._sizes:
            self._sizes[expression] = self._convert(expression)
        return self._sizes[expression]

    def _convert(self, expression: Any) -> Any:
        formula = _FORMULAS.get(type(expression).__name__)
        operands = [self.integer(operand) for operand in expression.args] if formula else [None]
        if formula and all(operand is not None for operand in operands):
            return (
                self._table.apply(formula, *operands)
                if formula in (min, max)
                else formula(*operands)
            )
        known = [key for key in self._given if key.free_symbols & expression.free_symbols]
        function = functools.partial(_substitute, expression, known)
        size = self._table.apply(function, *map(self._given.get, known))
        return None if size.example is None else size

    def spec(self, described: Any) -> Any:
        if isinstance(described, list):
            return [self.spec(item) for item in described]
        if not isinstance(described, Spec):
            return described if isinstance(described, str) else None
        shape, strides = (tuple(map(self.integer, sizes)) for sizes in described[:2])
        if any(size is None for size in shape + strides):
            return "a size that depends on data"
        for size in shape:
            bool(size)  # A guard, since an operator may refuse an empty array that PyTorch takes.
        return Spec(shape, strides, described.dtype)


class TracedGraph:
    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        self._described = {node: _describe(node.meta.get("val")) for node in module.graph.nodes}
        # The argument that tells each expression, with the axis if it is a tensor. Strides are not
        # read, since a saved tensor may come with others than were traced.
        self._sources: dict[Any, tuple[int, int | None]] = {}
        for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
            described = self._described[node]
            told = (
                enumerate(described.shape) if isinstance(described, Spec) else [(None, described)]
            )
            for axis, expression in told:
                if getattr(expression, "free_symbols", None):
                    self._sources.setdefault(expression, (position, axis))

    def sizes(self, args: Sequence[Any]) -> tuple[int, ...]:
        """The numbers from which all sizes of this call follow."""
        return tuple(
            [
                args[position] if axis is None else args[position].shape[axis]
                for position, axis in self._sources.values()
            ]
        )

    def with_sizes_of(self, table: SizeTable) -> fx.Graph:
        """The table must have been given what `sizes` returns."""
        converter = _Converter(table, list(self._sources))
        graph = fx.Graph()
        made: dict[fx.Node, Any] = {}
        for node, described in self._described.items():
            args, kwargs = fx.map_arg((node.args, node.kwargs), made.__getitem__)
            number = converter.integer(described) if hasattr(described, "free_symbols") else None
            if number is None and _is_arithmetic(node, made):
                number = _compute(table, node.target, args)
            if number is None or node.op == "placeholder":
                made[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
                made[node].meta["spec"] = converter.spec(described)
            if number is not None:
                made[node] = number
        for node in graph.find_nodes(op="call_function", target=aten.native_dropout.default):
            split_dropout(node)
        for node in graph.find_nodes(op="call_function", target=_CONVERT):
            data, dtype = node.args
            node.target, node.args, node.kwargs = aten._to_copy.default, (data,), {"dtype": dtype}
        restore_resizing(graph)
        correct_statistics(graph)
        return graph


def _is_arithmetic(node: fx.Node, made: dict[fx.Node, Any]) -> bool:
    """Whether it is a Python function of numbers that are known."""
    return (
        node.op == "call_function"
        and isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)
        and not isinstance(node.target, torch._ops.OperatorBase)
        and not any(isinstance(made[source], fx.Node) for source in node.all_input_nodes)
    )


def _compute(table: SizeTable, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    if find_size(args) is None:
        return function(*args)
    number: Size = table.apply(function, *args)
    return number.pin() if isinstance(number.example, bool) else number
