"""Trains a small network on dnnl_ops in several processes, with DistributedDataParallel and gloo.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train_distributed.py

Each process takes its share of every batch, and gloo averages the gradients. The network has no
batch norm, so any number of processes ends with the same weights, up to rounding.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

BATCH = 48
CLASSES = 4


def make_network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.GroupNorm(4, 32),
        nn.GELU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, CLASSES),
    )


def make_batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy stripes, whose direction is the class."""
    random = torch.Generator().manual_seed(step)
    labels = torch.randint(CLASSES, (BATCH,), generator=random)
    angles = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1)
    positions = torch.arange(16.0)
    phases = angles.cos() * positions + angles.sin() * positions.view(-1, 1)
    stripes = torch.sin(1.5 * phases + 6 * torch.rand(BATCH, 1, 1, 1, generator=random))
    return stripes + 0.5 * torch.randn(stripes.shape, generator=random), labels


def train(model: nn.Module, steps: int, rank: int, processes: int) -> None:
    if BATCH % processes != 0:
        raise SystemExit(f"{processes} processes cannot share a batch of {BATCH} evenly")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step in range(1, steps + 1):
        images, labels = (whole.chunk(processes)[rank] for whole in make_batch(step))
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step == 1 or step % 10 == 0):
            print(f"step {step}: loss {loss.item():.4f}", flush=True)


def save(network: nn.Module, path: Path) -> None:
    """Earlier weights stay as they are unless all is written."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        torch.save(network.state_dict(), draft)
        draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--save", help="a file for the trained weights")
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    network = make_network()
    model = nn.parallel.DistributedDataParallel(torch.compile(network, backend="dnnl_ops"))
    train(model, arguments.steps, dist.get_rank(), dist.get_world_size())
    if arguments.save and dist.get_rank() == 0:
        save(network, Path(arguments.save).resolve())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
