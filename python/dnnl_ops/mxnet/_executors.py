"""Binds executors, and so modules, to symbols that know their gradients and follow their mode."""

import copy
import ctypes
import inspect
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx

from dnnl_ops.mxnet._guards import Method, refuse_backend_variable, wrap
from dnnl_ops.mxnet._rewrite import Use, rewrite
from dnnl_ops.mxnet._symbols import text_if_ours


class _ModeSwitch:
    """What the plugin's nodes read the mode from. Reshaped executors share their origin's."""

    set_in_plugin: Callable[[ctypes.c_size_t, ctypes.c_bool], object]
    _numbers = itertools.count()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self._user: tuple[int, bool] | None = None
        self._outputs: list[mx.nd.NDArray] = []

    def turn(self, executor: mx.executor.Executor, is_train: bool) -> None:
        """The engine runs behind, so the passes in the earlier mode must end first."""
        if self._user != (id(executor), is_train):
            outputs, self._outputs = self._outputs, []
            for output in outputs:
                output.wait_to_read()
            type(self).set_in_plugin(ctypes.c_size_t(self.number), ctypes.c_bool(is_train))
        self._user, self._outputs = (id(executor), is_train), executor.outputs


def install(plugin: Path) -> None:
    _ModeSwitch.set_in_plugin = ctypes.CDLL(str(plugin)).dnnl_ops_set_mode_switch
    wrap(mx.sym.Symbol, "bind", _bind)
    wrap(mx.sym.Symbol, "simple_bind", _bind)
    wrap(mx.executor.Executor, "reshape", _reshape)
    wrap(mx.executor.Executor, "forward", _forward)


def _requests(names: list[str], given: dict[str, Any]) -> dict[str, str]:
    """Return the grad_req of each argument that gets a gradient."""
    reqs = given.get("grad_req", "write")
    if not isinstance(reqs, dict):
        reqs = dict(zip(names, reqs if isinstance(reqs, list) else [reqs] * len(names)))  # noqa: B905
    # Only `bind` has `args`, and then the caller brings the arrays for the gradients.
    gradients = given.get("args_grad") if "args" in given else names
    kept = gradients if isinstance(gradients, dict) else set(names if gradients else ())
    return {name: req for name, req in reqs.items() if name in kept and req != "null"}


def _bind(
    original: Method, symbol: mx.sym.Symbol, /, *arguments: object, **keywords: object
) -> object:
    text = text_if_ours(symbol)
    if text is None:
        refuse_backend_variable()
        return original(symbol, *arguments, **keywords)
    given = inspect.signature(original).bind(symbol, *arguments, **keywords).arguments
    reqs = _requests(symbol.list_arguments(), given)
    adding = frozenset(name for name, req in reqs.items() if req == "add")
    switch = _ModeSwitch()
    use = Use(frozenset(reqs), adding, plans_memory=True, switch=switch.number)
    executor: Any = original(rewrite(text, use, symbol), *arguments, **keywords)
    executor._symbol, executor._dnnl_switch = copy.deepcopy(symbol), switch
    return executor


def _reshape(original: Method, executor: Any, /, *arguments: object, **keywords: object) -> object:
    reshaped: Any = original(executor, *arguments, **keywords)
    reshaped._dnnl_switch = getattr(executor, "_dnnl_switch", None)
    return reshaped


def _forward(
    original: Method, executor: mx.executor.Executor, /, is_train: bool = False, **inputs: object
) -> object:
    if switch := getattr(executor, "_dnnl_switch", None):
        switch.turn(executor, bool(is_train))
    return original(executor, is_train, **inputs)
