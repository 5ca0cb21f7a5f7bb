"""`freeze`: a copy of a model, of the same class, that is compiled wherever a call enters it.

A method such as `generate` is mostly Python around calls of the model or of its parts. So it runs
as it is, and those calls are compiled. Only a method that reads weights itself is compiled whole.
"""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present
from torch.utils._pytree import tree_leaves

from . import frozen
from .backend import compile_backend

_M = TypeVar("_M", bound=nn.Module)
_entry_numbers = itertools.count()
# `generate` needs traces with and without a cache, for one sequence and for several, and so on.
# Past Dynamo's own limit of 8 the model would run as Python, and each submodule be traced apart.
_MOST_TRACES = 32


class _Settings(NamedTuple):
    compile_arguments: Mapping[str, Any]
    weight_bits: int | None
    needs_tensor: bool = False
    # The tensors of a deepcopy or a pickle are frozen by its first call.
    is_copy: bool = False


class _CompiledMethod:
    """Stands for a bound method. Copied or pickled with its model, it is bound to the new one."""

    def __init__(self, module: nn.Module, method: Callable[..., Any], settings: _Settings) -> None:
        functools.update_wrapper(self, method, updated=())
        self.method = method
        self._module = module
        self._settings = settings
        self._compiled: Callable[..., Any] | None = None
        # Dynamo still traces through this frame, but never starts a graph at it.
        torch._dynamo.eval_frame.skip_code(_CompiledMethod.__call__.__code__)

    def __reduce__(self) -> tuple[object, ...]:
        settings = self._settings._replace(is_copy=True)
        if vars(self._module).get("_compiled_call_impl") is self:
            return _compile_calls, (self._module, settings)
        return _CompiledMethod, (self._module, self.method, settings)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return self.method(*args, **kwargs)
        # Without data, a method manages the weights, as `reset_parameters` does.
        if self._settings.needs_tensor and not any(map(torch.is_tensor, (*args, *kwargs.values()))):
            return self.method(*args, **kwargs)
        if self._compiled is None:
            self._compiled = torch.compiler.disable(_compile)(
                self._module, self.method, self._settings
            )
        return self._compiled(*args, **kwargs)


def _tensors(module: nn.Module) -> Iterator[torch.Tensor]:
    return itertools.chain(module.parameters(), module.buffers())


def _compile(module: nn.Module, method: Callable[..., Any], settings: _Settings) -> Any:
    if settings.is_copy:
        frozen.add_again(_tensors(module), settings.weight_bits)

    def entry(*args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    # Dynamo gives up on code that it has traced too often, and learns by the code's name which
    # sizes vary. So each method of each module enters by code of its own.
    entry.__code__ = entry.__code__.replace(co_name=f"entry_{next(_entry_numbers)}")
    compiled = torch.compile(entry, backend=compile_backend, **settings.compile_arguments)
    configure = torch._dynamo.config._make_closure_patcher(
        # By default, Dynamo may miss that `p.data = t` has given a parameter another shape.
        skip_tensor_guards_with_matching_dict_tags=False,
        recompile_limit=max(torch._dynamo.config.recompile_limit, _MOST_TRACES),
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        restore = configure()
        try:
            return compiled(*args, **kwargs)
        finally:
            restore()

    torch._dynamo.eval_frame.skip_code(call.__code__)
    return call


def _copy(model: _M) -> _M:
    """Weight norm and pruning keep a result of autograd in an attribute, which deepcopy refuses."""
    attributes = tree_leaves([vars(module) for module in model.modules()])
    results = (x for x in attributes if isinstance(x, torch.Tensor) and not x.is_leaf)
    return copy.deepcopy(model, {id(x): x.detach().clone() for x in results})


def _methods_that_read_weights(module: nn.Module) -> Iterator[str]:
    """Those whose code names a parameter, of the module or of a part."""
    weights = {name.rpartition(".")[2] for name, _ in module.named_parameters()}
    for kind in type(module).__mro__:
        if not kind.__module__.startswith("torch."):
            for name, member in vars(kind).items():
                if inspect.isfunction(member) and not name.startswith("__") and name != "forward":
                    code = getattr(inspect.unwrap(member), "__code__", member.__code__)
                    if weights.intersection(code.co_names):
                        yield name


def _compile_method(module: nn.Module, name: str, settings: _Settings) -> None:
    method = getattr(module, name)
    method = method.method if isinstance(method, _CompiledMethod) else method
    vars(module)[name] = _CompiledMethod(module, method, settings)


def _compile_calls(module: nn.Module, settings: _Settings) -> _CompiledMethod:
    """Module.compile uses the first name. Copies leave that out, and so come here by the second."""
    call = _CompiledMethod(module, module._call_impl, settings)
    vars(module).update(_compiled_call_impl=call, _dnnl_ops_call=call)
    return call


def _accept_compiled_keys(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """What torch.compile returns saves its keys under this prefix."""
    if not prefix and not hasattr(module, "_orig_mod"):
        consume_prefix_in_state_dict_if_present(state, "_orig_mod.")


def freeze(model: _M, *, weight_bits: int | None = None, **compile_arguments: Any) -> _M:
    """Returns a compiled copy of `model` for inference, whose weights are folded and packed once.

    The copy has the model's class, methods and state-dict keys. It is in eval mode, and its
    parameters need no gradients. Later changes to `model` do not reach it. Further arguments, such
    as `dynamic` and `options`, go to torch.compile.

    With `weight_bits` of 8 or 4, linear layers multiply by weights rounded to so many bits,
    with a scale for every 32. A layer of 30,000 outputs or more keeps 8. Activations are not
    rounded, and the parameters keep their values.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"freeze takes a torch.nn.Module, but got {type(model).__name__}")
    if weight_bits is not None and (type(weight_bits) is not int or weight_bits not in (4, 8)):
        raise ValueError(f"weight_bits must be 8, 4 or None, but is {weight_bits!r}")
    torch.compile(backend=compile_backend, **compile_arguments)(_copy)  # Checks the arguments.
    # Tensors that are made in inference mode could not be changed outside it.
    with torch.inference_mode(False):
        twin: _M = _copy(getattr(model, "_orig_mod", model))
        twin.eval()
        twin.requires_grad_(False)
        frozen.add(_tensors(twin), weight_bits)
    twin.register_load_state_dict_pre_hook(_accept_compiled_keys)
    _compile_method(twin, "forward", _Settings(compile_arguments, weight_bits))
    # `fullgraph` is a claim about `forward` alone.
    lenient = _Settings(compile_arguments | {"fullgraph": False}, weight_bits)
    for module in twin.modules():
        if module is not twin:
            _compile_calls(module, lenient)
        for name in set(_methods_that_read_weights(module)):
            _compile_method(module, name, lenient._replace(needs_tensor=True))
    return twin
