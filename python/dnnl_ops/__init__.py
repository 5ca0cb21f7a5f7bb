"""CPU operators for deep learning: arrays, operators by name, graphs and model files.

The submodules `torch`, `mxnet` and `onnx_backend` import their frameworks when they are first used.
"""

import importlib
from types import ModuleType

from dnnl_ops import _openmp  # noqa: F401 (it must come before the extension module)
from dnnl_ops._core import (
    Error,
    NDArray,
    Value,
    __version__,
    array,
    clear_cache,
    disable_features,
    free_idle_memory,
    from_dlpack,
    gemm,
    get_features,
    get_isa,
    get_math_mode,
    get_num_threads,
    get_tuning,
    get_verbose,
    is_jit_enabled,
    last_kernels,
    list_operators,
    list_tunings,
    set_cache_capacity,
    set_jit_enabled,
    set_math_mode,
    set_max_isa,
    set_num_threads,
    set_random_seed,
    set_tuning,
    set_verbose,
)
from dnnl_ops._files import load, load_params, save_params
from dnnl_ops._graph import CompiledGraph, Graph, Stream
from dnnl_ops._host_operator import register_operator
from dnnl_ops._operator import Operator, invoke
from dnnl_ops._session import InferenceSession
from dnnl_ops._settings import cache_stats, set_log_sink

__all__ = [
    "CompiledGraph",
    "Error",
    "Graph",
    "InferenceSession",
    "NDArray",
    "Operator",
    "Stream",
    "Value",
    "__version__",
    "array",
    "cache_stats",
    "clear_cache",
    "disable_features",
    "free_idle_memory",
    "from_dlpack",
    "gemm",
    "get_features",
    "get_isa",
    "get_math_mode",
    "get_num_threads",
    "get_tuning",
    "get_verbose",
    "invoke",
    "is_jit_enabled",
    "last_kernels",
    "list_operators",
    "list_tunings",
    "load",
    "load_params",
    "register_operator",
    "save_params",
    "set_cache_capacity",
    "set_jit_enabled",
    "set_log_sink",
    "set_math_mode",
    "set_max_isa",
    "set_num_threads",
    "set_random_seed",
    "set_tuning",
    "set_verbose",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("mxnet", "onnx_backend", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
