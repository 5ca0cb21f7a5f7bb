"""Times the exported networks beside ONNX Runtime and OpenVINO. See docs/benchmarks.md."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

# Before ONNX Runtime, which would load a C++ library that is too old for it.
import onnx  # noqa: F401
from cases import arguments_of
from onnxruntime.transformers.optimizer import optimize_model

CASES = ["resnet18/1", "resnet50/1", "mobilenet-v2/1", "minilm/1x128", "vit/1"]
OURS = "dnnl_ops"
Figures = dict[str, float]


def fused_for_onnxruntime(model: Path) -> Path:
    """Its offline optimizer finds attention, which a session by itself may miss."""
    fused = model.with_name("model-onnxruntime.onnx")
    if not fused.exists():
        kind = "vit" if model.parent.name == "vit" else "bert"
        optimize_model(str(model), kind, opt_level=0).save_model_to_file(str(fused))
    return fused


def contenders(case: Path, options: argparse.Namespace) -> dict[str, list[str]]:
    model = case.parent / "model.onnx"
    threads, seconds = str(options.threads), str(options.seconds)

    def peer(name: str, path: Path) -> list[str]:
        script = str(Path(__file__).with_name("peer.py"))
        return [sys.executable, script, name, str(path), str(case), threads, seconds]

    ours = [options.command, "bench", "--json", "--threads", threads, "--seconds", seconds]
    commands = {
        OURS: ours + arguments_of(case),
        "ONNX Runtime": peer("onnxruntime", model),
        "OpenVINO": peer("openvino", model),
    }
    # Each peer gets whichever form of the model suits it.
    if model.parent.name == "vit":
        traced = case.parent.with_name("vit-traced") / "model.onnx"
        commands["ONNX Runtime, traced"] = peer("onnxruntime", traced)
        commands["OpenVINO, traced"] = peer("openvino", traced)
    if model.parent.name in ("vit", "minilm"):
        commands["ONNX Runtime, fused"] = peer("onnxruntime", fused_for_onnxruntime(model))
    return commands


def report(name: str, rounds: dict[str, list[Figures]]) -> None:
    def median(contender: str, key: str) -> float:
        return statistics.median(figures[key] for figures in rounds[contender])

    print(f"\n{name:24} {'run ms':>9} {'load ms':>9} {'first ms':>9} {'peak MiB':>9}")
    keys = ("median_ms", "load_ms", "first_run_ms", "peak_mib")
    for contender in rounds:
        print(f"  {contender:22}", *(f"{median(contender, key):9.2f}" for key in keys))
    best = min(rounds.keys() - {OURS}, key=lambda contender: median(contender, "median_ms"))
    pairs = zip(rounds[best], rounds[OURS], strict=True)
    ratios = [theirs["median_ms"] / ours["median_ms"] for theirs, ours in pairs]
    memory = median(OURS, "peak_mib") / median("ONNX Runtime", "peak_mib")
    print(
        f"  {statistics.median(ratios):.2f} times as fast as {best}",
        f"(rounds: {min(ratios):.2f} to {max(ratios):.2f});",
        f"{memory:.2f} times ONNX Runtime's memory",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="MODEL/CASE")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    for name in options.cases:
        commands = contenders(options.folder / name, options)
        rounds: dict[str, list[Figures]] = {contender: [] for contender in commands}
        for _ in range(options.rounds):
            for contender, command in commands.items():
                rounds[contender].append(json.loads(subprocess.check_output(command)))
        report(name, rounds)


if __name__ == "__main__":
    main()
