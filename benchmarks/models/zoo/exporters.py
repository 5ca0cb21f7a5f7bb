"""The ways in which people come by an ONNX file."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import torch

Inputs = dict[str, Any]
Cases = dict[str, Inputs]
Writer = Callable[[Path], None]


class Model(NamedTuple):
    """Both functions get the path of model.onnx. The second gives the inputs of each case."""

    write: Writer
    cases: Callable[[Path], Cases]
    # The model that `write` reads, which is exported first.
    source: str | None = None


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a transformers model positional arguments and one result."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def from_pytorch(
    model: torch.nn.Module,
    example: Inputs,
    axes: dict[str, dict[int, str]],
    path: Path,
    *,
    traced: bool = False,
    outputs: list[str] | None = None,
) -> None:
    """`axes` names each input's dynamic axes. `traced` takes the TorchScript exporter."""
    arguments = tuple(torch.from_numpy(value) for value in example.values())
    shapes: Any = tuple(axes[name] for name in example)
    if hasattr(model, "names"):  # It takes *inputs.
        shapes = (shapes,)
    options: dict[str, Any] = {"dynamic_shapes": shapes, "verbose": False}
    if traced:
        options = {"dynamic_axes": axes, "opset_version": 17}
    names = {"input_names": list(example), "output_names": outputs}
    torch.onnx.export(model.eval(), arguments, path, dynamo=not traced, **names, **options)


def published(repository: str, file: str) -> Writer:
    def write(path: Path) -> None:
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, file), path)

    return write


@functools.cache
def _run_optimum(repository: str, task: str, parent: Path) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix=".optimum-", dir=parent)
    script = (
        "import sys; from optimum.exporters.onnx import main_export;"
        "main_export(*sys.argv[1:], library_name='transformers', do_validation=False)"
    )
    python = Path(sys.prefix) / "optimum" / "bin" / "python"
    subprocess.run([python, "-c", script, repository, folder.name, task], check=True)
    return folder


def from_optimum(repository: str, task: str, file: str = "model.onnx") -> Writer:
    """One export serves an encoder and its decoder."""

    def write(path: Path) -> None:
        (Path(_run_optimum(repository, task, path.parents[1]).name) / file).rename(path)

    return write


def from_genai(repository: str, precision: str) -> Writer:
    def write(path: Path) -> None:
        # As a module, it would first load a C++ library that is too old for conda's onnx.
        package = importlib.metadata.distribution("onnxruntime-genai")
        builder = package.locate_file("onnxruntime_genai/models/builder.py")
        command = [sys.executable, str(builder), "-m", repository]
        command += ["-p", precision, "-e", "cpu", "-o", str(path.parent)]
        command += [
            "-c",
            huggingface_hub.constants.HF_HUB_CACHE,
            "--extra_options",
            "hf_token=false",
        ]
        subprocess.run(command, check=True, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})

    return write
