"""The CPUs that the process had before the extension module was loaded.

Under OMP_PROC_BIND or OMP_PLACES, OpenMP binds the thread that loads it to a single place.
"""

import os

CPUS_BEFORE_OPENMP: set[int] = os.sched_getaffinity(0)
