"""The folders that export.py writes."""

from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]


def model_in(folder: Path) -> Path:
    model = folder / "model.onnx"
    return model if model.exists() else folder / "model-symbol.json"


def input_files(case: Path) -> dict[str, Path]:
    return {path.stem.removeprefix("input-"): path for path in sorted(case.glob("input-*.npy"))}


def inputs_of(case: Path) -> Inputs:
    return {name: np.load(path) for name, path in input_files(case).items()}


def outputs_of(case: Path) -> list[Any]:
    count = len(list(case.glob("output-*.npy")))
    return [np.load(case / f"output-{index}.npy") for index in range(count)]


def arguments_of(case: Path) -> list[str]:
    """The model and the inputs, as the command takes them."""
    inputs = (f"--input={name}={path}" for name, path in input_files(case).items())
    return [str(model_in(case.parent)), *inputs]
