"""Makes grad_req='add' right, though MXNet tells an extension only to overwrite.

Once any array may be adding up gradients, the plugin's recorded calls read their inputs through
MXNet's own `identity`. Its backward pass then does the adding.
"""

import gc
from collections.abc import Container, Sequence
from typing import Any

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


def shield(inputs: Sequence[Any], modified: Container[int]) -> Sequence[Any]:
    """Return the inputs for a call of the plugin, which changes those at the given positions."""
    if not (_some_array_adds and mx.autograd.is_recording()):
        return inputs
    return [
        array if index in modified else mx.nd.identity(array.as_nd_ndarray())
        for index, array in enumerate(inputs)
    ]
