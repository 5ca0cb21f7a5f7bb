"""What a hybridized block runs."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import mxnet as mx

from dnnl_ops.mxnet import _autograd
from dnnl_ops.mxnet._guards import refuse_backend_variable
from dnnl_ops.mxnet._rewrite import WANTED, Use, rewrite
from dnnl_ops.mxnet._symbols import text_if_ours

_MOST_VARIANTS = 8
_HostCachedOp = mx.nd.CachedOp


class _Variant(NamedTuple):
    op: Any
    # For each of its inputs the caller's position, unless they are the same.
    order: list[int] | None


def install() -> None:
    mx.nd.CachedOp = mx.nd.op.CachedOp = CachedOp


def _indices(flag: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(flag))]


def _trains_beside(symbol: mx.sym.Symbol, frozen: set[str]) -> bool:
    """Whether a node of ours that has a backward pass reads one of these variables."""
    nodes = json.loads(symbol.tojson(remove_amp_cast=False))["nodes"]
    trained = (node for node in nodes if "1" in node.get("attrs", {}).get(WANTED, ""))
    return any(nodes[entry[0]]["name"] in frozen for node in trained for entry in node["inputs"])


def _between_copies(symbol: mx.sym.Symbol, data_indices: list[int]) -> mx.sym.Symbol:
    """Under static_shape MXNet keeps a node's state, unless it touches the data or an output.

    Making a subgraph's state takes a millisecond for ResNet-50, far more than these copies.
    """
    if not data_indices:
        return symbol
    names, states = symbol.list_inputs(), symbol.list_auxiliary_states()
    data = [names[index] for index in data_indices if names[index] not in states]
    inner = symbol.as_nd_ndarray() if isinstance(symbol, mx.sym.numpy._Symbol) else symbol
    inner = inner(**{name: mx.sym.identity(mx.sym.Variable(name)) for name in data})
    outer = mx.sym.Group([mx.sym.identity(output) for output in inner])
    return outer.as_np_ndarray() if isinstance(symbol, mx.sym.numpy._Symbol) else outer


class CachedOp(_HostCachedOp):  # type: ignore[misc, valid-type]
    """Runs one of MXNet's for each mode and each choice of gradients.

    The mode counts since MXNet keeps the nodes' states under static_shape, and they keep theirs.
    """

    def __init__(self, sym: mx.sym.Symbol, flags: Iterable[tuple[str, object]] = ()) -> None:
        self._options = dict(flags)
        super().__init__(sym, list(self._options.items()))
        self._text = text_if_ours(sym)
        if self._text is None:
            refuse_backend_variable()
            return
        self._symbol = sym
        self._names = sym.list_inputs()
        self._has_unique_names = len(set(self._names)) == len(self._names)
        self._states = set(sym.list_auxiliary_states())
        self._variants: dict[tuple[bool, Use], _Variant] = {}
        self._passed_gradients: set[str] = set()
        self._hook: tuple[object, bool] | None = None

    def __call__(self, *inputs: object, **keywords: object) -> object:
        if self._text is None:
            return super().__call__(*inputs, **keywords)
        use = self._recorded_use(inputs) if mx.autograd.is_recording() else Use()
        key = (mx.autograd.is_training(), use)
        variant = self._variants.get(key)
        if variant is None:
            newest = list(self._variants.items())[1 - _MOST_VARIANTS :]
            variant = self._make_variant(self._text, use)
            self._variants = dict([*newest, (key, variant)])
        if self._hook:
            variant.op._register_op_hook(*self._hook)
        if variant.order and len(inputs) == len(variant.order):
            inputs = tuple(inputs[index] for index in variant.order)
        return variant.op(*inputs, **keywords)

    def _register_op_hook(self, callback: object, monitor_all: bool = False) -> None:
        super()._register_op_hook(callback, monitor_all)
        self._hook = (callback, monitor_all)

    def _has(self, flag: str) -> bool:
        return str(self._options.get(flag)).lower() in ("true", "1")

    def _recorded_use(self, inputs: Sequence[Any]) -> Use:
        pairs = zip(self._names, inputs, strict=False)
        wanted = frozenset(name for name, array in pairs if self._needs_gradient(name, array))
        adding = wanted if _autograd.some_array_adds() else frozenset()
        return Use(wanted, adding, self._has("static_alloc"), may_reorder=self._has_unique_names)

    def _needs_gradient(self, name: str, array: mx.nd.NDArray) -> bool:
        """A history grows with each step of a recurrence, so one yes stands for later ones."""
        if name in self._states:
            return False
        if array.grad is not None:
            return True
        history = _autograd.history_of(array)
        if history is None:
            return False
        if name not in self._passed_gradients and _autograd.reaches_a_gradient(history):
            self._passed_gradients.add(name)
        return name in self._passed_gradients

    def _make_variant(self, text: str, use: Use) -> _Variant:
        symbol = rewrite(text, use, self._symbol)
        # Without this and the change to static_shape, MXNet's work on each call would grow with
        # the square of a subgraph's inputs. It would record a small symbol's nodes one by one, and
        # plan the backward pass anew.
        options = self._options | {"inline_limit": 0}
        names, order = symbol.list_inputs(), None
        if names != self._names:
            order = [self._names.index(name) for name in names]
            for key in options.keys() & {"data_indices", "param_indices"}:
                options[key] = sorted(order.index(index) for index in _indices(options[key]))
        if self._has("static_shape"):
            parameters = {names[index] for index in _indices(options.get("param_indices"))}
            if _trains_beside(symbol, parameters - use.wanted - self._states):
                options["static_shape"] = False
            else:
                symbol = _between_copies(symbol, _indices(options.get("data_indices")))
        return _Variant(_HostCachedOp(symbol, list(options.items())), order)
