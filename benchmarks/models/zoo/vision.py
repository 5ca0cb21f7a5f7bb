"""Classifiers and detectors."""

from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers

from zoo.exporters import (
    Cases,
    FirstOutput,
    Inputs,
    Model,
    Writer,
    from_optimum,
    from_pytorch,
    normal,
)

FREE_BATCH = {"pixel_values": {0: "batch"}}
FREE_SIZES = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}


def images(batch: int, height: int = 224, width: int = 224) -> Inputs:
    return {"pixel_values": normal(batch, 3, height, width)}


def batches(_: Path) -> Cases:
    return {"1": images(1), "3": images(3)}


def batches_and_sizes(path: Path) -> Cases:
    sizes = [(1, 160, 288), (2, 97, 131), (1, 32, 32)]
    return batches(path) | {"{}x{}x{}".format(*size): images(*size) for size in sizes}


def resnet(name: str) -> Writer:
    def write(path: Path) -> None:
        from_pytorch(timm.create_model(name, pretrained=True), images(2), FREE_SIZES, path)

    return write


def fit_batch_norms(model: torch.nn.Module, data: torch.Tensor) -> None:
    """Without statistics that suit random weights, the signal dies out on its way."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(data)


def mobilenet(path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2()
    fit_batch_norms(model, torch.from_numpy(normal(4, 3, 224, 224)))
    from_pytorch(model, images(2), FREE_BATCH, path)


def vit(*, traced: bool) -> Writer:
    def write(path: Path) -> None:
        name = "google/vit-base-patch16-224"
        model = transformers.ViTForImageClassification.from_pretrained(name)
        wrapped = FirstOutput(model, list(FREE_BATCH))
        from_pytorch(wrapped, images(2), FREE_BATCH, path, traced=traced)

    return write


def detr_cases(_: Path) -> Cases:
    sizes = [(1, 480, 640), (1, 333, 250), (2, 200, 264)]
    return {
        "{}x{}x{}".format(*size): images(*size)
        | {"pixel_mask": np.ones((size[0], 64, 64), np.int64)}
        for size in sizes
    }


def scene(height: int, width: int, seed: int = 0) -> torch.Tensor:
    """A picture in 0..1 with detail at several scales."""
    generator = torch.Generator().manual_seed(seed)
    layers = [torch.rand(1, 3, n, n, generator=generator) for n in (4, 16, 64)]
    resize = torch.nn.functional.interpolate
    return sum(resize(layer, (height, width), mode="bilinear") for layer in layers) / 3


def ssdlite(path: Path) -> None:
    """The weights are seeded. As in a trained detector, most anchors are surely background."""
    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    network = torch.nn.Sequential(model.backbone, model.head)
    model.head.register_forward_pre_hook(
        lambda _, inputs: (list(inputs[0].values()),) if isinstance(inputs[0], dict) else None
    )
    scenes = torch.cat([2 * scene(320, 320, seed) - 1 for seed in range(16)])
    fit_batch_norms(network, scenes)
    with torch.no_grad():
        layers = [block[1] for block in model.head.classification_head.module_list]
        for layer in layers:
            layer.weight *= 4
        # One score in twenty is to pass the threshold.
        logits = network.eval()(scenes[:2])["cls_logits"]
        background = logits.flatten().quantile(0.95) - np.log(model.score_thresh)
        for layer in layers:
            layer.weight.view(-1, 91, layer.in_channels)[:, 0] = 0
            layer.bias.view(-1, 91)[:, 0] = background
    example = {"images": scene(320, 320).numpy()}
    axes = {"images": {2: "height", 3: "width"}}
    from_pytorch(model, example, axes, path, traced=True, outputs=["boxes", "scores", "labels"])


def ssdlite_cases(_: Path) -> Cases:
    """At odder scales, ONNX Runtime's float32 coordinates in Resize cost it the tolerance."""
    sizes = [(480, 640), (320, 320), (160, 640)]
    return {"1x{}x{}".format(*size): {"images": scene(*size, size[0]).numpy()} for size in sizes}


MODELS = {
    "resnet18": Model(resnet("resnet18.a1_in1k"), batches_and_sizes),
    "resnet50": Model(resnet("resnet50.a1_in1k"), batches_and_sizes),
    "mobilenet-v2": Model(mobilenet, batches),
    "vit": Model(vit(traced=False), batches),
    "vit-traced": Model(vit(traced=True), batches),
    "detr": Model(from_optimum("facebook/detr-resnet-50", "object-detection"), detr_cases),
    "ssdlite": Model(ssdlite, ssdlite_cases),
}
