"""Times the exported networks beside their peers. See docs/benchmarks.md."""

import argparse
import fnmatch
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from streams import GENERATIONS, STREAMS

CASES = [
    *("resnet18/1", "resnet50/1", "mobilenet-v2/1", "vit/1", "detr/1x480x640", "ssdlite/1x480x640"),
    *("minilm/1x128", "minilm-optimized/1x128", "bert-base/1x128", "roberta-base/1x128"),
    *("mpnet/1x128", "bart/1x128", "t5-encoder/1x128", "t5-decoder/1x60+1"),
    *("distilgpt2-cache/1x200+1", "whisper-encoder/1", "whisper-decoder/1x60+1"),
    *("silero-vad/1x16000", "piper/sentence", "kokoro/sentence"),
    *("minilm-int4/1x128", "minilm-int8/1x128"),
    *("resnet50-qdq/1", "resnet50-qoperator/1", "resnet50-qdq-7bit/1"),
    *STREAMS,
    *GENERATIONS,
]
WITH_OPENVINO = {"resnet18", "resnet50", "mobilenet-v2", "minilm", "vit"}
# For ONNX Runtime's offline optimizer: the kind of network, and its heads and width if it asks.
KINDS: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(["minilm", "bert-base", "roberta-base", "mpnet"], ("bert",)),
    **dict.fromkeys(["minilm-int4", "minilm-int8"], ("bert",)),
    "vit": ("vit",),
    "whisper-encoder": ("bart", 6, 384),
}
WITH_LLAMA_CPP = {"smollm2-int4", "random-0.5b-int4"}
# Its next token reads all of its weights, from memory.
BOUND_BY_MEMORY = "random-0.5b-int4/generate"
OURS, ONNX_RUNTIME, OPENVINO, LLAMA_CPP = "dnnl_ops", "ONNX Runtime", "OpenVINO", "llama.cpp"
HERE = Path(__file__).parent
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


def converted_for_llama_cpp(model: Path) -> Path:
    converted = model.with_suffix(".gguf")
    if not converted.exists():
        import to_gguf

        draft = model.with_suffix(".draft")
        to_gguf.write(model, draft)
        draft.rename(converted)
    return converted


def contenders(case: Path) -> dict[str, Path]:
    """Each runtime with its model. A peer gets whichever form of the model suits it."""
    folder = case.parent
    model = folder / "model.onnx"
    peers = [ONNX_RUNTIME, OPENVINO] if folder.name in WITH_OPENVINO else [ONNX_RUNTIME]
    models = dict.fromkeys([OURS, *peers], model)
    if (traced := folder.with_name(f"{folder.name}-traced") / model.name).exists():
        models |= {f"{peer}, traced": traced for peer in peers}
    if folder.name in KINDS:
        models[f"{ONNX_RUNTIME}, fused"] = fused_for_onnxruntime(model)
    if folder.name in WITH_LLAMA_CPP and case.name == "generate":
        models |= dict.fromkeys([LLAMA_CPP, f"{LLAMA_CPP}, flash"], converted_for_llama_cpp(model))
    return models


def python_for(contender: str, models: Path) -> Path:
    """llama.cpp takes minutes to compile, so it gets its environment when a case needs it."""
    if not contender.startswith(LLAMA_CPP):
        return Path(sys.executable)
    folder = models.parent / "llama"
    subprocess.run([HERE.parents[1] / "scripts/python_environment.sh", "llama", folder], check=True)
    return folder / "bin" / "python"


def file_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("model.onnx*"))


def reading_milliseconds(folder: Path, threads: int) -> float:
    """The time in which the machine reads as much memory as the model's files hold."""
    source, program = HERE / "read_memory.cc", folder / "read_memory"
    if not program.exists():
        options = ["-O2", "-march=native", "-fopenmp"]
        subprocess.run([os.environ.get("CXX", "c++"), *options, source, "-o", program], check=True)
    return float(subprocess.check_output([program, str(file_bytes(folder)), str(threads)]))


def spread(theirs: list[float], ours: list[float]) -> tuple[float, str]:
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    return statistics.median(ratios), f"(rounds: {min(ratios):.2f} to {max(ratios):.2f})"


def report(case: Path, rounds: dict[str, list[Figures]], readings: list[float]) -> None:
    def each(contender: str, key: str) -> list[float]:
        return [figures[key] for figures in rounds[contender]]

    def median(contender: str, key: str) -> float:
        return statistics.median(each(contender, key))

    keys = list(rounds[OURS][0])
    print(f"\n{f'{case.parent.name}/{case.name}':26}", *(f"{key:>9}" for key in keys))
    for contender in rounds:
        print(f"  {contender:24}", *(f"{median(contender, key):9.2f}" for key in keys))
    size = file_bytes(case.parent)
    for key in (key for key in keys if key == "run ms" or "+" in key):
        _, best = min((median(peer, key), peer) for peer in rounds.keys() - {OURS})
        ratio, extremes = spread(each(best, key), each(OURS, key))
        print(f"  {key.removesuffix(' ms')}: {ratio:.2f} times as fast as {best} {extremes}")
        if readings:
            ratio, extremes = spread(readings, each(OURS, key))
            rate = size / statistics.median(readings) / 1e6
            print(f"  and {ratio:.0%} of the read bandwidth of {rate:.1f} GB/s {extremes}")
    memory = median(OURS, "held MiB") / median(ONNX_RUNTIME, "held MiB")
    key = "model MiB" if "model MiB" in keys else "held MiB"
    print(
        f"  memory: {memory:.2f} times ONNX Runtime's; {key.removesuffix(' MiB')} is",
        f"{median(OURS, key) * 2**20 / size:.2f} times the file's {size / 2**20:.1f} MiB",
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
    if unknown := [x for x in names if x not in CASES and not (options.folder / x).is_dir()]:
        parser.error(f"there is no case {unknown[0]}; the usual ones are {' '.join(CASES)}")
    for name in names:
        case = options.folder / name
        models = contenders(case)
        pythons = {contender: python_for(contender, options.folder) for contender in models}
        rounds: dict[str, list[Figures]] = {contender: [] for contender in models}
        readings = []
        for _ in range(options.rounds):
            if name == BOUND_BY_MEMORY:
                readings.append(reading_milliseconds(case.parent, options.threads))
            for contender, model in models.items():
                arguments = map(str, (contender, model, case, options.threads, options.seconds))
                command = [str(pythons[contender]), str(HERE / "measure.py"), *arguments]
                rounds[contender].append(json.loads(subprocess.check_output(command)))
        report(case, rounds, readings)


if __name__ == "__main__":
    main()
