"""Counts the calls on our tensors that PyTorch's own kernels served."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

_counters: dict[int, Counter[tuple[str, str]]] = {}


@contextlib.contextmanager
def count_fallbacks() -> Iterator[Counter[tuple[str, str]]]:
    """Count the operators on `to_dnnl` tensors that PyTorch runs meanwhile, on any thread.

    The counter's keys are pairs of an operator and a reason, as ("aten.sort.default", "no rule").
    """
    counter: Counter[tuple[str, str]] = Counter()
    _counters[id(counter)] = counter
    try:
        yield counter
    finally:
        del _counters[id(counter)]


def note_fallback(target: object, reason: str) -> None:
    for counter in list(_counters.values()):
        counter[str(target), reason] += 1
