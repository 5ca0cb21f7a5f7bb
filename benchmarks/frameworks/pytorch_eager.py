"""Times to_dnnl() in eager PyTorch, taking turns with its peers.

They are channels_last and to_mkldnn() on ResNet-18, and dense code on packed sequences.
"""

import argparse
import copy
import itertools
import statistics
from collections.abc import Callable

import torch
import torchvision
from timing import seconds_of
from torch.nn.utils import rnn
from torch.utils.mkldnn import to_mkldnn

from dnnl_ops.torch import to_dnnl

Call = Callable[[], object]
Contender = tuple[torch.nn.Module, Call]
LONGEST = 60


def contenders(batch: int, training: bool) -> dict[str, Contender]:
    """Each has a model of its own, and a forward pass that ends in a dense tensor."""
    model = torchvision.models.resnet18().train(training)
    x = torch.randn(batch, 3, 224, 224)
    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    last_x = x.contiguous(memory_format=torch.channels_last)
    # The converter packs weights, but refuses batch norm in training.
    mkldnn = copy.deepcopy(model) if training else to_mkldnn(copy.deepcopy(model))
    ours = to_dnnl(model)
    return {
        "channels_last": (last, lambda: last(last_x)),
        "to_mkldnn": (mkldnn, lambda: mkldnn(x.to_mkldnn()).to_dense()),
        "to_dnnl": (ours, lambda: ours(x).to_dense()),
    }


def training_step(contender: Contender, labels: torch.Tensor) -> Call:
    model, forward = contender
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(), labels).backward()
        optimizer.step()

    return step


def packed_call(layer: torch.nn.Module, width: int, lengths: Callable[[], torch.Tensor]) -> Call:
    """Each call draws new lengths, and all contenders draw the same."""
    seeds = itertools.count()
    data = torch.randn(LONGEST, 32, width)

    def call() -> None:
        torch.default_generator.manual_seed(next(seeds))
        packed = rnn.pack_padded_sequence(data, lengths(), enforce_sorted=False)
        output, _ = rnn.pad_packed_sequence(layer(packed)[0])
        if output.requires_grad:
            output.sum().backward()
            layer.zero_grad()

    return call


def race_on_packed_sequences(rounds: int) -> None:
    spreads = {
        "even": lambda: torch.randint(1, LONGEST + 1, (32,)),
        "mostly short": lambda: (torch.rand(32) ** 6 * LONGEST).long() + 1,
    }
    for width, (spread, lengths), training in itertools.product(
        (32, 256), spreads.items(), (False, True)
    ):
        dense = torch.nn.LSTM(width, width, 2, bidirectional=True)
        layers = {"dense": dense, "to_dnnl": to_dnnl(copy.deepcopy(dense))}
        calls = {name: packed_call(layer, width, lengths) for name, layer in layers.items()}
        work = "training" if training else "inference"
        with torch.set_grad_enabled(training):
            race(f"packed LSTM of {width}, {spread} lengths, {work}", calls, rounds)


def race(title: str, calls: dict[str, Call], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            times[name].append(seconds_of(call))
    medians = (f"{name} {statistics.median(t[1:]) * 1e3:.1f} ms" for name, t in times.items())
    print(f"{title}: {', '.join(medians)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    for batch in (1, 8):
        calls = {name: forward for name, (_, forward) in contenders(batch, False).items()}
        with torch.inference_mode():
            race(f"inference, batch {batch}", calls, options.rounds)
    labels = torch.randint(1000, (8,))
    steps = {name: training_step(c, labels) for name, c in contenders(8, True).items()}
    race("training step, batch 8", steps, options.rounds)
    race_on_packed_sequences(options.rounds)


if __name__ == "__main__":
    main()
