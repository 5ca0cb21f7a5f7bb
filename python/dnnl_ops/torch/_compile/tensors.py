"""Tensors on their way between PyTorch and our graphs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from dnnl_ops import NDArray


class Spec(NamedTuple):
    """A tensor as eager PyTorch would have it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    def order(self) -> list[int]:
        """The axes, from the outermost in memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def dense(self) -> Spec:
        """The same order of axes, without gaps or repetition."""
        strides, step = list(self.strides), 1
        for axis in reversed(self.order()):
            strides[axis] = step
            step *= self.shape[axis]
        return self._replace(strides=tuple(strides))

    def has_strides(self, strides: Sequence[int]) -> bool:
        pairs = zip(self.shape, self.strides, strides, strict=True)
        return 0 in self.shape or all(size == 1 or own == other for size, own, other in pairs)

    def empty(self) -> torch.Tensor:
        strides = self.dense().strides
        return torch.empty_strided(self.shape, strides, dtype=self.dtype, device="cpu")


# The capsules are taken directly, since the Python around them costs more than they do.
capsule_of = torch._C._to_dlpack


def as_tensor(array: NDArray) -> torch.Tensor:
    return torch._C._from_dlpack(array.__dlpack__())


def restride(tensor: torch.Tensor, spec: Spec) -> torch.Tensor:
    return tensor if spec.has_strides(tensor.stride()) else spec.empty().copy_(tensor)
