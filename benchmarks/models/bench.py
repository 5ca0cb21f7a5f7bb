"""Times the exported networks beside ONNX Runtime and OpenVINO. See docs/benchmarks.md."""

import argparse
import fnmatch
import json
import statistics
import subprocess
import sys
from pathlib import Path

from streams import STREAMS

CASES = [
    *("resnet18/1", "resnet50/1", "mobilenet-v2/1", "vit/1", "detr/1x480x640", "ssdlite/1x480x640"),
    *("minilm/1x128", "minilm-optimized/1x128", "bert-base/1x128", "roberta-base/1x128"),
    *("mpnet/1x128", "bart/1x128", "t5-encoder/1x128", "t5-decoder/1x60+1"),
    *("distilgpt2-cache/1x200+1", "whisper-encoder/1", "whisper-decoder/1x60+1"),
    *("silero-vad/1x16000", "piper/sentence", "kokoro/sentence"),
    *STREAMS,
]
WITH_OPENVINO = {"resnet18", "resnet50", "mobilenet-v2", "minilm", "vit"}
# For ONNX Runtime's offline optimizer: the kind of network, and its heads and width if it asks.
KINDS: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(["minilm", "bert-base", "roberta-base", "mpnet"], ("bert",)),
    "vit": ("vit",),
    "whisper-encoder": ("bart", 6, 384),
}
OURS, ONNX_RUNTIME, OPENVINO = "dnnl_ops", "ONNX Runtime", "OpenVINO"
Figures = dict[str, float]


def fused_for_onnxruntime(model: Path) -> Path:
    """Its offline optimizer finds attention, which a session by itself may miss."""
    fused = model.with_name("model-onnxruntime.onnx")
    if not fused.exists():
        # Before ONNX Runtime, which would load a C++ library that is too old for it.
        import onnx  # noqa: F401
        from onnxruntime.transformers.optimizer import optimize_model

        optimized = optimize_model(str(model), *KINDS[model.parent.name], opt_level=0)
        optimized.save_model_to_file(str(fused))
    return fused


def contenders(folder: Path) -> dict[str, Path]:
    """Each runtime with its model. A peer gets whichever form of the model suits it."""
    model = folder / "model.onnx"
    peers = [ONNX_RUNTIME, OPENVINO] if folder.name in WITH_OPENVINO else [ONNX_RUNTIME]
    models = dict.fromkeys([OURS, *peers], model)
    if (traced := folder.with_name(f"{folder.name}-traced") / model.name).exists():
        models |= {f"{peer}, traced": traced for peer in peers}
    if folder.name in KINDS:
        models[f"{ONNX_RUNTIME}, fused"] = fused_for_onnxruntime(model)
    return models


def report(name: str, rounds: dict[str, list[Figures]]) -> None:
    def median(contender: str, key: str) -> float:
        return statistics.median(figures[key] for figures in rounds[contender])

    keys = list(rounds[OURS][0])
    print(f"\n{name:24}", *(f"{key:>9}" for key in keys))
    for contender in rounds:
        print(f"  {contender:22}", *(f"{median(contender, key):9.2f}" for key in keys))
    best = min(rounds.keys() - {OURS}, key=lambda contender: median(contender, "run ms"))
    pairs = zip(rounds[best], rounds[OURS], strict=True)
    ratios = [theirs["run ms"] / ours["run ms"] for theirs, ours in pairs]
    memory = median(OURS, "held MiB") / median(ONNX_RUNTIME, "held MiB")
    print(
        f"  {statistics.median(ratios):.2f} times as fast as {best}",
        f"(rounds: {min(ratios):.2f} to {max(ratios):.2f});",
        f"{memory:.2f} times ONNX Runtime's memory",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--cases", nargs="+", default=["*"], metavar="MODEL/CASE", help="Names or patterns"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    names = [name for each in options.cases for name in fnmatch.filter(CASES, each) or [each]]
    if unknown := [x for x in names if x not in STREAMS and not (options.folder / x).is_dir()]:
        parser.error(f"there is no case {unknown[0]}; the usual ones are {' '.join(CASES)}")
    measure = [sys.executable, str(Path(__file__).with_name("measure.py"))]
    for name in names:
        case = options.folder / name
        models = contenders(case.parent)
        rounds: dict[str, list[Figures]] = {contender: [] for contender in models}
        for _ in range(options.rounds):
            for contender, model in models.items():
                runtime = contender.partition(",")[0]
                arguments = map(str, (runtime, model, case, options.threads, options.seconds))
                rounds[contender].append(
                    json.loads(subprocess.check_output([*measure, *arguments]))
                )
        report(name, rounds)


if __name__ == "__main__":
    main()
