"""The dnnl-ops command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path

from dnnl_ops import _core


def main() -> None:
    """Become that program."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_core.__file__).parent / "bin" / "dnnl-ops", ["dnnl-ops", *sys.argv[1:]])


if __name__ == "__main__":
    main()
