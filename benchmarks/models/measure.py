"""Times one model on one peer, and prints what `dnnl-ops bench --json` would.

Usage: peer.py onnxruntime|openvino MODEL CASE_FOLDER THREADS SECONDS
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]
Loader = Callable[[str, Inputs, int], Callable[[], Any]]


def onnxruntime_loader() -> Loader:
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def load(model: str, inputs: Inputs, threads: int) -> Callable[[], Any]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)

    return load


def openvino_loader() -> Loader:
    import openvino

    core = openvino.Core()
    core.get_versions("CPU")

    def load(model: str, inputs: Inputs, threads: int) -> Callable[[], Any]:
        network = core.read_model(model)
        network.reshape({name: list(value.shape) for name, value in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)

    return load


def status_mebibytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text(encoding="utf-8").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def milliseconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    peer, model, case, threads, seconds = sys.argv[1:]
    load = onnxruntime_loader() if peer == "onnxruntime" else openvino_loader()
    paths = Path(case).glob("input-*.npy")
    inputs = {path.stem.removeprefix("input-"): np.load(path) for path in paths}
    # Python and the peer's own code count for nothing.
    resident = status_mebibytes("VmRSS:")
    start = time.perf_counter()
    run = load(model, inputs, int(threads))
    figures = {"load_ms": 1e3 * (time.perf_counter() - start), "first_run_ms": milliseconds(run)}
    run()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1e3 * float(seconds):
        times.append(milliseconds(run))
    figures["median_ms"] = statistics.median(times)
    figures["peak_mib"] = status_mebibytes("VmHWM:") - resident
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
