"""Refuses a PyTorch that the tests have not run on, since we lean on its private names."""

import torch

# The `torch` extra in pyproject.toml has the same range.
OLDEST = (2, 8)
NEWEST = (2, 14)

if not OLDEST <= tuple(map(int, torch.__version__.split(".")[:2])) <= NEWEST:
    raise ImportError(
        f"dnnl_ops.torch is tested with PyTorch {OLDEST[0]}.{OLDEST[1]} to "
        f"{NEWEST[0]}.{NEWEST[1]}, but this is {torch.__version__}. "
        "`pip install 'dnnl_ops[torch]'` installs one that fits."
    )
