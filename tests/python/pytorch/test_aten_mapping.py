"""Each of the 56 operators that PyTorch maps to oneDNN runs on our kernels, with dense results."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from aten_checks import assert_matches, convert, tensors_in
from torch.utils._pytree import tree_map_only

import dnnl_ops.torch as dt

aten = torch.ops.aten
_generator = torch.Generator().manual_seed(0)


def rand(*shape):
    return torch.randn(shape, generator=_generator)


def gradients(function, grads, *inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, grads)


def lstm(x, input_weight, state_weight, input_bias, state_bias, hidden, cell):
    outputs = []
    for step in x.flip(0):
        state = (hidden, cell)
        hidden, cell = torch.lstm_cell(
            step, state, input_weight, state_weight, input_bias, state_bias
        )
        outputs.insert(0, hidden)
    return torch.stack(outputs), hidden, cell


def lstm_layer(*tensors):
    return aten.mkldnn_rnn_layer(*tensors, True, [], 2, 5, 1, True, False, False, True)


def lstm_layer_backward(*tensors):
    *results, workspace = lstm_layer(*tensors[:7])
    options = (True, 2, 5, 1, True, True, False, [], False)
    return aten.mkldnn_rnn_layer_backward(*tensors[:7], *results, *tensors[7:], *options, workspace)


def row(*args, call=None, like=None, **kwargs):
    """`like` computes the result where the operator itself takes no dense tensors."""
    return args, kwargs, call, like


X, DY, C = rand(2, 3, 6, 7), rand(2, 3, 6, 7), rand(3)
VOLUME = rand(2, 3, 4, 6, 5)
ROWS, WEIGHT, ROWS_DY = rand(2, 3, 7), rand(4, 7), rand(2, 3, 4)
NOTHING = torch.empty(0)
STATISTICS = (C, rand(3), rand(3), rand(3).exp())
LSTM = (rand(4, 2, 3), rand(20, 3), rand(20, 5), rand(20), rand(20), rand(2, 5), rand(2, 5))
LSTM_DY = (rand(4, 2, 5), rand(2, 5), rand(2, 5))


def linear_gradients(x, dy, weight):
    return gradients(F.linear, dy, x, weight, torch.zeros(4))


def pooling_rows(rank, x):
    window = ([3] * rank, [2] * rank, [1] * rank)
    maximum, average = (getattr(F, f"{kind}_pool{rank}d") for kind in ("max", "avg"))
    y, averaging = maximum(x, *window), (*window, True, True, None)
    dy = rand(*average(x, *averaging).shape)
    return {
        f"mkldnn_max_pool{rank}d": row(x, *window, like=maximum),
        f"mkldnn_max_pool{rank}d_backward": row(
            rand(*y.shape), y, x, *window,
            like=lambda dy, _, x, *w: gradients(lambda x: maximum(x, *w), dy, x),
        ),
        f"avg_pool{rank}d": row(x, *averaging),
        f"avg_pool{rank}d.out": row(x, *averaging, out=NOTHING),
        f"avg_pool{rank}d_backward": row(dy, x, *averaging),
        f"avg_pool{rank}d_backward.grad_input": row(dy, x, *averaging, grad_input=NOTHING),
    }  # fmt: skip


CASES = {
    "add.Tensor": row(X, rand(7), alpha=2),
    "add_.Tensor": row(X, rand(7), alpha=2),
    "add.out": row(X, DY, out=torch.empty(0, dtype=torch.float64)),
    "mul.Tensor": row(X.bfloat16(), torch.tensor(2.0)),
    "mul_.Tensor": row(X, DY),
    "mul.out": row(X, DY, out=NOTHING),
    # It takes no tensor, so it reaches us as these do.
    "empty.memory_format": row(
        X, call=lambda x: [torch.empty_like(x).zero_(), x.new_empty(3).zero_()]
    ),
    "copy_": row(X, rand(7).double()),
    "clone": row(X),
    "zero_": row(X * torch.nan),
    "to_mkldnn": row(X, torch.bfloat16, like=torch.Tensor.to),
    "_to_dense": row(X, torch.float64, like=torch.Tensor.to),
    "view": row(X, [6, -1]),
    "_mkldnn_reshape": row(X, [6, -1], like=torch.reshape),
    "_mkldnn_transpose": row(X, 1, 3, like=torch.transpose),
    "_mkldnn_transpose_": row(X, 1, 3, like=torch.Tensor.transpose_),
    "mkldnn_linear": row(ROWS, WEIGHT, rand(4), like=F.linear),
    "mkldnn_linear_backward": row(
        ROWS, ROWS_DY, WEIGHT, [True] * 3, like=lambda *a: linear_gradients(*a[:3])
    ),
    "mkldnn_linear_backward_input": row(ROWS.shape, ROWS_DY, WEIGHT, like=lambda _, dy, w: dy @ w),
    "mkldnn_linear_backward_weights": row(
        ROWS_DY, ROWS, WEIGHT, True, like=lambda dy, x, w, _: linear_gradients(x, dy, w)[1:]
    ),
    "mkldnn_convolution": row(
        X, rand(4, 3, 3, 2), rand(4), [1, 0], [2, 1], [1, 2], 1,
        like=lambda x, w, b, pad, stride, *rest: F.conv2d(x, w, b, stride, pad, *rest),
    ),
    "mkldnn_reorder_conv2d_weight": row(rand(4, 3, 3, 2), like=torch.clone),
    "mkldnn_reorder_conv3d_weight": row(rand(4, 3, 3, 2, 2), like=torch.clone),
    **pooling_rows(2, X),
    **pooling_rows(3, VOLUME),
    "adaptive_avg_pool2d.out": row(X, [4, 3], out=NOTHING),
    "mkldnn_adaptive_avg_pool2d": row(X, [4, 3], like=F.adaptive_avg_pool2d),
    "mkldnn_adaptive_avg_pool2d.out": row(
        X, [4, 3], out=NOTHING, like=aten.adaptive_avg_pool2d.out
    ),
    "mkldnn_adaptive_avg_pool2d_backward": row(
        rand(2, 3, 4, 3), X, like=aten._adaptive_avg_pool2d_backward
    ),
    "native_batch_norm": row(X, *STATISTICS, True, 0.1, 1e-5),
    "_native_batch_norm_legit": row(X, *STATISTICS, True, 0.3, 1e-3),
    "_native_batch_norm_legit.no_stats": row(X, C, None, True, 0.1, 1e-5),
    "native_batch_norm_backward": row(
        DY, X, C, None, None, *STATISTICS[2:], True, 1e-5, [True] * 3
    ),
    "relu": row(X.log()),
    "relu_": row(X),
    "threshold_backward": row(DY, X, 0.5),
    "_prelu_kernel": row(X, C.view(1, 3, 1, 1)),
    "gelu": row(X, approximate="tanh"),
    "gelu_backward": row(DY, X),
    "sigmoid": row(X),
    "sigmoid_": row(X),
    "tanh": row(X),
    "tanh_": row(X),
    "_softmax": row(X, 1, False),
    "mkldnn_rnn_layer": row(*LSTM, call=lambda *a: lstm_layer(*a)[:3], like=lstm),
    "mkldnn_rnn_layer_backward": row(
        *LSTM, *LSTM_DY, call=lstm_layer_backward, like=lambda *a: gradients(lstm, a[7:], *a[:7])
    ),
}  # fmt: skip


def test_the_cases_are_the_rows_of_the_manual():
    page = (Path(__file__).parents[3] / "docs" / "pytorch-mapping.md").read_text()
    rows = set(re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE)) - {"mkldnn_gemm"}
    assert rows == set(CASES)
    assert len(rows) == 56


@pytest.mark.parametrize("name", CASES)
def test_row_is_served(name):
    args, kwargs, call, like = CASES[name]
    packet, _, overload = name.partition(".")
    call = call or getattr(getattr(aten, packet), overload or "default")
    dense = tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    expected = (like or call)(*dense[0], **dense[1])
    ours = convert((args, kwargs))
    with dt.count_fallbacks() as fallbacks:
        results = call(*ours[0], **ours[1])
    assert not fallbacks
    for y, z in zip(tensors_in((results, ours)), tensors_in((expected, dense)), strict=True):
        assert isinstance(y, dt.Tensor)
        assert_matches(y, z)
