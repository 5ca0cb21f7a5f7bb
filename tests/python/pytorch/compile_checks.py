"""What the tests of the torch.compile backend share."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import dnnl_ops.torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **arguments):
    return torch.compile(function, backend=dnnl_ops.torch.compile_backend, **arguments)


def left_to_pytorch(report):
    assert report.pieces > 0
    return {node.operator for node in report.nodes if node.reason is not None}


def step(function, inputs, model=None):
    """Runs forward and backward from a fixed seed, and gives all that this computed, by name."""
    inputs = tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), inputs
    )
    torch.manual_seed(1)
    outputs = [y for y in tree_leaves(function(*inputs)) if isinstance(y, torch.Tensor)]
    results = {f"output {i}": y for i, y in enumerate(outputs)}
    losses = [(y * torch.randn(y.shape).to(y.dtype)).sum() for y in outputs if y.requires_grad]
    if losses:
        sum(losses).backward()
    leaves = {f"input {i}": x for i, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
    if model is not None:
        leaves |= dict(model.named_parameters()) | dict(model.named_buffers())
    results |= leaves | {f"{name}.grad": x.grad for name, x in leaves.items() if x.grad is not None}
    results = {name: x.detach().clone() for name, x in results.items()}
    if model is not None:
        model.zero_grad()
    return results


def check(function, *inputs, fast=None, **arguments):
    """Compares compiled code with eager code, in values and strides, and returns the report."""
    is_model = isinstance(function, torch.nn.Module)
    twin = copy.deepcopy(function) if is_model else function
    expected = step(twin, inputs, twin if is_model else None)
    if fast is None:
        fast = compiled(function, **arguments)
    with dnnl_ops.torch.profile() as report:
        actual = step(fast, inputs, function if is_model else None)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    for name, tensor in expected.items():
        assert actual[name].is_contiguous() == tensor.is_contiguous(), name
    return report
