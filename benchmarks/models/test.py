"""Compares the dnnl-ops command's results with those that were exported beside each model.

Usage: test.py COMMAND FOLDER [PATTERN], where the pattern selects models by name.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import arguments_of

TOLERANCE = 1e-4


def error_of(command: str, case: Path) -> float:
    """The largest difference, over the largest value."""
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        run = [command, "run", *arguments_of(case), "--output", folder]
        subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
        for path in case.glob("output-*.npy"):
            expected, actual = np.load(path), np.load(Path(folder) / path.name)
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                return float("inf")
            errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def main() -> int:
    command, folder, *pattern = sys.argv[1:]
    cases = sorted(Path(folder).glob(f"{pattern[0] if pattern else '[!.]*'}/*/output-0.npy"))
    failures = 0 if cases else 1
    for case in (path.parent for path in cases):
        error = error_of(command, case)
        plan = subprocess.check_output([command, "inspect", *arguments_of(case)], text=True)
        summary = plan.splitlines()[-1]
        has_reorders = "resnet" in case.parent.name and "reorders: 0," not in summary
        passed = error <= TOLERANCE and not has_reorders
        failures += 0 if passed else 1
        name = f"{case.parent.name} {case.name}"
        print(
            f"{'ok' if passed else 'FAILED':6} {name:26} error {error:.1e}; {summary}", flush=True
        )
    print(f"{len(cases)} cases, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
