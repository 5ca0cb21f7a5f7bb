"""The way in from torch.compile, and the functions that it gets back."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils.weak import WeakIdKeyDictionary

from dnnl_ops import free_idle_memory

from .._threads import follow_torch_threads
from . import frozen, report, resizing, transformer
from .schedule import Role, Schedule
from .traced import TracedGraph

aten = torch.ops.aten

# For each traced graph. A schedule holds no activations, and shares its folded weights.
_MOST_SCHEDULES = 64

_WATCHED_STORAGES = WeakIdKeyDictionary()

_DECOMPOSED = [
    # These read only a type, yet would wait for their argument and so cut a piece.
    aten.new_empty,
    aten.new_empty_strided,
    # In our operators, a frozen model's weight norm is folded.
    aten._weight_norm_interface,
]

_SUBSTITUTES = {
    torch.nn.functional.interpolate: resizing.interpolate,
    torch._native_multi_head_attention: transformer.multi_head_attention,
    torch._transformer_encoder_layer_fwd: transformer.encoder_layer,
}


class _Schedules:
    """Those of one traced graph on the same frozen weights. One serves, unless a guard fails."""

    def __init__(self, make: Callable[[Sequence[int]], Schedule]) -> None:
        self._make = make
        self._known: list[Schedule] = []
        self._latest: tuple[object, Any, Any] = (None, None, None)

    def run(self, given: tuple[int, ...], args: list[Any]) -> Sequence[Any]:
        seen, schedule, sizes = self._latest
        if given != seen:
            schedule, sizes = self._find(given)
            self._latest = given, schedule, sizes
        results: Sequence[Any] = schedule.run(sizes, args)
        return results

    def _find(self, given: tuple[int, ...]) -> tuple[Schedule, Sequence[Any] | None]:
        for schedule in self._known:
            if (sizes := schedule.table.evaluate(given)) is not None:
                return schedule, sizes
        schedule = self._make(given)
        self._known = [*self._known[1 - _MOST_SCHEDULES :], schedule]
        return schedule, schedule.table.evaluate(given)


def _free_memory_with_model(args: Sequence[Any]) -> None:
    """The schedules stay with their trace, for the class's next model, but their memory may go.

    A weak reference to a parameter itself would make `torch.utils.swap_tensors` refuse it.
    """
    parameter = next((x for x in args if type(x) is torch.nn.Parameter), None)
    if parameter is None or parameter.layout != torch.strided:
        return
    storage = parameter.untyped_storage()
    if storage not in _WATCHED_STORAGES:
        _WATCHED_STORAGES[storage] = weakref.finalize(storage, free_idle_memory)


class _CompiledFunction:
    """One traced graph. Every model of the same code, frozen or not, may call it at any size."""

    def __init__(self, module: fx.GraphModule, role: Role, math_mode: str | None) -> None:
        # AOTAutograd then passes a list, which we empty so that arguments can be freed early.
        self._boxed_call = True
        self._graph = TracedGraph(module)
        self._make_schedule = functools.partial(Schedule, self._graph, role, math_mode)
        self._unfrozen: frozen.Caches = {}

    def __call__(self, args: list[Any]) -> Sequence[Any]:
        follow_torch_threads()
        weights, caches = frozen.find(args)
        if caches is None:
            _free_memory_with_model(args)
            caches = self._unfrozen
        schedules: _Schedules | None = caches.get((self, weights))
        if schedules is None:
            make = functools.partial(self._make_schedule, weights=weights)
            schedules = caches.setdefault((self, weights), _Schedules(make))
        return schedules.run(self._graph.sizes(args), args)


def _math_mode(options: Mapping[str, Any]) -> str | None:
    for name in options.keys() - {"math_mode"}:
        raise ValueError(f"dnnl_ops has no option {name!r}; its only option is 'math_mode'")
    math_mode: str | None = options.get("math_mode")
    if math_mode not in (None, "fast", "strict"):
        raise ValueError(f"math_mode must be 'fast' or 'strict', but is {math_mode!r}")
    return math_mode


def _substitute_calls(module: fx.GraphModule) -> None:
    """Changes Dynamo's graph, where it would otherwise be traced into operators that we lack."""
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            for node in part.graph.nodes:
                if node.op == "call_function":
                    node.target = _SUBSTITUTES.get(node.target, node.target)
            part.recompile()


def compile_backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="dnnl_ops")` calls, for inference and for training.

    `options` may hold "math_mode", which is "fast" or "strict". `mode` tunes Inductor, and has no
    effect here.
    """
    # These take seconds to import, which eager code should not pay.
    from torch._decomp import get_decompositions
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch import config
    from torch._functorch.partitioners import default_partition

    del mode
    math_mode = _math_mode(options or {})
    report.note_trace()
    _substitute_calls(module)
    roles = {name: Role(name) for name in ("inference", "forward", "backward")}

    def partition(joint: fx.GraphModule, inputs: object, **kwargs: Any) -> object:
        roles["forward"] = Role("forward", first_saved=kwargs["num_fwd_outputs"])
        return default_partition(joint, inputs, **kwargs)

    def compiler(name: str) -> Callable[..., _CompiledFunction]:
        return lambda traced, _inputs: _CompiledFunction(traced, roles[name], math_mode)

    # We never overwrite a saved tensor, so a backward pass may be run again.
    with config.patch(donated_buffer=False):
        compiled: Callable[..., Any] = aot_autograd(
            inference_compiler=compiler("inference"),
            fw_compiler=compiler("forward"),
            bw_compiler=compiler("backward"),
            partition_fn=partition,
            decompositions=get_decompositions(_DECOMPOSED),
            keep_inference_input_mutations=True,
        )(module, example_inputs)
    return compiled
