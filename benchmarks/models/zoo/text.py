"""Text encoders and language models."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.transformers.optimizer import optimize_model

from zoo.exporters import (
    Cases,
    FirstOutput,
    Inputs,
    Model,
    Writer,
    from_genai,
    from_optimum,
    from_pytorch,
    normal,
    published,
)

TEXT_AXES = {0: "batch", 1: "length"}
SIZES = [(1, 128), (1, 1), (1, 13), (3, 40), (1, 384)]
# The batch, the tokens in the cache, and the new ones.
Step = tuple[int, int, int]
STEPS = [(1, 0, 12), (1, 12, 1), (1, 13, 1), (1, 200, 1), (2, 7, 5), (1, 0, 1)]
# ONNX Runtime's GroupQueryAttention takes several tokens after a past only in a batch of one.
GENAI_STEPS = [(1, 0, 12), (1, 12, 1), (1, 200, 1), (1, 7, 5), (2, 0, 6), (1, 0, 1)]


def tokens(batch: int, length: int, *, types: bool = False) -> Inputs:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 + 1 :] = 0
    inputs = {"input_ids": ids, "attention_mask": mask}
    return inputs | {"token_type_ids": np.zeros_like(ids)} if types else inputs


def sentences(_: Path, *, types: bool = False) -> Cases:
    return {f"{batch}x{length}": tokens(batch, length, types=types) for batch, length in SIZES}


def typed_sentences(path: Path) -> Cases:
    return sentences(path, types=True)


def padded_sentences(path: Path) -> Cases:
    """RoBERTa and its kin find positions and ends from the tokens: 2 ends a text, and 1 pads it."""
    cases = sentences(path)
    for inputs in cases.values():
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        ids[mask == 0] = 1
        ids[np.arange(len(ids)), mask.sum(1) - 1] = 2
    return cases


def cache(layers: int, shape: tuple[int, ...], part: str = "") -> Inputs:
    """Keys and values under Optimum's names."""
    names = [f"past_key_values.{i}.{part}{x}" for i in range(layers) for x in ("key", "value")]
    return dict(zip(names, 0.5 * normal(len(names), *shape), strict=True))


def step(batch: int, past: int, new: int, layers: int, heads: int) -> Inputs:
    mask = np.ones((batch, past + new), np.int64)
    mask[1:, : past // 2] = 0
    return {
        "input_ids": tokens(batch, new)["input_ids"],
        "attention_mask": mask,
        "position_ids": mask.cumsum(1)[:, past:] - 1,
    } | cache(layers, (batch, heads, past, 64))


def steps(path: Path, layers: int, heads: int, sizes: list[Step] = STEPS) -> Cases:
    """The model fills the caches itself, since random ones would magnify rounding errors."""
    session = onnxruntime.InferenceSession(path)
    cases = {}
    for batch, past, new in sizes:
        inputs = cases[f"{batch}x{past}+{new}"] = step(batch, past, new, layers, heads)
        if past:
            prompt = step(batch, 0, past, layers, heads)
            _, *present = session.run(None, {x.name: prompt[x.name] for x in session.get_inputs()})
            inputs.update(zip(list(inputs)[3:], present, strict=True))
    return cases


def merged_decoder_steps(layers: int, heads: int, width: int, sources: list[int]) -> Cases:
    """For Optimum's decoder whose `If` chooses between a first step and one with a cache."""
    cases = {}
    sizes = [(1, 0, 4), (1, 4, 1), (1, 60, 1), (2, 0, 1), (2, 9, 1)]
    for index, (batch, past, new) in enumerate(sizes):
        source = sources[index % len(sources)]
        cases[f"{batch}x{past}+{new}"] = (
            {
                "input_ids": tokens(batch, new)["input_ids"],
                "encoder_hidden_states": 0.5 * normal(batch, source, width),
                "encoder_attention_mask": tokens(batch, source)["attention_mask"],
                "use_cache_branch": np.array([past > 0]),
            }
            | cache(layers, (batch, heads, past, 64), "decoder.")
            | cache(layers, (batch, heads, source if past else 0, 64), "encoder.")
        )
    return cases


class WithCache(FirstOutput):
    """Gives a language model its cache as plain tensors, after three other inputs."""

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        past = transformers.DynamicCache(zip(inputs[3::2], inputs[4::2], strict=True))
        arguments = dict(zip(self.names[:3], inputs[:3], strict=True))
        logits = self.model(**arguments, past_key_values=past, use_cache=True).logits
        return logits, *(x for layer in past.layers for x in (layer.keys, layer.values))


def distilgpt2_with_cache(path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    example = step(2, 7, 5, layers=6, heads=12)
    past = list(example)[3:]
    axes = dict.fromkeys(example, TEXT_AXES) | {name: {0: "batch", 2: "past"} for name in past}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in past)]
    from_pytorch(WithCache(model, list(example)), example, axes, path, outputs=outputs)


def from_dynamo(repository: str, *, types: bool = False, generates: bool = False) -> Writer:
    def write(path: Path) -> None:
        kind = transformers.AutoModelForCausalLM if generates else transformers.AutoModel
        model = kind.from_pretrained(repository, use_cache=False)
        example = tokens(2, 16, types=types)
        axes = dict.fromkeys(example, TEXT_AXES)
        from_pytorch(FirstOutput(model, list(example)), example, axes, path)

    return write


minilm = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def optimized_minilm(path: Path) -> None:
    minilm(path)
    optimize_model(str(path), "bert", opt_level=0).save_model_to_file(str(path))


def smollm2_genai_steps(path: Path) -> Cases:
    return steps(path, layers=30, heads=3, sizes=GENAI_STEPS)


SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = ("google-t5/t5-small", "text2text-generation-with-past")
MODELS = {
    "minilm": Model(minilm, typed_sentences),
    "minilm-optimized": Model(optimized_minilm, typed_sentences),
    "bert-base": Model(from_dynamo("google-bert/bert-base-uncased", types=True), typed_sentences),
    "roberta-base": Model(from_dynamo("FacebookAI/roberta-base"), padded_sentences),
    "mpnet": Model(
        from_optimum("sentence-transformers/all-mpnet-base-v2", "feature-extraction"),
        padded_sentences,
    ),
    "bart": Model(
        from_optimum("facebook/bart-large-mnli", "text-classification"), padded_sentences
    ),
    "distilgpt2": Model(from_dynamo("distilbert/distilgpt2", generates=True), sentences),
    "distilgpt2-cache": Model(distilgpt2_with_cache, lambda path: steps(path, layers=6, heads=12)),
    "smollm2": Model(
        from_optimum(SMOLLM2, "text-generation-with-past"),
        lambda path: steps(path, layers=30, heads=3),
    ),
    "smollm2-genai": Model(from_genai(SMOLLM2, "fp32"), smollm2_genai_steps),
    "t5-encoder": Model(from_optimum(*T5, "encoder_model.onnx"), sentences),
    "t5-decoder": Model(
        from_optimum(*T5, "decoder_model_merged.onnx"),
        lambda _: merged_decoder_steps(layers=6, heads=8, width=512, sources=[20, 20, 77]),
    ),
}
