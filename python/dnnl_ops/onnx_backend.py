"""ONNX's standard backend interface, as this module and as its class Backend.

A model that the library cannot run raises dnnl_ops.Error: in `prepare` for its operators and types,
and in the first run for the values of their attributes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from dnnl_ops import _core
from dnnl_ops._graph import CompiledGraph
from dnnl_ops._numpy import to_plain_numpy

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_OLDEST_OPSET = 6
_NARROW_TYPES = {
    "bfloat16": onnx.TensorProto.BFLOAT16,
    "float8_e4m3": onnx.TensorProto.FLOAT8E4M3FN,
    "float8_e5m2": onnx.TensorProto.FLOAT8E5M2,
}
# The library gives each element of these a byte.
_FOUR_BIT_TYPES = {"int4": onnx.TensorProto.INT4, "uint4": onnx.TensorProto.UINT4}


def _four_bit_type(array: object) -> int | None:
    is_numpy = isinstance(array, (np.ndarray, np.generic))
    return _FOUR_BIT_TYPES.get(np.asarray(array).dtype.name) if is_numpy else None


def _from_onnx_array(array: Any) -> object:
    return array.astype(array.dtype.name.replace("4", "8")) if _four_bit_type(array) else array


def _to_onnx_array(array: _core.NDArray, declared: int) -> Any:
    values = to_plain_numpy(array)
    onnx_type = declared if declared in _FOUR_BIT_TYPES.values() else _NARROW_TYPES.get(array.dtype)
    return values.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx_type)) if onnx_type else values


class BackendRep(base.BackendRep):  # type: ignore[misc]
    """A model that is ready to run, as `prepare` gives it."""

    def __init__(self, graph: CompiledGraph, output_types: Sequence[int] = ()) -> None:
        self._output_types = output_types or [0] * len(graph.outputs)
        self._graph = graph
        self._outputs = base.namedtupledict("Outputs", graph.outputs)

    def run(self, inputs: Any, **kwargs: object) -> tuple[Any, ...]:
        """Run on one array, a list or a dict. The result is indexed by position or by name."""
        if isinstance(inputs, (np.ndarray, np.generic)):
            inputs = [inputs]
        if isinstance(inputs, Mapping):
            inputs = {name: _from_onnx_array(array) for name, array in inputs.items()}
        elif isinstance(inputs, (list, tuple)):
            inputs = list(map(_from_onnx_array, inputs))
        graph, arguments = self._graph._bind(inputs)
        if any(array is None for array in arguments):
            raise _core.Error("an input is None, but only arrays can enter a graph")
        results = map(_to_onnx_array, graph(arguments), self._output_types)
        outputs: tuple[Any, ...] = self._outputs(*results)
        return outputs


class Backend(base.Backend):  # type: ignore[misc]
    """Runs ONNX models on the CPU. Options meant for other backends are ignored."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Return whether the device is the CPU."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Return whether `prepare` takes the model."""
        try:
            cls.prepare(model, device, **kwargs)
        except _core.Error:
            return False
        return True

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        *,
        math_mode: str | None = None,
        optimize: bool = True,
        num_threads: int | None = None,
        **kwargs: object,
    ) -> BackendRep:
        """Compile a model. For one of 2 GiB or more, use dnnl_ops.load on its file."""
        if not isinstance(model, onnx.ModelProto):
            raise TypeError(
                f"expected a ModelProto, as onnx.load gives, not {type(model).__name__}"
            )
        if not cls.supports_device(device):
            raise _core.Error(f"the device must be CPU, not {device}")
        graph = _core.parse_onnx(model.SerializeToString())
        types = [output.type.tensor_type.elem_type for output in model.graph.output]
        return BackendRep(CompiledGraph(graph, False, math_mode, optimize, num_threads), types)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[object] | Mapping[str, object],
        device: str = "CPU",
        outputs_info: object = None,
        *,
        opset_version: int | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, by default in its newest form, on an array for each input that it names."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise _core.Error(f"the node takes {len(names)} inputs, but got {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        if opset_version is None:
            known = onnx.defs.has(node.op_type)
            newest = onnx.defs.get_schema(node.op_type).since_version if known else 0
            opset_version = max(newest, _OLDEST_OPSET)
        untyped = onnx.helper.make_empty_tensor_value_info
        four_bits = {
            name: onnx.helper.make_tensor_value_info(name, onnx_type, None)
            for name, array in inputs.items()
            if (onnx_type := _four_bit_type(array))
        }
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [four_bits.get(name, untyped(name)) for name in dict.fromkeys(names)],
            [untyped(name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid("", opset_version)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(inputs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
