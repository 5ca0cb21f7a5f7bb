"""The settings and diagnostics that need Python objects."""

from collections.abc import Callable
from typing import NamedTuple

from dnnl_ops import _core

# The extension module calls this.
log: Callable[[str], object] = print


class CacheStats(NamedTuple):
    """The primitive cache's counters and size, and the size of all generated code."""

    hits: int
    misses: int
    evictions: int
    entries: int
    bytes: int
    capacity_bytes: int
    code_bytes: int


def cache_stats() -> CacheStats:
    """Return the state of the primitive cache."""
    return CacheStats(*_core.cache_stats())


def set_log_sink(sink: Callable[[str], object] | None) -> None:
    """Pass each line of the log to `sink`, on the thread that made the call. None means stderr."""
    global log
    if sink is not None:
        if not callable(sink):
            raise TypeError(f"the sink must be callable or None, not {type(sink).__name__}")
        log = sink
    _core.send_log_to_python(sink is not None)
