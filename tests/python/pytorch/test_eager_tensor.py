"""What a to_dnnl tensor shares with a dense one beside its values: aliasing, exports and errors."""

import copy
import ctypes
import io
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from aten_checks import assert_matches, check_call, unaligned
from torch import nn

import dnnl_ops
import dnnl_ops.torch as dt

_generator = torch.Generator().manual_seed(0)
IMAGE = torch.randn(2, 3, 5, 6, generator=_generator)
WEIGHT = torch.randn(4, 3, 3, 3, generator=_generator)
FEATURES = F.conv2d(IMAGE, WEIGHT)


def features():
    return F.conv2d(dt.to_dnnl(IMAGE), WEIGHT)


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_results_keep_the_format_of_the_data(form):
    x = dt.to_dnnl(IMAGE.contiguous(memory_format=form))
    y = F.max_pool2d(F.conv2d(x, WEIGHT).relu_() + 1, 2, 1)
    assert y.is_contiguous(memory_format=form)
    assert_matches(y, F.max_pool2d(FEATURES.relu() + 1, 2, 1))


STEPS = [
    lambda x: x.detach(),
    lambda x: x.data,
    lambda x: x.transpose(0, -1),
    lambda x: x.reshape(-1, 1),
    lambda x: x[..., ::2],
    lambda x: x[-1:],
    lambda x: x.chunk(2)[0],
    lambda x: x.contiguous(),
    lambda x: x.clone(),
    lambda x: x * 0.5,
    lambda x: x.add_(1),
    lambda x: x.tanh_(),
    lambda x: x.sinc_(),
    lambda x: x.transpose_(0, 1),
    lambda x: x.unsqueeze_(1),
    lambda x: x.copy_(x.flip(0)),
    lambda x: x[0].zero_() if x.ndim > 2 else x,
    lambda x: torch.sub(x, 2, out=x),
]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("seed", range(40))
def test_random_programs_alias_as_dense_ones_do(seed, mode):
    choices = random.Random(seed)
    ours, dense = [features()], [FEATURES.clone()]
    with mode():
        for _ in range(10):
            step, index = choices.choice(STEPS), choices.randrange(len(dense))
            dense.append(step(dense[index]))
            ours.append(step(ours[index]))
    for y, z in zip(ours, dense, strict=True):
        assert_matches(y, z)


def test_gradients_through_a_write_to_a_view():
    def function(x, weight):
        y = F.conv2d(x, weight)
        y[:, 1:3].mul_(y[:, :1].clone())
        y[0, 0] = 2
        y.transpose_(1, 2)[1].sigmoid_()
        return y

    check_call(function, IMAGE.clone().requires_grad_(), WEIGHT.clone().requires_grad_())


def test_a_write_to_a_saved_tensor_is_noticed():
    y = dt.to_dnnl(IMAGE.clone().requires_grad_()).exp()
    y[0].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_dense_gradients_share_no_memory():
    a, b = (torch.zeros(2, 3, requires_grad=True) for _ in range(2))
    ((dt.to_dnnl(torch.ones(2, 3)) + a + b) * 2).sum().backward()
    a.grad.zero_()
    assert type(b.grad) is torch.Tensor
    assert b.grad.tolist() == [[2] * 3] * 2


def test_conversions_copy():
    dense = IMAGE.clone()
    ours = dt.to_dnnl(dense)
    dense.zero_()
    ours.to_dense().zero_()
    assert type(ours.to_dense()) is torch.Tensor
    assert torch.equal(ours.to_dense(), IMAGE)


def test_a_dense_tensor_is_written_in_place():
    total = torch.ones(FEATURES.shape)
    assert total.add_(features()) is total
    assert_matches(total, FEATURES + 1)


@pytest.mark.parametrize(
    "export",
    [lambda x: x.numpy(), np.asarray, np.from_dlpack, torch.from_dlpack, dnnl_ops.from_dlpack],
    ids=["numpy", "asarray", "np.from_dlpack", "torch.from_dlpack", "dnnl_ops.from_dlpack"],
)
def test_exports_share_the_memory(export):
    y = features()
    shared = np.asarray(export(y))
    y.add_(1)
    assert_matches(torch.from_numpy(shared), FEATURES + 1)
    assert shared.ctypes.data == y.data_ptr() == y.untyped_storage().data_ptr()


def test_python_values():
    y = features()
    assert_matches(torch.tensor(y.tolist()), FEATURES)
    assert y[1, 2, 0, 3].item() == pytest.approx(FEATURES[1, 2, 0, 3].item(), abs=1e-5)
    assert repr(dt.to_dnnl(torch.eye(2))) == (
        "to_dnnl(tensor([[1., 0.],\n                [0., 1.]]))"
    )
    assert f"{dt.to_dnnl(torch.tensor(0.25)):.1e}" == "2.5e-01"
    assert torch.tensor([dt.to_dnnl(torch.tensor(2.0))]).tolist() == [2]


def test_deepcopy():
    original = nn.Parameter(features())
    original.sum().backward()
    copied = copy.deepcopy(original)
    original.data.zero_()
    assert isinstance(copied, dt.Tensor)
    assert isinstance(copied, nn.Parameter)
    assert_matches(copied, FEATURES)
    assert_matches(copied.grad, torch.ones_like(FEATURES))


@pytest.mark.filterwarnings("error")
def test_saving():
    model = dt.to_dnnl(nn.Conv2d(3, 4, 3))
    model(IMAGE).sum().backward()
    file = io.BytesIO()
    torch.save(features(), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert type(loaded) is torch.Tensor
    assert_matches(loaded, FEATURES)
    torch.save(model, file := io.BytesIO())
    assert isinstance(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(IMAGE), dt.Tensor)


def test_fallbacks_are_counted():
    with dt.count_fallbacks() as outer:
        features().tril()
        with dt.count_fallbacks() as inner:
            y = features().tril().relu()
    assert inner == {("aten.tril.default", "no rule"): 1}
    assert outer.total() == 2
    assert isinstance(y, dt.Tensor)
    assert_matches(y, FEATURES.tril().relu())


def test_an_index_out_of_range_is_pytorchs_error():
    with pytest.raises(IndexError):
        F.embedding(dt.to_dnnl(torch.tensor([0, 3])), torch.eye(3))


def test_what_cannot_be_converted():
    with pytest.raises(TypeError, match="complex64"):
        dt.to_dnnl(torch.zeros(2, dtype=torch.complex64))
    with pytest.raises(TypeError, match="sparse"):
        dt.to_dnnl(torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="not list"):
        dt.to_dnnl([1.0])


def test_our_tensor_as_the_data_of_a_dense_one():
    p = nn.Parameter(torch.zeros(3))
    p.data = dt.to_dnnl(torch.ones(3)) * 2
    assert (p + 1).tolist() == [3, 3, 3]


def test_code_that_goes_round_the_dispatcher_finds_the_dense_result():
    """These reach the pointer in C++, as an extension does."""
    y = features().relu()
    with torch._C.DisableTorchFunctionSubclass():
        address = torch._C.TensorBase.data_ptr(y)
    assert address
    memory = (ctypes.c_float * y.numel()).from_address(address)
    assert_matches(torch.tensor(list(memory)).view(y.shape), FEATURES.relu())
    assert_matches(torch.from_dlpack(torch.utils.dlpack.to_dlpack(features())), FEATURES)


def test_a_moving_average_of_a_convolution_as_the_data_of_a_dense_tensor():
    ema = nn.Parameter(torch.ones(FEATURES.shape))
    for _ in range(2):
        ema.data = 0.9 * ema.data + 0.1 * features()
        assert ema.data_ptr()
    assert_matches(ema, 0.81 + 0.19 * FEATURES)


def test_unaligned_dense_operands_are_read_and_written():
    total = unaligned(FEATURES)
    total += F.conv2d(dt.to_dnnl(IMAGE), unaligned(WEIGHT))
    assert_matches(total, 2 * FEATURES)
    ours, expected = [torch.zeros(4), unaligned(torch.ones(4))], [torch.zeros(4), torch.ones(4)]
    F.batch_norm(features(), *ours, training=True)
    F.batch_norm(FEATURES, *expected, training=True)
    torch.testing.assert_close(ours, expected)


def test_the_compiler_leaves_our_code_alone():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    assert_matches(
        torch.compile(lambda x: x.relu() + 1, backend=backend)(features()), FEATURES.relu() + 1
    )
    assert not graphs


def test_threads_follow_pytorchs():
    before, usual = torch.get_num_threads(), dnnl_ops.get_num_threads()
    try:
        for count in (1, usual, 1):
            torch.set_num_threads(count)
            features()
            assert dnnl_ops.get_num_threads() == count
    finally:
        torch.set_num_threads(before)


def test_a_quota_holds_whatever_pytorchs_number_of_threads(run_python, quota_of_one_cpu):
    code = """
        import torch, dnnl_ops.torch
        for count in 4, 1, 3:
            torch.set_num_threads(count)
            dnnl_ops.torch.to_dnnl(torch.ones(2))
            print(dnnl_ops.get_num_threads())
    """
    assert run_python(code, **quota_of_one_cpu).split() == ["1"] * 3


SPECIAL = torch.tensor([-torch.inf, -30, -3, -1, -0.0, 0, 0.5, 1, 3, 6, 30, torch.inf, torch.nan])


@pytest.mark.parametrize(
    "function",
    [
        *(torch.relu, torch.sigmoid, torch.tanh, torch.abs, torch.sign, torch.sqrt, torch.round),
        *(F.leaky_relu, F.elu, F.selu, F.softplus, F.logsigmoid),
        *(F.hardsigmoid, lambda x: x**0.5, lambda x: x**3, lambda x: x.clamp(-1, 1)),
        # PyTorch's gradient at NaN depends on the element's place in the tensor.
        lambda x: torch.stack([F.relu6(x), F.hardtanh(x)]).where(x == x, 0),
        lambda x: F.max_pool1d(x[None], 3, 2, 1),
        lambda x: torch.stack([x.max(), x[:-1].min(), x.max(0)[0]]),
        lambda x: torch.maximum(x, x.flip(0)),
    ],
)
def test_special_values(function):
    # Whole vectors, since PyTorch's code for the remainder treats NaN otherwise in places.
    check_call(function, SPECIAL.repeat(32).requires_grad_())


def test_attention_with_a_query_that_sees_no_key():
    q, k, v = (torch.randn(1, 2, 4, 8, generator=_generator).requires_grad_() for _ in range(3))
    mask = torch.ones(4, 4, dtype=torch.bool).tril(-1)
    assert check_call(F.scaled_dot_product_attention, q, k, v, mask) == ({}, {})


OPERANDS = [
    *(torch.tensor([1, 0, 3]).to(t) for t in (torch.bool, torch.uint8, torch.int8, torch.int32)),
    *(torch.tensor([1.5, 0, -3]).to(t) for t in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.tensor(2).to(t) for t in (torch.int64, torch.float32, torch.float64)),
]


@pytest.mark.parametrize("function", [torch.add, torch.mul, torch.div, torch.rsub, torch.lt])
def test_type_promotion(function):
    for x in OPERANDS:
        for y in [*OPERANDS, True, 3, -300, 0.1, 2**60 + 1]:
            check_call(function, x, y, may_refuse=True)
