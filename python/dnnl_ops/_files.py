"""Model and parameter files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from dnnl_ops import _core
from dnnl_ops._graph import CompiledGraph

FileName = str | os.PathLike[str]


def _existing(path: FileName) -> bytes:
    """Raise Python's own OSError for a file that is missing or closed to us."""
    # Opening a pipe would wait for a writer. The library refuses one.
    if not Path(path).is_fifo():
        Path(path).open("rb").close()
    return os.fsencode(path)


def load(
    path: FileName | bytes | bytearray | memoryview,
    params: FileName | None = None,
    *,
    math_mode: str | None = None,
    optimize: bool = True,
    num_threads: int | None = None,
) -> CompiledGraph:
    """Read an MXNet symbol if the name ends in ".json", and otherwise an ONNX model.

    Bytes are the contents of an ONNX file, whose weights must be within it.
    The parameters of "m-symbol.json" are in "m-0000.params", unless `params` names another file.
    `math_mode` and `num_threads` replace the process's settings for this model.
    """
    if not isinstance(path, (bytes, bytearray, memoryview)):
        graph = _core.load_model(_existing(path), b"" if params is None else _existing(params))
    elif params is None:
        graph = _core.parse_onnx(bytes(path))
    else:
        raise TypeError("a model in bytes is an ONNX model, which takes no params")
    return CompiledGraph(graph, False, math_mode, optimize, num_threads)


def load_params(path: FileName) -> dict[str, _core.NDArray] | list[_core.NDArray]:
    """Read MXNet's .params format: a dict, or a list if the arrays have no names."""
    items = _core.load_params(_existing(path))
    if items and not any(name for name, _ in items):
        return [array for _, array in items]
    return dict(items)


def save_params(path: FileName, arrays: Mapping[str, object] | Sequence[object]) -> None:
    """Write a dict or a list of arrays in MXNet's .params format, all or nothing."""
    if not isinstance(arrays, (Mapping, list, tuple)):
        raise TypeError(f"the arrays must be in a dict or a list, not {type(arrays).__name__}")
    Path(path).parent.stat()  # For FileNotFoundError.
    items = list(arrays.items()) if isinstance(arrays, Mapping) else [("", x) for x in arrays]
    _core.save_params(os.fsencode(path), items)
