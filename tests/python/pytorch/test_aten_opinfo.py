"""PyTorch's own samples for each operator that we claim: values, strides, gradients and errors.

Each test takes a seeded share of the samples, or all with DNNL_OPS_TEST_ALL_SAMPLES=1.
"""

import os
import random
import re

import pytest
import torch
from aten_checks import check_call, convert
from aten_claims import CLAIMED
from torch.utils._pytree import tree_map_only

import dnnl_ops
import dnnl_ops.torch as dt
from dnnl_ops.torch._builder import TYPE_NAMES

# The import forbids later changes to torch.backends, which other tests make.
_flags = getattr(torch.backends, "__allow_nonbracketed_mutation_flag")
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402

setattr(torch.backends, "__allow_nonbracketed_mutation_flag", _flags)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

ALL_SAMPLES = os.environ.get("DNNL_OPS_TEST_ALL_SAMPLES") == "1"
ENTRIES = {entry.full_name: entry for entry in op_db}
FOR_FLOATS = [name for name in CLAIMED if torch.float32 in ENTRIES[name].supported_dtypes("cpu")]

# Every reason for which a float32 sample may go to PyTorch.
DECLINED = re.compile(
    "an empty tensor|eps must be finite and not negative|more cropped than there is"
    "|another order than 1, 2 or infinity|indices that are not integers|a rounded quotient"
    "|(bernoulli_|lerp_?.Tensor).*no rule|(index_select|scatter|topk).*a wrong rank"
    "|a window that may step over|an unsorted result|scatter_?.\\w*reduce.*no rule"
)
# These and the above, for the other types.
DECLINED_TYPES = re.compile(
    "a type that is not floating|a float64 fraction|the bits of integers|a bool tensor"
    "|a scalar that the type does not hold|integers, whose divisor must not be 0"
    "|a type in which ties are common"
)
# The entries that PyTorch serves for permuted operands, with the reason.
DECLINED_PERMUTED = dict.fromkeys(["__getitem__", "stack"], "permuted operands")
# The entries whose `out=` form PyTorch serves, with the reason.
DECLINED_OUT = {
    **dict.fromkeys(["softmax", "softmax.with_dtype", "nn.functional.linear"], "no rule"),
    **dict.fromkeys(["log_softmax", "log_softmax.with_dtype"], "no rule"),
    **dict.fromkeys(["split_with_sizes_copy", "unbind_copy"], "outputs that are no single tensors"),
}
# What autograd's formulas use, and we lack.
DECLINED_GRADIENTS = re.compile(r"aten.(index_add|cumprod)\..*no rule")


def samples_of(name, dtype, count, in_place=False):
    entry = ENTRIES[name]
    has_grad = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    has_grad = has_grad and dtype.is_floating_point
    torch.manual_seed(0)
    # entry.sample_inputs would spend most of the tests' time on inspecting the call stack.
    samples = list(entry.sample_inputs_func(entry, "cpu", dtype, requires_grad=has_grad))
    samples = [sample for sample in samples if not (in_place and sample.broadcasts_input)]
    if ALL_SAMPLES or len(samples) <= count:
        return samples
    return random.Random(name).sample(samples, count)


def assert_declined_by(fallbacks, *patterns):
    for operator, reason in fallbacks:
        assert any(p.search(f"{operator}: {reason}") for p in patterns), (operator, reason)


def cases(dtypes):
    return [
        pytest.param(name, dtype, id=f"{name}-{TYPE_NAMES[dtype]}")
        for name in CLAIMED
        for dtype in dtypes
        if dtype in ENTRIES[name].supported_dtypes("cpu")
    ]


def assert_served(results, known_gap=None):
    """Takes what check_call gave. Without this, a test might compare PyTorch with itself."""
    results = [result for result in results if result is not None]
    assert results
    gaps = [re.compile(known_gap)] if known_gap else []
    for forward, backward in results:
        assert_declined_by(forward, DECLINED, *gaps)
        assert_declined_by(backward, DECLINED, DECLINED_GRADIENTS, *gaps)
    if known_gap:
        assert any(known_gap in reason for forward, _ in results for _, reason in forward)
    else:
        assert sum(not forward for forward, _ in results) >= len(results) / 4


@pytest.mark.parametrize(("name", "dtype"), cases([torch.float32]))
def test_float32_runs_on_our_kernels(name, dtype):
    assert_served(
        check_call(ENTRIES[name].op, sample.input, *sample.args, **sample.kwargs)
        for sample in samples_of(name, dtype, 60)
    )


OTHER_TYPES = [torch.bfloat16, torch.float64, torch.float16, torch.int64, torch.bool]
if ALL_SAMPLES:
    OTHER_TYPES += [torch.int32, torch.int8, torch.uint8]


@pytest.mark.parametrize(("name", "dtype"), cases(OTHER_TYPES))
def test_other_types(name, dtype):
    # PyTorch's gradient of hardsigmoid has 1/6 in float32, whatever the type.
    precision = torch.float32 if name.endswith("hardsigmoid") else torch.float64
    for sample in samples_of(name, dtype, 6):
        args = (sample.input, *sample.args)
        forward, _ = check_call(ENTRIES[name].op, *args, precision=precision, **sample.kwargs)
        assert_declined_by(forward, DECLINED, DECLINED_TYPES)


def channels_last(x):
    if x.ndim < 2:
        return x
    return x.detach().movedim(1, -1).contiguous().movedim(-1, 1).requires_grad_(x.requires_grad)


@pytest.mark.parametrize(("name", "dtype"), cases([torch.float32]))
def test_permuted_operands(name, dtype):
    results = []
    for sample in samples_of(name, dtype, 8):
        args = tree_map_only(torch.Tensor, channels_last, (sample.input, *sample.args))
        results.append(check_call(ENTRIES[name].op, *args, may_refuse=True, **sample.kwargs))
    assert_served(results, DECLINED_PERMUTED.get(name))


def as_convolved(x):
    """The same values, as the result of a convolution."""
    if x.ndim not in (3, 4, 5) or not x.is_floating_point() or not x.numel():
        return x
    ones, zeros = [1] * (x.ndim - 2), [0] * (x.ndim - 2)
    weight = torch.ones(x.shape[1], 1, *ones)
    return torch.convolution(
        x.contiguous(), weight, None, ones, zeros, ones, False, zeros, len(weight)
    )


@pytest.mark.parametrize(("name", "dtype"), cases([torch.float32]))
def test_operands_from_a_convolution(name, dtype):
    def function(*args, **kwargs):
        return ENTRIES[name].op(*tree_map_only(torch.Tensor, as_convolved, args), **kwargs)

    assert_served(
        check_call(function, sample.input, *sample.args, **sample.kwargs)
        for sample in samples_of(name, dtype, 8)
    )


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, "in place") for name in FOR_FLOATS if ENTRIES[name].inplace_variant),
        # That one takes an argument for each output, in place of `out`.
        *(
            (name, "out")
            for name in FOR_FLOATS
            if ENTRIES[name].supports_out and name != "_batch_norm_with_update"
        ),
    ],
)
def test_in_place_and_out_forms(name, form):
    entry = ENTRIES[name]

    def into_out(*args, **kwargs):
        out = tree_map_only(torch.Tensor, lambda y: y.new_empty(0), entry.op(*args, **kwargs))
        entry.op(*args, **kwargs, out=out)
        return out

    results = []
    for sample in samples_of(name, torch.float32, 5, in_place=form == "in place"):
        args, kwargs = tree_map_only(
            torch.Tensor, torch.detach, ((sample.input, *sample.args), sample.kwargs)
        )
        function = into_out if form == "out" else entry.inplace_variant
        results.append(check_call(function, *args, may_refuse=True, **kwargs))
    assert_served(results, DECLINED_OUT.get(name) if form == "out" else None)


# Of the error inputs of these two, PyTorch itself accepts some.
@pytest.mark.parametrize(
    "name",
    [n for n in CLAIMED if ENTRIES[n].error_inputs_func and n not in ("clamp_min", "clamp_max")],
)
def test_errors_are_pytorchs(name):
    for error in ENTRIES[name].error_inputs_func(ENTRIES[name], "cpu"):
        sample = error.sample_input
        # Conversion copies, so it cannot keep the overlap that these are about.
        if re.search("unsupported operation|memory location", error.error_regex or ""):
            continue
        args, kwargs = convert(((sample.input, *sample.args), sample.kwargs))
        with pytest.raises(error.error_type, match=error.error_regex or None):
            ENTRIES[name].op(*args, **kwargs)


@pytest.mark.parametrize("name", ["mm", "softmax", "nn.functional.conv2d", "nn.functional.gelu"])
def test_no_fallback_means_that_our_kernel_ran(name):
    sample = next(s for s in samples_of(name, torch.float32, 60) if s.input.numel() > 1)
    args = convert((sample.input, *sample.args))
    lines = []
    dnnl_ops.set_log_sink(lines.append)
    dnnl_ops.set_verbose(1)
    try:
        with dt.count_fallbacks() as fallbacks:
            ENTRIES[name].op(*args, **sample.kwargs)
    finally:
        dnnl_ops.set_verbose(0)
        dnnl_ops.set_log_sink(None)
    assert not fallbacks
    assert re.search("matmul|softmax|Convolution|gelu", "".join(lines))
