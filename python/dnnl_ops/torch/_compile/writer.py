"""Writes the steps of translated nodes into a Graph, which then serves all their sizes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from dnnl_ops import Graph

from .._builder import TYPE_NAMES, Step, Value
from .._sizes import Size, example_of, find_size
from .frozen import Weight
from .translation import Translation, Translations

_ARITHMETIC: dict[object, str] = {
    operator.add: "broadcast_add",
    operator.sub: "broadcast_sub",
    operator.mul: "broadcast_mul",
    operator.mod: "broadcast_mod",
    min: "broadcast_minimum",
    max: "broadcast_maximum",
}
# The number of features that share a scale, as in most published models of a few bits.
_BLOCK_SIZE = 32
# A layer with so many outputs scores a vocabulary, and keeps 8 bits. In 4, that one layer doubles
# distilgpt2's perplexity.
_LEAST_VOCABULARY = 30_000


class _Matrix(NamedTuple):
    array: Any
    value: Value
    bits: int


class _SizeArrays:
    """Makes the small arrays from which the graph computes attributes while it is sized."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # By a size's slot: an array of the graph, and its axis that has this size.
        self._axes: dict[int, tuple[Any, int]] = {}
        self._arrays: dict[str, Any] = {}
        # The attributes that no shape in the graph tells. Each is an input, after all tensors.
        self.given: list[tuple[Sequence[Any], str]] = []

    def note_shape(self, array: Any, shape: Sequence[object]) -> None:
        for axis, size in enumerate(shape):
            if isinstance(size, Size):
                self._axes.setdefault(size.slot, (array, axis))

    def attribute(self, numbers: Any) -> Any:
        numbers = numbers if isinstance(numbers, tuple) else (numbers,)
        key = repr(numbers)
        if key in self._arrays:
            return self._arrays[key]
        if all(map(self._follows_from_shapes, numbers)):
            parts = [self._vector(number) for number in numbers]
            array = self._add("Concat", *parts, num_args=len(parts), dim=0)
        else:
            is_real = any(isinstance(number, float) for number in example_of(numbers))
            dtype = "float64" if is_real else "int64"
            array = self._graph.add_input(f"attribute {len(self.given)}", [len(numbers)], dtype)
            self.given.append((numbers, dtype))
        self._arrays[key] = array
        return array

    def _follows_from_shapes(self, number: object) -> bool:
        if not isinstance(number, Size):
            return type(number) is int
        is_known = number.function in _ARITHMETIC or number.function is operator.floordiv
        return number.slot in self._axes or (
            is_known and all(map(self._follows_from_shapes, number.operands))
        )

    def _vector(self, number: Size | int) -> Any:
        key = repr(number)
        if key not in self._arrays:
            self._arrays[key] = self._new_vector(number)
        return self._arrays[key]

    def _new_vector(self, number: Size | int) -> Any:
        if not isinstance(number, Size):
            return self._graph.add_constant(np.array([number], np.int64))
        if number.slot in self._axes:
            array, axis = self._axes[number.slot]
            shape = self._add("shape_array", array)
            return self._add("slice_axis", shape, axis=0, begin=axis, end=axis + 1)
        first, *others = map(self._vector, number.operands)
        if number.function is operator.floordiv:  # Our division rounds towards 0.
            multiple = self._add("broadcast_sub", first, self._add("broadcast_mod", first, *others))
            return self._add("broadcast_div", multiple, *others)
        for other in others:
            first = self._add(_ARITHMETIC[number.function], first, other)
        return first

    def _add(self, name: str, *inputs: Any, **attrs: object) -> Any:
        return self._graph.add_node(name, inputs, **attrs)[0]


class GraphWriter:
    def __init__(
        self,
        translations: Translations,
        members: Sequence[fx.Node],
        weights: Mapping[fx.Node, Weight],
    ) -> None:
        self.graph = Graph()
        self.inputs: list[fx.Node] = []
        self._translations = translations
        self._sizes = _SizeArrays(self.graph)
        self._values: dict[fx.Node, Any] = {}
        # For the arrays that follow from frozen weights alone: the bits that were asked for.
        self._frozen: dict[Any, int | None] = {}
        # For data that is not contiguous, PyTorch repeats a layer's matrix in a batch of products.
        self._repeats: dict[Any, _Matrix] = {}
        # All inputs come first, since any of them may tell a size.
        inside = set(members)
        for node in members:
            for base in translations.sources(node):
                if base not in self._values and translations.producer(base) not in inside:
                    self._add_source(base, weights.get(base))
        for node in members:
            self._add(translations.ours[node])

    @property
    def given_attributes(self) -> list[tuple[Sequence[Any], str]]:
        """The elements and the type of each input that follows the tensors."""
        return self._sizes.given

    def add_output(self, node: fx.Node, flat: bool) -> None:
        """With `flat`, the result leaves as a vector in the order of eager code's memory."""
        value, spec = self._values[node], node.meta["spec"]
        if flat and len(spec.shape) > 1:
            (value,) = self.graph.add_node("transpose", [value], axes=spec.order())
        if flat and len(spec.shape) != 1:
            (value,) = self.graph.add_node("Reshape", [value], shape=(-1,))
        self.graph.add_output(node.name, value)

    def _add_source(self, node: fx.Node, weight: Weight | None) -> None:
        if weight is not None:
            self._values[node] = self.graph.add_constant(weight.array, node.name, copy=False)
            self._frozen[self._values[node]] = weight.bits
            return
        spec = node.meta["spec"]
        shape = [-1 if isinstance(size, Size) else size for size in spec.shape]
        self._values[node] = self.graph.add_input(node.name, shape, TYPE_NAMES[spec.dtype])
        self._sizes.note_shape(self._values[node], spec.shape)
        self.inputs.append(node)

    def _add(self, translation: Translation) -> None:
        made = {value: self._value(node) for value, node in translation.reads.items()}
        for step in translation.steps:
            outputs = self._add_step(step, [made[value] for value in step.inputs])
            for value, output in zip(step.outputs, outputs, strict=True):
                made[value] = output
                self._sizes.note_shape(output, value.shape)
        for node, value in translation.results.items():
            self._values[node] = made[value]
            self._sizes.note_shape(made[value], node.meta["spec"].shape)

    def _add_step(self, step: Step, inputs: list[Any]) -> Iterable[Any]:
        computed = {
            key: self._sizes.attribute(numbers)
            for key, numbers in step.attrs.items()
            if find_size(numbers) is not None
        }
        if inputs and not computed and all(array in self._frozen for array in inputs):
            outputs = self.graph.add_node(step.operator, inputs)
            asked = next(filter(None, map(self._frozen.get, inputs)), None)
            self._frozen.update(dict.fromkeys(outputs, asked))
        else:
            is_product = step.name in ("FullyConnected", "matmul")
            if is_product and (matrix := self._matrix(inputs[1], step.inputs[1])):
                inputs[1] = self._quantized(*matrix, is_transposed=step.name == "matmul")
            outputs = self.graph.add_node(step.operator, inputs, **computed)
        if step.name in ("broadcast_to", "Reshape"):
            matrix = self._matrix(inputs[0], step.inputs[0])
            if matrix and step.outputs[0].shape[-2:] == matrix.value.shape:
                self._repeats[outputs[0]] = matrix
        return outputs

    def _matrix(self, array: Any, value: Value) -> _Matrix | None:
        """The matrix that is to be rounded, if the array is one or repeats one."""
        bits = self._frozen.get(array)
        if bits and value.ndim == 2 and value.dtype != torch.float64 and value.numel:
            return _Matrix(array, value, bits)
        return self._repeats.get(array)

    def _quantized(self, array: Any, weight: Value, bits: int, is_transposed: bool) -> Any:
        """Spells out the rounded matrix. The graph's passes then multiply by its codes."""
        add = self.graph.add_node
        rows, features = map(int, weight.shape[::-1] if is_transposed else weight.shape)
        if is_transposed:
            (array,) = add("transpose", [array], axes=(1, 0))
        bits = 8 if rows >= _LEAST_VOCABULARY else bits
        form = {"bits": bits, "block_size": _BLOCK_SIZE, "with_zero_point": bits < 8}
        blocks = add("BlockQuantize", [array], **form)
        all_rows = self.graph.add_constant(np.arange(rows, dtype=np.int64))
        sizes = {"input_dim": rows, "output_dim": features}
        (array,) = add("BlockQuantizedEmbedding", [all_rows, *blocks], **sizes, **form)
        return add("transpose", [array], axes=(1, 0))[0] if is_transposed else array

    def _value(self, node: fx.Node) -> Any:
        if node not in self._values:
            self._add(self._translations.views[self._translations.producer(node)])
        return self._values[node]
