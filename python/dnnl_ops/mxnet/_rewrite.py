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
    # An executor's mode switch.
    switch: int | None = None


def rewrite(text: str, use: Use, like: mx.sym.Symbol) -> mx.sym.Symbol:
    """Return the symbol whose JSON this is, with the same inputs and outputs in the same order."""
    graph = json.loads(text)
    _rewrite(graph, use, set(like.list_auxiliary_states()), graph.get("attrs", {}))
    symbol = mx.sym.load_json(json.dumps(graph))
    return symbol.as_np_ndarray() if isinstance(like, mx.sym.numpy._Symbol) else symbol


def _rewrite(graph: Json, use: Use, states: Container[str], file_attributes: Json) -> None:
    nodes = graph["nodes"]
    for node in nodes:
        if node["op"] == SUBGRAPH:
            _merge_repeated_inputs(node)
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

    needs_gradient: list[bool] = []
    for node in list(nodes):
        wanted = [needs_gradient[entry[0]] for entry in node["inputs"]]
        is_wanted = node["name"] in use.wanted if node["op"] == "null" else any(wanted)
        needs_gradient.append(is_wanted and node["op"] != "BlockGrad")
        if node["op"] in (OPERATOR, SUBGRAPH):
            switch = "" if use.switch is None else str(use.switch)
            node["attrs"] = node.get("attrs", {}) | {WANTED: spell(wanted), SWITCH: switch}
            node["inputs"] = [
                _add_identity(nodes, entry) if flag and may_add(entry[0]) else entry
                for entry, flag in zip(node["inputs"], wanted, strict=True)
            ]
        elif holds_our_nodes(node):
            for body in node["subgraphs"]:
                _rewrite_body(body, use, is_wanted, file_attributes)
    graph.pop("node_row_ptr", None)


def spell(wanted: list[bool]) -> str:
    return "".join("1" if flag else "0" for flag in wanted)


def _rewrite_body(body: Json, use: Use, is_wanted: bool, file_attributes: Json) -> None:
    """A loop adds up the gradients of its turns."""
    symbol = mx.sym.load_json(json.dumps(body | {"attrs": file_attributes}))
    names = frozenset(symbol.list_inputs() if is_wanted else ())
    inner = replace(use, wanted=names, adding=names, plans_memory=True)
    _rewrite(body, inner, set(symbol.list_auxiliary_states()), file_attributes)


def _add_identity(nodes: list[Json], entry: list[int]) -> list[int]:
    """The attribute keeps MXNet from merging it with another."""
    attributes = {"__dnnl_copy__": str(len(nodes))}
    name = f"{nodes[entry[0]]['name']}_copy{len(nodes)}"
    nodes.append({"op": "_copy", "name": name, "attrs": attributes, "inputs": [entry]})
    return [len(nodes) - 1, 0, 0]


def _merge_repeated_inputs(node: Json) -> None:
    """MXNet passes an array once for each reader, such as a weight for each step of a cell."""
    inner = node["subgraphs"][0]
    variables = [index for index, each in enumerate(inner["nodes"]) if each["op"] == "null"]
    first: dict[tuple[int, int], int] = {}
    merged = {
        variable: first.setdefault((entry[0], entry[1]), variable)
        for variable, entry in zip(variables, node["inputs"], strict=True)
    }
    for each in inner["nodes"]:
        for entry in each["inputs"]:
            entry[0] = merged.get(entry[0], entry[0])
    kept = zip(variables, node["inputs"], strict=True)
    node["inputs"] = [entry for variable, entry in kept if merged[variable] == variable]
