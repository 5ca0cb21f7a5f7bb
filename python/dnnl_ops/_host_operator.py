"""Operators that are written in Python."""

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dnnl_ops import _core
from dnnl_ops._numpy import to_numpy

_Function = Callable[..., Any]


def _value_of(text: str) -> object:
    """Return the number, flag or tuple that an attribute's text spells, or else the text."""
    readers: tuple[Callable[[str], object], ...] = (ast.literal_eval, float)
    for read in readers:
        try:
            return read(text)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            continue
    return text


@dataclass
class _Hosted:
    """What the extension module calls in place of the user's functions."""

    name: str
    description: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    is_random: bool
    functions: dict[str, _Function]

    @functools.cached_property
    def _signatures(self) -> dict[str, inspect.Signature]:
        return {role: _signature_of(function) for role, function in self.functions.items()}

    def has(self, role: str) -> bool:
        return role in self.functions

    def check(self, texts: dict[str, str]) -> None:
        """Refuse attributes that `forward` does not take, and the lack of one that it needs."""
        count = int(texts.get("num_args", 0)) if self._takes_series else len(self.inputs)
        signature = self._signatures["forward"]
        context = {key: None for key in self._context(False, 0) if key in signature.parameters}
        signature.bind(*range(count), **(context | self._attributes(texts)))

    def infer(self, role: str, inputs: list[object], texts: dict[str, str]) -> Sequence[object]:
        results = self._call(role, inputs, texts, {})
        return [results] if len(self.outputs) == 1 else list(results)

    def run(
        self,
        role: str,
        inputs: list[_core.NDArray],
        outputs: list[_core.NDArray | None],
        texts: dict[str, str],
        is_train: bool,
        seed: int | None,
    ) -> None:
        # The memory is only lent, and a NumPy view of it could outlive the call in a traceback.
        copies = [to_numpy(array) for array in inputs]
        results = self._call(role, copies, texts, self._context(is_train, seed))
        if len(outputs) == 1 and not isinstance(results, tuple):
            results = (results,)
        if not isinstance(results, (tuple, list)) or len(results) != len(outputs):
            raise _core.Error(f"{self.name}: {role} must return {len(outputs)} arrays")
        for index, (result, output) in enumerate(zip(results, outputs, strict=True)):
            if output is None or (result is None and role == "backward"):
                continue
            if result is None:
                raise _core.Error(f"{self.name}: forward returned None for {self.outputs[index]}")
            values = _core.array(result)
            if values.shape != output.shape:
                raise _core.Error(
                    f"{self.name}: result {index} of {role} has shape {values.shape}, "
                    f"but must have shape {output.shape}"
                )
            _core.copy_into(values, output)

    @property
    def _takes_series(self) -> bool:
        return any(name.endswith("#") for name in self.inputs)

    def _context(self, is_train: bool, seed: int | None) -> dict[str, object]:
        has_seed = self.is_random and seed is not None
        return {"is_train": is_train, "seed": seed} if has_seed else {"is_train": is_train}

    def _attributes(self, texts: dict[str, str]) -> dict[str, object]:
        counted = "num_args" if self._takes_series else None
        return {key: _value_of(text) for key, text in texts.items() if key != counted}

    def _call(
        self, role: str, arrays: Sequence[object], texts: dict[str, str], context: dict[str, object]
    ) -> Any:
        """Call a function with the attributes that it takes, and the context that it names."""
        parameters = self._signatures[role].parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        keywords = {key: value for key, value in context.items() if key in parameters}
        for key, value in self._attributes(texts).items():
            if takes_all or key in parameters:
                keywords[key] = value
        return self.functions[role](*arrays, **keywords)


def _signature_of(function: _Function) -> inspect.Signature:
    """Return it, or for a built-in function that has none, that of one without attributes."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *_arrays: None)


def register_operator(
    name: str,
    forward: _Function,
    *,
    inputs: Sequence[str] = ("data",),
    outputs: Sequence[str] = ("output",),
    infer_shape: _Function | None = None,
    infer_type: _Function | None = None,
    backward: _Function | None = None,
    is_random: bool = False,
) -> None:
    """Add an operator for the rest of the process. Raise Error if one has that name already.

    It serves `invoke`, graphs, and ONNX nodes that the library does not know, whose name is their
    domain, a dot and their op_type. A last input such as "arg#" stands for any number of them, and
    the attribute `num_args` then counts all the inputs.

    `forward(*inputs)` gets NumPy copies, in float32 where NumPy lacks the type. It returns an array
    or a tuple of them, which are converted to the outputs' types. `infer_shape(*shapes)` and
    `infer_type(*types)` return the output's, or a tuple for several outputs; without them each is
    like the first input. They refuse by raising, and graphs also try them on sizes that no run
    has. `backward(*output_gradients, *outputs, *inputs)` returns the inputs' gradients, with None
    for zeros.

    Each function gets the attributes that it has parameters for, as numbers, tuples or else
    strings, and `forward` must take them all. `forward` and `backward` also get `is_train` if they
    name it. With `is_random`, `forward` may give other results for the same inputs, and gets a
    `seed` if it names one. Otherwise a graph may call it ahead of a run, and keep the results.
    What they raise reaches the caller, and several threads may be in them at once.
    """
    given = {
        "forward": forward,
        "backward": backward,
        "infer_shape": infer_shape,
        "infer_type": infer_type,
    }
    functions = {role: function for role, function in given.items() if function is not None}
    for role, function in functions.items():
        if not callable(function):
            raise TypeError(f"{role} must be a function, not {type(function).__name__}")
    description = inspect.getdoc(forward) or ""
    hosted = _Hosted(name, description, inputs[:], outputs[:], is_random, functions)
    _core.register_operator(hosted)
