"""One of our stages, as a compiled graph that takes and gives tensors."""

from __future__ import annotations

import enum
import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from dnnl_ops import CompiledGraph, Graph

from .._builder import TYPE_NAMES
from .._memory import is_aligned
from . import report
from .frozen import Weight
from .tensors import Spec, as_tensor, capsule_of
from .translation import Translation, Translations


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
        math_mode: str | None,
    ) -> None:
        writer = _GraphWriter(translations, weights)
        for node in members:
            writer.add(translations.ours[node])
        for node, export in outputs.items():
            writer.add_output(node, flat=export >= Export.EAGER_STRIDES)
        self._outputs = [(node.meta["spec"], export) for node, export in outputs.items()]
        self._compiled = writer.graph.compile(math_mode=math_mode)
        self.inputs = writer.inputs

    def run(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs = [capsule_of(x if is_aligned(x) else self._align(x)) for x in tensors]
        given = [
            _empty_vector(spec) if export is Export.PYTORCH_MEMORY else None
            for spec, export in self._outputs
        ]
        targets = [None if y is None else capsule_of(y) for y in given]
        start = time.perf_counter()
        arrays = self._compiled._run_into(inputs, targets)
        report.note_kernels(time.perf_counter() - start)
        results = [as_tensor(a) if y is None else y for y, a in zip(given, arrays, strict=True)]
        for result, (spec, export) in zip(results, self._outputs, strict=True):
            if export >= Export.EAGER_STRIDES:
                # In place, since autograd forbids changes to an output that is a view.
                result.as_strided_(spec.shape, spec.strides)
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


def _empty_vector(spec: Spec) -> torch.Tensor:
    return torch.empty(math.prod(spec.shape), dtype=spec.dtype, device="cpu")


class _GraphWriter:
    def __init__(self, translations: Translations, weights: Mapping[fx.Node, Weight]) -> None:
        self.graph = Graph()
        self.inputs: list[fx.Node] = []
        self._translations = translations
        self._weights = weights
        self._values: dict[fx.Node, Any] = {}

    def add(self, translation: Translation) -> None:
        made = {value: self._value(node) for value, node in translation.reads.items()}
        for step in translation.steps:
            outputs = self.graph.add_node(step.operator, [made[value] for value in step.inputs])
            made.update(zip(step.outputs, outputs, strict=True))
        self._values.update((node, made[value]) for node, value in translation.results.items())

    def add_output(self, node: fx.Node, flat: bool) -> None:
        """With `flat`, the result leaves as a vector in the order of eager code's memory."""
        value, spec = self._values[node], node.meta["spec"]
        if flat and len(spec.shape) > 1:
            (value,) = self.graph.add_node("transpose", [value], axes=spec.order())
        if flat and len(spec.shape) != 1:
            (value,) = self.graph.add_node("Reshape", [value], shape=(-1,))
        self.graph.add_output(node.name, value)

    def _value(self, node: fx.Node) -> Any:
        if node not in self._values:
            base, views = self._translations.chain(node)
            if views:
                self.add(self._translations.views[views[-1]])
            elif base in self._weights:
                array = self._weights[base].array
                self._values[base] = self.graph.add_constant(array, base.name, copy=False)
            else:
                spec = base.meta["spec"]
                dtype = TYPE_NAMES[spec.dtype]
                self._values[base] = self.graph.add_input(base.name, spec.shape, dtype)
                self.inputs.append(base)
        return self._values[node]
