"""One of our stages, as a compiled graph that takes and gives tensors."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from dnnl_ops import Graph

from .._builder import TYPE_NAMES
from . import report
from .frozen import Weight
from .tensors import Spec, as_tensor, share
from .translation import Translation, Translations


class Piece:
    def __init__(
        self,
        translations: Translations,
        members: Sequence[fx.Node],
        outputs: Mapping[fx.Node, bool],
        weights: Mapping[fx.Node, Weight],
        math_mode: str | None,
    ) -> None:
        """`outputs` says of each whether it needs eager's strides, or may keep ours."""
        writer = _GraphWriter(translations, weights)
        for node in members:
            writer.add(translations.ours[node])
        self._specs = [writer.add_output(node, strict) for node, strict in outputs.items()]
        self._compiled = writer.graph.compile(math_mode=math_mode)
        self.inputs = writer.inputs

    def run(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        arrays = list(map(share, tensors))
        start = time.perf_counter()
        arrays = self._compiled(arrays)
        report.note_kernels(time.perf_counter() - start)
        results = list(map(as_tensor, arrays))
        for result, spec in zip(results, self._specs, strict=True):
            if spec is not None:
                # In place, since autograd forbids changes to an output that is a view.
                result.as_strided_(spec.shape, spec.strides)
        return results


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

    def add_output(self, node: fx.Node, strict: bool) -> Spec | None:
        """Returns the result's real form, if it leaves as a vector in the order of memory."""
        value, spec = self._values[node], node.meta["spec"]
        flattens = strict and len(spec.shape) > 1
        if flattens:
            (value,) = self.graph.add_node("transpose", [value], axes=spec.order())
            (value,) = self.graph.add_node("Reshape", [value], shape=(-1,))
        self.graph.add_output(node.name, value)
        return spec if flattens else None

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
