"""The dnnl-ops command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path

from dnnl_ops import _core, _openmp


def main() -> None:
    """Become that program."""
    # The program would inherit that Python ignores this signal, and that OpenMP has bound us.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.sched_setaffinity(0, _openmp.CPUS_BEFORE_OPENMP)
    os.execv(Path(_core.__file__).parent / "bin" / "dnnl-ops", ["dnnl-ops", *sys.argv[1:]])


if __name__ == "__main__":
    main()
