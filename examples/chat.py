"""Chats with SmolLM2-135M-Instruct in 4 bits.

Make the model once, in the folder smollm2, and start the chat:

    pip install tokenizers onnxruntime-genai onnx-ir torch transformers
    python examples/chat.py --make smollm2
    python examples/chat.py smollm2

Ctrl-C stops an answer, and Ctrl-D ends the chat.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import dnnl_ops

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM."
# An answer's last token is never fed, so each turn starts by ending the one before.
TURN = "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
# The model gives logits for every token, so a long message goes in pieces.
PIECE = 256


def make_model(folder: Path) -> int:
    """Downloads the weights, and lets onnxruntime-genai's builder write them in 4 bits."""
    package = importlib.util.find_spec("onnxruntime_genai")
    if package is None or package.origin is None:
        sys.exit("--make needs more: pip install onnxruntime-genai onnx-ir torch transformers")
    builder = Path(package.origin).parent / "models" / "builder.py"
    with tempfile.TemporaryDirectory() as downloads:
        command = [sys.executable, str(builder), "-m", MODEL]
        command += ["-p", "int4", "-e", "cpu", "-o", str(folder), "-c", downloads]
        command += ["--extra_options", "hf_token=false"]
        return subprocess.call(command, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})


class Chat:
    def __init__(self, folder: Path, temperature: float) -> None:
        settings = json.loads((folder / "genai_config.json").read_text(encoding="utf-8"))["model"]
        self.context, self.end = settings["context_length"], settings["eos_token_id"]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.temperature = temperature
        self.random = np.random.default_rng()
        # The stream keeps the KV cache from token to token, and from turn to turn.
        self.stream = dnnl_ops.load(folder / "model.onnx").stream()
        self.feed(self.tokenizer.encode(SYSTEM).ids)
        self.start = self.stream.length

    def feed(self, tokens: list[int]) -> Any:
        """Returns the logits for the token after these."""
        for at in range(0, len(tokens), PIECE):
            ids = np.array([tokens[at : at + PIECE]], np.int64)
            mask = np.ones((1, self.stream.length + ids.size), np.int64)
            (logits,) = self.stream.run({"input_ids": ids, "attention_mask": mask})
        return logits[0, -1]

    def sample(self, logits: Any) -> int:
        """Draws among the 40 likeliest tokens. With Gumbel's noise, the largest is a fair draw."""
        likely = np.argpartition(logits, -40)[-40:]
        return int(
            likely[np.argmax(logits[likely] + self.temperature * self.random.gumbel(size=40))]
        )

    def answer(self, message: str, most_tokens: int) -> None:
        prompt = self.tokenizer.encode(TURN.format(message)).ids
        if self.start + len(prompt) >= self.context:
            print(f"[That is {len(prompt)} tokens, too many for a context of {self.context}.]")
            return
        if self.stream.length + len(prompt) >= self.context:
            print(f"[The context of {self.context} tokens is full, so the chat starts afresh.]")
            self.stream.truncate(self.start)

        # It holds back a token's bytes until they make whole characters.
        decoder = DecodeStream(skip_special_tokens=True)
        logits = self.feed(prompt)
        count, remark, began = 0, "", time.perf_counter()
        with contextlib.suppress(KeyboardInterrupt):
            while (token := self.sample(logits)) != self.end:
                if count == most_tokens or self.stream.length == self.context:
                    remark = "; cut short" if count == most_tokens else "; the context is full"
                    break
                print(decoder.step(self.tokenizer, token) or "", end="", flush=True)
                logits = self.feed([token])
                count += 1
        print(f"\n[{count} tokens, {count / (time.perf_counter() - began):.0f} a second{remark}]")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="the model's folder")
    parser.add_argument("--make", action="store_true", help="make the model there, and exit")
    parser.add_argument(
        "--temperature", type=float, default=0.3, help="0 takes the likeliest token"
    )
    parser.add_argument("--most-tokens", type=int, default=512, help="in one answer")
    options = parser.parse_args()
    if options.make:
        sys.exit(make_model(options.folder))
    for name in ("model.onnx", "tokenizer.json", "genai_config.json"):
        if not (options.folder / name).is_file():
            sys.exit(f"{options.folder / name} is missing. Add --make to make the model first.")
    try:
        chat = Chat(options.folder, options.temperature)
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            while True:
                if message := input("> ").strip():
                    chat.answer(message, options.most_tokens)
        print()
    except dnnl_ops.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
