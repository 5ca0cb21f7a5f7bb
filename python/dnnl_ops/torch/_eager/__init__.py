"""Tensors that run aten operators on our kernels one call at a time."""

from . import recurrent, routing  # noqa: F401 (they attach themselves to Tensor)
from .fallbacks import count_fallbacks
from .modules import to_dense, to_dnnl
from .tensor import Tensor

__all__ = ["Tensor", "count_fallbacks", "to_dense", "to_dnnl"]
