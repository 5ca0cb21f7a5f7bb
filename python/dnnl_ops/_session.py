"""A model behind the interface of ONNX Runtime's sessions."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as NumpyArray

from dnnl_ops import _core
from dnnl_ops._files import FileName, load
from dnnl_ops._graph import Port

Providers = Sequence[str | tuple[str, Mapping[str, object]]]

_CPU = "CPUExecutionProvider"
_MOST_THREADS = 1024
# The types that ONNX names otherwise than we do.
_ONNX_TYPES = {
    None: "undefined",
    "float32": "float",
    "float64": "double",
    "float8_e4m3": "float8e4m3fn",
    "float8_e5m2": "float8e5m2",
}


class NodeArg(NamedTuple):
    """An input or an output. Each size is a number, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    """What the file says of itself."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    sizes = zip(port.shape or (), port.size_names, strict=True)
    return NodeArg(
        port.name,
        f"tensor({_ONNX_TYPES.get(port.dtype, port.dtype)})",
        [size if size >= 0 else name for size, name in sizes],
    )


def _check_providers(providers: Providers | None) -> None:
    listed = [providers] if isinstance(providers, str) else providers or []
    names = [each if isinstance(each, str) else each[0] for each in listed]
    if names and _CPU not in names:
        warnings.warn(f"dnnl_ops runs on the CPU, and not on {names}", stacklevel=3)


class InferenceSession:
    """A stand-in for `onnxruntime.InferenceSession`. Any number of threads may run it at once.

    Errors are `dnnl_ops.Error`. There is no I/O binding, and ONNX Runtime is never imported.
    """

    def __init__(
        self,
        path_or_bytes: FileName | bytes,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **kwargs: object,
    ) -> None:
        """Read an ONNX file, or its bytes.

        Of `sess_options`, which may be ONNX Runtime's own, only `intra_op_num_threads` counts.
        Initializers and operators that were added to it cannot be read from it, and do not apply.
        """
        _check_providers(providers)
        for option in ("enable_profiling", "optimized_model_filepath"):
            if getattr(sess_options, option, None):
                warnings.warn(f"dnnl_ops ignores {option}, and writes no file", stacklevel=2)
        threads = min(getattr(sess_options, "intra_op_num_threads", 0), _MOST_THREADS)
        self._graph = load(path_or_bytes, num_threads=threads if threads > 0 else None)
        self._sess_options = sess_options
        # Optimum reads this attribute of ONNX Runtime's sessions.
        is_path = isinstance(path_or_bytes, (str, os.PathLike))
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        ports = (*self._graph.inputs, *self._graph.overridable_inputs)
        self._input_types = {port.name: port.dtype for port in ports}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: Any = None,
    ) -> list[NumpyArray[Any]]:
        """Return new arrays for the named outputs, or for all if there are no names.

        An input is an array, an OrtValue, or a list, which takes the input's type.
        """
        if not isinstance(input_feed, Mapping):
            raise TypeError(f"input_feed must be a dict, not {type(input_feed).__name__}")
        if getattr(run_options, "terminate", False):
            raise _core.Error("the run is not started, since run_options.terminate is set")
        inputs = {name: self._as_array(name, value) for name, value in input_feed.items()}
        return self._graph.run(inputs, outputs=output_names or None)

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs that a run must have."""
        return [*map(_node_arg, self._graph.inputs)]

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, with the shapes that the file gives them."""
        return [*map(_node_arg, self._graph.output_info)]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that a run may have."""
        return [*map(_node_arg, self._graph.overridable_inputs)]

    def get_modelmeta(self) -> ModelMetadata:
        """Return what the file says of itself."""
        fields = self._graph.metadata._asdict()
        del fields["producer_version"]
        return ModelMetadata(custom_metadata_map=fields.pop("properties"), **fields)

    def get_session_options(self) -> Any:
        """Return the options that the session was given, or None."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Return the name of ONNX Runtime's provider for the CPU."""
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the options of that provider, which has none."""
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Warn unless the CPU is among the providers, since the session stays there."""
        _check_providers(providers)

    def disable_fallback(self) -> None:
        """Do nothing, since there is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def __repr__(self) -> str:
        return f"<dnnl_ops.InferenceSession of {self._graph!r}>"

    def _as_array(self, name: str, value: Any) -> object:
        if isinstance(value, (list, tuple)):
            return np.asarray(value, self._input_types.get(name))
        return value.numpy() if type(value).__name__ == "OrtValue" else value
