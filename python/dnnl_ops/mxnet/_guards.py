"""Wraps the places where MXNet would misuse an extension, or pass it by.

Unless the backend is asked for, they do nothing to a symbol without nodes of the plugin.
"""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import mxnet as mx

from dnnl_ops import Error
from dnnl_ops.mxnet._symbols import Shapes, complete_shapes

Method = Callable[..., object]

_infer_shape = mx.sym.Symbol._infer_shape_impl


def install() -> None:
    wrap(mx.sym.Symbol, "_infer_shape_impl", _infer_shape_impl)
    wrap(mx.sym.Symbol, "simple_bind", _take_shapes_by_keyword)
    wrap(mx.sym.Symbol, "optimize_for", _optimize_for)
    wrap(mx.sym.Symbol, "get_backend_symbol", _get_backend_symbol)
    wrap(mx.executor.Executor, "reshape", _take_shapes_by_keyword)
    # At a fork the library takes its locks, and MXNet then waits for calls that may need them.
    os.register_at_fork(before=mx.nd.waitall)


def wrap(owner: type, name: str, wrapper: Method) -> None:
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
    if backend == "dnnl_ops":
        _wait_for(value for each in known for value in each.values())
    return original(symbol, backend, args, aux, ctx, shape_dict, *rest, **options)


def _wait_for(values: Iterable[object]) -> None:
    """MXNet allocates each array that it shows to an extension's backend, and does not wait.

    If its engine is filling a new array just then, each allocates it, and the values are lost.
    """
    for value in values:
        if isinstance(value, mx.nd.NDArray):
            value.wait_to_read()


def _get_backend_symbol(original: Method, symbol: mx.sym.Symbol, /, backend: str) -> object:
    """MXNet's own does not ask an extension which nodes it takes, and so gives it none."""
    return symbol.optimize_for(backend) if backend == "dnnl_ops" else original(symbol, backend)


def refuse_backend_variable() -> None:
    """For a symbol that is about to run with no node of the plugin."""
    if os.environ.get("MXNET_SUBGRAPH_BACKEND") == "dnnl_ops":
        raise Error(
            "MXNET_SUBGRAPH_BACKEND=dnnl_ops would run nothing on dnnl_ops, since MXNet does not "
            "pass it to an extension. Unset it, and call symbol.optimize_for('dnnl_ops', args, aux)"
            " or block.hybridize(backend='dnnl_ops')"
        )
