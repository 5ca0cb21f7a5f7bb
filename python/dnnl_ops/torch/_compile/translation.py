"""Each node of a traced graph in our operators, or the reason why it is left to PyTorch."""

from __future__ import annotations

import operator
from typing import NamedTuple

import torch
from torch import fx

from .._builder import Builder, Step, Unsupported, Value, require
from .._rules import translate
from .._sizes import example_of
from .dropout import dropout_mask, we_draw_masks
from .tensors import Spec

aten = torch.ops.aten

# Their results depend on strides, or hold state that only PyTorch's own gradient can read.
_KEPT_IN_PYTORCH = (aten.as_strided, aten.mkldnn_rnn_layer, aten.mkldnn_rnn_layer_backward)


class Translation(NamedTuple):
    steps: list[Step]
    # The arguments whose elements it reads.
    reads: dict[Value, fx.Node]
    # For the node itself, or else for each item that is taken from its tuple.
    results: dict[fx.Node, Value]


def is_item(node: fx.Node) -> bool:
    return node.target is operator.getitem and isinstance(node.args[1], int)


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _aliases(node: fx.Node) -> bool:
    return bool(node.target.is_view or node.target is aten._unsafe_view.default)


def _spec(node: fx.Node) -> Spec:
    spec = node.meta["spec"]
    if not isinstance(spec, Spec):
        raise Unsupported(spec if isinstance(spec, str) else "a number that changes with each call")
    return spec


def _translate(node: fx.Node) -> Translation:
    require(isinstance(node.target, torch._ops.OpOverload), "not an aten operator")
    require(not is_mutation(node), "it changes an argument")
    require(node.target.overloadpacket not in _KEPT_IN_PYTORCH, "it depends on PyTorch's layouts")
    values = {s: Value(_spec(s).shape, _spec(s).dtype) for s in node.all_input_nodes}
    builder = Builder()
    given = translate(builder, node.target, *fx.map_arg((node.args, node.kwargs), values.get))
    require(not builder.writes, "it changes an argument")

    if isinstance(given, list | tuple):
        require(all(map(is_item, node.users)), "its results are used as a whole")
        results = {item: given[item.args[1]] for item in node.users}
    else:
        results = {node: given}
    for result, value in results.items():
        spec = _spec(result)
        same = value is not None and value.dtype == spec.dtype
        same = same and example_of(value.shape) == example_of(spec.shape)
        require(same, "our result would have another shape or type")
        require(_aliases(node) or spec.has_strides(spec.dense().strides), "its result has gaps")
    used = {value for step in builder.steps for value in step.inputs} | set(results.values())
    return Translation(builder.steps, {v: s for s, v in values.items() if v in used}, results)


class Translations:
    """Views and the items of tuples belong to no stage. Each reader makes them from their base."""

    def __init__(self, graph: fx.Graph) -> None:
        self.ours: dict[fx.Node, Translation] = {}
        self.views: dict[fx.Node, Translation] = {}
        self.reasons: dict[fx.Node, str | None] = {}
        # The nodes that compute, here or in PyTorch, in the graph's order.
        self.work: list[fx.Node] = []
        for node in graph.nodes:
            if node.op != "call_function" or is_item(node):
                continue
            try:
                translation = _translate(node)
                (self.views if _aliases(node) else self.ours)[node] = translation
            except Unsupported as refusal:
                self.reasons[node] = str(refusal)
            if node.target is dropout_mask:  # It runs among PyTorch's nodes, to keep its turn.
                self.reasons[node] = None if we_draw_masks() else "another way of drawing numbers"
            if node not in self.views:
                self.work.append(node)

    @staticmethod
    def producer(node: fx.Node) -> fx.Node:
        while is_item(node):
            node = node.args[0]
        return node

    def chain(self, node: fx.Node) -> tuple[fx.Node, list[fx.Node]]:
        """The tensor whose memory `node` shows, and the views that lead from it to `node`."""
        views: list[fx.Node] = []
        while (view := self.producer(node)) in self.views:
            views.append(view)
            node = view.args[0]
        return node, views[::-1]

    def sources(self, node: fx.Node) -> list[fx.Node]:
        """The tensors that a node which computes must wait for."""
        reads = self.ours[node].reads.values() if node in self.ours else node.all_input_nodes
        return [self.chain(source)[0] for source in reads]
