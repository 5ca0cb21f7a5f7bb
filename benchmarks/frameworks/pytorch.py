"""Times the torch.compile backend beside eager PyTorch and Inductor, in interleaved rounds.

    python benchmarks/frameworks/pytorch.py [--cases resnet18-train ...] [--peers eager]

The peers get channels-last models and data, and a malloc that keeps its memory, as their tuning
guides advise. Inductor also gets its C++ wrapper, and freezing where we freeze. Its first run
compiles for minutes; TORCHINDUCTOR_CACHE_DIR says where it keeps the results.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import time
from typing import Any, NamedTuple

import torch
import torch._inductor.config
import torchvision
from timing import keep_freed_memory, seconds_of

import dnnl_ops.torch


class Case(NamedTuple):
    network: str
    batch: int
    trains: bool = False
    frozen: bool = False
    target: float | None = None


CASES = {
    "resnet18-train": Case("resnet18", 8, trains=True, target=1.8),
    "resnet50-frozen": Case("resnet50", 1, frozen=True, target=1.4),
    "resnet50-frozen-8": Case("resnet50", 8, frozen=True),
    "resnet50": Case("resnet50", 1),
    "bert-train": Case("bert", 8, trains=True),
    "bert-frozen": Case("bert", 1, frozen=True),
}
TOKENS = 128


class Bert(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """MiniLM's sizes, with a classifier and the usual dropout."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        self.bert = transformers.BertForSequenceClassification(config)

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.bert(tokens, attention_mask=tokens != 0).logits


def make_problem(case: Case) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if case.network == "bert":
        return Bert(), torch.randint(1, 30000, (case.batch, TOKENS))
    return torchvision.models.get_model(case.network), torch.randn(case.batch, 3, 224, 224)


class Contender:
    def __init__(self, name: str, case: Case, model: torch.nn.Module, data: torch.Tensor) -> None:
        model = copy.deepcopy(model).train(case.trains)
        if name != "dnnl_ops" and data.ndim == 4:
            model = model.to(memory_format=torch.channels_last)
            data = data.contiguous(memory_format=torch.channels_last)
        self._optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)
        if name == "inductor":
            model = torch.compile(model, dynamic=False, options={"cpp_wrapper": True})
        elif name == "dnnl_ops" and case.frozen:
            model = dnnl_ops.torch.freeze(model, dynamic=False)
        elif name == "dnnl_ops":
            model = torch.compile(model, backend=dnnl_ops.torch.compile_backend, dynamic=False)
        self._model, self._data, self._trains = model, data, case.trains

    def run_model(self) -> torch.Tensor:
        with torch.set_grad_enabled(self._trains):
            output = self._model(self._data)
        if self._trains:
            labels = torch.zeros(len(output), dtype=torch.int64)
            torch.nn.functional.cross_entropy(output, labels).backward()
        return output.detach()

    def update(self) -> None:
        if self._trains:
            self._optimizer.step()
            self._optimizer.zero_grad()

    def step(self) -> None:
        self.run_model()
        self.update()


def measure(name: str, peers: list[str], seconds: float) -> None:
    case = CASES[name]
    torch.compiler.reset()
    problem = make_problem(case)
    contenders = {who: Contender(who, case, *problem) for who in ["dnnl_ops", *peers]}
    outputs = []
    for who, contender in contenders.items():
        torch.manual_seed(1)
        # Dynamo reads this too, so as an option of torch.compile it would come too late.
        with torch._inductor.config.patch(freezing=case.frozen and who == "inductor"):
            outputs.append(contender.run_model())
        contender.update()
        contender.step()
    if "eager" in contenders:
        expected = outputs[list(contenders).index("eager")]
        torch.testing.assert_close(outputs[0], expected, rtol=0, atol=1e-3 * expected.abs().max())

    times: dict[str, list[float]] = {who: [] for who in contenders}
    shares: list[float] = []
    end = time.perf_counter() + seconds
    while not shares or time.perf_counter() < end:
        for who, contender in contenders.items():
            if not case.trains:  # The others have driven its weights out of the caches.
                contender.step()
            times[who].append(seconds_of(contender.step))
        with dnnl_ops.torch.profile() as report:
            contenders["dnnl_ops"].run_model()
        contenders["dnnl_ops"].update()
        shares.append(report.share)

    medians = {who: statistics.median(own) for who, own in times.items()}
    line = f"{name:18}" + "".join(f"  {who} {1e3 * t:6.1f} ms" for who, t in medians.items())
    if peers:
        best = min(peers, key=medians.__getitem__)
        ratios = sorted(a / b for a, b in zip(times[best], times["dnnl_ops"], strict=True))
        line += f"  ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        line += f", target {case.target}" if case.target else ""
    share = statistics.median(shares)
    print(f"{line}  in our kernels, without the optimizer: {share:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    peers = ["eager", "inductor"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=15, help="how long each case is timed")
    parser.add_argument("--default-malloc", action="store_true", help="leave glibc's malloc as is")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if not arguments.default_malloc:
        keep_freed_memory()
    for name in arguments.cases:
        measure(name, arguments.peers, arguments.seconds)


if __name__ == "__main__":
    main()
