"""What a symbol's JSON says about the plugin's nodes in it."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import mxnet as mx

import dnnl_ops

OPERATOR = "_dnnl_operator"
SUBGRAPH = "_dnnl_subgraph"

Json = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


def text_if_ours(symbol: mx.sym.Symbol) -> str | None:
    """Return the symbol's JSON, if it has a node of the plugin."""
    text: str = symbol.tojson(remove_amp_cast=False)
    if OPERATOR not in text and SUBGRAPH not in text:
        return None
    return text if any(map(holds_our_nodes, json.loads(text)["nodes"])) else None


def holds_our_nodes(node: Json) -> bool:
    return any(_our_operators(node))


def _inner_nodes(node: Json) -> Iterator[Json]:
    for subgraph in node.get("subgraphs", ()):
        yield from (inner for inner in subgraph["nodes"] if inner["op"] != "null")


def _our_operators(node: Json) -> Iterator[Json]:
    if node["op"] == OPERATOR:
        yield node
    elif node["op"] == SUBGRAPH:
        yield from _inner_nodes(node)
    else:
        for inner in _inner_nodes(node):
            yield from _our_operators(inner)


def complete_shapes(symbol: mx.sym.Symbol, given: Shapes, infer: Callable[..., Any]) -> Shapes:
    """Return the shapes of the weights of `dnnl_*` nodes that have none, or raise Error.

    MXNet overruns a buffer if it asks an extension about an input of unknown rank, so it must be
    told these first. `infer` is MXNet's own `Symbol._infer_shape_impl`.
    """
    text = symbol.tojson(remove_amp_cast=False)
    if OPERATOR not in text:
        return {}
    graph = json.loads(text)
    found: Shapes = {}
    has_rank: list[bool] = []
    for node in graph["nodes"]:
        if node["op"] == "null":
            declared = node.get("attrs", {}).get("__shape__", "")
            has_rank.append(bool(given.get(node["name"])) or any(map(str.isdigit, declared)))
            continue
        has_rank.append(all(has_rank[entry[0]] for entry in node["inputs"]))
        if has_rank[-1] or not any(each["op"] == OPERATOR for each in _our_operators(node)):
            continue
        inputs = mx.sym.load_json(json.dumps(graph | {"heads": node["inputs"]}))
        names = set(inputs.list_inputs())
        known = {name: shape for name, shape in (given | found).items() if name in names}
        found |= _fill_in_variables(graph, node, infer(inputs, True, **known)[1])
        has_rank[-1] = True
    return found


def _fill_in_variables(graph: Json, node: Json, shapes: list[Any]) -> Shapes:
    sources = [graph["nodes"][entry[0]] for entry in node["inputs"]]
    missing = [index for index, shape in enumerate(shapes) if not shape]
    if not missing:
        return {}
    unknown = (
        f"node {node['name']!r} needs the shape of {sources[missing[0]]['name']!r}: "
        "MXNet cannot pass an unknown rank to an extension"
    )
    if node["op"] != OPERATOR or any(sources[index]["op"] != "null" for index in missing):
        raise dnnl_ops.Error(unknown)
    attributes = {key: text for key, text in node["attrs"].items() if key != "num_inputs"}
    operator = dnnl_ops.Operator(attributes.pop("operator"), **attributes)
    try:
        filled, _ = operator.infer_shape([s if s and min(s) > 0 else None for s in shapes])
    except dnnl_ops.Error as error:
        raise dnnl_ops.Error(f"{unknown} ({error})") from None
    return {sources[index]["name"]: tuple(filled[index]) for index in missing}
