"""Times Transformers' checkpoints as they load, where no two calls have the same shapes.

    python benchmarks/frameworks/pytorch_transformers.py [--cases distilgpt2 ...] [--weight-bits 8]

`generate` runs under `freeze`, and fine-tuning under torch.compile. Each takes turns with eager
code, which has a malloc that keeps its memory. The checkpoints come from Hugging Face.
"""

from __future__ import annotations

import argparse
import copy
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from timing import keep_freed_memory, seconds_of

import dnnl_ops.torch

NEW_TOKENS = 100
PROMPTS = [
    "The history of the city begins with",
    "Once upon a time, in a land far away, there was",
    "To bake good bread at home, you first need to understand how flour and water",
    "A matrix product is",
    "Dear colleagues, I am writing to tell you about",
]
BATCH = 8
LENGTHS = range(32, 129)


def ratio_text(eager: Sequence[float], ours: Sequence[float]) -> str:
    ratios = sorted(a / b for a, b in zip(eager, ours, strict=True))
    return f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


class Generation:
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._eager = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=options.dtype)
        self._ours = dnnl_ops.torch.freeze(
            self._eager, weight_bits=options.weight_bits, dynamic=options.dynamic
        )

    def _generate(self, model: Any, prompt: str, count: int = NEW_TOKENS, **options: bool) -> Any:
        return model.generate(
            **self._tokenizer(prompt, return_tensors="pt"),
            min_new_tokens=count,
            max_new_tokens=count,
            do_sample=False,
            pad_token_id=self._tokenizer.eos_token_id,
            **options,
        )

    def warm_up(self) -> None:
        for model in self._ours, self._eager:
            first = [seconds_of(self._generate, model, prompt, 4) for prompt in PROMPTS[:3]]
            who = "eager" if model is self._eager else "dnnl_ops"
            print(f"  first three prompts, {who}:", ", ".join(f"{t:.1f} s" for t in first))

    def measure(self, rounds: int) -> None:
        eager, ours, kernels, forward = [], [], [], []
        for prompt in (PROMPTS * rounds)[:rounds]:
            eager.append(seconds_of(self._generate, self._eager, prompt))
            with _Stopwatch(self._ours) as watch, dnnl_ops.torch.profile() as report:
                self._generate(self._ours, prompt)
            ours.append(report.seconds)
            kernels.append(report.kernel_seconds)
            forward.append(watch.seconds)
        slow, whole, model, graphs = (
            statistics.median(times) * 1e3 / NEW_TOKENS for times in (eager, ours, forward, kernels)
        )
        print(
            f"  a token in {self._eager.dtype}: eager {slow:.1f} ms, dnnl_ops {whole:.1f} ms, "
            f"{ratio_text(eager, ours)}, target 1.5\n"
            f"  of ours: {graphs:.1f} ms in our graphs, "
            f"{model - graphs:.1f} in guards and wrappers, {whole - model:.1f} in generate"
        )

    def compare(self, rounds: int) -> None:
        """Two tokens whose scores agree to a rounding may swap, and then the texts part."""
        options = {"return_dict_in_generate": True, "output_scores": True}
        for prompt in PROMPTS[:rounds]:
            eager, ours = (self._generate(m, prompt, **options) for m in (self._eager, self._ours))
            theirs, own = (result.sequences[0, -NEW_TOKENS:] for result in (eager, ours))
            same = int((theirs == own).cumprod(0).sum())
            line = f"  the same tokens: {same} of {NEW_TOKENS}"
            if same < NEW_TOKENS:
                scores = eager.scores[same][0]
                line += f", then eager scores its own {scores[theirs[same]]:g}"
                line += f" and ours {scores[own[same]]:g}"
            print(line)


class _Stopwatch:
    """Sums the time of a model's calls."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.seconds = 0.0
        self._hooks = [
            model.register_forward_pre_hook(lambda *_: self._add(-time.perf_counter())),
            model.register_forward_hook(lambda *_: self._add(time.perf_counter())),
        ]

    def _add(self, seconds: float) -> None:
        self.seconds += seconds

    def __enter__(self) -> _Stopwatch:
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()


class FineTuning:
    """A classifier with its dropout and fused AdamW, on padded batches. No length comes twice."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        kind = transformers.AutoModelForSequenceClassification
        model = kind.from_pretrained(name, dtype=options.dtype).train()
        backend = dnnl_ops.torch.compile_backend
        self._eager = self._trainer(copy.deepcopy(model))
        self._ours = self._trainer(torch.compile(model, backend=backend, dynamic=options.dynamic))
        self._lengths = random.Random(0).sample(LENGTHS, len(LENGTHS))
        self._losses: list[list[float]] = []

    @staticmethod
    def _trainer(model: Any) -> Callable[[dict[str, torch.Tensor]], float]:
        optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)

        def step(batch: dict[str, torch.Tensor]) -> float:
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return float(loss.detach())

        return step

    def _round(self) -> tuple[dnnl_ops.torch.Report, dnnl_ops.torch.Report]:
        length = self._lengths.pop()
        torch.manual_seed(length)
        mask = torch.arange(length) < torch.randint(length // 2, length + 1, (BATCH, 1))
        batch = {
            "input_ids": torch.randint(1000, 30000, (BATCH, length)) * mask,
            "attention_mask": mask.long(),
            "labels": torch.randint(2, (BATCH,)),
        }
        reports, losses = [], []
        for step in self._eager, self._ours:
            torch.manual_seed(length)
            with dnnl_ops.torch.profile() as report:
                losses.append(step(batch))
            reports.append(report)
        self._losses.append(losses)
        return reports[0], reports[1]

    def warm_up(self) -> None:
        eager, ours = zip(*(self._round() for _ in range(3)), strict=True)
        for who, reports in ("dnnl_ops", ours), ("eager", eager):
            print(f"  first three steps, {who}:", ", ".join(f"{r.seconds:.1f} s" for r in reports))

    def measure(self, rounds: int) -> None:
        pairs = [self._round() for _ in range(min(3 * rounds, len(self._lengths)))]
        eager, ours = ([report.seconds for report in side] for side in zip(*pairs, strict=True))
        share = statistics.median(report.share for _, report in pairs)
        print(
            f"  a step: eager {statistics.mean(eager) * 1e3:.0f} ms, "
            f"dnnl_ops {statistics.mean(ours) * 1e3:.0f} ms, "
            f"{ratio_text(eager, ours)}, target 1.4\n"
            f"  of ours: {share:.1%} in our graphs"
        )

    def compare(self, _rounds: int) -> None:
        gap = max(abs(eager - ours) for eager, ours in self._losses)
        print(f"  the losses of {len(self._losses)} steps differ by at most {gap:.1e}")


CASES: dict[str, tuple[type[Generation] | type[FineTuning], str]] = {
    "distilgpt2": (Generation, "distilbert/distilgpt2"),
    "smollm2": (Generation, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilbert": (FineTuning, "distilbert/distilbert-base-uncased"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dtype", default="auto", help="the default is the checkpoint's own")
    parser.add_argument("--weight-bits", type=int, choices=[4, 8], help="for our `generate` alone")
    parser.add_argument("--dynamic", action="store_true", default=None, help="for torch.compile")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    transformers.logging.set_verbosity_error()
    keep_freed_memory()
    for name in options.cases:
        print(name, flush=True)
        torch.compiler.reset()
        torch.manual_seed(0)
        kind, checkpoint = CASES[name]
        case = kind(checkpoint, options)
        case.warm_up()
        case.measure(options.rounds)
        case.compare(options.rounds)


if __name__ == "__main__":
    main()
