"""One of our stages, as a compiled graph that takes and gives tensors."""

from __future__ import annotations

import enum
import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from dnnl_ops import CompiledGraph, Graph

from .._memory import is_aligned
from .._sizes import SizeTable
from . import report
from .frozen import Weight
from .tensors import as_tensor, capsule_of
from .translation import Translations
from .writer import GraphWriter

_CPU = torch.device("cpu")


class Export(enum.IntEnum):
    """What the readers of a piece's result need. Each includes those before it."""

    ANY_LAYOUT = 0
    EAGER_STRIDES = 1
    # Only memory that PyTorch has allocated can grow by `resize_`.
    PYTORCH_MEMORY = 2


class Piece:
    def __init__(
        self,
        translations: Translations,
        members: Sequence[fx.Node],
        outputs: Mapping[fx.Node, Export],
        weights: Mapping[fx.Node, Weight],
        table: SizeTable,
        math_mode: str | None,
    ) -> None:
        writer = GraphWriter(translations, members, weights)
        # The slots of each result's number of elements, and of its shape and strides.
        self._outputs = []
        for node, export in outputs.items():
            writer.add_output(node, flat=export >= Export.EAGER_STRIDES)
            shape, strides, dtype = node.meta["spec"]
            count = table.keep(math.prod(shape)) if export is Export.PYTORCH_MEMORY else None
            geometry = table.keep((shape, strides)) if export >= Export.EAGER_STRIDES else None
            self._outputs.append((count, geometry, dtype))
        self._attributes = [
            (table.keep(numbers), dtype) for numbers, dtype in writer.given_attributes
        ]
        self._compiled = writer.graph.compile(math_mode=math_mode)
        self.inputs = writer.inputs

    def run(self, sizes: Sequence[Any], *tensors: torch.Tensor) -> list[torch.Tensor]:
        """`sizes` is what the table has evaluated for this call."""
        inputs = [capsule_of(x if is_aligned(x) else self._align(x)) for x in tensors]
        inputs += [np.array(sizes[slot], dtype) for slot, dtype in self._attributes]
        given = [
            None if count is None else torch.empty(sizes[count], dtype=dtype, device=_CPU)
            for count, _, dtype in self._outputs
        ]
        targets = [None if y is None else capsule_of(y) for y in given]
        start = time.perf_counter()
        arrays = self._compiled._run_into(inputs, targets)
        report.note_kernels(time.perf_counter() - start)
        results = [as_tensor(a) if y is None else y for y, a in zip(given, arrays, strict=True)]
        for result, (_, geometry, _) in zip(results, self._outputs, strict=True):
            if geometry is not None:
                # In place, since autograd forbids changes to an output that is a view.
                result.as_strided_(*sizes[geometry])
        return results

    @functools.cached_property
    def _copy_bytes(self) -> CompiledGraph:
        """A graph's results reuse their memory, where `clone` would fault in each page anew."""
        graph = Graph()
        graph.add_output("copy", *graph.add_node("_copy", [graph.add_input("bytes")]))
        return graph.compile()

    def _align(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return torch.empty_like(x)
        span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
        memory = x.detach().as_strided([span], [1]).view(torch.uint8)
        (copy,) = self._copy_bytes([capsule_of(memory)])
        return as_tensor(copy).view(x.dtype).as_strided(x.shape, x.stride())
