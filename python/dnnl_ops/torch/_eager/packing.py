"""Packed sequences as a few padded blocks, which the RNN operator takes.

Packed data has the rows of step 0, then those of step 1, and so on. The sequences are sorted from
the longest, so each step has the first few of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._builder import require

# What one more block costs, as measured on Zen 5: its calls, in multiply-adds, and the packing of
# its weights, in rows.
_CALL_COST = 4_000_000
_PACKING_ROWS = 32

# From padded data, the states and the lengths to the output and the final states.
Pass = Callable[..., Sequence[torch.Tensor]]


class Block(NamedTuple):
    steps: int
    batch: int
    # The packed row at each place of the block, the places that are no padding, and the length of
    # each sequence in it.
    rows: torch.Tensor
    places: torch.Tensor
    lengths: torch.Tensor


def _cut(sizes: NDArray[np.int64], least_rows: float) -> Iterator[NDArray[np.int64]]:
    """Cuts the steps wherever that spares so many rows of padding."""
    spared = (sizes[0] - sizes) * np.arange(len(sizes), 0, -1)
    step = spared.argmax()
    if spared[step] < least_rows:
        yield sizes
    else:
        yield from _cut(sizes[:step], least_rows)
        yield from _cut(sizes[step:], least_rows)


def blocks_of(batch_sizes: torch.Tensor, rows: int, batch: int, weights: int) -> list[Block]:
    """`weights` is the number of multiply-adds that a row costs."""
    require(batch_sizes.ndim == 1 and batch_sizes.dtype == torch.int64, "wrong batch sizes")
    sizes = np.array(batch_sizes.tolist(), np.int64)
    is_sorted = len(sizes) and sizes[-1] > 0 and (sizes[1:] <= sizes[:-1]).all()
    require(is_sorted and sizes.sum() == rows and sizes[0] == batch, "wrong batch sizes")
    blocks, first = [], 0
    for part in _cut(sizes, _PACKING_ROWS + _CALL_COST / max(weights, 1)):
        is_data = np.arange(part[0]) < part[:, None]
        # Padding repeats the row before it, which the operator does not read there.
        arrays = (first - 1 + is_data.cumsum(), np.flatnonzero(is_data), is_data.sum(0))
        blocks.append(Block(len(part), int(part[0]), *map(torch.from_numpy, arrays)))
        first += part.sum()
    return blocks


def run_packed(
    blocks: Sequence[Block],
    one_pass: Pass,
    reverse: bool,
    x: torch.Tensor,
    states: Sequence[torch.Tensor],
) -> Sequence[torch.Tensor]:
    """One direction of one layer. A sequence that a block lacks keeps its states."""
    outputs = []
    for block in blocks[::-1] if reverse else blocks:
        padded = x.index_select(0, block.rows).unflatten(0, (block.steps, block.batch))
        output, *finals = one_pass(padded, [s[: block.batch] for s in states], block.lengths)
        outputs.append(output.flatten(0, 1).index_select(0, block.places))
        if block is not blocks[0]:
            pairs = zip(finals, states, strict=True)
            finals = [torch.cat([final, state[block.batch :]]) for final, state in pairs]
        states = finals
    ordered = outputs[::-1] if reverse else outputs
    return torch.cat(ordered) if len(ordered) > 1 else ordered[0], *states
