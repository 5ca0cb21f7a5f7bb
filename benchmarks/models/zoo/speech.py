"""Speech detection, recognition and synthesis."""
# ruff: noqa: RUF001 (phonetic letters look like others)

import importlib.metadata
import json
import shutil
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import onnxruntime

from zoo.exporters import Cases, Model, from_optimum, normal, published
from zoo.text import merged_decoder_steps

# The phonemes of "Hello.", "The quick brown fox..." and "It was the best of times...".
PHRASES = {
    "word": "həlˈoʊ.",
    "sentence": "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "clauses": "ɪt wʌzðə bˈɛst ʌv tˈaɪmz, ɪt wʌzðə wˈɜːst ʌv tˈaɪmz, ɪt wʌzðɪ ˈeɪdʒ ʌv wˈɪzdəm.",
}
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# Kokoro sums its pitch into phases, and takes the angles of their spectrum. The least rounding
# error in the pitch turns some of them over, so no two runtimes agree on this source signal.
KOKORO_PITCH = "/decoder/decoder/Unsqueeze_output_0"
KOKORO_SOURCE = "/decoder/decoder/generator/Concat_3_output_0"
WHISPER = ("openai/whisper-tiny", "automatic-speech-recognition-with-past")


def published_json(repository: str, file: str) -> Any:
    return json.loads(Path(huggingface_hub.hf_hub_download(repository, file)).read_bytes())


def silero(path: Path) -> None:
    package = importlib.metadata.distribution("silero-vad")
    shutil.copyfile(str(package.locate_file("silero_vad/data/silero_vad.onnx")), path)


def silero_cases(_: Path) -> Cases:
    cases = {}
    for batch, rate in [(1, 16000), (1, 8000), (5, 16000)]:
        seconds = np.arange(576 * rate // 16000) / rate
        vowel = sum(np.sin(2 * np.pi * 130 * k * seconds) / k for k in range(1, 20))
        cases[f"{batch}x{rate}"] = {
            "input": (0.1 * vowel + 0.01 * normal(batch, len(seconds))).astype(np.float32),
            "state": 0.1 * normal(2, batch, 128),
            "sr": np.array(rate),
        }
    return cases


def piper_cases(_: Path) -> Cases:
    """The first and last scales are those of the noise, without which runs can be compared."""
    table = published_json(PIPER[0], f"{PIPER[1]}.json")["phoneme_id_map"]
    cases = {}
    for name, phrase in PHRASES.items():
        ids = [table[phoneme][0] for phoneme in "_".join(f"^{phrase}$")]
        cases[name] = {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": np.array([0, 1, 0], np.float32),
        }
    return cases


kokoro = published(KOKORO, "onnx/model.onnx")


def kokoro_cases(_: Path) -> Cases:
    """The voice is seeded."""
    table = published_json(KOKORO, "tokenizer.json")["model"]["vocab"]
    return {
        name: {
            "input_ids": np.array([[0, *(table[phoneme] for phoneme in phrase), 0]]),
            "style": 0.1 * normal(1, 256),
            "speed": np.ones(1, np.float32),
        }
        for name, phrase in PHRASES.items()
    }


def open_kokoro(path: Path) -> None:
    """Kokoro with its source signal as an input, and the pitch that it stems from as an output."""
    kokoro(path)
    model = onnx.load(path)
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["source" if name == KOKORO_SOURCE else name for name in node.input]
    describe, real = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    graph.input.append(describe("source", real, [1, 22, "frames"]))
    graph.output.append(describe(KOKORO_PITCH, real, [1, 1, "pitches"]))
    onnx.save(model, path)


def open_kokoro_cases(path: Path) -> Cases:
    whole = onnx.load(huggingface_hub.hf_hub_download(KOKORO, "onnx/model.onnx"))
    whole.graph.output.append(onnx.ValueInfoProto(name=KOKORO_SOURCE))
    session = onnxruntime.InferenceSession(whole.SerializeToString())
    return {
        name: inputs | {"source": session.run([KOKORO_SOURCE], inputs)[0]}
        for name, inputs in kokoro_cases(path).items()
    }


MODELS = {
    "silero-vad": Model(silero, silero_cases),
    "piper": Model(published(*PIPER), piper_cases),
    "kokoro": Model(kokoro, kokoro_cases),
    "kokoro-open": Model(open_kokoro, open_kokoro_cases),
    "whisper-encoder": Model(
        from_optimum(*WHISPER, "encoder_model.onnx"),
        lambda _: {str(n): {"input_features": 0.5 * normal(n, 80, 3000)} for n in (1, 2)},
    ),
    "whisper-decoder": Model(
        from_optimum(*WHISPER, "decoder_model_merged.onnx"),
        lambda _: merged_decoder_steps(layers=4, heads=6, width=384, sources=[1500]),
    ),
}
