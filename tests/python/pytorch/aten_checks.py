"""Runs one call on dense tensors and on ours, and compares values, strides and gradients."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import dnnl_ops.torch as dt
from dnnl_ops.torch._builder import TYPE_NAMES

# As a share of the largest expected magnitude.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def convert(tree):
    return tree_map_only(
        torch.Tensor, lambda x: dt.to_dnnl(x) if x.dtype in TYPE_NAMES else x, tree
    )


def unaligned(x):
    """A contiguous copy that starts at an odd address."""
    memory = bytearray(1 + x.numel() * x.element_size())
    return torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape).copy_(x)


def largest_finite(x):
    return x.double().nan_to_num(0, 0, 0).abs().max().item() if x.numel() else 0.0


def assert_matches(ours, expected, precise=None, precision=None):
    """With `precise`, from a run in a wider type, we may also be as far from it as PyTorch is."""
    ours, expected = dt.to_dense(ours).detach(), expected.detach()
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    if not expected.dtype.is_floating_point:
        assert torch.equal(ours, expected), f"{ours} != {expected}"
        return
    tolerance = max(TOLERANCES[expected.dtype], TOLERANCES.get(precision, 0))
    bound = tolerance * max(largest_finite(expected), 1.0)
    if precise is not None:
        precise = precise.detach().to(expected.dtype)
        # PyTorch 2.8's remainder of bfloat16 is NaN where the quotient overflows.
        expected = precise.where(expected.isnan() & ~ours.isnan(), expected)
        bound += 2 * largest_finite(expected.double() - precise.double())
    torch.testing.assert_close(ours, expected, rtol=0, atol=bound, equal_nan=True)


def visible_strides(x):
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1 and x.numel()]


def gradients(outputs, inputs):
    """For output gradients that depend on the shapes alone, and that 16 bits hold exactly."""
    outputs = [y for y in outputs if y.requires_grad]
    inputs = [x for x in inputs if x.requires_grad]
    if not outputs:
        return []
    generator = torch.Generator().manual_seed(0)
    seeds = [(torch.randint(-8, 9, y.shape, generator=generator) / 8).to(y.dtype) for y in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, materialize_grads=True)


def check_call(function, *args, may_refuse=False, precision=torch.float64, **kwargs):
    """Returns the fallbacks of the forward call and those of the backward pass.

    With `may_refuse`, a call that PyTorch refuses is no failure, and gives None.
    """

    def copy(x):
        return x.detach().clone().requires_grad_(x.requires_grad)

    def widen(x):
        return copy(x.double() if x.is_floating_point() else x)

    def evaluate(prepare, enter):
        torch.manual_seed(0)
        leaves = tree_map_only(torch.Tensor, prepare, (args, kwargs))
        operands = enter(leaves)
        with dt.count_fallbacks() as forward:
            outputs = tensors_in(function(*operands[0], **operands[1]))
        with dt.count_fallbacks() as backward:
            grads = gradients(outputs, tensors_in(leaves))
        return outputs, [*outputs, *grads, *tensors_in(operands)], (forward, backward)

    def clone(tree):
        return tree_map_only(torch.Tensor, torch.clone, tree)

    types = [x.dtype for x in tensors_in((args, kwargs)) if x.is_floating_point()]
    precision = max([precision, *types], key=TOLERANCES.get)
    try:
        dense_outputs, expected, _ = evaluate(copy, clone)
    except (RuntimeError, TypeError):
        if may_refuse:
            return None
        raise
    outputs, ours, fallbacks = evaluate(copy, convert)
    precise = None
    for index, (y, z) in enumerate(zip(ours, expected, strict=True)):
        try:
            assert_matches(y, z, precision=precision)
        except AssertionError:
            precise = precise or evaluate(widen, clone)[1]
            assert_matches(y, z, precise[index], precision)
    for y, z in zip(outputs, dense_outputs, strict=True):
        assert visible_strides(y) == visible_strides(z), f"strides {y.stride()} != {z.stride()}"
    return fallbacks
