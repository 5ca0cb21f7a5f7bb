"""Whole networks under torch.compile, with random weights."""

import copy

import pytest
import torch
import transformers
from compile_checks import check, compiled, fresh_compiler, left_to_pytorch, step  # noqa: F401
from torch import nn

import dnnl_ops.torch


def normalized_convolution(inputs, outputs, side, stride=1):
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.first = normalized_convolution(inputs, outputs, 3, stride)
        self.second = normalized_convolution(outputs, outputs, 3)
        self.skip = normalized_convolution(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def resnet18():
    """Written out, since builds of torchvision lag behind new releases of PyTorch."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normalized_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


def errors(results, exact):
    assert results.keys() == exact.keys()
    return torch.stack([(results[name].double() - x).norm() for name, x in exact.items()])


def test_resnet18_trains_about_as_accurately_as_eager():
    """Outputs, gradients and running statistics, judged by a float64 run.

    On about one batch in five, rounding flips a ReLU or a maximum, in eager code as in ours, which
    moves gradients by 1e-3 instead of 1e-5. So each result is judged on its best batch.
    """
    model = resnet18()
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
    model = resnet18()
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


def small_gpt2():
    config = transformers.GPT2Config(
        vocab_size=200, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config).eval()


def test_a_checkpoint_compiles_as_it_is_loaded(tmp_path):
    """Old safetensors files, GPT-2's among them, do not pad their header to whole elements."""
    original = small_gpt2()
    original.save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    content = file.read_bytes()
    size = int.from_bytes(content[:8], "little")
    header, weights = content[8 : 8 + size] + b" ", content[8 + size :]
    file.write_bytes(len(header).to_bytes(8, "little") + header + weights)
    model = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    assert all(parameter.data_ptr() % 4 for parameter in model.parameters())

    tokens = torch.randint(1, 200, (2, 7))
    results = []
    for candidate in original, compiled(model):
        with dnnl_ops.torch.profile() as report:
            logits = candidate(tokens, use_cache=False).logits
            results.append((logits, torch.autograd.grad(logits.sum(), [*candidate.parameters()])))
    torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-4)
    assert not {"aten.addmm.default", "aten.mm.default"} & left_to_pytorch(report)


def test_a_frozen_model_generates_on_our_kernels():
    model = small_gpt2()
    tokens = torch.randint(1, 200, (2, 5))
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    with dnnl_ops.torch.profile() as report:
        result = dnnl_ops.torch.freeze(model).generate(tokens, **options)
    torch.testing.assert_close(result.logits, model.generate(tokens, **options).logits)
    assert "aten.addmm.default" not in left_to_pytorch(report)
    assert (
        sum(node.operator == "aten.addmm.default" for node in report.nodes) == 3 * 4
    )  # Three traces.


def test_a_decoder_generates_as_eager_and_never_builds_its_causal_mask(capfd):
    config = transformers.LlamaConfig(
        vocab_size=200,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    frozen = dnnl_ops.torch.freeze(model, dynamic=True)
    options = {"min_new_tokens": 6, "max_new_tokens": 6, "pad_token_id": 0}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    dnnl_ops.set_verbose(1)
    try:
        with dnnl_ops.torch.profile() as report:
            for batch, length in (3, 20), (5, 9):
                tokens, mask = (x.flip(1) for x in padded_tokens(batch, length))
                ours, eager = (
                    each.generate(tokens, attention_mask=mask, **options)
                    for each in (frozen, model)
                )
                torch.testing.assert_close(ours.logits, eager.logits)
    finally:
        dnnl_ops.set_verbose(0)
    assert left_to_pytorch(report) == set()
    assert report.pieces == 2  # One reads prompts, and one adds a token.
    log = capfd.readouterr().err
    assert "(3,4,20,8)" in log and ",20,20)" not in log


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
