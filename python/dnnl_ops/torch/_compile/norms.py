"""Corrects the traced type of the statistics that norms save for their gradients.

Beside 16-bit data and float32 parameters, as under autocast, PyTorch's kernels give float32
statistics and so do we. Tracing gives them the data's type, and in some releases gives that to the
parameters' gradients too.
"""

from __future__ import annotations

import torch
from torch import fx

from .tensors import Spec

aten = torch.ops.aten

# The positions of the parameters. Results 1 and 2 are the statistics.
_FORWARD = {
    aten._native_batch_norm_legit_functional.default: (1, 3, 4),
    aten._native_batch_norm_legit_no_training.default: (1, 3, 4),
    aten._native_batch_norm_legit.no_stats: (1,),
    aten.native_layer_norm.default: (2,),
    aten.native_group_norm.default: (1,),
}
# The positions of the parameters, and those of the statistics. Results 1 and 2 are the
# parameters' gradients.
_BACKWARD = {
    aten.native_batch_norm_backward.default: ((2, 3, 4), (5, 6)),
    aten.native_layer_norm_backward.default: ((5,), (3, 4)),
    aten.native_group_norm_backward.default: ((4,), (2, 3)),
}


def _tensors(nodes: list[fx.Node | None]) -> list[fx.Node]:
    return [node for node in nodes if node is not None and isinstance(node.meta["spec"], Spec)]


def _retype(node: fx.Node, dtype: torch.dtype) -> None:
    """With all that is detached from it, or that it is detached from."""
    if node.meta["spec"].dtype == dtype:
        return
    node.meta["spec"] = node.meta["spec"]._replace(dtype=dtype)
    for detached in node, *node.users:
        if detached.target is aten.detach.default:
            _retype(detached, dtype)
            _retype(detached.args[0], dtype)


def correct_statistics(graph: fx.Graph) -> None:
    for node in graph.nodes:
        positions: tuple[int, ...]
        if node.target in _FORWARD:
            parameters, positions = _FORWARD[node.target], ()
        elif node.target in _BACKWARD:
            parameters, positions = _BACKWARD[node.target]
        else:
            continue
        statistics = [item for item in node.users if item.args[1] in (1, 2)]
        statistics += [node.args[position] for position in positions]
        for parameter in _tensors([node.args[position] for position in parameters]):
            dtype = parameter.meta["spec"].dtype
            for statistic in _tensors(statistics):
                _retype(statistic, dtype)
