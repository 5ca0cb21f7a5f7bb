"""The choice of who serves each aten call on our tensors: a rule, a view, or PyTorch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._builder import Unsupported
from .fallbacks import note_fallback
from .plan import functional_form
from .tensor import (
    Tensor,
    keep_gradients_dense,
    map_tensors,
    memory_of,
    new_tensor,
    rebind,
    run,
    wrap,
    wrap_if_held,
)
from .untraced import untraced

aten = torch.ops.aten
_Args = Sequence[Any]
_Kwargs = Mapping[str, Any]
_Handler = Callable[[Any, _Args, _Kwargs], Any]


def _run_in_pytorch(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    # The arguments that the operator may return or resize, by the identity of what it gets.
    originals: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
    is_mutable = target._schema.is_mutable

    def unwrap(x: torch.Tensor) -> torch.Tensor:
        keep_gradients_dense([x])
        dense = memory_of(x)
        if is_mutable:
            dense = x if dense is x else dense.detach()  # Its aliases must keep their shape.
            originals[id(dense)] = (x, dense)
        return dense

    def restore(y: torch.Tensor) -> torch.Tensor:
        return originals[id(y)][0] if id(y) in originals else wrap_if_held(y)

    dense_kwargs = {name: map_tensors(unwrap, x) for name, x in kwargs.items()}
    results = target(*map_tensors(unwrap, args), **dense_kwargs)
    for x, dense in originals.values():
        if isinstance(x, Tensor) and not dense.is_set_to(x._memory):
            rebind(x, wrap(dense))
    return map_tensors(restore, results)


def _view(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    base = args[0]
    if not isinstance(base, Tensor) or any(isinstance(x, torch.Tensor) for x in args[1:]):
        return _run_in_pytorch(target, args, kwargs)
    views = target(base._memory, *args[1:], **kwargs)
    return map_tensors(wrap_if_held, views)


def _alias(_target: Any, args: _Args, _kwargs: _Kwargs) -> Tensor:
    return new_tensor(args[0]._memory, args[0]._geometry)


def _without_values(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    return map_tensors(wrap_if_held, target(*map(memory_of, args), **kwargs))


def _compute(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    try:
        return run(target, args, kwargs)
    except Unsupported as error:
        reason = str(error)
    if _is_composite(target):
        return _decompose(target, args, kwargs)
    results = _run_in_pytorch(target, args, kwargs)
    note_fallback(target, reason)
    return results


def _is_composite(target: torch._ops.OpOverload) -> bool:
    """Autograd splits these into other operators, but inference mode passes them on whole."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, target.name())
    return bool(has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"))


def _decompose(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    return target._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


_SPECIAL: dict[object, _Handler] = {
    aten.detach.default: _alias,
    aten.alias.default: _alias,
    aten._unsafe_view.default: _view,
    aten.unsafe_split.Tensor: _view,
    aten.unsafe_split_with_sizes.default: _view,
    aten.empty_like.default: _without_values,
    aten.new_empty.default: _without_values,
    aten.new_empty_strided.default: _without_values,
    aten.is_same_size.default: _without_values,
    aten._local_scalar_dense.default: _run_in_pytorch,
    aten._mkldnn_transpose_.default: lambda _, args, kwargs: aten.transpose_(*args, **kwargs),
}


@functools.cache
def _handler(target: torch._ops.OpOverload) -> _Handler:
    if target in _SPECIAL:
        return _SPECIAL[target]
    if _is_composite(target) and functional_form(target) is None:
        return _decompose
    if target.is_view:
        return _view
    return _run_in_pytorch if torch.Tag.inplace_view in target.tags else _compute


@untraced
def _dispatch(
    _cls: type, target: Any, types: Sequence[type], args: _Args = (), kwargs: _Kwargs | None = None
) -> Any:
    if any(kind is not Tensor for kind in types):
        return NotImplemented
    with torch._C.DisableTorchFunctionSubclass():
        return _handler(target)(target, args, kwargs or {})


Tensor.__torch_dispatch__ = classmethod(_dispatch)
