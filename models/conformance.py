"""Runs the test cases that the onnx package ships through the dnnl-ops command."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

KINDS = ["node", "pytorch-converted", "pytorch-operator"]
# The types that .npy holds.
TYPES = {"bool", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"}


def arrays_of(case: TestCase) -> tuple[list[Any], list[Any]]:
    """The inputs and outputs, which newer packages hold in memory and older ones in files."""
    if case.model_dir is None:
        inputs, outputs = case.data_sets[0]
        return list(inputs), list(outputs)

    def read(prefix: str) -> list[Any]:
        paths = Path(case.model_dir).glob(f"test_data_set_0/{prefix}_*.pb")
        ordered = sorted(paths, key=lambda path: int(path.stem.rpartition("_")[2]))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in ordered]

    return read("input"), read("output")


def verdict_of(command: str, case: TestCase, folder: Path) -> str:
    model = case.model if case.model_dir is None else onnx.load(f"{case.model_dir}/model.onnx")
    if not all(
        port.type.HasField("tensor_type") for port in (*model.graph.input, *model.graph.output)
    ):
        return "not tried"
    inputs, outputs = arrays_of(case)
    if not all(np.asarray(array).dtype.name in TYPES for array in inputs + outputs):
        return "not tried"
    onnx.save(model, folder / "model.onnx")
    run = [command, "run", str(folder / "model.onnx"), "--output", str(folder)]
    for index, array in enumerate(inputs):
        np.save(folder / f"input-{index}.npy", array)
        run += ["--input", str(folder / f"input-{index}.npy")]
    status = subprocess.run(run, capture_output=True, check=False).returncode
    if status != 0:
        return "refused" if status == 1 else "wrong"
    for index, expected in enumerate(outputs):
        actual = np.load(folder / f"output-{index}.npy")
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype) or not np.allclose(
            actual, expected, case.rtol, case.atol, equal_nan=True
        ):
            return "wrong"
    return "passed"


def count_wrong(command: str) -> int:
    """Prints the counts. A case may be refused, but never answered wrongly."""
    wrong = 0
    for kind in KINDS:
        verdicts: Counter[str] = Counter()
        for case in load_model_tests(kind=kind):
            with tempfile.TemporaryDirectory() as folder:
                verdict = verdict_of(command, case, Path(folder))
            verdicts[verdict] += 1
            if verdict == "wrong":
                print(f"FAILED {case.name}")
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
        print(f"onnx {onnx.__version__}, {kind}: {counts}", flush=True)
        wrong += verdicts["wrong"] if verdicts["passed"] else 1
    return wrong
