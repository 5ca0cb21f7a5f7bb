"""Which tensors are frozen. Models share compiled code, so each call asks about its arguments."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from dnnl_ops import NDArray

from .tensors import share

# What was compiled for the weights of one frozen model, and goes when they do.
Caches = dict[object, Any]


class Weight:
    """A frozen tensor as it was. It holds the memory, but lets the tensor itself be collected."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._alias = tensor.detach()
        self._state = (tensor._version, tensor.data_ptr())

    def is_unchanged(self, tensor: torch.Tensor) -> bool:
        return self._state == (tensor._version, tensor.data_ptr())

    @functools.cached_property
    def array(self) -> NDArray:
        """One array for all graphs, which therefore share what they fold and pack."""
        return share(self._alias.contiguous())


_BY_ID: dict[int, tuple[Weight, Caches]] = {}


def add(tensors: Iterable[torch.Tensor]) -> None:
    caches: Caches = {}
    for tensor in tensors:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided:
            _BY_ID[id(tensor)] = (Weight(tensor), caches)
            weakref.finalize(tensor, _BY_ID.pop, id(tensor))


def find(args: Sequence[Any]) -> tuple[tuple[tuple[int, Weight], ...], Caches | None]:
    """The positions and weights of the arguments that are frozen, and the caches of their model."""
    weights, caches = [], None
    for position, entry in enumerate(map(_BY_ID.get, map(id, args)) if _BY_ID else ()):
        if entry is not None and entry[0].is_unchanged(args[position]):
            weights.append((position, entry[0]))
            caches = entry[1]
    return tuple(weights), caches
