"""Makes our number of threads follow PyTorch's."""

import torch

import dnnl_ops

_followed = 0


def follow_torch_threads() -> None:
    """Acts only when PyTorch's number has changed, so a later dnnl_ops.set_num_threads holds."""
    global _followed
    count = torch.get_num_threads()
    if count != _followed:
        dnnl_ops.set_num_threads(min(count, 1024))
        _followed = count
