"""Which tensors are frozen. Models share compiled code, so each call asks about its arguments.

Graphs never read a frozen tensor itself, but a snapshot that shares its memory by PyTorch's copy on
write. Whatever asks for a pointer to write through, be it `p.data += delta`, a fused optimizer or
`numpy()`, first moves the tensor to memory of its own. So the snapshot never changes, and the
tensor's address tells whether it still equals the snapshot.
"""

from __future__ import annotations

import functools
import threading
import types
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from dnnl_ops import NDArray, _core

from .._builder import TYPE_NAMES

# What was compiled for the weights of one frozen model, and goes when they do.
Caches = dict[object, Any]

# A tensor that changes more often, such as a counter, is cheaper to read afresh on every call.
_MOST_CHANGES = 3


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype


def _has_private_memory(tensor: torch.Tensor) -> bool:
    """NumPy arrays, exports and other processes could write without PyTorch's knowledge."""
    if not tensor.is_cpu or tensor.is_inference():
        return False
    storage = tensor.untyped_storage()
    # The two holders are the tensor and that storage object.
    is_alone = torch._C._storage_Use_Count(storage._cdata) == 2
    return is_alone and storage.resizable() and not storage.is_shared() and not tensor.is_pinned()


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)


class Weight:
    """A snapshot of a frozen tensor, which lets the tensor itself be collected."""

    def __init__(self, tensor: torch.Tensor, bits: int | None) -> None:
        # Those to which it is rounded where it is the matrix of a product.
        self.bits = bits
        self._snapshot = torch._lazy_clone(tensor.detach())
        self._address = torch._C._data_address(tensor)
        self._form = _form(tensor)

    def is_unchanged(self, tensor: torch.Tensor) -> bool:
        return torch._C._data_address(tensor) == self._address and _form(tensor) == self._form

    def take_back(self, tensor: torch.Tensor) -> bool:
        """Shares the memory again if nothing was written after all, as by `torch.save`."""
        if _form(tensor) != self._form or not torch.equal(_bytes(tensor), _bytes(self._snapshot)):
            return False
        tensor.data = torch._lazy_clone(self._snapshot)
        return True

    @functools.cached_property
    def array(self) -> NDArray:
        """One array for all graphs, which therefore share what they fold and pack."""
        values = self._snapshot.contiguous()
        size = values.element_size()
        # DLPack would ask for a pointer to write through, and so copy the snapshot.
        address = torch._C._data_address(values) + values.storage_offset() * size
        interface = {
            "version": 3,
            "data": (address, True),
            "shape": tuple(values.shape),
            "typestr": np.dtype("uint8" if size == 1 else f"f{size}").str,
        }
        bits = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=values))
        return _core.reinterpret(_core.from_dlpack(bits), TYPE_NAMES[values.dtype])


class _Entry:
    def __init__(self, tensor: torch.Tensor, caches: Caches, bits: int | None) -> None:
        self.weight: Weight | None = Weight(tensor, bits)
        self.caches = caches
        self._changes = 0

    def refresh(self, tensor: torch.Tensor) -> Weight | None:
        """Freezes a tensor again that has left its snapshot. None means that it must be read."""
        with _refreshing, torch.inference_mode(False):
            if self.weight is None or self.weight.is_unchanged(tensor):
                return self.weight
            if not _has_private_memory(tensor):
                return None
            if not self.weight.take_back(tensor):
                self._changes += 1
                # Only a frozen weight is rounded, so results would change if that one were let go.
                stays = self._changes <= _MOST_CHANGES or self.weight.bits is not None
                self.weight = Weight(tensor, self.weight.bits) if stays else None
                self.caches.clear()
            return self.weight


_BY_ID: dict[int, _Entry] = {}
_refreshing = threading.Lock()


def add(tensors: Iterable[torch.Tensor], bits: int | None) -> None:
    caches: Caches = {}
    for tensor in tensors:
        is_ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu
        is_held = is_ordinary and tensor.layout == torch.strided and tensor.dtype in TYPE_NAMES
        if is_held and tensor.numel():
            # A buffer, such as a bank of filters, is no layer's weight.
            own_bits = bits if type(tensor) is torch.nn.Parameter else None
            _BY_ID[id(tensor)] = _Entry(tensor, caches, own_bits)
            weakref.finalize(tensor, _BY_ID.pop, id(tensor))


def add_again(tensors: Iterable[torch.Tensor], bits: int | None) -> None:
    """For a copy of a frozen model, whose tensors may have been frozen or shared since."""
    with _refreshing, torch.inference_mode(False):
        new = (x for x in tensors if id(x) not in _BY_ID and x.layout == torch.strided)
        add(filter(_has_private_memory, new), bits)


def find(args: Sequence[Any]) -> tuple[tuple[tuple[int, Weight], ...], Caches | None]:
    """The positions and weights of the arguments that are frozen, and the caches of their model."""
    weights, caches = [], None
    for position, entry in enumerate(map(_BY_ID.get, map(id, args)) if _BY_ID else ()):
        if entry is None or (weight := entry.weight) is None:
            continue
        if weight.is_unchanged(args[position]) or (weight := entry.refresh(args[position])):
            weights.append((position, weight))
            caches = entry.caches
    return tuple(weights), caches
