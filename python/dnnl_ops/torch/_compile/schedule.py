"""A traced graph as a list of calls: our pieces, and PyTorch's operators between.

PyTorch's operators and the caller see the strides that eager code would give them. What passes from
piece to piece, also by way of the tensors that are saved for the backward pass, keeps our layouts.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from .._sizes import Size, SizeTable
from . import report
from .frozen import Weight
from .piece import Export, Piece
from .stages import cut_into_stages
from .tensors import Spec, restride
from .traced import TracedGraph
from .translation import Translations

aten = torch.ops.aten


class Role(NamedTuple):
    name: str
    # The outputs from this one on are read only by the backward pass.
    first_saved: int | None = None


def _reshape_untracked(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return aten._unsafe_view.default(tensor.reshape(shape), shape)


# These give the same where they can, and copy a saved tensor whose strides allow no view.
_RESHAPES = {aten.view.default: torch.reshape, aten._unsafe_view.default: _reshape_untracked}


def _exports(
    graph: fx.Graph, translations: Translations, stages: list[list[fx.Node]], role: Role
) -> dict[fx.Node, Export]:
    """The tensors that are needed outside their own stage, and in which form."""
    exports: dict[fx.Node, Export] = {}

    def export(nodes: Iterable[object], need: Export) -> None:
        for node in nodes:
            if isinstance(node, fx.Node):
                base, views = translations.chain(node)
                reshaped = any(view.target in _RESHAPES for view in views)
                least = Export.EAGER_STRIDES if reshaped else Export.ANY_LAYOUT
                exports[base] = max(exports.get(base, least), least, need)

    for stage in stages:
        members = set(stage)
        for node in stage:
            sources = translations.sources(node)
            if node in translations.ours:
                foreign = (s for s in sources if translations.producer(s) not in members)
                export(foreign, Export.ANY_LAYOUT)
            else:
                export(sources, Export.PYTORCH_MEMORY)
    outputs = graph.output_node().args[0]
    export(outputs, Export.ANY_LAYOUT)
    export(outputs[: role.first_saved], Export.PYTORCH_MEMORY)
    return exports


class _CallWriter:
    """Writes the graph of calls, making each view and item only when something reads it."""

    def __init__(
        self, graph: fx.Graph, translations: Translations, role: Role, table: SizeTable
    ) -> None:
        self.calls = fx.Graph()
        self._table = table
        # Graphs are cycles, which only the collector frees. So no node may hold a piece.
        self.pieces: dict[fx.Node, Piece] = {}
        self._sizes = self.calls.placeholder("sizes")
        self._translations = translations
        self._restrides_arguments = role.name == "backward"
        self._made = {
            node: self.calls.node_copy(node)
            for node in graph.nodes
            if node.op in ("placeholder", "get_attr")
        }
        self._as_eager: dict[fx.Node, fx.Node] = {}

    def add_piece(self, piece: Piece, outputs: Iterable[fx.Node]) -> None:
        inputs = [self._made.get(node) or self.for_pytorch(node) for node in piece.inputs]
        holder = self.calls.create_node("get_attr", f"piece_{len(self.pieces)}")
        self.pieces[holder] = piece
        call = self.calls.call_function(Piece.run, (holder, self._sizes, *inputs))
        for index, node in enumerate(outputs):
            self._made[node] = self.calls.call_function(operator.getitem, (call, index))

    def for_pytorch(self, node: fx.Node) -> fx.Node:
        if node not in self._as_eager:
            spec = node.meta["spec"]
            if node not in self._made:
                target = _RESHAPES.get(node.target, node.target)
                call = self.calls.call_function(target, *self.arguments((node.args, node.kwargs)))
            elif node.op == "placeholder" and self._restrides_arguments and isinstance(spec, Spec):
                call = self.calls.call_function(restride, (self._made[node], self.arguments(spec)))
            else:
                call = self._made[node]
            self._as_eager[node] = call
        return self._as_eager[node]

    def arguments(self, nested: Any) -> Any:
        """What PyTorch gets in the place of nodes and sizes."""

        def convert(item: object) -> object:
            if isinstance(item, Size):
                slot = self._table.keep(item)
                return self.calls.call_function(operator.getitem, (self._sizes, slot))
            return self.for_pytorch(item) if isinstance(item, fx.Node) else item

        return fx.node.map_aggregate(nested, convert)


class Schedule:
    """It serves all sizes that meet the guards of its table."""

    def __init__(
        self,
        traced: TracedGraph,
        role: Role,
        math_mode: str | None,
        sizes: Sequence[int],
        weights: Iterable[tuple[int, Weight]],
    ) -> None:
        self.table = table = SizeTable(sizes)
        graph = traced.with_sizes_of(table)
        translations = Translations(graph)
        stages = cut_into_stages(translations)
        exports = _exports(graph, translations, stages, role)
        arguments = list(graph.find_nodes(op="placeholder"))
        frozen = {arguments[position]: weight for position, weight in weights}

        writer = _CallWriter(graph, translations, role, table)
        for stage in stages:
            if stage[0] not in translations.ours:
                for node in stage:
                    writer.for_pytorch(node)
                continue
            results = (result for node in stage for result in translations.ours[node].results)
            outputs = {result: exports[result] for result in results if result in exports}
            writer.add_piece(Piece(translations, stage, outputs, frozen, table, math_mode), outputs)
        writer.calls.output(writer.arguments(graph.output_node().args[0]))
        table.finish()
        self._calls = _Calls(writer.calls, traced.module, writer.pieces)
        placements = [
            report.Placement(role.name, node.name, _name(node), translations.reasons.get(node))
            for node in translations.work
        ]
        self._summary = report.GraphSummary(placements, len(writer.pieces))

    def run(self, sizes: Sequence[Any], args: list[Any]) -> Sequence[Any]:
        """`sizes` is what the table has evaluated for these arguments."""
        report.note_graph(self._summary)
        args.insert(0, sizes)
        return self._calls.run(args)


def _name(node: fx.Node) -> str:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target if is_operator else getattr(node.target, "__name__", node.target))


class _Calls:
    """Interprets a graph. Code that fx generates is never freed."""

    def __init__(
        self, graph: fx.Graph, module: fx.GraphModule, pieces: Mapping[fx.Node, Piece]
    ) -> None:
        self._arguments = list(graph.find_nodes(op="placeholder"))
        self._attributes = {
            node: pieces.get(node) or operator.attrgetter(node.target)(module)
            for node in graph.find_nodes(op="get_attr")
        }
        self._outputs = graph.output_node().args[0]
        last_reader = {source: node for node in graph.nodes for source in node.all_input_nodes}
        self._steps = [
            (node, [source for source in node.all_input_nodes if last_reader[source] is node])
            for node in graph.nodes
            if node.op == "call_function"
        ]

    def run(self, args: list[Any]) -> Sequence[Any]:
        live = dict(zip(self._arguments, args, strict=True))
        live.update(self._attributes)
        args.clear()
        for node, last_read in self._steps:
            arguments, keywords = fx.map_arg((node.args, node.kwargs), live.__getitem__)
            live[node] = node.target(*arguments, **keywords)
            for source in last_read:
                del live[source]
        return list(fx.map_arg(self._outputs, live.__getitem__))
