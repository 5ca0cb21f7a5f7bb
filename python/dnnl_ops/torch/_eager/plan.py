"""What a rule recorded for one signature, made ready to run on PyTorch's memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._builder import Builder, Step, Unsupported, Value, require
from .._memory import is_aligned
from .._rules import RULES, translate
from .strides import Geometry, Sizes, channels_last, looks_channels_last, result_strides, strides_in

NO_RESULT = -1

_export = torch._C._to_dlpack
_CPU = torch.device("cpu")

# By an operator's kind of view. Between two steps, these cost nothing as PyTorch's views.
_VIEWS: dict[str, Callable[[Step, torch.Tensor], torch.Tensor]] = {
    "reshape": lambda step, x: x.reshape(step.outputs[0].shape),
    "broadcast": lambda step, x: x.expand(step.outputs[0].shape),
    "permute": lambda step, x: x.permute(step.attrs["axes"]),
}
# The operators that PyTorch lets write into a tensor of another type.
_CONVERTING = {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"}
_CONVERTING |= {"logical_and", "logical_not", "logical_or", "logical_xor"}


@functools.cache
def functional_form(target: torch._ops.OpOverload) -> torch._ops.OpOverload | None:
    """The operator with a rule that `target` is, or is the in-place or `out=` form of."""
    if target in RULES:
        return target

    def inputs(overload: torch._ops.OpOverload) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    name = target._opname.removesuffix("_")
    if target.namespace != "aten" or not target._schema.is_mutable:
        return None
    return next((f for f in RULES if f._opname == name and inputs(f) == inputs(target)), None)


@functools.cache
def out_names(target: torch._ops.OpOverload) -> list[str]:
    return [argument.name for argument in target._schema.arguments if argument.is_out]


class _Output(NamedTuple):
    slot: int
    # None for an argument that is written in place.
    strides: Sizes | None
    value: Value


class _Call(NamedTuple):
    step: Step
    view: Callable[[Step, torch.Tensor], torch.Tensor] | None
    inputs: list[int]
    outputs: list[_Output | None]
    requests: list[str]


class Plan:
    """Runs one call of `target`, an aten operator or a rule, for operands of one geometry.

    `args` and `kwargs` hold the keys of `operands` for tensors. Tensors lie in a list of slots,
    the operands first.
    """

    def __init__(
        self,
        target: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        operands: Mapping[Value, Geometry],
    ) -> None:
        b = Builder()
        self._slots = {value: slot for slot, value in enumerate(operands)}
        functional, returned, destinations = _record(b, target, args, kwargs)
        results = [returned] if isinstance(returned, Value) else list(returned)
        self.container = None if isinstance(returned, Value) else type(returned)
        inputs = [x for value, x in operands.items() if value not in destinations]
        form = kwargs.get("memory_format")
        strides = {y: result_strides(functional, args, form, inputs, y.shape) for y in results if y}

        # Empty `out` arguments that the caller must give a geometry, before it asks for a new plan.
        self.resizes: list[tuple[int, Sizes, Sizes]] = []
        for destination, result in zip(destinations, results, strict=bool(destinations)):
            if destination.shape != result.shape:
                require(out_names(target) and not destination.numel, "an output of another shape")
                self.resizes.append((self._slots[destination], result.shape, strides[result]))
            converts = functional._opname in _CONVERTING
            require(
                destination.dtype == result.dtype
                or (converts and torch.can_cast(result.dtype, destination.dtype)),
                "an output of another type",
            )
            b.writes.append((destination, result))
        if self.resizes:
            return

        fresh = [] if destinations else _separate(b, results, operands)
        visible = {new: strides[old] for old, new in zip(results, fresh, strict=False) if new}
        images = {value for value, x in operands.items() if looks_channels_last(x)}
        self._calls = self._schedule(b, visible, images)
        self._written = [self._slots[destination] for destination, _ in b.writes]
        self._spare = [None] * (len(self._slots) - len(operands))
        # The slot of each result, with its geometry unless it is an argument.
        self.results: list[tuple[int, Geometry | None]] = [
            (self._slots[destination], None) for destination in destinations
        ]
        for y in fresh:
            geometry = Geometry(y.shape, visible[y], y.dtype) if y else None
            self.results.append((self._slots[y] if y else NO_RESULT, geometry))

    def _schedule(
        self, b: Builder, visible: Mapping[Value, Sizes], images: set[Value]
    ) -> list[_Call]:
        """`images` are the channels-last operands. Values between two steps follow them."""
        steps, needed = _live_steps(b.steps, {*visible, *(value for _, value in b.writes)})
        in_place = {}
        for destination, value in b.writes:
            # Only the last step may write to an argument, which any other may share memory with.
            is_last = len(b.writes) == 1 and steps and value in steps[-1].outputs
            if not is_last or value.dtype != destination.dtype:
                value = b.op("Cast", value, dtype=destination.dtype)
                steps.append(b.steps[-1])
                needed.add(value)
            in_place[value] = self._slots[destination]

        calls = []
        for step in steps:
            outputs: list[_Output | None] = []
            for y in step.outputs:
                if y in in_place:
                    outputs.append(_Output(in_place[y], None, y))
                elif y in needed:
                    if y not in visible and _prefers_channels_last(step, y, images):
                        images.add(y)
                    order = channels_last(y.ndim) if y in images else range(y.ndim)
                    strides = visible.get(y) or strides_in(y.shape, order)
                    outputs.append(_Output(self._slots.setdefault(y, len(self._slots)), strides, y))
                else:
                    outputs.append(None)
            is_inner = step.outputs[0] not in visible and step.outputs[0] not in in_place
            view = _VIEWS.get(step.operator.traits.view) if is_inner else None
            requests = ["write" if output else "null" for output in outputs]
            calls.append(
                _Call(step, view, [self._slots[x] for x in step.inputs], outputs, requests)
            )
        return calls

    def run(self, operands: list[torch.Tensor]) -> list[torch.Tensor]:
        """Returns all slots."""
        for slot in self._written:
            require(is_aligned(operands[slot]), "an output whose memory is not aligned")
        slots = operands + self._spare
        for step, view, inputs, outputs, requests in self._calls:
            if view and outputs[0]:
                slots[outputs[0].slot] = view(step, slots[inputs[0]])
                continue
            targets = []
            for output in outputs:
                if output and output.strides is not None:
                    y = output.value
                    slots[output.slot] = torch.empty_strided(
                        y.shape, output.strides, dtype=y.dtype, device=_CPU
                    )
                targets.append(output and _export(slots[output.slot]))
            step.operator([_export(slots[slot]) for slot in inputs], out=targets, req=requests)
        return slots


def _record(
    b: Builder, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, Any, list[Value]]:
    """The functional operator, what it returns, and the arguments that are to take that."""
    if not isinstance(target, torch._ops.OpOverload):
        return target, target(b, *args), []
    functional = functional_form(target)
    if functional is None:
        raise Unsupported("no rule")
    destinations = [kwargs[name] for name in out_names(target)]
    if functional is not target and not destinations:
        destinations = [args[0]]
    returned = translate(b, functional, args, kwargs)
    is_one_each = all(isinstance(x, Value) for x in destinations)
    is_whole = isinstance(returned, Value) or None not in returned
    require(is_one_each and (is_whole or not destinations), "outputs that are no single tensors")
    return functional, returned, destinations


def _separate(
    b: Builder, results: Sequence[Value | None], operands: Mapping[Value, object]
) -> list[Value | None]:
    """Copies the results that are operands or repeated, so that each has memory of its own."""
    fresh: list[Value | None] = []
    for y in results:
        fresh.append(b.op("_copy", y) if y and (y in operands or y in fresh) else y)
    return fresh


def _live_steps(steps: Sequence[Step], wanted: set[Value]) -> tuple[list[Step], set[Value]]:
    """The steps that lead to the wanted values, and all the values that they need."""
    live, needed = [], set(wanted)
    for step in reversed(steps):
        if needed.intersection(step.outputs):
            live.append(step)
            needed.update(step.inputs)
    return live[::-1], needed


def _prefers_channels_last(step: Step, y: Value, images: set[Value]) -> bool:
    if y is not step.outputs[0] and y.shape != step.outputs[0].shape:
        return False
    traits = step.operator.traits
    if y.ndim < 3 or traits.view == "broadcast":
        return False
    if traits.layout != "inherit":
        return traits.layout == "channels_last" and y is step.outputs[0]
    return any(x in images and x.ndim == y.ndim for x in step.inputs)
