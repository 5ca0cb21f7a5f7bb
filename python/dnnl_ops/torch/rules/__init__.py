"""Translations of aten operators into ours. Importing a family's module fills the table."""

from .table import RULES, rule, translate

__all__ = ["RULES", "rule", "translate"]
