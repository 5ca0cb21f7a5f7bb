"""dnnl_ops under PyTorch: a torch.compile backend, and tensors for eager code."""

from . import _version  # noqa: F401 (first, since the others may not import on another PyTorch)
from ._compile import Report, compile_backend, freeze, profile
from ._eager import Tensor, count_fallbacks, to_dense, to_dnnl

__all__ = [
    "Report",
    "Tensor",
    "compile_backend",
    "count_fallbacks",
    "freeze",
    "profile",
    "to_dense",
    "to_dnnl",
]
