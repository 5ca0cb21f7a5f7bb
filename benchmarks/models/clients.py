"""Runs real clients of ONNX Runtime, unchanged, on its sessions and on ours, and compares them.

Usage: clients.py [NAME...]. Each client runs in a new process, whose only change is one line.
"""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import dnnl_ops

SENTENCES = [
    "Hello.",
    "The quick brown fox jumps over the lazy dog, and then it takes a long rest in the shade.",
    "Invoice 20417 is due on 3 March",
]


def piper() -> list[Any]:
    """Speech without noise, and the vowels that Piper's own two models add to Arabic and Hebrew."""
    from piper import PiperVoice, SynthesisConfig
    from piper.hebrew import NakdimonDiacritizer
    from piper.tashkeel import TashkeelDiacritizer

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")]
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = PiperVoice.load(*files).synthesize(" ".join(SENTENCES), config)
    vowels = [TashkeelDiacritizer()("مرحبا بالعالم"), NakdimonDiacritizer()("שלום עולם")]
    return [*(chunk.audio_float_array for chunk in chunks), *vowels]


def magika() -> list[Any]:
    """The types of the files of a release, which never change."""
    from magika import Magika

    paths = (Path(__file__).parents[2] / "tests/release/1.0").glob("*.*")
    results = Magika().identify_paths(sorted(paths))
    return [[str(each.output.label) for each in results], np.array([x.score for x in results])]


def fastembed() -> list[Any]:
    """Embeddings of a padded batch, and of single sentences."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    for file in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
        folder = Path(hf_hub_download(name, f"{file}.json")).parent
    hf_hub_download(name, "onnx/model.onnx")
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=str(folder), threads=2)
    return [*model.embed(SENTENCES), *model.embed(SENTENCES, batch_size=1)]


def rapidocr() -> list[Any]:
    """Detection, orientation and recognition of printed lines."""
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (1100, 200), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(SENTENCES), "black", font_size=24)
    result = RapidOCR(params={"Global.log_level": "error"})(np.asarray(page))
    return [result.txts, result.boxes, np.array(result.scores)]


# Each with the largest difference that it may show, over the largest value. Text must be equal.
# Two magnify rounding: ONNX Runtime itself is up to 2.5e-4 from a run in float64 on Piper's model,
# and 6e-4 on Magika's.
CLIENTS = {piper: 1e-3, magika: 1e-3, fastembed: 1e-4, rapidocr: 1e-4}


def results_of(client: Callable[[], list[Any]], on_ours: bool) -> list[Any]:
    warnings.filterwarnings("error", "dnnl_ops")
    if on_ours:
        onnxruntime.InferenceSession = dnnl_ops.InferenceSession
    results = client()
    if on_ours != (dnnl_ops.cache_stats().misses > 0):
        raise RuntimeError(f"{client.__name__} ran on the wrong session")
    return results


def error_of(actual: Any, expected: Any) -> float:
    if not isinstance(expected, np.ndarray):
        return 0 if actual == expected else float("inf")
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def main() -> int:
    chosen = [client for client in CLIENTS if client.__name__ in sys.argv[1:] or not sys.argv[1:]]
    failures = 0
    for client in chosen:
        sides = []
        for on_ours in (True, False):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                sides.append(process.submit(results_of, client, on_ours).result())
        error = np.max([error_of(*pair) for pair in zip(*sides, strict=True)])
        passed = error <= CLIENTS[client]
        failures += not passed
        verdict = "ok" if passed else "FAILED"
        print(f"{verdict:6} {client.__name__:10} {len(sides[0])} results, error {error:.1e}")
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
