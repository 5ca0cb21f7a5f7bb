"""Networks of operators: build, compile, run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray as NumpyArray

from dnnl_ops import _core
from dnnl_ops._numpy import to_plain_numpy
from dnnl_ops._operator import Operator


class Input(NamedTuple):
    """What an input must be like. None, and a size of -1, allow any."""

    name: str
    shape: tuple[int, ...] | None
    dtype: str | None


class Operand(NamedTuple):
    """An array that a step reads or writes."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    layout: str
    is_constant: bool


class Step(NamedTuple):
    """One call of a run, after all passes. The names in it are for people, and may change."""

    name: str
    op: str
    attributes: dict[str, str]
    is_reorder: bool
    kernels: list[str]
    seconds: float
    inputs: list[Operand]
    outputs: list[Operand]


class CompiledGraph(_core.CompiledGraph):
    """A graph that can run, as `Graph.compile` and `load` give it.

    The first run on each set of input shapes, types and layouts makes a plan. Any number of threads
    may run it at once.
    """

    @property
    def inputs(self) -> list[Input]:
        """The name, shape and type of each input, in order."""
        return [Input(*fields) for fields in self._describe_inputs()]

    def run(self, inputs: Mapping[str, object] | Sequence[object]) -> list[NumpyArray[Any]]:
        """Run on the inputs, by name or in order, and return new C-contiguous NumPy arrays."""
        return [to_plain_numpy(output) for output in self(self._in_order(inputs))]

    def profile(self, inputs: Mapping[str, object] | Sequence[object]) -> list[Step]:
        """Run once, and return each step with its kernels and its time."""
        return [
            Step._make([*fields, [*map(Operand._make, reads)], [*map(Operand._make, writes)]])
            for *fields, reads, writes in self._profile(self._in_order(inputs))
        ]

    def __repr__(self) -> str:
        return f"<CompiledGraph of {[each.name for each in self.inputs]} giving {self.outputs}>"

    def _in_order(self, inputs: Mapping[str, object] | Sequence[object]) -> Sequence[object]:
        if not isinstance(inputs, Mapping):
            return inputs
        names = [fields[0] for fields in self._describe_inputs()]
        if inputs.keys() != set(names):
            raise _core.Error(f"the graph's inputs are {names}, but it got {list(inputs)}")
        return [inputs[name] for name in names]


class Graph:
    """A description of a network, which computes nothing."""

    def __init__(self) -> None:
        """Start with no nodes."""
        self._graph = _core.Graph()

    def add_input(
        self, name: str, shape: Sequence[int] | None = None, dtype: object = None
    ) -> _core.Value:
        """Add the next input. None, and a size of -1, allow any."""
        return self._graph.add_input(name, shape, dtype)

    def add_constant(self, values: object, name: str = "", *, copy: bool = True) -> _core.Value:
        """Copy an array in. Arrays that change, such as weights in training, must be inputs.

        Without `copy` the graph keeps the array itself, which must be plain and must never change
        again. Graphs that keep the same NDArray share its folded and packed forms.
        """
        return self._graph.add_constant(values, name, copy)

    def add_node(
        self, op: Operator | str, inputs: Sequence[_core.Value], /, **attributes: object
    ) -> list[_core.Value]:
        """Add an Operator, or one by name and attributes. Return its outputs, hidden ones last."""
        if isinstance(op, str):
            op = Operator(op, **attributes)
        elif attributes:
            raise TypeError("an Operator has its attributes already")
        return self._graph.add_node(op, inputs)

    def add_output(self, name: str, value: _core.Value) -> None:
        """Add the next output."""
        self._graph.add_output(name, value)

    def compile(
        self,
        *,
        is_train: bool = False,
        math_mode: str | None = None,
        optimize: bool = True,
        num_threads: int | None = None,
    ) -> CompiledGraph:
        """Return the graph as it is now, ready to run. `optimize=False` runs no passes."""
        return CompiledGraph(self._graph, is_train, math_mode, optimize, num_threads)
