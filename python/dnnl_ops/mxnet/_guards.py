"""Wraps the places where MXNet's Python side sees what its extension interface hides.

Unless the backend is asked for, they do nothing to a symbol without nodes of the plugin.
"""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import mxnet as mx

from dnnl_ops import Error
from dnnl_ops.mxnet import _accumulation
from dnnl_ops.mxnet._symbols import Hazards, Shapes, complete_shapes, find_hazards

Method = Callable[..., object]

_infer_shape = mx.sym.Symbol._infer_shape_impl


def install() -> None:
    _wrap(mx.sym.Symbol, "_infer_shape_impl", _infer_shape_impl)
    _wrap(mx.sym.Symbol, "simple_bind", _take_shapes_by_keyword)
    _wrap(mx.sym.Symbol, "optimize_for", _optimize_for)
    _wrap(mx.sym.Symbol, "get_backend_symbol", _get_backend_symbol)
    _wrap(mx.executor.Executor, "reshape", _take_shapes_by_keyword)
    _wrap(mx.executor.Executor, "__init__", _bind)
    _wrap(mx.executor.Executor, "forward", _forward)
    _wrap(mx.executor.Executor, "backward", _backward)
    mx.nd.CachedOp = mx.nd.op.CachedOp = CachedOp
    # At a fork the library takes its locks, and MXNet then waits for calls that may need them.
    os.register_at_fork(before=mx.nd.waitall)


def _wrap(owner: type, name: str, wrapper: Method) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: object, **keywords: object) -> object:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, method)


def _shapes_among(pairs: Iterable[tuple[str, Any]]) -> Shapes:
    shapes = ((name, getattr(value, "shape", value)) for name, value in pairs)
    return {name: tuple(shape) for name, shape in shapes if isinstance(shape, (tuple, list))}


def _infer_shape_impl(
    original: Method, symbol: mx.sym.Symbol, partial: bool, /, *listed: object, **named: object
) -> object:
    given = _shapes_among([*zip(symbol.list_arguments(), listed, strict=False), *named.items()])
    if found := complete_shapes(symbol, given, _infer_shape):
        return original(symbol, partial, **given | found)
    return original(symbol, partial, *listed, **named)


def _take_shapes_by_keyword(
    original: Method, owner: Any, /, *arguments: object, **keywords: object
) -> object:
    symbol = getattr(owner, "_symbol", owner)
    given = _shapes_among(
        (name, keywords[name]) for name in symbol.list_inputs() if name in keywords
    )
    return original(owner, *arguments, **keywords | complete_shapes(symbol, given, _infer_shape))


def _optimize_for(
    original: Method,
    symbol: mx.sym.Symbol,
    /,
    backend: str,
    args: dict[str, object] | None = None,
    aux: dict[str, object] | None = None,
    ctx: object = None,
    shape_dict: Shapes | None = None,
    *rest: object,
    **options: object,
) -> object:
    known = [each for each in (args, aux, shape_dict) if isinstance(each, dict)]
    given = _shapes_among(pair for each in known for pair in each.items())
    infers = (args or aux) and not (options.get("skip_infer") or any(rest[2:]))
    if infers and (found := complete_shapes(symbol, given, _infer_shape)):
        shape_dict = (shape_dict or {}) | found
    return original(symbol, backend, args, aux, ctx, shape_dict, *rest, **options)


def _get_backend_symbol(original: Method, symbol: mx.sym.Symbol, /, backend: str) -> object:
    """MXNet's own does not ask an extension which nodes it takes, and so gives it none."""
    return symbol.optimize_for(backend) if backend == "dnnl_ops" else original(symbol, backend)


def _refuse_backend_variable(hazards: Hazards | None) -> None:
    if hazards is None and os.environ.get("MXNET_SUBGRAPH_BACKEND") == "dnnl_ops":
        raise Error(
            "MXNET_SUBGRAPH_BACKEND=dnnl_ops would run nothing on dnnl_ops, since MXNet does not "
            "pass it to an extension. Unset it, and call symbol.optimize_for('dnnl_ops', args, aux)"
            " or block.hybridize(backend='dnnl_ops')"
        )


def _refuse_mode(hazards: Hazards, cause: str, remedy: str) -> None:
    if hazards.mode_dependent:
        names = ",".join(hazards.mode_dependent)
        raise Error(
            f"dnnl_ops would run {names} in the wrong mode, since {cause}. Either {remedy}, "
            f"or leave that to MXNet, as optimize_for(..., exclude='{names}') does"
        )


def _refuse_sums_in_place(hazards: Hazards, plans_memory: bool) -> None:
    cause = "MXNet would add up gradients in place, which it does not tell an extension"
    if hazards.control_flow:
        raise Error(f"dnnl_ops cannot be trained inside {hazards.control_flow}: {cause}")
    if plans_memory and hazards.crowd:
        raise Error(
            f"an array has {hazards.crowd} readers, so {cause}. Set the environment variable "
            f"MXNET_EXEC_INPLACE_GRAD_SUM_CAP above {hazards.crowd} before Python starts"
        )


def _bind(original: Method, executor: mx.executor.Executor, /, *arguments: object) -> None:
    original(executor, *arguments)
    executor._dnnl_hazards = find_hazards(executor._symbol)
    _refuse_backend_variable(executor._dnnl_hazards)
    executor._dnnl_is_train = mx.autograd.is_training()


def _forward(
    original: Method, executor: mx.executor.Executor, /, is_train: bool = False, **inputs: object
) -> object:
    hazards = getattr(executor, "_dnnl_hazards", None)
    if hazards and bool(is_train) != executor._dnnl_is_train:
        scope = "train_mode" if is_train else "predict_mode"
        _refuse_mode(
            hazards,
            "an executor keeps the mode in which it was bound",
            f"bind under mx.autograd.{scope}()",
        )
    return original(executor, is_train, **inputs)


def _backward(
    original: Method, executor: mx.executor.Executor, /, *arguments: object, **keywords: object
) -> object:
    if hazards := getattr(executor, "_dnnl_hazards", None):
        _refuse_sums_in_place(hazards, plans_memory=True)
        reqs = executor._grad_req
        if "add" in (reqs.values() if isinstance(reqs, dict) else reqs):
            raise Error(
                "dnnl_ops cannot serve grad_req='add' in an executor, since MXNet does not pass "
                "it to an extension; it works under autograd"
            )
    return original(executor, *arguments, **keywords)


def _between_copies(symbol: mx.sym.Symbol, data_indices: object) -> mx.sym.Symbol:
    """Under static_shape MXNet keeps a node's state, unless it touches the data or an output.

    Making a subgraph's state takes a millisecond for ResNet-50, far more than these copies.
    """
    if not isinstance(data_indices, list):
        return symbol
    names, states = symbol.list_inputs(), symbol.list_auxiliary_states()
    data = [names[index] for index in data_indices if names[index] not in states]
    inner = symbol.as_nd_ndarray() if isinstance(symbol, mx.sym.numpy._Symbol) else symbol
    inner = inner(**{name: mx.sym.identity(mx.sym.Variable(name)) for name in data})
    outer = mx.sym.Group([mx.sym.identity(output) for output in inner])
    return outer.as_np_ndarray() if isinstance(symbol, mx.sym.numpy._Symbol) else outer


class CachedOp(mx.nd.CachedOp):  # type: ignore[misc]
    """What a hybridized block runs."""

    def __init__(self, sym: mx.sym.Symbol, flags: Iterable[tuple[str, object]] = ()) -> None:
        options = dict(flags)
        self._hazards = find_hazards(sym)
        self._flags = {key for key, value in options.items() if str(value).lower() in ("true", "1")}
        if self._hazards and "static_shape" in self._flags:
            sym = _between_copies(sym, options.get("data_indices"))
        super().__init__(sym, list(options.items()))
        _refuse_backend_variable(self._hazards)
        states = set(sym.list_auxiliary_states())
        self._modified = {index for index, name in enumerate(sym.list_inputs()) if name in states}

    def __call__(self, *inputs: object, **keywords: object) -> object:
        if self._hazards is None:
            return super().__call__(*inputs, **keywords)
        recording = mx.autograd.is_recording()
        if recording:
            _refuse_sums_in_place(self._hazards, plans_memory="static_alloc" in self._flags)
        if "static_shape" in self._flags and recording != mx.autograd.is_training():
            _refuse_mode(
                self._hazards,
                "under static_shape the mode changes only together with recording",
                "hybridize without static_shape",
            )
        return super().__call__(*_accumulation.shield(inputs, self._modified), **keywords)
