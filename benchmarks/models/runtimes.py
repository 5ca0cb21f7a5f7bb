"""dnnl_ops and its peers behind one interface. Each function imports its library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import Inputs

Run = Callable[[Inputs], list[Any]]
# It takes the model's file, the number of threads, and the inputs if their shapes never change.
Loader = Callable[[str, int, Inputs | None], Run]
# Without VNNI, ONNX Runtime's sums saturate on weights beyond 7 bits unless it is told otherwise.
FULL_RANGE_WEIGHTS = {"resnet50-qdq", "resnet50-qoperator"}


def import_dnnl_ops() -> Loader:
    import dnnl_ops

    def load(model: str, threads: int, _: Inputs | None) -> Run:
        dnnl_ops.set_num_threads(threads)
        return dnnl_ops.load(model).run

    return load


def has_vnni() -> bool:
    """With it, ONNX Runtime's default sums do not saturate."""
    return "_vnni" in Path("/proc/cpuinfo").read_text(encoding="utf-8")


def onnxruntime_options(model: str | Path, threads: int = 0) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if Path(model).parent.name.lstrip(".") in FULL_RANGE_WEIGHTS and not has_vnni():
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def import_onnxruntime() -> Loader:
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def load(model: str, threads: int, _: Inputs | None) -> Run:
        options = onnxruntime_options(model, threads)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    return load


def import_openvino() -> Loader:
    import openvino

    core = openvino.Core()
    core.get_versions("CPU")

    def load(model: str, threads: int, fixed: Inputs | None) -> Run:
        network = core.read_model(model)
        if fixed:
            network.reshape({name: list(value.shape) for name, value in fixed.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)

    return load


RUNTIMES = {
    "dnnl_ops": import_dnnl_ops,
    "ONNX Runtime": import_onnxruntime,
    "OpenVINO": import_openvino,
}
