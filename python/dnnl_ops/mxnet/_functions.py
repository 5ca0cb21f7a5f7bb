"""The functions `mx.nd.dnnl_*` and `mx.sym.dnnl_*`, made from the registry."""

from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx

import dnnl_ops
from dnnl_ops import _core
from dnnl_ops._operator import _attribute_text
from dnnl_ops.mxnet import _autograd
from dnnl_ops.mxnet._rewrite import WANTED, spell

# Arrays or symbols, by the names of the operator's inputs. Those that are not given are None.
Inputs = dict[str, Any]
Call = Callable[[dnnl_ops.Operator, Inputs, dict[str, str], dict[str, Any]], object]

_HOST_OPTIONS = ("name", "out", "attr")
_OPTIONAL_INPUT = "zero_point"


def install() -> None:
    for main_name in dnnl_ops.list_operators():
        _, aliases, description, attributes, is_backward = _core.describe_operator(main_name)
        if is_backward:
            continue
        lines = [f"{key}: {kind}\n    {meaning}" for key, kind, meaning in attributes]
        counts_inputs = any(key == "num_args" for key, _, _ in attributes)
        for name in (main_name, *aliases):
            for module, kind, call in (
                (mx.nd, mx.nd.NDArray, _call_on_arrays),
                (mx.sym, mx.sym.Symbol, _call_on_symbols),
            ):
                function = _make_function(main_name, counts_inputs, kind, call)
                function.__name__ = function.__qualname__ = f"dnnl_{name}"
                function.__module__ = module.__name__
                function.__doc__ = "\n\n".join([description, *lines])
                setattr(module, function.__name__, function)


def _make_function(name: str, counts_inputs: bool, kind: type, call: Call) -> Callable[..., object]:
    def function(*positional: object, **keywords: object) -> object:
        options = {key: keywords.pop(key) for key in _HOST_OPTIONS if key in keywords}
        named = {key: value for key, value in keywords.items() if isinstance(value, kind)}
        attributes = {
            key: _attribute_text(value)
            for key, value in keywords.items()
            if key not in named and value is not None
        }
        if counts_inputs:
            attributes.setdefault("num_args", str(len(positional) + len(named)))
        operator = dnnl_ops.Operator(name, **attributes)
        inputs = _match_inputs(name, operator.inputs, positional, named)
        return call(
            operator,
            inputs,
            {**attributes, "operator": name, "num_inputs": str(len(inputs))},
            options,
        )

    return function


def _match_inputs(
    name: str, ports: Sequence[str], positional: Sequence[object], named: Inputs
) -> Inputs:
    inputs = dict.fromkeys(ports) | dict(zip(ports, positional, strict=False))
    if any(each is not None for each in positional[len(ports) :]) or any(
        port not in inputs or inputs[port] is not None for port in named
    ):
        raise TypeError(
            f"dnnl_{name} takes the inputs ({', '.join(ports)}) with these attributes, "
            f"but got {len(positional)} by position and ({', '.join(named)}) by name"
        )
    inputs |= named
    if inputs.get(_OPTIONAL_INPUT, True) is None and ports[-1] == _OPTIONAL_INPUT:
        del inputs[_OPTIONAL_INPUT]
    return inputs


def _call_on_arrays(
    operator: dnnl_ops.Operator, inputs: Inputs, attributes: dict[str, str], options: dict[str, Any]
) -> object:
    for port, array in inputs.items():
        if not isinstance(array, mx.nd.NDArray):
            raise TypeError(
                f"dnnl_{operator.name} needs an NDArray as {port}, not {type(array).__name__}"
            )
    arrays = list(inputs.values())
    wanted = [False] * len(arrays)
    if mx.autograd.is_recording():
        wanted = [
            each.grad is not None or _autograd.history_of(each) is not None for each in arrays
        ]
    if any(wanted) and _autograd.some_array_adds():
        # The plugin can only overwrite a gradient, so MXNet's own operator must do the adding.
        roles = operator.traits.input_roles
        arrays = [
            mx.nd.identity(array.as_nd_ndarray()) if flag and role != "running_statistic" else array
            for array, flag, role in zip(arrays, wanted, roles, strict=False)
        ]
    return mx.nd._internal._dnnl_operator(
        *arrays, **attributes, **options, **{WANTED: spell(wanted)}
    )


def _call_on_symbols(
    operator: dnnl_ops.Operator, inputs: Inputs, attributes: dict[str, str], options: dict[str, Any]
) -> object:
    """Like MXNet's functions, make a variable for each missing input."""
    namer = vars(mx.name.NameManager._current).setdefault("value", mx.name.NameManager())
    name = namer.get(options.get("name"), f"dnnl_{operator.name.lower()}")
    symbols = [
        mx.sym.Variable(f"{name}_{port}") if symbol is None else symbol
        for port, symbol in inputs.items()
    ]
    # The name has its prefix already.
    with mx.name.NameManager():
        return mx.sym._internal._dnnl_operator(*symbols, **attributes, **options | {"name": name})
