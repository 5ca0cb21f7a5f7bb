"""Makes our number of threads follow PyTorch's."""

import torch

from dnnl_ops import _core


def follow_torch_threads() -> None:
    """PyTorch may have an OpenMP runtime of its own, whose limit the library cannot see.

    The number is only a limit. A container's CPU quota, which PyTorch ignores, still lowers it, and
    dnnl_ops.set_num_threads overrules it.
    """
    _core.set_openmp_limit(torch.get_num_threads())
