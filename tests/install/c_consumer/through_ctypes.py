"""Uses the library with no package. Usage: through_ctypes.py libdnnl_ops.so dense.onnx."""

import ctypes as c
import os
import sys


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.POINTER(c.c_float)),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class ManagedTensor(c.Structure):
    _fields_ = (
        ("tensor", Tensor),
        ("context", c.c_void_p),
        ("deleter", c.CFUNCTYPE(None, c.c_void_p)),
    )


library = c.CDLL(sys.argv[1])
library.dnnl_ops_last_error.restype = c.c_char_p
NONE, ONE = c.c_size_t(0), c.c_size_t(1)


def call(name, *arguments):
    if getattr(library, f"dnnl_ops_{name}")(*arguments) != 0:
        raise RuntimeError(library.dnnl_ops_last_error().decode())


def create(name, *arguments):
    handle = c.c_void_p()
    call(name, *arguments, c.byref(handle))
    return handle


def values_of(array):
    managed = c.cast(create("array_export", array), c.POINTER(ManagedTensor))
    tensor = managed.contents.tensor
    values = tensor.data[: tensor.shape[0] * tensor.shape[1]]
    managed.contents.deleter(managed)
    return values


memory, shape = (c.c_float * 2)(-1, -2), (c.c_int64 * 2)(1, 2)
x = create("array_wrap", c.byref(Tensor(memory, (1, 0), 2, 2, 32, 1, shape)))
hidden, y = c.c_void_p(), c.c_void_p()

operator = create("operator_create", b"abs", None, None, NONE)
call("operator_run", operator, None, c.byref(x), ONE, c.byref(hidden), ONE, None)
assert values_of(hidden) == [1, 2]

model = create("model_load", os.fsencode(sys.argv[2]), None, None)
call("model_run", model, None, c.byref(hidden), ONE, c.byref(y), ONE)
assert values_of(y) == [5, 11]

assert library.dnnl_ops_model_run(model, None, None, ONE, c.byref(y), ONE) == 1
assert library.dnnl_ops_last_error() == b"dnnl_ops_model_run: inputs is null"

for array in (x, hidden, y):
    library.dnnl_ops_array_free(array)
library.dnnl_ops_operator_free(operator)
library.dnnl_ops_model_free(model)
