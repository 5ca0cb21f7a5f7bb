"""Weights are never stale, and frozen ones are a copy."""

import copy
import gc
import io
import mmap
import pickle
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from compile_checks import compiled, fresh_compiler, left_to_pytorch  # noqa: F401
from torch import nn
from torch.nn.utils import prune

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


def write_one_element(model):
    model[0].weight.data[7, 5, 1, 2] = 30
    model[4].weight.data[11, 333] = 30


def transpose_data(model):
    model[0].weight.data = model[0].weight.data.transpose(0, 1)


def write_to_shared_memory(model):
    write_through_data(model.share_memory())


def slice_data(model):
    for tensor in model[4].parameters():
        tensor.data = tensor.data[:5]


@pytest.mark.parametrize(
    "change", [*CHANGES, write_one_element, write_to_shared_memory, transpose_data, slice_data]
)
def test_a_change_to_a_frozen_model_is_seen_at_every_batch_size(change):
    model = network()
    with torch.inference_mode():
        frozen = dnnl_ops.torch.freeze(model, dynamic=True)
    for is_changed in False, True:
        for changed in (model, frozen) if is_changed else ():
            torch.manual_seed(1)
            change(changed)
        for batch in 1, 32:
            agree(frozen, model, batch)


@pytest.mark.parametrize("export", [torch.Tensor.numpy, torch.from_dlpack, torch.Tensor.detach])
def test_a_frozen_model_sees_each_write_through_an_alias_that_is_kept(export):
    model = network()
    frozen = dnnl_ops.torch.freeze(model)
    agree(frozen, model)
    aliases = [export(x[4].weight.detach()) for x in (model, frozen)]
    for step in range(5):
        for alias in aliases:
            alias[step, 100] += 10
        agree(frozen, model)


def test_frozen_weights_are_packed_again_only_after_a_change(capfd):
    def count_packs():
        dnnl_ops.set_verbose(1)
        try:
            agree(frozen, model)
        finally:
            dnnl_ops.set_verbose(0)
        log = capfd.readouterr().err
        assert "dnnl_ops: BatchNorm" not in log
        return log.count("packed weight")

    model = network()
    frozen = dnnl_ops.torch.freeze(model)
    assert count_packs() == 2
    torch.save(frozen.state_dict(), io.BytesIO())
    assert count_packs() == 0
    model = network()
    frozen.load_state_dict(model.state_dict())
    assert [count_packs(), count_packs()] == [2, 0]


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(6, 4), nn.Tanh())
        self.heads = nn.ModuleList(nn.Linear(6, 1 + i) for i in range(10))

    def encode(self, x):
        return self.encoder(x)

    def decode(self, z):
        return z @ self.encoder[0].weight

    def classify(self, x):
        return [head(x) for head in self.heads]

    def forward(self, x):
        return self.decode(self.encode(x))


@pytest.mark.parametrize(
    ("method", "width", "pieces"),
    [
        ("__call__", 6, 1),
        ("forward", 6, 1),
        ("encode", 6, 1),
        ("decode", 4, 1),
        ("classify", 6, 10),
    ],
)
def test_every_method_of_a_frozen_model_runs_here(method, width, pieces):
    model, x = Autoencoder(), torch.randn(3, width)
    with dnnl_ops.torch.profile() as report:
        result = getattr(dnnl_ops.torch.freeze(model), method)(x)
    torch.testing.assert_close(result, getattr(model, method)(x))
    assert report.pieces == pieces


def test_a_frozen_model_is_traced_more_often_than_dynamo_would_allow():
    frozen = dnnl_ops.torch.freeze(nn.Linear(2, 3))
    with dnnl_ops.torch.profile() as report:
        for rank in range(1, 11):
            frozen(torch.ones([2] * rank))
    assert report.pieces == 10


def test_a_frozen_model_has_the_models_class_and_keys():
    model = network()
    frozen = dnnl_ops.torch.freeze(torch.compile(network()))
    assert type(frozen) is nn.Sequential
    assert list(frozen.state_dict()) == list(model.state_dict())
    for source in model, torch.compile(model):
        load(model)
        frozen.load_state_dict(source.state_dict())
        agree(frozen, model)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), dnnl_ops.torch.freeze]
)
def test_a_copy_of_a_frozen_model_runs_here_on_its_own_weights(duplicate):
    model = network()
    frozen = dnnl_ops.torch.freeze(model)
    agree(frozen, model)
    second = duplicate(frozen)
    write_through_data(frozen)
    with dnnl_ops.torch.profile() as report:
        agree(second, model)
    assert report.pieces == 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "reparametrize",
    [
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
        nn.utils.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_weights_that_are_computed_freeze(reparametrize):
    model = network()
    reparametrize(model[0])
    model.train()(torch.randn(8, 16, 8, 8))
    frozen = dnnl_ops.torch.freeze(model)
    assert frozen.state_dict().keys() == model.state_dict().keys()
    with dnnl_ops.torch.profile() as report:
        agree(frozen, model.eval())
    assert left_to_pytorch(report) == set()
    for changed in model, frozen:
        write_through_data(changed)
    agree(frozen, model)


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
    assert [frozen(torch.ones(1)).item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


def test_a_dropped_frozen_model_frees_its_weights():
    model = network()
    frozen = dnnl_ops.torch.freeze(model)
    agree(frozen, model)
    parameter = next(frozen.parameters())
    snapshot = dnnl_ops.torch._compile.frozen._BY_ID[id(parameter)].weight._snapshot
    memory = [weakref.ref(x.untyped_storage()) for x in (parameter, snapshot)]
    del frozen, parameter, snapshot
    gc.collect()
    assert [reference() for reference in memory] == [None, None]


def test_a_dropped_model_frees_the_memory_of_its_calls():
    def resident():
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    class Wide(nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh().sum()

    model, other = Wide(4, 4096), Wide(4, 4096)
    x = torch.randn(4096, 4)
    for each in model, other:
        gc.collect()  # An earlier test's model would free the memory too.
        compiled(each)(x).backward()
    before = resident()
    del model
    assert before - resident() > 100 << 20  # The saved result and its gradient have 64 MiB each.
    torch.testing.assert_close(compiled(other)(x[:3]), other(x[:3]))


def test_models_that_come_and_go_share_one_translation():
    with dnnl_ops.torch.profile() as report:
        for _ in range(3):
            compiled(nn.Linear(4, 4))(torch.randn(2, 4)).sum().backward()
            gc.collect()
    assert report.pieces == 2


class Tied(nn.Module):
    """A matrix of each orientation, one that is also a table, and a buffer."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(30_000, 64)
        self.layer = nn.Linear(64, 40)
        self.matrix = nn.Parameter(torch.randn(40, 64) / 8)
        self.register_buffer("filters", torch.randn(40, 40) / 8)

    def forward(self, tokens, round_rows=lambda weight: weight):
        x = F.linear(self.table(tokens), round_rows(self.layer.weight), self.layer.bias)
        x = x.relu() @ self.filters @ round_rows(self.matrix.t()).t()
        return F.linear(x, round_rows(self.table.weight))


@pytest.mark.parametrize("bits", [4, 8])
def test_weights_are_rounded_when_asked_and_activations_are_not(bits, capfd):
    def round_rows(weight):
        form = {"bits": 8 if len(weight) >= 30_000 else bits}
        form["with_zero_point"] = form["bits"] == 4
        blocks = dnnl_ops.invoke("BlockQuantize", [weight], **form)
        form |= {"input_dim": len(weight), "output_dim": weight.shape[1]}
        rows = dnnl_ops.invoke(
            "BlockQuantizedEmbedding", [torch.arange(len(weight)), *blocks], **form
        )
        return torch.from_dlpack(rows[0])

    model = Tied().requires_grad_(False)
    frozen = dnnl_ops.torch.freeze(model, weight_bits=bits, dynamic=True)
    for length in 3, 20:
        tokens = torch.randint(50, (2, length))
        torch.testing.assert_close(frozen(tokens), model(tokens, round_rows), rtol=0, atol=1e-4)
        torch.testing.assert_close(frozen.state_dict(), model.state_dict(), rtol=0, atol=0)
        model.load_state_dict(Tied().state_dict())
        frozen.load_state_dict(model.state_dict())
    frozen(tokens)
    dnnl_ops.set_verbose(1)
    try:
        frozen(tokens)
    finally:
        dnnl_ops.set_verbose(0)
    assert capfd.readouterr().err.count("dnnl_ops: BlockQuantizedFullyConnected") == 3


@pytest.mark.parametrize("dynamic", [False, True])
def test_weights_are_rounded_whatever_the_strides_of_the_data(dynamic, capfd):
    class Head(nn.Linear):
        def forward(self, x):
            views = x[:, 0, -1:], x[0].transpose(0, 1), x.transpose(0, 2)
            pairs = ((view, view.contiguous()) for view in views)
            return [[F.linear(data, self.weight) for data in pair] for pair in pairs]

    frozen = dnnl_ops.torch.freeze(Head(64, 40, bias=False), weight_bits=4, dynamic=dynamic)
    x = torch.randn(2, 3, 5, 64)
    frozen(x)
    dnnl_ops.set_verbose(1)
    try:
        pairs = frozen(x)
    finally:
        dnnl_ops.set_verbose(0)
    for strided, contiguous in pairs:
        torch.testing.assert_close(strided, contiguous)
    assert capfd.readouterr().err.count("dnnl_ops: BlockQuantizedFullyConnected") >= len(pairs)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_weights_stay_rounded_in_a_copy_and_after_many_changes(duplicate):
    model, x = nn.Sequential(nn.Linear(64, 40)), torch.randn(3, 64)
    frozen = dnnl_ops.torch.freeze(model, weight_bits=4)
    rounded = frozen(x)
    assert (rounded - model(x)).abs().max() > 1e-2
    with torch.inference_mode():
        assert torch.equal(frozen(x), rounded)
    second = duplicate(frozen)
    with torch.inference_mode():
        assert torch.equal(second(x), rounded)
    assert torch.equal(duplicate(frozen)[0](x), rounded)
    for _ in range(6):
        second[0].weight.neg_()
        second(x)
    assert torch.equal(second(x), rounded)


def test_a_copy_of_a_frozen_model_can_be_trained():
    model, x = nn.Sequential(nn.Linear(8, 4), nn.Tanh()), torch.randn(3, 8)
    second = copy.deepcopy(dnnl_ops.torch.freeze(model)).requires_grad_()
    for each in model, second:
        optimizer = torch.optim.SGD(each.parameters(), lr=0.1)
        for _ in range(5):
            each(x).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(second.state_dict(), model.state_dict())


def test_parameters_get_no_weak_reference_that_would_stop_swap_tensors():
    model = nn.Linear(4, 4)
    with torch.no_grad():
        compiled(model)(torch.randn(2, 4))
    # Dynamo may leave some of its own, as many on each. The backend watches only one parameter.
    assert weakref.getweakrefcount(model.weight) == weakref.getweakrefcount(model.bias)


@pytest.mark.parametrize("bits", [3, 16, "8", 8.0, True])
def test_other_bits_are_refused(bits):
    with pytest.raises(ValueError, match="weight_bits must be 8, 4 or None"):
        dnnl_ops.torch.freeze(network(), weight_bits=bits)


def test_only_modules_freeze():
    with pytest.raises(TypeError, match="but got function"):
        dnnl_ops.torch.freeze(lambda x: x)
