"""The plugin for MXNet 1.9: our operators as `mx.nd.dnnl_*`, and the backend "dnnl_ops"."""

import threading
from pathlib import Path

from dnnl_ops import Error
from dnnl_ops.mxnet import _build

__all__ = ["load"]

_lock = threading.Lock()
_loaded = False


def load() -> None:
    """Add our operators and our backend to MXNet. Further calls do nothing.

    The first call with an installation of MXNet compiles the plugin for it, which takes a C++17
    compiler and some seconds. Raises ImportError without MXNet, and Error for other failures.
    """
    global _loaded
    with _lock:
        if not _loaded:
            _load()
            _loaded = True


def _load() -> None:
    try:
        import mxnet as mx
    except (ImportError, AttributeError, OSError) as error:
        raise ImportError(
            f"MXNet cannot be imported ({error}). "
            "The plugin needs: pip install mxnet==1.9.1 'numpy<1.24'"
        ) from error
    if not mx.__version__.startswith("1.9."):
        raise Error(f"the plugin is for MXNet 1.9, but this is MXNet {mx.__version__}")

    from dnnl_ops.mxnet import _autograd, _cached_op, _executors, _functions, _guards

    library = _build.find_or_compile(Path(mx.__file__).parent)
    try:
        mx.library.load(str(library), verbose=False)
    except mx.MXNetError as error:
        raise Error(f"MXNet cannot load {library}; delete it to compile it anew: {error}") from None
    _autograd.watch()
    # The guards come round these, so that they see each symbol before it is rewritten.
    _executors.install(library)
    _cached_op.install()
    _guards.install()
    _functions.install()
