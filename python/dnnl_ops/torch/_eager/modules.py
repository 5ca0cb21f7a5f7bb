"""The way in and the way out, for tensors and modules."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_map, tree_map_only

from .tensor import Tensor, ToDnnl, can_hold
from .untraced import untraced

_T = TypeVar("_T")


def _convert(x: object) -> object:
    if isinstance(x, PackedSequence):  # Its other tensors are read in Python.
        return x._replace(data=_convert(x.data))
    return ToDnnl.apply(x) if isinstance(x, torch.Tensor) and can_hold(x) else x


@untraced
def _convert_inputs(_module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    """Converts each tensor that we can hold, in tuples, lists and dicts."""
    return tree_map(_convert, (args, kwargs), is_leaf=lambda x: isinstance(x, PackedSequence))


def to_dnnl(source: _T) -> _T:
    """Make a tensor or a module run on dnnl_ops.

    A tensor is copied into a `dnnl_ops.torch.Tensor`, through which gradients flow. A module is
    changed in place to convert its inputs, and is returned. Its parameters stay ordinary tensors.
    """
    if isinstance(source, torch.nn.Module):
        if _convert_inputs not in source._forward_pre_hooks.values():
            source.register_forward_pre_hook(_convert_inputs, with_kwargs=True)
        return source
    if not isinstance(source, torch.Tensor):
        raise TypeError(f"to_dnnl takes a tensor or a module, not {type(source).__name__}")
    result: _T = source if isinstance(source, Tensor) else ToDnnl.apply(source)
    return result


def to_dense(source: _T) -> _T:
    """Copy a `to_dnnl` tensor, or all those in tuples, lists and dicts, into ordinary tensors."""
    result: _T = tree_map_only(Tensor, Tensor.to_dense, source)
    return result
