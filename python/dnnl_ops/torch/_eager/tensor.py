"""The tensor subclass, and the choice of who serves each call on it.

A tensor shows the strides that a dense one would have. Its memory has those too, or else is
channels-last, as a convolution left it. Before a view is taken, or PyTorch or the user gets at the
memory, it is "settled": reordered once and for all to the strides shown. So views need no care.
"""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from dnnl_ops import Error

from .._builder import TYPE_NAMES, Unsupported, Value, require
from .._threads import follow_torch_threads
from .fallbacks import note_fallback
from .plan import NO_RESULT, Plan, functional_form
from .strides import Geometry
from .untraced import untraced

aten = torch.ops.aten
_Args = Sequence[Any]
_Kwargs = Mapping[str, Any]
_Handler = Callable[[Any, _Args, _Kwargs], Any]

# Functions of the torch namespace that we take whole, before PyTorch splits them into operators.
OVERRIDES: dict[Callable[..., Any], Callable[..., Any]] = {}
_STARTS_AUTOGRAD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)

_MAX_PLANS = 4096
_plans: dict[object, Plan | str] = {}
_settling = threading.Lock()


class _Contents:
    """What a tensor shares with those detached from it."""

    __slots__ = ("geometry", "memory")

    def __init__(self, memory: torch.Tensor, geometry: Geometry) -> None:
        self.memory = memory
        self.geometry = geometry

    def settled(self) -> torch.Tensor:
        if self.geometry.is_reordered:
            with _settling, torch.inference_mode(self.memory.is_inference()):
                shape, strides, dtype, is_reordered = self.geometry
                if is_reordered:
                    memory = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
                    self.memory = run(aten.copy_.default, (memory, self.memory), {})
                    self.geometry = Geometry(shape, strides, dtype, False)
        return self.memory


class Tensor(torch.Tensor):  # type: ignore[misc]
    """A tensor whose operators run on dnnl_ops. `to_dnnl` makes one."""

    __module__ = "dnnl_ops.torch"
    _contents: _Contents

    def __new__(cls, *_args: object, **_kwargs: object) -> Tensor:
        raise TypeError("dnnl_ops.torch.to_dnnl() makes these tensors")

    def to_dense(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Return an ordinary tensor with a copy of the values. Gradients flow through it."""
        dense = _ToDense.apply(self)
        return dense if dtype is None else dense.to(dtype)

    def _as_dense(self) -> torch.Tensor:
        """An ordinary tensor on the same memory, without the history."""
        dense = self._contents.settled().detach()
        return dense.requires_grad_() if self.requires_grad else dense

    def numpy(self, *, force: bool = False) -> Any:
        return self._as_dense().numpy(force=force)

    def tolist(self) -> Any:
        return self._as_dense().tolist()

    def data_ptr(self) -> int:
        return int(self._as_dense().data_ptr())

    def untyped_storage(self) -> torch.UntypedStorage:
        return self._as_dense().untyped_storage()

    def __dlpack__(self, **options: object) -> object:
        return self._as_dense().__dlpack__(**options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Saves an ordinary tensor, so that the file loads anywhere and with `weights_only`."""
        dense = self._as_dense()
        if isinstance(self, torch.nn.Parameter):
            dense = torch.nn.Parameter(dense, self.requires_grad)
        return dense.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, object]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("only a leaf of the autograd graph can be deep-copied")
        result = memo[id(self)] = wrap(copy.deepcopy(self._contents.settled(), memo))
        result.requires_grad_(self.requires_grad).grad = copy.deepcopy(self.grad, memo)
        attributes = {key: value for key, value in vars(self).items() if key != "_contents"}
        result.__dict__.update(copy.deepcopy(attributes, memo))
        return result

    def __repr__(self) -> str:
        return f"to_dnnl({self._as_dense()!r})".replace("\n  ", "\n" + " " * 10)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)

    @property
    def data(self) -> Tensor:
        detached: Tensor = torch.Tensor.data.__get__(self)
        return detached

    @data.setter
    def data(self, values: torch.Tensor) -> None:
        _rebind(self, values if isinstance(values, Tensor) else wrap(values.detach()))

    @classmethod
    @untraced
    def __torch_function__(
        cls, function: Any, types: Sequence[type], args: _Args = (), kwargs: _Kwargs | None = None
    ) -> Any:
        if function in _STARTS_AUTOGRAD and hasattr(torch.overrides, "redispatch_function"):
            # A checkpoint that runs its layers again must find the same overrides.
            return torch.overrides.redispatch_function(function, types, args, kwargs or {})
        with torch._C.DisableTorchFunctionSubclass():
            return OVERRIDES.get(function, function)(*args, **(kwargs or {}))

    @classmethod
    @untraced
    def __torch_dispatch__(
        cls, target: Any, types: Sequence[type], args: _Args = (), kwargs: _Kwargs | None = None
    ) -> Any:
        if any(kind is not Tensor for kind in types):
            return NotImplemented
        with torch._C.DisableTorchFunctionSubclass():
            return _handler(target)(target, args, kwargs or {})


def _geometry_of(dense: torch.Tensor) -> Geometry:
    return Geometry(tuple(dense.shape), dense.stride(), dense.dtype, False)


def _new_tensor(contents: _Contents) -> Tensor:
    """C++ code that goes round the dispatcher finds the right values, or else no memory."""
    shape, strides, dtype, is_reordered = contents.geometry
    tensor: Tensor
    if is_reordered:
        tensor = torch.Tensor._make_wrapper_subclass(
            Tensor, shape, strides, dtype=dtype, device=contents.memory.device
        )
        torch._C._set_throw_on_mutable_data_ptr(tensor)
    else:
        tensor = torch.Tensor._make_subclass(Tensor, contents.memory)
    tensor._contents = contents
    return tensor


def can_hold(x: torch.Tensor) -> bool:
    is_plain = x.is_cpu and x.layout == torch.strided and not x.is_nested and not x.is_neg()
    return is_plain and x.dtype in TYPE_NAMES and type(x) in (torch.Tensor, torch.nn.Parameter)


def wrap(dense: torch.Tensor) -> Tensor:
    """Shares the memory, and knows nothing of autograd."""
    if not can_hold(dense):
        raise TypeError(
            f"dnnl_ops holds ordinary strided CPU tensors of {', '.join(TYPE_NAMES.values())}, "
            f"not a {type(dense).__name__} of {dense.dtype} with {dense.layout} on {dense.device}"
        )
    return _new_tensor(_Contents(dense, _geometry_of(dense)))


def _wrap_if_held(dense: torch.Tensor) -> torch.Tensor:
    return wrap(dense) if can_hold(dense) else dense


def _rebind(tensor: Tensor, source: Tensor) -> None:
    torch.Tensor.data.__set__(tensor, source)
    tensor._contents = source._contents


class ToDnnl(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    @untraced
    def forward(_context: object, dense: torch.Tensor) -> Tensor:
        copied: Tensor = wrap(dense.resolve_neg().detach()).clone()
        return copied

    @staticmethod
    def backward(_context: object, grad: torch.Tensor) -> torch.Tensor:
        return _dense_gradient(grad)


class _ToDense(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    @untraced
    def forward(_context: object, tensor: Tensor) -> torch.Tensor:
        dense = torch.empty_like(_stand_in(tensor))
        return dense.copy_(tensor)

    @staticmethod
    def backward(_context: object, grad: torch.Tensor) -> torch.Tensor:
        return grad if isinstance(grad, Tensor) else ToDnnl.apply(grad)


@torch.utils.hooks.unserializable_hook  # type: ignore[untyped-decorator]
def _dense_gradient(grad: torch.Tensor | None) -> torch.Tensor | None:
    if not isinstance(grad, Tensor):
        return grad
    # Autograd copies a gradient before it keeps one that others hold, as `_contents` may.
    return grad.to_dense() if grad.requires_grad else grad._contents.settled()


def keep_gradients_dense(operands: Sequence[object]) -> None:
    """Our results have our gradients, which must not reach the `.grad` of ordinary tensors."""
    for x in operands:
        if type(x) is not Tensor and isinstance(x, torch.Tensor) and x.requires_grad:
            hooks = x._backward_hooks
            if torch.is_grad_enabled() and not (hooks and _dense_gradient in hooks.values()):
                x.register_hook(_dense_gradient)


def _describe(argument: Any, tensors: list[torch.Tensor]) -> object:
    """All that a plan may depend on. It also lists the tensors."""
    kind = type(argument)
    if kind is Tensor:
        tensors.append(argument)
        return argument._contents.geometry
    if kind is int:
        return argument
    if kind is list or kind is tuple:
        return tuple([_describe(item, tensors) for item in argument])
    if isinstance(argument, torch.Tensor):
        require(can_hold(argument), "a tensor of a kind that we do not hold")
        tensors.append(argument)
        return _geometry_of(argument)
    return repr(argument)  # Unlike ==, this tells True from 1.0, and 0.0 from -0.0.


def _make_plan(target: Any, args: _Args, kwargs: _Kwargs) -> Plan | str:
    operands: dict[Value, Geometry] = {}

    def convert(x: torch.Tensor) -> Value:
        geometry = x._contents.geometry if isinstance(x, Tensor) else _geometry_of(x)
        value = Value(geometry.shape, geometry.dtype)
        operands[value] = geometry
        return value

    try:
        values = _map_tensors(convert, (*args, *kwargs.values()))
        named = dict(zip(kwargs, values[len(args) :], strict=True))
        return Plan(target, values[: len(args)], named, operands)
    except Unsupported as reason:
        return str(reason)


def run(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    """Runs an aten operator or a rule on our kernels, or else raises Unsupported."""
    tensors: list[torch.Tensor] = []
    signature = _describe((*args, *kwargs.values()), tensors)
    key = (target, signature, *kwargs, torch.get_default_dtype())
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = _make_plan(target, args, kwargs)
    if isinstance(plan, str):
        raise Unsupported(plan)
    if plan.resizes:
        for slot, shape, strides in plan.resizes:
            tensors[slot].resize_(shape).as_strided_(shape, strides)
        return run(target, args, kwargs)

    keep_gradients_dense(tensors)
    follow_torch_threads()
    try:
        slots = plan.run([x._contents.memory if type(x) is Tensor else x for x in tensors])
    except Error as error:  # Such as an index out of range, for which PyTorch has its own error.
        raise Unsupported(str(error)) from None
    results: list[torch.Tensor | None] = []
    for slot, geometry in plan.results:
        if geometry:
            results.append(_new_tensor(_Contents(slots[slot], geometry)))
        else:
            results.append(None if slot == NO_RESULT else tensors[slot])
    return plan.container(results) if plan.container else results[0]


def _map_tensors(function: Callable[[torch.Tensor], object], x: Any) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)([_map_tensors(function, y) for y in x])
    return function(x) if isinstance(x, torch.Tensor) else x


def _run_in_pytorch(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    # The arguments that the operator may return or resize, by the identity of what it gets.
    originals: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
    is_mutable = target._schema.is_mutable

    def unwrap(x: torch.Tensor) -> torch.Tensor:
        keep_gradients_dense([x])
        dense = x._contents.settled() if isinstance(x, Tensor) else x
        if is_mutable:
            dense = x if dense is x else dense.detach()  # Its aliases must keep their shape.
            originals[id(dense)] = (x, dense)
        return dense

    def restore(y: torch.Tensor) -> torch.Tensor:
        return originals[id(y)][0] if id(y) in originals else _wrap_if_held(y)

    dense_kwargs = {name: _map_tensors(unwrap, x) for name, x in kwargs.items()}
    results = target(*_map_tensors(unwrap, args), **dense_kwargs)
    for x, dense in originals.values():
        if isinstance(x, Tensor) and not dense.is_set_to(x._contents.memory):
            _rebind(x, wrap(dense))
    return _map_tensors(restore, results)


def _view(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    base = args[0]
    if not isinstance(base, Tensor) or any(isinstance(x, torch.Tensor) for x in args[1:]):
        return _run_in_pytorch(target, args, kwargs)
    views = target(base._contents.settled(), *args[1:], **kwargs)
    return _map_tensors(_wrap_if_held, views)


def _alias(_target: Any, args: _Args, _kwargs: _Kwargs) -> Tensor:
    contents = args[0]._contents
    if not contents.geometry.is_reordered:
        return _new_tensor(contents)
    with torch.inference_mode(args[0].is_inference()):  # An alias is of its base's kind.
        return _new_tensor(contents)


def _stand_in(x: object) -> object:
    """A tensor of the geometry shown, with any values."""
    if not isinstance(x, Tensor):
        return x
    geometry = x._contents.geometry
    return x._contents.memory.as_strided(geometry.shape, geometry.strides)


def _without_values(target: Any, args: _Args, kwargs: _Kwargs) -> Any:
    return _map_tensors(_wrap_if_held, target(*map(_stand_in, args), **kwargs))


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
