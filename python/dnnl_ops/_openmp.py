"""Keeps a framework and this library on one team of OpenMP threads."""

import os

from dnnl_ops import _core


def share_threads_with(library: str) -> None:
    """Run our work on the OpenMP runtime of a shared library that is loaded, if it is not ours."""
    if _core.use_openmp_of(os.fsencode(library)):
        # GNU's runtime hangs in the child of a fork, and the library only prepares its own for one.
        os.register_at_fork(after_in_child=_core.use_own_openmp)
