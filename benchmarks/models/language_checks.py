"""Checks of language models that keep their cache, beside ONNX Runtime on the same file."""

import math
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from generators import Generator, OnnxRuntime, Ours, surprisal
from tokenizers import Tokenizer

PROMPTS = ["The capital of France is", "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n"]
NEW_TOKENS = 64
# Two chapters of Python's language reference, which comes with Python.
TEXTS = [topics["execmodel"], topics["types"]]
TEXT_TOKENS, PIECE = 1024, 128
PERPLEXITY_TOLERANCE = 0.01


def tokens_of(texts: list[str]) -> list[Any]:
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    return [np.array(tokenizer.encode(text).ids, np.int64) for text in texts]


def on_both(folder: Path, work: Callable[[Generator, Any], Any], texts: list[str]) -> list[Any]:
    """For us and for ONNX Runtime, the work's result on each text."""
    results = []
    for generator in (Ours(), OnnxRuntime()):
        generator.load(folder / "model.onnx", threads=2)
        results.append([work(generator, tokens) for tokens in tokens_of(texts)])
    return results


def greedy_tokens(generator: Generator, tokens: Any) -> list[int]:
    generator.truncate(0)
    made = []
    for _ in range(NEW_TOKENS):
        tokens = generator.feed(tokens)[-1:].argmax(1)
        made.append(int(tokens[0]))
    return made


def surprisal_of_text(generator: Generator, tokens: Any) -> float:
    generator.truncate(0)
    tokens = tokens[:TEXT_TOKENS]
    pieces = [generator.feed(tokens[at : at + PIECE]) for at in range(0, len(tokens), PIECE)]
    return surprisal(np.concatenate(pieces), tokens)


def same_tokens(folder: Path) -> tuple[bool, str]:
    same = np.equal(*on_both(folder, greedy_tokens, PROMPTS))
    return bool(same.all()), f"{same.sum()} of {same.size} greedy tokens are ONNX Runtime's"


def same_perplexity(folder: Path) -> tuple[bool, str]:
    ours, theirs = (math.exp(np.mean(each)) for each in on_both(folder, surprisal_of_text, TEXTS))
    remark = f"perplexity {ours:.3f}, and ONNX Runtime's {theirs:.3f}"
    return abs(ours / theirs - 1) <= PERPLEXITY_TOLERANCE, remark


CHECKS = {"smollm2": same_tokens, "smollm2-genai": same_tokens, "smollm2-int4": same_perplexity}
