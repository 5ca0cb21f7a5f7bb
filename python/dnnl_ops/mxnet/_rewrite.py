"""Rewrites a symbol for one way of running it, to tell the plugin what MXNet will not.

MXNet tells an extension neither which gradients it wants, nor the mode, nor that it must add to a
gradient. Attributes say the first two (see plugins/mxnet/call.h). For the last, the node reads its
input through MXNet's own `identity`, whose backward pass does the adding.
"""

import json
import os
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace

import mxnet as mx

from dnnl_ops.mxnet._subgraphs import (
    load_inner,
    merge_repeated_inputs,
    outputs_with_gradients,
    split_off_frozen_part,
)
from dnnl_ops.mxnet._symbols import OPERATOR, SUBGRAPH, Json, holds_our_nodes

WANTED = "__dnnl_wanted__"
SWITCH = "__dnnl_switch__"


@dataclass(frozen=True)
class Use:
    """How a symbol will be run."""

    # The variables that need gradients, and those whose gradients may be added to earlier ones.
    wanted: frozenset[str] = frozenset()
    adding: frozenset[str] = frozenset()
    # Whether MXNet plans the memory ahead, and then adds up an array's many gradients in place.
    plans_memory: bool = False
    # Whether the inputs may come in another order, which lets frozen layers be split off.
    may_reorder: bool = False
    # An executor's mode switch.
    switch: int | None = None


def rewrite(text: str, use: Use, like: mx.sym.Symbol) -> mx.sym.Symbol:
    """Return the symbol whose JSON this is, with the same inputs and outputs."""
    graph = json.loads(text)
    _rewrite(graph, use, set(like.list_auxiliary_states()))
    if use.wanted and use.switch is not None:
        _block_heads_without_gradients(graph)
    symbol = mx.sym.load_json(json.dumps(graph))
    return symbol.as_np_ndarray() if isinstance(like, mx.sym.numpy._Symbol) else symbol


def _rewrite(graph: Json, use: Use, states: Container[str]) -> None:
    nodes = graph["nodes"]
    for node in nodes:
        if node["op"] == SUBGRAPH:
            merge_repeated_inputs(node)
    entries = graph["heads"] + [entry for node in nodes for entry in node["inputs"]]
    readers = Counter(entry[0] for entry in entries)
    crowd = int(os.environ.get("MXNET_EXEC_INPLACE_GRAD_SUM_CAP", 8))

    def may_add(index: int) -> bool:
        # MXNet may merge equal nodes, and so their readers. Their outputs' `identity` is free.
        if nodes[index]["op"] != "null":
            return use.plans_memory
        name = nodes[index]["name"]
        is_crowded = use.plans_memory and readers[index] >= crowd
        return name not in states and (name in use.adding or is_crowded)

    needing_gradients: set[int] = set()

    def wanted_inputs(node: Json) -> list[bool]:
        return [entry[0] in needing_gradients for entry in node["inputs"]]

    def inform(node: Json) -> None:
        wanted = wanted_inputs(node)
        switch = "" if use.switch is None else str(use.switch)
        node["attrs"] = node.get("attrs", {}) | {WANTED: spell(wanted), SWITCH: switch}
        node["inputs"] = [
            _add_identity(nodes, entry) if flag and may_add(entry[0]) else entry
            for entry, flag in zip(node["inputs"], wanted, strict=True)
        ]

    # New nodes go to the end, since MXNet reads them in any order.
    for index, node in enumerate(list(nodes)):
        is_wanted = node["name"] in use.wanted if node["op"] == "null" else any(wanted_inputs(node))
        if is_wanted and node["op"] != "BlockGrad":
            needing_gradients.add(index)
        if (
            node["op"] == SUBGRAPH
            and use.may_reorder
            and (part := split_off_frozen_part(node, wanted_inputs(node), len(nodes)))
        ):
            nodes.append(part)
            inform(part)
        if node["op"] in (OPERATOR, SUBGRAPH):
            inform(node)
        elif holds_our_nodes(node):
            for body in node["subgraphs"]:
                _rewrite_body(body, use, is_wanted)
    graph.pop("node_row_ptr", None)


def _block_heads_without_gradients(graph: Json) -> None:
    """An executor would demand a gradient for each output of a subgraph, even for an argmax."""
    nodes = graph["nodes"]
    for head in graph["heads"]:
        node = nodes[head[0]]
        if node["op"] != SUBGRAPH:
            continue
        wanted = [flag == "1" for flag in node["attrs"][WANTED]]
        if not outputs_with_gradients(node, wanted)[head[1]]:
            name = f"{node['name']}_result{len(nodes)}"
            nodes.append({"op": "BlockGrad", "name": name, "inputs": [list(head)]})
            head[:] = [len(nodes) - 1, 0, 0]


def spell(wanted: list[bool]) -> str:
    return "".join("1" if flag else "0" for flag in wanted)


def _rewrite_body(body: Json, use: Use, is_wanted: bool) -> None:
    """A loop adds up the gradients of its turns."""
    symbol = load_inner(body)
    names = frozenset(symbol.list_inputs() if is_wanted else ())
    inner = replace(use, wanted=names, adding=names, plans_memory=True, may_reorder=False)
    _rewrite(body, inner, set(symbol.list_auxiliary_states()))


def _add_identity(nodes: list[Json], entry: list[int]) -> list[int]:
    """The attribute keeps MXNet from merging it with another."""
    attributes = {"__dnnl_copy__": str(len(nodes))}
    name = f"{nodes[entry[0]]['name']}_copy{len(nodes)}"
    nodes.append({"op": "_copy", "name": name, "attrs": attributes, "inputs": [entry]})
    return [len(nodes) - 1, 0, 0]
