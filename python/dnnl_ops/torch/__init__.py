"""dnnl_ops under PyTorch: a torch.compile backend, and tensors for eager code."""

from ._compile import Report, compile_backend, freeze, profile

__all__ = ["Report", "compile_backend", "freeze", "profile"]
