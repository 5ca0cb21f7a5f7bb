"""Networks of operators: build, compile, run."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray as NumpyArray

from dnnl_ops import _core
from dnnl_ops._numpy import to_plain_numpy
from dnnl_ops._operator import Operator

Arrays = Mapping[str, object] | Sequence[object]


class _Port(NamedTuple):
    name: str
    shape: tuple[int, ...] | None
    dtype: str | None


class Port(_Port):
    """What an input or an output is like. None, and a size of -1, stand for any.

    It unpacks as its name, shape and type. `size_names` has what the file calls each size, such as
    "batch", or None.
    """

    size_names: tuple[str | None, ...] = ()


def _port(name: str, shape: tuple[int, ...] | None, dtype: str | None, names: list[str]) -> Port:
    port = Port(name, shape, dtype)
    port.size_names = tuple(each or None for each in names or [""] * len(shape or ()))
    return port


class Metadata(NamedTuple):
    """What an ONNX file says of itself."""

    producer_name: str
    producer_version: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    properties: dict[str, str]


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


class Profile(list[Step]):
    """The steps of a run, and the time that it spent on compiling and on sizing."""

    compile_seconds: float
    sizing_seconds: float


def _profile(steps: list[tuple[Any, ...]], compiling: float, sizing: float) -> Profile:
    profile = Profile(
        Step._make([*fields, [*map(Operand._make, reads)], [*map(Operand._make, writes)]])
        for *fields, reads, writes in steps
    )
    profile.compile_seconds, profile.sizing_seconds = compiling, sizing
    return profile


def _with_names(inputs: Arrays) -> tuple[Sequence[object], Sequence[str] | None]:
    return (list(inputs.values()), list(inputs)) if isinstance(inputs, Mapping) else (inputs, None)


class Stream(_core.Stream):
    """Runs that hand their state on, as `CompiledGraph.stream` gives them.

    It serves one thread at a time. A call that raises leaves the state as it was.
    """

    @property
    def inputs(self) -> list[Port]:
        """The inputs that are not carried, in order."""
        return [_port(*fields) for fields in self._describe_inputs()]

    def run(self, inputs: Arrays) -> list[NumpyArray[Any]]:
        """Run on `inputs`, by name or in order, and return the outputs that are not carried.

        A carried input that is given by name replaces the state.
        """
        return [to_plain_numpy(output) for output in self._run(*_with_names(inputs))]

    def profile(self, inputs: Arrays) -> Profile:
        """Run as `run` does, and return each step with its kernels and its time."""
        return _profile(*self._profile(*_with_names(inputs)))

    def __repr__(self) -> str:
        return f"<Stream of {[port.name for port in self.inputs]} giving {self.outputs}>"


class CompiledGraph(_core.CompiledGraph):
    """A graph that can run, as `Graph.compile` and `load` give it.

    The first run compiles it, for inputs of any size. Any number of threads may run it at once.
    """

    @property
    def inputs(self) -> list[Port]:
        """The name, shape and type of each input, in order."""
        return [_port(*fields) for fields in self._describe_ports()[0]]

    @property
    def overridable_inputs(self) -> list[Port]:
        """An ONNX file's inputs that have an initializer, which counts unless a run names them."""
        return [_port(*fields) for fields in self._describe_ports()[1]]

    @property
    def output_info(self) -> list[Port]:
        """What the file says of each output, which may be nothing but its name."""
        return [_port(*fields) for fields in self._describe_ports()[2]]

    @property
    def metadata(self) -> Metadata:
        """What an ONNX file says of itself. It is empty for other graphs."""
        return Metadata(*self._describe_metadata())

    def select(self, outputs: Sequence[str], overridden: Sequence[str] = ()) -> "CompiledGraph":
        """Return a graph of only these outputs, which takes `overridden` after the other inputs.

        It shares the weights, and what it compiles is kept for the next such call.
        """
        return CompiledGraph(self, outputs, overridden)

    def with_seed(self, seed: int) -> "CompiledGraph":
        """Return the same graph, in which random numbers follow from `seed` and their node's name.

        It shares all that is compiled. The runs of one of its streams go on along one sequence.
        """
        return CompiledGraph(self, seed)

    def run(
        self, inputs: Arrays, *, outputs: Sequence[str] | None = None, out: Arrays | None = None
    ) -> list[NumpyArray[Any]]:
        """Run on the inputs, by name or in order, and return new C-contiguous NumPy arrays.

        Only the named `outputs` are computed. Those that have an array in `out`, by name or in
        order, are written into it, and the result has that array in their place.
        """
        graph, arrays = self._bind(inputs, outputs)
        if out is None:
            return [to_plain_numpy(output) for output in graph(arrays)]
        if isinstance(out, Mapping):
            if not out.keys() <= set(graph.outputs):
                raise _core.Error(f"the outputs are {graph.outputs}, but out has {list(out)}")
            out = [out.get(name) for name in graph.outputs]
        targets: Sequence[Any] = out
        pairs = zip(graph._run_into(arrays, targets), targets, strict=True)
        return [to_plain_numpy(made) if given is None else given for made, given in pairs]

    def profile(self, inputs: Arrays, *, outputs: Sequence[str] | None = None) -> Profile:
        """Run once, and return each step with its kernels and its time."""
        graph, arrays = self._bind(inputs, outputs)
        return _profile(*graph._profile(arrays))

    def stream(self, carried: Mapping[str, str] | None = None) -> Stream:
        """Return a stream of runs, in which each output of `carried` feeds the input that it names.

        Without it the usual names are paired, such as `present.*` with `past_key_values.*`.
        """
        return Stream(self, dict(carried or {}))

    def __repr__(self) -> str:
        return f"<CompiledGraph of {list(self._input_names)} giving {self.outputs}>"

    @functools.cached_property
    def _input_names(self) -> dict[str, None]:
        return dict.fromkeys(port.name for port in self.inputs)

    def _bind(
        self, inputs: Arrays, outputs: Sequence[str] | None = None
    ) -> tuple["CompiledGraph", Sequence[object]]:
        """Return the graph that takes these inputs and gives these outputs, and its arguments."""
        overridden: list[str] = []
        if isinstance(inputs, Mapping):
            names = self._input_names
            if inputs.keys() != names.keys():
                optional = [port.name for port in self.overridable_inputs]
                overridden = [name for name in optional if name in inputs and name not in names]
                if inputs.keys() != {*names, *overridden}:
                    known = f"{list(names)}" + (f" and, if wished, {optional}" if optional else "")
                    raise _core.Error(f"the graph's inputs are {known}, but it got {list(inputs)}")
            inputs = [inputs[name] for name in (*names, *overridden)]
        if outputs is None and not overridden:
            return self, inputs
        return self.select(self.outputs if outputs is None else outputs, overridden), inputs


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
        """Add an Operator, or one by name and attributes. Return its outputs, hidden ones last.

        An attribute that is a number or a tuple may be given as the Value that computes it.
        """
        computed = {key: x for key, x in attributes.items() if isinstance(x, _core.Value)}
        fixed = {key: value for key, value in attributes.items() if key not in computed}
        if isinstance(op, str):
            op = Operator(op, **fixed)
        elif fixed:
            raise TypeError("an Operator has its attributes already")
        return self._graph.add_node(op, inputs, computed)

    def add_output(self, name: str, value: _core.Value) -> None:
        """Add the next output."""
        self._graph.add_output(name, value)

    def add_gradients(
        self,
        outputs: Sequence[_core.Value],
        inputs: Sequence[_core.Value],
        output_gradients: Sequence[_core.Value] = (),
    ) -> list[_core.Value]:
        """Add the backward pass, and return a gradient for each of `inputs`.

        They are those of the sum of all outputs' elements, weighted by `output_gradients` if there
        are any. Raises Error if a node between the two has no gradient.
        """
        return self._graph.add_gradients(outputs, inputs, output_gradients)

    def differentiate(
        self, outputs: Sequence[str], inputs: Sequence[str]
    ) -> tuple["Graph", "Graph", list[int]]:
        """Return `forward, backward, saved`, to run the passes apart.

        `forward` gives this graph's outputs, and then more. `backward` takes the gradients of the
        named outputs and then the saved arrays, and gives the gradients of the named inputs.
        `saved` has the positions of those arrays among a forward run's inputs and then its outputs.
        """
        forward, backward = Graph(), Graph()
        forward._graph, backward._graph, saved = self._graph.differentiate(outputs, inputs)
        return forward, backward, saved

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
