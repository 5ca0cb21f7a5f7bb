"""Weights are never stale, and frozen ones are a copy."""

import gc
import weakref

import pytest
import torch
from compile_checks import compiled, fresh_compiler  # noqa: F401
from torch import nn

import dnnl_ops
import dnnl_ops.torch


def network():
    model = nn.Sequential(
        nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(576, 20)
    )
    model[1].running_var.uniform_(0.5, 2)
    return model.eval()


def agree(fast, model, batch=8):
    x = torch.randn(batch, 16, 8, 8)
    with torch.no_grad():
        torch.testing.assert_close(fast(x), model(x), rtol=1e-4, atol=1e-4)


def fused_step(model):
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.Adam(model.parameters(), lr=0.05, fused=True).step()


def write_through_data(model):
    for tensor in model.parameters():
        tensor.data.mul_(1.5)


def write_through_numpy(model):
    for tensor in *model.parameters(), model[1].running_mean:
        tensor.detach().numpy()[:3] += 0.1


def replace_data(model):
    for tensor in model.parameters():
        tensor.data = tensor.data * 0.5


def load(model):
    model.load_state_dict(network().state_dict())


def assign(model):
    model.load_state_dict(network().state_dict(), assign=True)


CHANGES = [fused_step, write_through_data, write_through_numpy, replace_data, load, assign]


def test_every_change_of_the_weights_is_seen():
    model, other = network(), network()
    fast = compiled(model)
    agree(fast, model)
    with torch.compiler.set_stance("fail_on_recompile"):
        for change in CHANGES:
            change(model)
            agree(fast, model)
        agree(compiled(other), other)
        agree(fast, model)


def test_a_frozen_model_is_a_copy():
    model, before = network(), network()
    before.load_state_dict(model.state_dict())
    frozen = dnnl_ops.torch.freeze(model.train())
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())
    for change in CHANGES:
        change(model)
        agree(frozen, before)
    agree(dnnl_ops.torch.freeze(model), model.eval())
    agree(frozen, before)


def test_changes_to_a_frozen_model_that_pytorch_tracks_are_seen():
    with torch.inference_mode():
        frozen = dnnl_ops.torch.freeze(network())
    for change in load, replace_data, assign:
        agree(frozen, frozen._orig_mod)
        change(frozen._orig_mod)
    agree(frozen, frozen._orig_mod)


def test_frozen_weights_are_folded_and_packed_once_for_all_sizes(capfd):
    model = network()
    frozen = dnnl_ops.torch.freeze(model, dynamic=True, options={"math_mode": "strict"})
    logs = []
    dnnl_ops.set_verbose(1)
    try:
        for batch in 8, 8, 9:
            agree(frozen, model, batch)
            logs.append(capfd.readouterr().err)
    finally:
        dnnl_ops.set_verbose(0)
    assert [log.count("packed weight") for log in logs] == [2, 0, 0]
    assert "FusedConvolution" in logs[1]
    assert "BatchNorm" not in logs[1]


def test_a_frozen_buffer_that_the_model_changes_is_no_constant():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(1))

        def forward(self, x):
            self.count.add_(1)
            return x * self.count

    frozen = dnnl_ops.torch.freeze(Counter())
    assert [frozen(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]


def test_a_dropped_frozen_model_frees_its_weights():
    model = network()
    frozen = dnnl_ops.torch.freeze(model)
    agree(frozen, model)
    memory = weakref.ref(next(frozen.parameters()).untyped_storage())
    del frozen
    for _ in range(3):  # The model, then the graphs that it alone kept.
        gc.collect()
    assert memory() is None


def test_only_modules_freeze():
    with pytest.raises(TypeError, match="but got function"):
        dnnl_ops.torch.freeze(lambda x: x)
