"""Translations of aten operators into ours. Importing a family's module fills the table."""

from . import (  # noqa: F401
    activation,
    arithmetic,
    convolution,
    creation,
    indexing,
    matmul,
    movement,
    normalization,
    pooling,
    recurrent,
    reduction,
)
from .table import RULES, rule, translate

__all__ = ["RULES", "rule", "translate"]
