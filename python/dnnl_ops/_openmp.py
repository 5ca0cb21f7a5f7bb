"""What must happen before the extension module loads an OpenMP runtime."""

import ctypes
import os
from pathlib import Path

# Under OMP_PROC_BIND or OMP_PLACES, OpenMP binds the thread that loads it to a single place.
CPUS_BEFORE_OPENMP: set[int] = os.sched_getaffinity(0)


def _prefer_the_hosts(name: str) -> None:
    """Load the environment's or the system's runtime, if it has one that is new enough.

    The loader then leaves the wheel's copy alone, since that has the same name.
    """
    try:
        runtime = ctypes.CDLL(name)
    except OSError:
        return
    if not hasattr(runtime, "omp_pause_resource_all"):
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(runtime._handle))


for _spare in Path(__file__).with_name("lib").glob("lib*omp*.so*"):
    _prefer_the_hosts(_spare.name)
