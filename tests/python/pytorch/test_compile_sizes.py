"""A traced graph is translated once, and what it learns from one call's sizes is guarded."""

import pytest
import torch
import torch.nn.functional as F
from compile_checks import check, compiled, fresh_compiler, left_to_pytorch  # noqa: F401

import dnnl_ops.torch
from dnnl_ops.torch._sizes import SizeTable


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def positions(x):
    rows, columns = x.shape
    ramp = torch.arange(columns) + rows - torch.arange(rows, 2 * rows)[:, None]
    return x * ramp.clamp(-rows, columns // 2) + torch.full((rows, 1), columns)


def cuts(x):
    rows, columns = x.shape
    parts = (
        x[rows // 2 :, : columns - 2],
        x[-1],
        x.narrow(1, columns - 3, 2),
        x[1::2],
        *x.chunk(2, 1),
    )
    return [2 * part for part in parts]


def reshapes(x):
    rows, columns = x.shape
    wide = F.pad(x, (0, -columns % 4 + 4)).exp()
    return wide.view(rows, -1, 4).sum(2), x.t().reshape(-1).roll(rows), x.repeat(columns, 1)


def counts(x):
    normed = F.batch_norm(x, torch.zeros(x.shape[1]), torch.ones(x.shape[1]), training=True)
    return normed, x.var(0), F.mse_loss(x, x.detach().flip(0))


def windows(x):
    image = F.conv2d(x[None, None], torch.ones(1, 1, 3, 3), stride=2)
    return F.interpolate(image, x.shape, mode="bilinear"), x.topk(x.shape[1] - 3).values


def attention(x):
    heads = x.expand(2, 3, *x.shape).tanh()
    return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)


@pytest.mark.parametrize("function", [positions, cuts, reshapes, counts, windows, attention])
def test_one_translation_serves_all_sizes(function):
    fast = compiled(function, dynamic=True)
    with dnnl_ops.torch.profile() as whole:
        check(function, leaf(7, 10), fast=fast)
        with torch.compiler.set_stance("fail_on_recompile"):
            for shape in (12, 9), (9, 9), (8, 23):
                assert left_to_pytorch(check(function, leaf(*shape), fast=fast)) == set()
    assert whole.pieces == 2


def test_pytorchs_nodes_get_the_sizes_of_each_call():
    def function(x):
        rows, columns = x.shape
        ramp = torch.arange(rows * columns, dtype=torch.int16).float()
        return x.tanh().view(rows * columns).lgamma() / rows**0.5 + ramp, rows + columns

    fast = compiled(function, dynamic=True)
    with dnnl_ops.torch.profile() as whole:
        for shape in (7, 10), (5, 3), (4, 4):
            x = torch.rand(shape)
            torch.testing.assert_close(fast(x), function(x))
    assert whole.pieces == 2


def test_sizes_that_were_alike_may_part():
    def function(*vectors):
        return [x.flip(0) * len(x) for x in vectors]

    fast = compiled(function)
    with dnnl_ops.torch.profile() as whole:
        for lengths in [5] * 4, [6] * 4, [3, 4, 5, 6], [9, 8, 7, 2]:
            vectors = [torch.randn(length) for length in lengths]
            for x in vectors:
                torch._dynamo.mark_dynamic(x, 0)
            torch.testing.assert_close(fast(*vectors), function(*vectors))
    assert whole.pieces == 2


@pytest.mark.filterwarnings("ignore:var")
def test_a_rule_that_declines_at_some_sizes_is_asked_again():
    def function(x):
        return x.tanh().var(1, correction=4)

    fast = compiled(function, dynamic=True)
    for rows, left in (6, set()), (3, {"aten.var.correction"}), (7, set()):
        x = torch.randn(2, rows, 5)
        with dnnl_ops.torch.profile() as report:
            torch.testing.assert_close(fast(x), function(x))
        assert left_to_pytorch(report) == left


def test_looking_at_a_size_guards_it_and_arithmetic_does_not():
    table = SizeTable([6, 4, 9])
    rows, columns, depth = table.given
    slot = table.keep((rows * columns - 1, 3, 12 // (rows - 2)))
    assert rows > columns and len(range(depth)) == 9
    table.finish()
    assert table.evaluate([8, 5, 9])[slot] == (39, 3, 2)
    for failing in [5, 5, 9], [8, 5, 10], [2, 1, 9]:
        assert table.evaluate(failing) is None
