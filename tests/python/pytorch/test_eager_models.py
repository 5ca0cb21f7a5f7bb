"""Whole modules on to_dnnl tensors give eager PyTorch's outputs, gradients and training."""

import copy

import pytest
import torch
import torch.nn.functional as F
from aten_checks import assert_matches, gradients, tensors_in
from torch import nn
from torch.utils.checkpoint import checkpoint

import dnnl_ops.torch as dt


def cnn():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(16, 16, 3, groups=16),
        nn.Hardswish(inplace=True),
        nn.ConvTranspose2d(16, 8, 2, 2),
        nn.GroupNorm(2, 8),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.Linear(72, 5),
    )


def encoder(dropout=0.0):
    return nn.TransformerEncoderLayer(16, 4, 32, dropout, "gelu", batch_first=True)


SEQUENCES = (5, 3, 16)
MODELS = {
    "cnn": (cnn, (4, 3, 12, 12)),
    "encoder": (encoder, SEQUENCES),
    "lstm": (lambda: nn.LSTM(16, 7), SEQUENCES),
    "deep lstm": (lambda: nn.LSTM(16, 7, 3, batch_first=True, bidirectional=True), SEQUENCES),
    "unbatched lstm": (lambda: nn.LSTM(16, 7, bias=False), (5, 16)),
    "projected lstm": (lambda: nn.LSTM(16, 7, 2, proj_size=4), SEQUENCES),
    "gru": (lambda: nn.GRU(16, 7, 2, bidirectional=True), SEQUENCES),
    "rnn": (lambda: nn.RNN(16, 7, nonlinearity="relu"), SEQUENCES),
}


def pair(make, dtype=torch.float32):
    torch.manual_seed(0)
    dense = make().to(dtype)
    return dense, dt.to_dnnl(copy.deepcopy(dense))


def assert_all_match(ours, expected):
    for y, z in zip(tensors_in(ours), tensors_in(expected), strict=True):
        assert_matches(y, z)


def train(model, x, optimizer, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        y = tensors_in(model(x))[0]
        F.mse_loss(y, torch.linspace(-1, 1, y.numel(), dtype=y.dtype).view(y.shape)).backward()
        optimizer.step()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", MODELS)
def test_training_follows_eager(name, dtype):
    make, shape = MODELS[name]
    dense, ours = pair(make, dtype)
    x = torch.randn(shape, dtype=dtype)
    with dt.count_fallbacks() as fallbacks:
        for model in (dense, ours):
            train(model, x, torch.optim.SGD(model.parameters(), 0.1, 0.9))
    assert not fallbacks
    assert_all_match(ours.state_dict(), dense.state_dict())
    for p, q in zip(ours.parameters(), dense.parameters(), strict=True):
        assert type(p.grad) is torch.Tensor
        assert_matches(p.grad, q.grad)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", MODELS)
def test_inference_follows_eager(name, mode):
    make, shape = MODELS[name]
    dense, ours = (model.eval() for model in pair(make))
    x = torch.randn(shape)
    with mode(), dt.count_fallbacks() as fallbacks:
        outputs = ours(x)
    assert not fallbacks
    assert all(isinstance(y, dt.Tensor) for y in tensors_in(outputs))
    assert_all_match(outputs, dense(x))


@pytest.mark.parametrize("make", [lambda: encoder(0.3), lambda: nn.LSTM(16, 7, 3, dropout=0.3)])
def test_dropout_draws_pytorchs_numbers(make):
    x = torch.randn(SEQUENCES)
    results = []
    for model in pair(make):
        torch.manual_seed(1)
        outputs = tensors_in(model(x))
        results.append([outputs, gradients(outputs, list(model.parameters()))])
    assert_all_match(results[1], results[0])


@pytest.mark.parametrize("call_cost", [0, 10**9], ids=["several blocks", "one block"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(16, 7, 2, bidirectional=True, dropout=0.3),
        lambda: nn.LSTM(16, 7, proj_size=3),
        lambda: nn.GRU(16, 7, bias=False, bidirectional=True),
        lambda: nn.RNN(16, 7, 2),
    ],
)
def test_packed_sequences(make, call_cost, monkeypatch):
    monkeypatch.setattr(dt._eager.packing, "_CALL_COST", call_cost)
    lengths = [3, 40, 1, 17, 2, 3, 39, 1, 16, 4, 2]
    x = torch.randn(40, len(lengths), 16, requires_grad=True)
    results = []
    for model, data in zip(pair(make), (x, dt.to_dnnl(x)), strict=True):
        torch.manual_seed(1)
        with dt.count_fallbacks() as fallbacks:
            packed = nn.utils.rnn.pack_padded_sequence(data, lengths, enforce_sorted=False)
            output, states = model(packed)
            outputs = tensors_in([nn.utils.rnn.pad_packed_sequence(output)[0], states])
            results.append([outputs, gradients(outputs, [x, *model.parameters()])])
    assert all(isinstance(y, dt.Tensor) for y in outputs)
    # Those are the gradients of sorting the sequences.
    assert all("index_add" in name for name, _ in fallbacks)
    assert_all_match(results[1], results[0])
    blocks = dt._eager.packing.blocks_of(packed.batch_sizes, sum(lengths), len(lengths), 1)
    assert (len(blocks) > 1) == (call_cost == 0)


def test_wrong_batch_sizes_get_pytorchs_error():
    packed = nn.utils.rnn.PackedSequence(torch.randn(4, 16), torch.tensor([3, 2]))
    for model in pair(lambda: nn.GRU(16, 7)):
        with pytest.raises(RuntimeError, match="exceeds dimension size"):
            model(packed)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_recurrent_layer(reentrant):
    x = torch.randn(SEQUENCES, requires_grad=True)
    dense, ours = pair(lambda: nn.GRU(16, 7))
    dense(x)[0].sum().backward()
    checkpoint(ours, x, use_reentrant=reentrant)[0].sum().backward()
    assert_all_match([p.grad for p in ours.parameters()], [p.grad for p in dense.parameters()])


def test_gradient_penalty():
    x = torch.randn(2, 3, 6, 6, requires_grad=True)
    results = []
    for model in pair(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 1, 3))):
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        assert type(slope) is torch.Tensor
        results.append(gradients([slope.square().sum()], list(model.parameters())))
    assert_all_match(results[1], results[0])


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_second_derivative_of_a_recurrent_layer_is_refused(is_packed):
    x = torch.randn(3, 2, 16, requires_grad=True)
    data = nn.utils.rnn.pack_padded_sequence(x, [3, 2]) if is_packed else x
    dense, ours = pair(lambda: nn.GRU(16, 7))
    loss = ours(data)[1].sum()
    (slope,) = torch.autograd.grad(loss, x, create_graph=True)
    assert_matches(slope, torch.autograd.grad(dense(data)[1].sum(), x, retain_graph=True)[0])
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(loss + slope.square().sum(), list(ours.parameters()))


def test_autocast():
    dense, ours = pair(cnn)
    x = torch.randn(4, 3, 12, 12)
    with torch.autocast("cpu", torch.bfloat16), dt.count_fallbacks() as fallbacks:
        y, z = ours(x), dense(x)
    assert not fallbacks
    assert_matches(y, z, precise=dense(x))


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("converts_parameters", [False, True])
def test_adam(options, converts_parameters):
    dense, ours = pair(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Linear(4, 2)))
    if converts_parameters:
        for layer in ours:
            for name, p in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(dt.to_dnnl(p.detach())))
    x = torch.randn(2, 3, 6, 6)
    for model in (dense, ours):
        train(model, x, torch.optim.Adam(model.parameters(), 0.01, **options))
    assert_all_match(ours.state_dict(), dense.state_dict())


CHANGES = {
    "in place": lambda p: p.detach().mul_(2),
    "through data": lambda p: p.data.add_(1),
    "through numpy": lambda p: p.detach().numpy().fill(0.5),
    "new data": lambda p: setattr(p, "data", torch.ones(p.shape)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("hold", [torch.clone, dt.to_dnnl])
@pytest.mark.parametrize(("layer", "shape"), [(F.conv2d, (32, 16, 3, 3)), (F.linear, (32, 16))])
def test_weights_are_never_stale(layer, shape, hold, change):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 16, 16, 16), nn.Parameter(hold(torch.randn(shape)))
    with torch.no_grad():
        for _ in range(2):
            layer(dt.to_dnnl(x), weight)
        CHANGES[change](weight)
        assert_matches(layer(dt.to_dnnl(x), weight), layer(x, dt.to_dense(weight)))
