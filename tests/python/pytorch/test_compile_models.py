"""Whole networks under torch.compile, with random weights."""

import copy

import pytest
import torch
import torchvision
import transformers
from compile_checks import check, compiled, fresh_compiler, left_to_pytorch, step  # noqa: F401

import dnnl_ops.torch


def errors(results, exact):
    assert results.keys() == exact.keys()
    return torch.stack([(results[name].double() - x).norm() for name, x in exact.items()])


def test_resnet18_trains_about_as_accurately_as_eager():
    """Outputs, gradients and running statistics, judged by a float64 run.

    On about one batch in five, rounding flips a ReLU or a maximum, in eager code as in ours, which
    moves gradients by 1e-3 instead of 1e-5. So each result is judged on its best batch.
    """
    model = torchvision.models.resnet18(num_classes=10)
    eager, wide, fast = copy.deepcopy(model), copy.deepcopy(model).double(), compiled(model)
    ours, theirs = [], []
    for _ in range(4):
        x = torch.randn(4, 3, 64, 64)
        exact = step(wide, [x.double()], wide)
        theirs.append(errors(step(eager, [x], eager), exact))
        with dnnl_ops.torch.profile() as report:
            ours.append(errors(step(fast, [x], model), exact))
    assert (torch.stack(ours).amin(0) <= 4 * torch.stack(theirs).amin(0)).all()
    assert left_to_pytorch(report) == {"aten.copy_.default"}
    assert report.pieces == 2


def test_resnet18_infers_as_eager_frozen_or_not():
    model = torchvision.models.resnet18(num_classes=10)
    x = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        model(x)  # Gives batch norm statistics to fold.
        model.eval().requires_grad_(False)
        for fast in compiled(model), dnnl_ops.torch.freeze(model):
            report = check(model, x, fast=fast)
            assert left_to_pytorch(report) == set()
            assert report.pieces == 1


def small_bert():
    config = transformers.BertConfig(
        vocab_size=200,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
    )
    return transformers.BertModel(config)


def padded_tokens(batch, length):
    mask = torch.arange(length) < torch.randint(2, length + 1, (batch, 1))
    return torch.randint(1, 200, (batch, length)) * mask, mask.long()


def test_bert_trains_as_eager_with_its_dropout():
    report = check(small_bert(), *padded_tokens(3, 20))
    assert left_to_pytorch(report) <= {"dropout_mask"}
    assert report.pieces == 2


def test_bert_infers_as_eager_at_any_length():
    model = small_bert().eval()
    fast = dnnl_ops.torch.freeze(model, dynamic=True)
    with torch.no_grad():
        for batch, length in (3, 20), (2, 9), (5, 33):
            report = check(model, *padded_tokens(batch, length), fast=fast)
            assert left_to_pytorch(report) == set()
            assert report.pieces == 1


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_an_encoder_layer_runs_here(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 24, activation=activation, batch_first=True, norm_first=norm_first
    )
    for parameter in layer.eval().parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    padding = torch.arange(5) >= torch.tensor([[3], [5]])
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        attention = layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return layer(x), layer(x, None, padding), layer(x, causal, padding), attention

    with torch.no_grad():
        assert left_to_pytorch(check(function, torch.randn(2, 5, 16))) == set()
