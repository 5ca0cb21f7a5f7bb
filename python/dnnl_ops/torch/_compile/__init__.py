"""The torch.compile backend.

AOTAutograd hands over functional graphs of aten operators (`backend`). Once for all its sizes, a
graph takes sizes of our own (`traced`), and is translated node by node (`translation`) and cut into
stages (`stages`). Our stages become compiled graphs (`writer`, `piece`), which run in turn with the
nodes that are left to PyTorch (`schedule`). `freezing` makes copies of models, whose weights are
constants of those graphs (`frozen`).
"""

from .backend import compile_backend
from .freezing import freeze
from .report import Report, profile

__all__ = ["Report", "compile_backend", "freeze", "profile"]
