"""Questions about a tensor's memory."""

import torch


def is_aligned(tensor: torch.Tensor) -> bool:
    """Our kernels need this, and weights that are mapped from a file may lack it.

    `data_ptr` is avoided because it would count as a write to a frozen weight.
    """
    return bool(torch._C._data_address(tensor) % tensor.element_size() == 0)
