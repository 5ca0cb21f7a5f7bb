"""The torch.compile backend on small functions: stages, sizes, strides, aliases and options."""

import concurrent.futures

import pytest
import torch
import torch.nn.functional as F
from aten_checks import unaligned
from compile_checks import check, compiled, fresh_compiler, left_to_pytorch  # noqa: F401
from torch import nn
from torch.utils.checkpoint import checkpoint

import dnnl_ops
import dnnl_ops.torch


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 1),
    )


@torch.library.custom_op("dnnl_ops_tests::foreign", mutates_args=())
def foreign(x: torch.Tensor) -> torch.Tensor:
    """Has no rule, and insists on the strides of eager code."""
    assert x.is_contiguous()
    return x * 2


foreign.register_fake(torch.empty_like)
foreign.register_autograd(lambda _, grad: foreign(grad.contiguous()))


def test_the_backend_is_found_by_name():
    if "dnnl_ops" not in torch.compiler.list_backends():
        pytest.skip("only an installed package has an entry point")
    with dnnl_ops.torch.profile() as report:
        result = torch.compile(lambda x: x.relu() + 1, backend="dnnl_ops")(torch.tensor([-1.0, 2]))
    assert result.tolist() == [1, 3]
    assert [node.operator for node in report.nodes] == ["aten.relu.default", "aten.add.Tensor"]
    assert 0 < report.share < 1


def test_parallel_branches_share_their_pieces():
    def function(x, w):
        branches = [foreign(F.conv2d(x * scale, w)).tanh() for scale in (0.1, 0.2, 0.3)]
        return sum(branches)

    report = check(function, leaf(2, 8, 6, 6), leaf(8, 8, 1, 1))
    assert left_to_pytorch(report) == {"dnnl_ops_tests.foreign.default"}
    assert report.pieces == 4
    assert "PyTorch ran 6 x dnnl_ops_tests.foreign.default: no rule" in str(report)


def test_one_trace_serves_many_sizes():
    model = convolutions()
    fast = compiled(model, dynamic=True)
    check(model, leaf(2, 3, 9, 12), fast=fast)
    with torch.compiler.set_stance("fail_on_recompile"):
        # PyTorch 2.8 traces pooling again when a side changes from odd to even.
        for shape in (4, 3, 15, 6), (2, 3, 9, 12), (5, 3, 11, 10):
            assert left_to_pytorch(check(model, leaf(*shape), fast=fast)) == {"aten.copy_.default"}


def test_a_number_that_decides_no_shape_costs_no_schedule():
    fast = compiled(lambda x, count: x.exp() * count, dynamic=True)
    x = torch.randn(5)
    with dnnl_ops.torch.profile() as report:
        for count in range(7, 12):
            torch.testing.assert_close(fast(x, count), x.exp() * count)
    assert report.pieces == 1
    assert left_to_pytorch(report) == set()


def test_sizes_that_depend_on_data_stay_with_pytorch():
    def function(x):
        return x.tanh()[x > 0].exp().sum() * x

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        report = check(function, leaf(4, 5), fullgraph=True)
    assert "a size that depends on data" in {node.reason for node in report.nodes}


def test_graph_breaks():
    def function(x, w):
        y = F.conv2d(x, w).relu()
        y = y * 2 if y.sum() > 0 else -y
        return y.view(2, -1).softmax(1)

    assert check(function, leaf(2, 8, 4, 4), leaf(8, 8, 1, 1)).pieces == 4


def test_random_operators_draw_what_eager_code_draws():
    def function(x, w):
        y = F.dropout(F.conv2d(x, w), 0.3)
        noise = torch.rand_like(foreign(y).sin())
        late = F.dropout(x.transpose(1, 3), 0.5)
        return y + noise + torch.randn(4), late, F.dropout2d(y, 0.5)

    check(function, leaf(2, 8, 4, 4), leaf(8, 8, 1, 1))


def test_dropout_of_expanded_data_draws_in_eager_codes_order():
    check(lambda x: (F.dropout(x.expand(3, 4, 5)), F.dropout(x.t().expand(6, 5, 4))), leaf(4, 5))


@pytest.mark.parametrize("words_drawn", [0, 1, 623])
def test_masks_leave_the_generator_as_eager_code_does(words_drawn):
    """Five million draws hold a few that the first of their two words does not decide."""

    def function(x):
        return torch.rand(words_drawn), F.dropout(x, 0.37), F.dropout(x[:311], 0.9), torch.rand(3)

    results = []
    for candidate in function, compiled(function):
        torch.manual_seed(words_drawn)
        results.append((candidate(torch.ones(5_000_000)), torch.get_rng_state()))
    torch.testing.assert_close(results[1], results[0])


def test_we_draw_the_masks_wherever_pytorch_draws_them_one_by_one():
    torch.rand(10, dtype=torch.float64)
    after_ten_doubles = torch.get_rng_state()
    torch.manual_seed(0)
    F.dropout(torch.ones(10))
    is_one_by_one = torch.equal(torch.get_rng_state(), after_ten_doubles)
    left = left_to_pytorch(check(lambda x: F.dropout(x, 0.2), leaf(50)))
    assert left == (set() if is_one_by_one else {"dropout_mask"})


def test_interpolation_stays_whole_at_any_size():
    def function(x):
        return (
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=(1.5, 0.7), mode="bilinear"),
            F.interpolate(x, size=(x.shape[3], 4), mode="bilinear", align_corners=True),
            F.interpolate(x[0], size=11, mode="nearest-exact"),
        )

    fast = compiled(function, dynamic=True)
    for shape in (2, 3, 5, 7), (4, 3, 6, 9):
        assert left_to_pytorch(check(function, leaf(*shape), fast=fast)) == set()


def test_inputs_change_in_place():
    def function(state, x):
        before = state.clone()
        state[1:].mul_(x).add_(1)
        return before, state * 2

    check(function, torch.randn(4, 3), torch.randn(3))


def test_outputs_alias_what_they_would_in_eager_code():
    def function(x, w):
        y = F.conv2d(x, w)
        return x.transpose(0, 1), y, y.flatten(1), y.clone(), x.clone(), y[:, 2:5]

    x, w = torch.randn(2, 8, 3, 3), torch.randn(8, 8, 1, 1)
    for actual, expected in zip(outputs := compiled(function)(x, w), function(x, w), strict=True):
        torch.testing.assert_close(actual, expected, check_stride=True)
    memory = [tensor.untyped_storage().data_ptr() for tensor in (x, *outputs)]
    assert [memory.index(address) for address in memory] == [0, 0, 2, 2, 4, 5, 2]


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_results_have_eager_strides_and_may_be_changed(memory_format):
    model = nn.Conv2d(8, 8, 3).to(memory_format=memory_format)
    x = torch.randn(2, 8, 6, 6).contiguous(memory_format=memory_format).requires_grad_()
    results = []
    for function in model, compiled(model):
        y = function(x).mul_(2)
        gradients = torch.autograd.grad(y.sum(), (x, model.weight), retain_graph=True)
        results.append((y, gradients, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-4, check_stride=True)


def test_results_and_gradients_grow_as_in_eager_code():
    def function(x, w):
        y = F.conv2d(x, w)
        return (
            y,
            y.sum(),
            (2 * y).flatten(1),
            foreign(y.tanh()),
            *torch.native_dropout(x, 0.5, True),
        )

    inputs = leaf(2, 8, 3, 3), leaf(8, 8, 1, 1)
    outputs = compiled(function)(*inputs)
    gradients = torch.autograd.grad(outputs[1], inputs)
    for tensor in *outputs, *gradients:
        assert tensor.untyped_storage().resizable()
        before = tensor.detach().flatten().clone()
        grown = tensor.detach().resize_(100_000)
        grown[len(before) :] = 0
        assert torch.equal(grown[: len(before)], before)


def test_unaligned_arguments_are_read_on_every_call():
    def function(x, w, count):
        count.add_(1)
        return x @ w * count

    x, w = unaligned(torch.randn(3, 8))[:, ::2], unaligned(torch.randn(5, 4)).t()
    fast, count = compiled(function), unaligned(torch.zeros((), dtype=torch.int64))
    for calls in 1, 2:
        w.data += 1
        torch.testing.assert_close(fast(x, w, count), x @ w * calls)


def test_saved_activations_stay_channels_last():
    saved = []
    fast = compiled(convolutions())
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        fast(torch.randn(2, 3, 12, 12))
    activations = [x for x in saved if x.shape[:2] == (2, 8)]
    assert activations
    assert all(x.is_contiguous(memory_format=torch.channels_last) for x in activations)


def test_pytorch_gets_saved_activations_with_eager_strides():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return foreign(*ctx.saved_tensors) * grad

    check(lambda x, w: Product.apply(F.conv2d(x, w)), leaf(2, 8, 3, 3), leaf(8, 8, 1, 1))


def test_checkpointing_draws_the_same_mask_again():
    def block(x, w):
        return F.dropout(F.conv2d(x, w).tanh(), 0.5).sigmoid()

    check(
        lambda x, w: checkpoint(block, x, w, use_reentrant=False),
        leaf(2, 8, 3, 3),
        leaf(8, 8, 1, 1),
    )


def test_autocast_runs_here_in_bfloat16():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.Flatten(), nn.Linear(128, 5))
    x = torch.randn(4, 3, 6, 6)
    exact = model(x)
    expected = torch.autograd.grad(exact.sum(), model.parameters())
    with dnnl_ops.torch.profile() as report:
        with torch.autocast("cpu", torch.bfloat16):
            y = compiled(model)(x)
        gradients = torch.autograd.grad(y.sum(), model.parameters())
    assert y.dtype == torch.bfloat16
    assert left_to_pytorch(report) == set()
    for actual, wanted in zip((y.float(), *gradients), (exact, *expected), strict=True):
        assert (actual - wanted).norm() <= 2**-6 * wanted.norm()


@pytest.mark.parametrize("training", [True, False])
def test_norms_take_bfloat16_data_beside_float32_parameters(training):
    norms = nn.ModuleList(
        [nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.LayerNorm(6), nn.InstanceNorm2d(8, affine=True)]
    ).train(training)
    x, grad = torch.randn(2, 4, 8, 6, 6).bfloat16()

    def function(x):
        return [norm(x) for norm in norms]

    # float32 is the judge, since eager code sums some of these gradients in bfloat16.
    results = []
    for candidate, dtype in (function, torch.float32), (compiled(function), torch.bfloat16):
        with dnnl_ops.torch.profile() as report:
            outputs = candidate(x.to(dtype))
            gradients = torch.autograd.grad(outputs, norms.parameters(), [grad.to(dtype)] * 4)
        results.append((outputs, gradients))
    assert left_to_pytorch(report) <= {"aten.copy_.default"}
    (exact_outputs, exact_gradients), _ = results
    torch.testing.assert_close(outputs, [y.bfloat16() for y in exact_outputs])
    torch.testing.assert_close(gradients, exact_gradients, rtol=1e-4, atol=1e-4)


def test_other_types_and_devices_stay_with_pytorch():
    def function(x, z, elsewhere):
        return (z * x.exp()).abs().tanh(), elsewhere + 1

    inputs = torch.randn(4), torch.randn(4, dtype=torch.complex64), torch.empty(3, device="meta")
    with dnnl_ops.torch.profile() as report:
        result, other = compiled(function)(*inputs)
    torch.testing.assert_close(result, function(*inputs)[0])
    assert other.is_meta
    reasons = {node.reason for node in report.nodes}
    assert reasons == {None, "a tensor of torch.complex64", "a tensor on meta"}


# Each call changes this setting and puts it back, which in PyTorch 2.8 threads do in any order.
@torch._dynamo.config.patch(assume_static_by_default=True)
def test_threads_run_one_model_at_once():
    model = convolutions().eval().requires_grad_(False)
    fast = compiled(model, dynamic=True)
    inputs = [torch.randn(2, 3, 8 + i % 5, 20) for i in range(40)]
    fast(inputs[0])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fast, inputs))
    torch.testing.assert_close(results, [model(x) for x in inputs], rtol=1e-4, atol=1e-5)


def test_strict_math_keeps_whole_numbers():
    x, w = (
        torch.randint(-9, 9, (2, 64, 24, 24)).float(),
        torch.randint(-9, 9, (64, 64, 3, 3)).float(),
    )
    exact = F.conv2d(x.double(), w.double()).float()
    strict, fast = (compiled(F.conv2d, options={"math_mode": mode}) for mode in ("strict", "fast"))
    assert torch.equal(strict(x, w), exact)
    x, w = torch.randn_like(x), torch.randn_like(w)
    assert not torch.equal(fast(x, w), strict(x, w))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"math": "fast"}, "no option 'math'"), ({"math_mode": "exact"}, "'fast' or 'strict'")],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, options=options)(torch.ones(2))


def test_an_index_out_of_range_is_an_error():
    fast = compiled(nn.Embedding(5, 4))
    with pytest.raises(dnnl_ops.Error, match="7"):
        fast(torch.tensor([1, 7]))
    assert fast(torch.tensor([1, 4])).shape == (2, 4)


def reason_of(call):
    with dnnl_ops.torch.profile() as report:
        call(torch.ones(3))
    assert report.reason is None or report.reason in str(report)
    return report.reason


def test_a_profile_says_why_nothing_ran_here():
    class Model(nn.Module):
        def forward(self, x):
            return x.exp()

        def generate(self, x):
            return self(x)

    torch._dynamo.utils.counters.clear()
    fast = compiled(Model())
    assert reason_of(fast) is None
    assert "only `forward`" in reason_of(fast.generate)
    assert "Dynamo" not in reason_of(fast.generate)
    assert "left to PyTorch" in reason_of(compiled(lambda x: x.lgamma()))
    assert "only views" in reason_of(compiled(lambda x: x[1:]))
    with torch.compiler.set_stance("force_eager"):
        assert "force_eager" in reason_of(fast)
    with torch._dynamo.config.patch(disable=True):
        assert "turned torch.compile off" in reason_of(compiled(lambda x: x.sin()))
    layer = nn.LSTM(3, 2)
    assert "RNN" in reason_of(lambda x: compiled(lambda rows: layer(rows))(x[None]))
