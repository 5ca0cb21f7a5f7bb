"""Compares our results with those that were exported beside each model.

Usage: test.py FOLDER [PATTERN...], where patterns select models by name. Each model is loaded once
and runs all its cases, and then the first again, which must give the same bits. Language models
also generate, beside ONNX Runtime.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

# Before ONNX Runtime, which would load a C++ library that is too old for it.
import onnx
import onnxruntime
from cases import inputs_of, model_in, outputs_of
from language_checks import CHECKS

import dnnl_ops

TOLERANCE = 1e-4
# Piper's flows magnify rounding. ONNX Runtime itself is up to 2.5e-4 from a run in float64.
PIPER_TOLERANCE = 1e-3
# No two runtimes agree on the phases of Kokoro's source signal, so the whole model is judged by its
# length and its rhythm. kokoro-open, which takes that signal as an input, is judged as others are.
RHYTHM_TOLERANCE = 0.1
# These round their data to 8 bits, so a last bit in one layer moves a value of the next by a whole
# step, and that soon moves all. ONNX Runtime differs from itself so, without its optimizations or
# with the norms' epsilon a thousandth larger. Each tolerance, of the root mean square, is two or
# three times that difference.
ROUNDING_TOLERANCES = {
    **dict.fromkeys(["resnet50-qdq", "resnet50-qoperator", "resnet50-qdq-7bit"], 0.02),
    **dict.fromkeys(["minilm-int4", "random-0.5b-int4"], 0.05),
    **dict.fromkeys(["minilm-int8", "smollm2-int4"], 0.2),
}
# These can be told not to round, and must then meet the usual tolerance.
MAY_KEEP_FLOATS = {"minilm-int4", "smollm2-int4"}


def rhythm_error(actual: Any, expected: Any) -> float:
    """1 less the correlation of the two sounds' levels in decibels, over frames of 25 ms."""
    if actual.shape != expected.shape:
        return float("inf")
    powers = np.square([actual, expected]).reshape(2, -1, 600).mean(2)
    return float(1 - np.corrcoef(np.log(powers + 1e-8))[0, 1])


def mean_error(actual: Any, expected: Any) -> float:
    """The root mean square of the difference, over that of the values."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return float("inf")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def in_order_of(detections: list[Any], expected: list[Any]) -> list[Any]:
    """Boxes, scores and labels. Those whose scores all but tie may come in either order."""
    (boxes, _, labels), (wanted_boxes, _, wanted_labels) = detections, expected
    if len(boxes) != len(wanted_boxes):
        return detections
    distances = np.abs(wanted_boxes[:, None] - boxes).sum(2)
    nearest = np.where(wanted_labels[:, None] == labels, distances, np.inf).argmin(1)
    # The scores stay, so that their order is still checked.
    return [boxes[nearest], detections[1], labels[nearest]]


def error_of(actual: Any, expected: Any) -> float:
    """The largest difference, over the largest value. Integers must be equal."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return float("inf")
    if np.array_equal(actual, expected):
        return 0
    if expected.dtype.kind != "f":
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def check(model: dnnl_ops.CompiledGraph, case: Path) -> tuple[bool, str]:
    inputs = inputs_of(case)
    actual, expected, name = model.run(inputs), outputs_of(case), case.parent.name
    if name == "ssdlite":
        actual = in_order_of(actual, expected)
    measure = rhythm_error if name == "kokoro" else error_of
    tolerance = {"piper": PIPER_TOLERANCE, "kokoro": RHYTHM_TOLERANCE}.get(name, TOLERANCE)
    if name in ROUNDING_TOLERANCES:
        measure, tolerance = mean_error, ROUNDING_TOLERANCES[name]
    error = np.max([measure(*pair) for pair in zip(actual, expected, strict=True)])
    steps = model.profile(inputs)
    reorders = sum(step.is_reorder for step in steps)
    passed = error <= tolerance and not (reorders and "resnet" in name)
    return passed, f"error {error:.1e}; {len(steps)} steps, {reorders} reorders"


def check_unrounded(case: Path) -> tuple[bool, str]:
    model = onnx.load(model_in(case.parent))
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    contents, inputs = model.SerializeToString(), inputs_of(case)
    expected = onnxruntime.InferenceSession(contents).run(None, inputs)
    error = np.max(list(map(error_of, dnnl_ops.load(contents).run(inputs), expected)))
    return error <= TOLERANCE, f"error {error:.1e}"


def count_failures(folder: Path) -> int:
    def tell(name: str, passed: bool, remark: str) -> int:
        print(f"{'ok' if passed else 'FAILED':6} {f'{folder.name} {name}':30} {remark}", flush=True)
        return int(not passed)

    cases = sorted(path.parent for path in folder.glob("*/output-0.npy"))
    try:
        model = dnnl_ops.load(model_in(folder))
        first = model.run(inputs_of(cases[0]))
        failures = sum(tell(case.name, *check(model, case)) for case in cases)
        if not all(map(np.array_equal, first, model.run(inputs_of(cases[0])))):
            failures += tell(cases[0].name, False, "other bits after the other cases")
        if folder.name in MAY_KEEP_FLOATS:
            failures += tell("unrounded", *check_unrounded(cases[1]))
        if folder.name in CHECKS:
            failures += tell("generate", *CHECKS[folder.name](folder))
    except dnnl_ops.Error as error:
        return tell("", False, str(error))
    return failures


def main() -> int:
    root, patterns = Path(sys.argv[1]), sys.argv[2:] or ["[!.]*"]
    folders = [folder for pattern in patterns for folder in sorted(root.glob(pattern))]
    failed = [folder.name for folder in folders if count_failures(folder)]
    print(f"{len(folders)} models, {len(failed)} failed", *failed)
    return 1 if failed or not folders else 0


if __name__ == "__main__":
    sys.exit(main())
