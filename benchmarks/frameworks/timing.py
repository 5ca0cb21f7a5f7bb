"""What the benchmarks under PyTorch share."""

import ctypes
import time
from collections.abc import Callable


def seconds_of(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def keep_freed_memory() -> None:
    """Stands in for tcmalloc: glibc would map and clear each large tensor afresh."""
    trim_threshold, most_mappings = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(most_mappings, 0)
