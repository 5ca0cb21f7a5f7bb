"""What autograd will want of an array, which MXNet does not tell an extension."""

import ctypes
import gc
from collections.abc import Sequence

import mxnet as mx

_ADD = mx.ndarray.ndarray._GRAD_REQ_MAP["add"]
_some_array_adds = False


def watch() -> None:
    """Look at the arrays that have a gradient already, and at each one that gets one later."""
    global _some_array_adds
    mark_variables = mx.base._LIB.MXAutogradMarkVariables

    def watched(count: int, variables: object, reqs: Sequence[int], gradients: object) -> object:
        global _some_array_adds
        _some_array_adds |= any(reqs[index] == _ADD for index in range(count))
        return mark_variables(count, variables, reqs, gradients)

    mx.base._LIB.MXAutogradMarkVariables = watched
    _some_array_adds |= _earlier_array_may_add()


def _earlier_array_may_add() -> bool:
    """Only a Gluon parameter can be asked for its grad_req."""
    objects = gc.get_objects()
    parameters = [each for each in objects if issubclass(type(each), mx.gluon.Parameter)]
    overwritten = {
        id(array) for each in parameters if each.grad_req != "add" for array in each._data or ()
    }
    return any(
        issubclass(type(each), mx.nd.NDArray)
        and id(each) not in overwritten
        and each.handle is not None
        and each.grad is not None
        for each in objects
    )


def some_array_adds() -> bool:
    """Whether any array may have grad_req='add'."""
    return _some_array_adds


def history_of(array: mx.nd.NDArray) -> mx.sym.Symbol | None:
    """Return the recorded calls that made the array, if there are any."""
    handle = ctypes.c_void_p()
    # It fails for an array that autograd has never seen.
    if mx.base._LIB.MXAutogradGetSymbol(array.handle, ctypes.byref(handle)) != 0:
        return None
    symbol = mx.sym.Symbol(handle)
    return None if (symbol.name or "").startswith("null") else symbol


def reaches_a_gradient(history: mx.sym.Symbol) -> bool:
    """Autograd calls the arrays that have no gradient "null" and a number."""
    return not all(name.startswith("null") for name in history.list_inputs())
