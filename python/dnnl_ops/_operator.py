"""Operators by name."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dnnl_ops import _core
from dnnl_ops._numpy import type_name


def _attribute_text(value: object) -> str:
    """Spell a value as MXNet's attribute strings do."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if value is None or isinstance(value, (str, int, float)):
        return str(value)
    if isinstance(value, (np.dtype, type)):
        return type_name(value)
    if isinstance(value, Sequence):
        return f"({','.join(map(_attribute_text, value))})"
    raise TypeError(f"an attribute cannot be of type {type(value).__name__}")


_Role = Literal["data", "weight", "parameter", "running_statistic", "sum", "hidden"]


class Traits(NamedTuple):
    """What an engine that schedules operators must know of one. registry.h explains each field."""

    layout: Literal["plain", "channels_last", "inherit", "strided_inputs", "strided"]
    view: Literal["none", "reshape", "permute", "broadcast", "slice"]
    reads_only_shapes: bool
    is_random_in_training: bool
    is_random_in_inference: bool
    input_roles: tuple[_Role, ...]
    output_roles: tuple[_Role, ...]
    modified_inputs: tuple[int, ...]
    overwritable_inputs: tuple[int, ...]
    fused_form: str
    modifies_in_inference: bool


class _RegistryDoc:
    """A docstring that is the class's own, or the registry's for an instance."""

    def __init__(self, class_doc: str | None) -> None:
        self._class_doc = class_doc

    def __get__(self, instance: "Operator | None", owner: type) -> str | None:
        if instance is None:
            return self._class_doc
        name, aliases, description, attributes, _ = _core.describe_operator(instance.name)
        lines = [f"{name}: {', '.join(instance.inputs)} -> {', '.join(instance.outputs)}", ""]
        lines += textwrap.wrap(description, 88)
        if aliases:
            lines += ["", f"Also named {', '.join(aliases)}."]
        for key, kind, meaning in attributes:
            lines += ["", f"{key}: {kind}", textwrap.indent(textwrap.fill(meaning, 84), "    ")]
        return "\n".join(lines)


class Operator(_core.Operator):
    """An operator with its attributes, parsed once. Call it as `op(inputs)`; see `invoke`.

    The docstring of an instance describes the operator and all its attributes.
    """

    __doc__ = _RegistryDoc(__doc__)

    def __init__(self, name: str, /, **attributes: object) -> None:
        """Raise Error for an unknown operator, key or value, or a missing key."""
        super().__init__(name, {key: _attribute_text(value) for key, value in attributes.items()})
        self._name = name
        self._attributes = attributes

    @property
    def name(self) -> str:
        """The name that it was made with."""
        return self._name

    @functools.cached_property
    def traits(self) -> Traits:
        """Its layout rule, its purity, and the roles of its arrays."""
        return Traits(*_core.describe_traits(self))

    def __repr__(self) -> str:
        attributes = "".join(f", {key}={value!r}" for key, value in self._attributes.items())
        return f"Operator({self._name!r}{attributes})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Operator, **self._attributes), (self._name,)


def invoke(
    name: str,
    inputs: Sequence[object],
    *,
    out: Sequence[object] | None = None,
    req: Sequence[str] | str | None = None,
    is_train: bool = False,
    math_mode: str | None = None,
    num_threads: int | None = None,
    seed: int | None = None,
    **attributes: object,
) -> list[_core.NDArray]:
    """Run an operator on a list of arrays or tensors, and return its outputs, hidden ones last.

    `out` lists arrays to write into; one that is None or left out is made. `req` says "write",
    "add" or "null" for each output, or once for all of `out`. A "null" output without an array
    comes back as None. `math_mode` and `num_threads` replace the process's settings for this call,
    and its random numbers follow from `seed` alone.
    `help(Operator(name, ...))` describes the attributes.
    """
    if seed is not None and any(key == "seed" for key, *_ in _core.describe_operator(name)[3]):
        attributes["seed"], seed = seed, None
    operator = Operator(name, **attributes)
    return operator(
        inputs,
        out=out,
        req=req,
        is_train=is_train,
        math_mode=math_mode,
        num_threads=num_threads,
        seed=seed,
    )
