"""Exports well-known networks to ONNX, each with inputs and ONNX Runtime's outputs for them.

Usage: export.py FOLDER. A model that is already there is left alone. FOLDER/NAME holds model.onnx,
and a folder for each case with input-NAME.npy and output-INDEX.npy.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers

Inputs = dict[str, Any]


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a transformers model positional arguments and one result."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def images(batch: int) -> Inputs:
    values = np.random.default_rng(batch).standard_normal((batch, 3, 224, 224))
    return {"pixel_values": values.astype(np.float32)}


def tokens(batch: int, length: int, *, types: bool) -> Inputs:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 + 1 :] = 0
    inputs = {"input_ids": ids, "attention_mask": mask}
    return inputs | {"token_type_ids": np.zeros_like(ids)} if types else inputs


def export(model: torch.nn.Module, example: Inputs, path: Path, *, traced: bool = False) -> None:
    """The batch and the length stay dynamic. `traced` takes PyTorch's older exporter."""
    arguments = tuple(torch.from_numpy(value) for value in example.values())
    axes = {0: "batch", 1: "length"} if "input_ids" in example else {0: "batch"}
    shapes: Any = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _ in example]
    if isinstance(model, FirstOutput):
        shapes = [tuple(shapes)]
    options: dict[str, Any] = {"dynamic_shapes": tuple(shapes), "verbose": False}
    if traced:
        options = {"dynamic_axes": dict.fromkeys(example, axes), "opset_version": 17}
    torch.onnx.export(
        model.eval(), arguments, path, input_names=list(example), dynamo=not traced, **options
    )


def resnet(name: str) -> Callable[[Path], None]:
    return lambda path: export(timm.create_model(name, pretrained=True), images(2), path)


def mobilenet(path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2()
    # Without statistics that suit the random weights, the signal dies out on its way.
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        model.train()(torch.from_numpy(images(4)["pixel_values"]))
    export(model, images(2), path)


def vit(*, traced: bool) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        model = transformers.ViTForImageClassification.from_pretrained(
            "google/vit-base-patch16-224"
        )
        export(FirstOutput(model, list(images(2))), images(2), path, traced=traced)

    return write


def distilgpt2(path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", use_cache=False
    )
    example = tokens(2, 16, types=False)
    export(FirstOutput(model, list(example)), example, path)


def bert(path: Path) -> None:
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    example = tokens(2, 16, types=True)
    export(FirstOutput(model, list(example)), example, path)


def minilm(path: Path) -> None:
    published = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(published, path)


def text_cases(*, types: bool) -> dict[str, Inputs]:
    sizes = [(1, 128), (1, 1), (1, 13), (3, 40), (1, 384)]
    return {f"{batch}x{length}": tokens(batch, length, types=types) for batch, length in sizes}


IMAGE_CASES = {"1": images(1), "3": images(3)}
MODELS = {
    "resnet18": (resnet("resnet18.a1_in1k"), IMAGE_CASES),
    "resnet50": (resnet("resnet50.a1_in1k"), IMAGE_CASES),
    "mobilenet-v2": (mobilenet, IMAGE_CASES),
    "minilm": (minilm, text_cases(types=True)),
    "bert-base": (bert, text_cases(types=True)),
    "vit": (vit(traced=False), IMAGE_CASES),
    "vit-traced": (vit(traced=True), IMAGE_CASES),
    "distilgpt2": (distilgpt2, text_cases(types=False)),
}


def write_cases(folder: Path, cases: dict[str, Inputs]) -> None:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for case, inputs in cases.items():
        (folder / case).mkdir()
        for name, value in inputs.items():
            np.save(folder / case / f"input-{name}.npy", value)
        for index, output in enumerate(session.run(None, inputs)):
            np.save(folder / case / f"output-{index}.npy", output)


def main() -> None:
    for name, (write_model, cases) in MODELS.items():
        folder = Path(sys.argv[1]) / name
        if folder.exists():
            continue
        print(f"Exporting {name}", flush=True)
        draft = folder.with_name(f".{name}")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        write_model(draft / "model.onnx")
        write_cases(draft, cases)
        draft.rename(folder)


if __name__ == "__main__":
    main()
