"""From a traced graph, whose sizes may be symbols, to one for the sizes of a call.

In a concrete graph, `meta["spec"]` says what a node gives: a Spec, a list of such things, None
for no tensor, or a string with the reason why our graphs cannot hold it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from .._builder import TYPE_NAMES
from .dropout import split_dropout
from .norms import correct_statistics
from .resizing import restore_resizing
from .tensors import Spec

aten = torch.ops.aten
# Arithmetic with a Python float that may change is traced with this.
_CONVERT = torch.ops.prims.convert_element_type.default

_Reader = Callable[[Sequence[Any]], int]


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


def _symbols(described: object) -> Iterator[Any]:
    if isinstance(described, Spec):
        for size in described.shape + described.strides:
            yield from getattr(size, "free_symbols", ())
    elif isinstance(described, list):
        for item in described:
            yield from _symbols(item)


def _readers(position: int, described: Any) -> Iterator[tuple[Any, _Reader]]:
    """The expressions whose values one argument tells."""
    if isinstance(described, Spec):
        # Strides are not read, since a saved tensor may come with others than were traced.
        for axis, size in enumerate(described.shape):
            yield size, lambda args, axis=axis: args[position].shape[axis]  # type: ignore[misc]
    else:
        yield described, operator.itemgetter(position)


class _Evaluator:
    def __init__(self, known: dict[Any, int]) -> None:
        self._known = known
        self._values: dict[Any, int | None] = dict(known)

    def integer(self, expression: Any) -> int | None:
        if isinstance(expression, int):
            return expression
        if expression not in self._values:
            value = expression.subs(self._known)
            self._values[expression] = int(value) if value.is_Integer else None
        return self._values[expression]

    def spec(self, described: Any) -> Any:
        if isinstance(described, list):
            return [self.spec(item) for item in described]
        if not isinstance(described, Spec):
            return described if isinstance(described, str) else None
        sizes = [self.integer(size) for size in described.shape + described.strides]
        known = tuple(size for size in sizes if size is not None)
        if len(known) < len(sizes):
            return "a size that depends on data"
        return Spec(known[: len(known) // 2], known[len(known) // 2 :], described.dtype)


class SymbolicGraph:
    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        self._described = {node: _describe(node.meta.get("val")) for node in module.graph.nodes}
        # An integer that decides no shape, such as a step count, must not cost a schedule a value.
        wanted = set(_symbols(list(self._described.values())))
        self._readers: dict[Any, _Reader] = {}
        for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
            for expression, reader in _readers(position, self._described[node]):
                if getattr(expression, "free_symbols", set()) & wanted:
                    self._readers.setdefault(expression, reader)

    def sizes(self, args: Sequence[Any]) -> tuple[int, ...]:
        """All that the concrete graph for these arguments depends on."""
        return tuple(read(args) for read in self._readers.values())

    def concrete(self, sizes: Sequence[int]) -> fx.Graph:
        evaluator = _Evaluator(dict(zip(self._readers, sizes, strict=True)))
        graph = fx.Graph()
        made: dict[fx.Node, Any] = {}
        for node, described in self._described.items():
            args, kwargs = fx.map_arg((node.args, node.kwargs), made.__getitem__)
            number = evaluator.integer(described) if hasattr(described, "free_symbols") else None
            if number is None and _is_arithmetic(node, made):
                number = node.target(*args)
            if number is None or node.op == "placeholder":
                made[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
                made[node].meta["spec"] = evaluator.spec(described)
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
