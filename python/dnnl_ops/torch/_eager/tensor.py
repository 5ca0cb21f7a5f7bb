"""The tensor subclass, and how a rule runs on it. routing.py gives it its __torch_dispatch__.

A tensor is an ordinary one in all but its class: its memory has the strides that it shows, which
are those that dense PyTorch would give it. C++ extensions and `dense.data = tensor` read the memory
without any call that we could answer, so no other layout can be hidden behind those strides.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import torch

from dnnl_ops import Error

from .._builder import TYPE_NAMES, Unsupported, Value, require
from .._threads import follow_torch_threads
from .plan import NO_RESULT, Plan
from .strides import Geometry
from .untraced import untraced

aten = torch.ops.aten
_Args = Sequence[Any]
_Kwargs = Mapping[str, Any]

# Functions of the torch namespace that we take whole, before PyTorch splits them into operators.
OVERRIDES: dict[Callable[..., Any], Callable[..., Any]] = {}
_STARTS_AUTOGRAD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)

_MAX_PLANS = 4096
_plans: dict[object, Plan | str] = {}


class Tensor(torch.Tensor):  # type: ignore[misc]
    """A tensor whose operators run on dnnl_ops. `to_dnnl` makes one."""

    __module__ = "dnnl_ops.torch"
    # An ordinary tensor on the same memory, and its geometry, which every call reads.
    _memory: torch.Tensor
    _geometry: Geometry

    def __new__(cls, *_args: object, **_kwargs: object) -> Tensor:
        raise TypeError("dnnl_ops.torch.to_dnnl() makes these tensors")

    def to_dense(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Return an ordinary tensor with a copy of the values. Gradients flow through it."""
        dense = _ToDense.apply(self)
        return dense if dtype is None else dense.to(dtype)

    def _as_dense(self) -> torch.Tensor:
        """An ordinary tensor on the same memory, without the history."""
        dense = self._memory.detach()
        return dense.requires_grad_() if self.requires_grad else dense

    def numpy(self, *, force: bool = False) -> Any:
        return self._as_dense().numpy(force=force)

    def tolist(self) -> Any:
        return self._as_dense().tolist()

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
        result = memo[id(self)] = wrap(copy.deepcopy(self._memory, memo))
        result.requires_grad_(self.requires_grad).grad = copy.deepcopy(self.grad, memo)
        attributes = {key: value for key, value in vars(self).items() if key not in vars(result)}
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
        rebind(self, values if isinstance(values, Tensor) else wrap(values.detach()))

    @classmethod
    @untraced
    def __torch_function__(
        cls, function: Any, types: Sequence[type], args: _Args = (), kwargs: _Kwargs | None = None
    ) -> Any:
        if function in _STARTS_AUTOGRAD:
            # A checkpoint that runs its layers again must find the same overrides, so they stay on.
            return _without_redirection(function)(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunctionSubclass():
            return OVERRIDES.get(function, function)(*args, **(kwargs or {}))


def _without_redirection(function: Any) -> Any:
    """A copy of one of PyTorch's Python functions that does not hand its call back to us."""
    checks = dict.fromkeys(("has_torch_function", "has_torch_function_unary"), lambda _: False)
    return FunctionType(
        function.__code__, function.__globals__ | checks, None, function.__defaults__
    )


def _geometry_of(dense: torch.Tensor) -> Geometry:
    return Geometry(tuple(dense.shape), dense.stride(), dense.dtype)


def new_tensor(memory: torch.Tensor, geometry: Geometry) -> Tensor:
    tensor: Tensor = torch.Tensor._make_subclass(Tensor, memory)
    tensor._memory, tensor._geometry = memory, geometry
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
    return new_tensor(dense, _geometry_of(dense))


def wrap_if_held(dense: torch.Tensor) -> torch.Tensor:
    return wrap(dense) if can_hold(dense) else dense


def rebind(tensor: Tensor, source: Tensor) -> None:
    torch.Tensor.data.__set__(tensor, source)
    tensor._memory, tensor._geometry = source._memory, source._geometry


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
        dense = torch.empty_like(tensor._memory)
        return dense.copy_(tensor)

    @staticmethod
    def backward(_context: object, grad: torch.Tensor) -> torch.Tensor:
        return grad if isinstance(grad, Tensor) else ToDnnl.apply(grad)


@torch.utils.hooks.unserializable_hook  # type: ignore[untyped-decorator]
def _dense_gradient(grad: torch.Tensor | None) -> torch.Tensor | None:
    if not isinstance(grad, Tensor):
        return grad
    # Autograd copies a gradient before it keeps one that others hold, as its `Tensor` may.
    return grad.to_dense() if grad.requires_grad else grad._memory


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
        return argument._geometry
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
        geometry = x._geometry if isinstance(x, Tensor) else _geometry_of(x)
        value = Value(geometry.shape, geometry.dtype)
        operands[value] = geometry
        return value

    try:
        values = map_tensors(convert, (*args, *kwargs.values()))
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
        slots = plan.run(list(map(memory_of, tensors)))
    except Error as error:  # Such as an index out of range, for which PyTorch has its own error.
        raise Unsupported(str(error)) from None
    results: list[torch.Tensor | None] = []
    for slot, geometry in plan.results:
        if geometry:
            results.append(new_tensor(slots[slot], geometry))
        else:
            results.append(None if slot == NO_RESULT else tensors[slot])
    return plan.container(results) if plan.container else results[0]


def map_tensors(function: Callable[[torch.Tensor], object], x: Any) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)([map_tensors(function, y) for y in x])
    return function(x) if isinstance(x, torch.Tensor) else x


def memory_of(x: Any) -> Any:
    return x._memory if type(x) is Tensor else x
