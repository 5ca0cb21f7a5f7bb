"""Streams of requests in which no shape repeats. Each is sent the outputs of its last request."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from cases import Inputs

Stream = Generator[Inputs, list[Any], None]
# These first requests are not timed, since they pack weights and start threads.
WARM_UPS = 2


def sentences() -> Stream:
    """Each length from 5 to 64 tokens, in a random order."""
    random = np.random.default_rng(0)
    for length in [65, 4, *random.permutation(range(5, 65))]:
        ids = random.integers(1000, 20000, (1, length))
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def images() -> Stream:
    """Forty images with sides of 160 to 320 pixels. No height or width comes twice."""
    random = np.random.default_rng(0)
    heights, widths = (random.permutation(range(160, 321))[: 40 + WARM_UPS] for _ in range(2))
    for height, width in zip(heights, widths, strict=True):
        yield {"pixel_values": random.standard_normal((1, 3, height, width), np.float32)}


def generation() -> Stream:
    """SmolLM2 takes 48 steps after a prompt of 32 tokens, with its outputs as its next cache."""
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 32))
    names = [f"past_key_values.{i}.{kind}" for i in range(30) for kind in ("key", "value")]
    cache = [np.zeros((1, 3, 0, 64), np.float32)] * len(names)
    for _ in range(48 + WARM_UPS):
        past, total = cache[0].shape[2], cache[0].shape[2] + ids.shape[1]
        logits, *cache = yield {
            "input_ids": ids,
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(past, total)[None],
            **dict(zip(names, cache, strict=True)),
        }
        ids = logits[:, -1:].argmax(-1)


STREAMS: dict[str, Callable[[], Stream]] = {
    "minilm/stream": sentences,
    "minilm-int8/stream": sentences,
    "resnet18/stream": images,
    "resnet50/stream": images,
    "smollm2/stream": generation,
}

# For a language model that keeps its cache: the tokens in it, and the new ones, in each work that
# is timed.
GENERATIONS = {
    "smollm2-int4/generate": [(0, 256), (256, 1), (256, 4), (1024, 1)],
    "smollm2-genai/generate": [(256, 1), (1024, 1)],
    "smollm2/generate": [(256, 1), (1024, 1)],
    "random-0.5b-int4/generate": [(32, 1)],
}
