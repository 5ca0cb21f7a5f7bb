"""Dropout as a mask and a product. The mask needs no data, so drawing it cuts no piece."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import fx

from dnnl_ops import _core

from . import report
from .tensors import Spec

aten = torch.ops.aten

# The start of a CPU generator's state, which is that of a Mersenne Twister.
_WORDS = 624
_STATE = np.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS)]
)
_generator_lock = threading.Lock()


def _draw(mask: torch.Tensor, keep: float, generator: torch.Generator) -> None:
    """Fills a dense mask in the order of its memory, and moves the generator on."""
    with _generator_lock:
        state = generator.get_state()
        (fields,) = state.numpy()[: _STATE.itemsize].view(_STATE)
        words = fields["words"].astype(np.uint32)
        # After `numpy()`, the mask could never be resized.
        memory = np.asarray(_core.from_dlpack(mask.as_strided([mask.numel()], [1]))).view(np.uint8)
        used = _core.draw_bernoulli(words, _WORDS + 1 - int(fields["left"]), keep, memory)
        fields["left"], fields["next"], fields["words"] = _WORDS + 1 - used, used, words
        generator.set_state(state)


@functools.cache
def we_draw_masks() -> bool:
    """Whether our kernel gives what `bernoulli_` does. Some builds of PyTorch draw with MKL."""
    ours, theirs = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
    spec = Spec((40, 25), (1, 40), torch.bool)
    expected = spec.empty().bernoulli_(0.7, generator=theirs)
    try:
        _draw(mask := spec.empty(), 0.7, ours)
    except (ValueError, TypeError, RuntimeError):  # The state has another form.
        return False
    return bool(torch.equal(mask, expected) and torch.equal(ours.get_state(), theirs.get_state()))


def dropout_mask(shape: Sequence[int], strides: Sequence[int], keep: float) -> torch.Tensor:
    mask = Spec(tuple(shape), tuple(strides), torch.bool).empty()
    if not mask.numel() or not we_draw_masks():
        return mask.bernoulli_(keep)
    start = time.perf_counter()
    _draw(mask, keep, torch.default_generator)
    report.note_kernels(time.perf_counter() - start)
    return mask


def split_dropout(node: fx.Node) -> None:
    """Replaces a `native_dropout`, if it drops some elements and keeps some."""
    data, p, train = node.args
    spec = data.meta["spec"]
    if not isinstance(spec, Spec) or not isinstance(p, float) or not 0 < p < 1 or train is False:
        return
    # The mask is laid out as the result is. Data that is expanded has strides of no clear order.
    graph, spec, keep = node.graph, node.meta["spec"][0].dense(), 1 - p
    with graph.inserting_before(node):
        mask = graph.call_function(dropout_mask, (spec.shape, spec.strides, keep))
        result = graph.call_function(aten.native_dropout_backward.default, (data, mask, 1 / keep))
    mask.meta["spec"] = spec._replace(dtype=torch.bool)
    result.meta["spec"] = node.meta["spec"][0]
    for item in list(node.users):
        item.replace_all_uses_with((result, mask)[item.args[1]])
        graph.erase_node(item)
    graph.erase_node(node)
