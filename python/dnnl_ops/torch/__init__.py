"""dnnl_ops under PyTorch: a torch.compile backend, and tensors for eager code."""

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
