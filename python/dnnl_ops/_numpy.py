"""The parts of NDArray that lean on NumPy. The extension module calls them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from dnnl_ops import _core

# The types that NumPy lacks, each with one of its size. The ml_dtypes package adds them to NumPy.
_STAND_INS = {"bfloat16": "float16", "float8_e5m2": "uint8", "float8_e4m3": "uint8"}
_NUMPY_TYPES = ("float32", "float64", "float16", "int8", "uint8", "int32", "int64", "bool")


def type_name(dtype: Any) -> str:
    """Return our name for a NumPy type."""
    name: str = np.dtype(dtype).name
    if name == "float8_e4m3":
        raise TypeError("dnnl_ops has float8_e4m3fn, but not the float8_e4m3 with infinities")
    return "float8_e4m3" if name == "float8_e4m3fn" else name


def as_bits(source: object, may_copy: bool) -> tuple[NumpyArray[Any], str]:
    """Return an array that the buffer protocol can describe, and the type that its bits have."""
    if not may_copy and not isinstance(source, np.ndarray):
        raise TypeError(f"expected an array or a tensor, not {type(source).__name__}")
    # NumPy would read an MXNet array element by element.
    values = source.asnumpy() if hasattr(source, "asnumpy") else np.asarray(source)
    name = type_name(values.dtype)
    if name == "object":
        raise TypeError(f"expected an array of numbers, not this {type(source).__name__}")
    if name not in _NUMPY_TYPES and name not in _STAND_INS:
        raise TypeError(f"dnnl_ops has no element type {name}")
    if not values.dtype.isnative:
        if not may_copy:
            raise BufferError("the memory cannot be shared, because its bytes are swapped")
        values = values.astype(values.dtype.newbyteorder("="))
    bits = values.view(_STAND_INS.get(name, name))
    if values is not source:
        bits.flags.writeable = False
    return bits, name


def to_numpy(array: _core.NDArray) -> NumpyArray[Any]:
    """Return a C-contiguous copy."""
    # NumPy's allocator recycles memory. A new NDArray's pages would cost more than the copy.
    copy = np.empty(array.shape, "float32" if array.dtype in _STAND_INS else array.dtype)
    _core.copy_into(array, copy)
    return copy


def to_plain_numpy(array: _core.NDArray) -> NumpyArray[Any]:
    """Return a C-contiguous array, which shares the memory if it can."""
    can_share = array.layout == "plain" and array.dtype not in _STAND_INS
    return np.asarray(array) if can_share else to_numpy(array)


def as_numpy(array: _core.NDArray, dtype: Any, copy: bool | None) -> NumpyArray[Any]:
    """Be `__array__`, which NumPy turns to when the buffer protocol fails."""
    can_share = array.dtype not in _STAND_INS and array.strides is not None
    if copy is False and not (can_share and (dtype is None or np.dtype(dtype) == array.dtype)):
        raise ValueError(f"NumPy cannot share this {array.layout} {array.dtype} array")
    return np.asarray(array if can_share and not copy else to_numpy(array), dtype)


def represent(array: _core.NDArray) -> str:
    """Be `__repr__`."""
    values = np.array2string(to_numpy(array), separator=", ", prefix="NDArray(")
    return f"NDArray({values}, shape={array.shape}, dtype={array.dtype!r}, layout={array.layout!r})"


def reduce(array: _core.NDArray) -> tuple[object, ...]:
    """Be `__reduce__`."""
    bits = _core.reinterpret(_core.array(array), _STAND_INS.get(array.dtype, array.dtype))
    layout = None if array.layout in ("strided", "indirect") else array.layout
    return restore, (np.asarray(bits), array.dtype, layout)


def restore(bits: NumpyArray[Any], dtype: str, layout: str | None) -> _core.NDArray:
    """Undo `reduce`. Pickles name this function."""
    return _core.array(_core.reinterpret(_core.array(bits), dtype), layout)
