"""Changes to the JSON of a subgraph node, which leave its results as they are."""

import json
from collections.abc import Callable

import mxnet as mx

from dnnl_ops import Error, _core
from dnnl_ops.mxnet._symbols import OPERATOR, SUBGRAPH, Json

Entry = list[int]

# A frozen part with fewer inputs of its own, about one layer's, does not repay the copies round it.
_FEWEST_FROZEN_INPUTS = 6


def load_inner(graph: Json) -> mx.sym.Symbol:
    """Without a version MXNet would take it for a very old file, and upgrade it."""
    attributes = {"mxnet_version": ["int", 10901], "is_np_shape": ["int", int(mx.is_np_shape())]}
    return mx.sym.load_json(json.dumps(graph | {"attrs": attributes}))


def _sources(node: Json) -> dict[int, Entry]:
    """Return the outer array that each inner variable stands for."""
    inner = node["subgraphs"][0]["nodes"]
    variables = [index for index, each in enumerate(inner) if each["op"] == "null"]
    return dict(zip(variables, node["inputs"], strict=True))


def _set_graph(
    node: Json, nodes: list[Json], heads: list[Entry], sources: dict[int, Entry]
) -> None:
    """Give the node what these heads need, with the inputs in the order that MXNet expects."""
    for index in sources:
        nodes[index]["name"] = str(index)
    symbol = load_inner({"nodes": nodes, "arg_nodes": list(sources), "heads": heads})
    node["subgraphs"] = [json.loads(symbol.tojson(remove_amp_cast=False))]
    node["inputs"] = [sources[int(name)] for name in symbol.list_inputs()]


def _reached(node: Json, wanted: list[bool], passes: Callable[[Json], bool]) -> set[int]:
    """Return the wanted inputs' variables, and the inner nodes that depend on them."""
    reached = {index for index, flag in zip(_sources(node), wanted, strict=True) if flag}
    for index, each in enumerate(node["subgraphs"][0]["nodes"]):
        if any(entry[0] in reached for entry in each["inputs"]) and passes(each):
            reached.add(index)
    return reached


def outputs_with_gradients(node: Json, wanted: list[bool]) -> list[bool]:
    """Return whether a gradient leads from each output to a wanted input."""

    def passes(inner: Json) -> bool:
        if inner["op"] == OPERATOR:
            return True
        try:
            _core.describe_operator(f"_backward_{_core.describe_operator(inner['op'])[0]}")
        except Error:
            return False
        return True

    reached = _reached(node, wanted, passes)
    return [head[0] in reached for head in node["subgraphs"][0]["heads"]]


def merge_repeated_inputs(node: Json) -> None:
    """MXNet passes an array once for each reader, such as a weight for each step of a cell."""
    inner, sources = node["subgraphs"][0], _sources(node)
    first: dict[tuple[int, ...], int] = {}
    merged = {index: first.setdefault(tuple(entry[:2]), index) for index, entry in sources.items()}
    if len(first) == len(sources):
        return
    for each in inner["nodes"]:
        for entry in each["inputs"]:
            entry[0] = merged.get(entry[0], entry[0])
    _set_graph(node, inner["nodes"], inner["heads"], sources)


def split_off_frozen_part(node: Json, wanted: list[bool], index_of_part: int) -> Json | None:
    """Move what no wanted input reaches into a new node, which the caller must add at that index.

    MXNet then leaves it out of the backward pass. There it would allocate a gradient for each
    input, and spend time that grows with the square of their number: 34 ms for ResNet-50.
    """
    inner, sources = node["subgraphs"][0], _sources(node)
    nodes, heads = inner["nodes"], inner["heads"]
    trained = _reached(node, wanted, lambda _: True)
    reads = [entry for index in sorted(trained) for entry in nodes[index]["inputs"]]
    frozen_inputs = sources.keys() - {entry[0] for entry in reads}
    if not trained or len(frozen_inputs) < _FEWEST_FROZEN_INPUTS:
        return None

    # A subgraph's output must come from an operator.
    for head in heads:
        if head[0] not in trained:
            reads.append(list(head))
            nodes.append({"op": "_copy", "name": "frozen_output", "inputs": [reads[-1]]})
            head[:] = [len(nodes) - 1, 0, 0]
    crossing = [entry for entry in reads if entry[0] not in trained and entry[0] not in sources]
    results = sorted({(entry[0], entry[1]) for entry in crossing})
    part: Json = {"op": SUBGRAPH, "name": f"{node['name']}_frozen"}
    _set_graph(part, nodes, [[*result, 0] for result in results], sources)

    variables = {}
    for position, result in enumerate(results):
        variables[result] = len(nodes)
        sources[len(nodes)] = [index_of_part, position, 0]
        nodes.append({"op": "null", "inputs": []})
    for entry in crossing:
        entry[:] = [variables[entry[0], entry[1]], 0, 0]
    _set_graph(node, nodes, heads, sources)
    return part
