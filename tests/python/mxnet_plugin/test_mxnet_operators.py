"""Each operator that MXNet also has, under each name, as `dnnl_*` and inside a subgraph.

MXNet computes the reference in float64, which also keeps it on its portable code.
"""

import ctypes
import functools
import json

import mxnet as mx
import numpy as np
import pytest
from mxnet_cases import MAKERS, Draw
from mxnet_helpers import assert_close, operators_of

import dnnl_ops
from dnnl_ops import _core

HOST_NAMES = set(mx.operator.get_all_registered_operators())
MAIN_NAMES = {
    name: main
    for main in dnnl_ops.list_operators()
    for name in (main, *_core.describe_operator(main)[1])
    if name in HOST_NAMES and not name.startswith("_backward") and not main.startswith("_backward")
}
RANDOM = {name for name, main in MAIN_NAMES.items() if main.startswith(("_random", "_sample"))}
QUANTIZED = {name for name in MAIN_NAMES if "quantize" in name}
LEFT_TO_MXNET = {
    "BlockGrad",
    "SoftmaxOutput",
    "shape_array",
    "_zeros",
    "_ones",
    "_full",
    "_arange",
    "_copyto",
}
# Each with the number of its states.
OPTIMIZERS = {"sgd_update": 0, "sgd_mom_update": 1, "adam_update": 2, "_adamw_update": 2}
STANDARD = MAIN_NAMES.keys() - QUANTIZED - RANDOM - OPTIMIZERS.keys()
WITHOUT_GRADIENT = {
    "BilinearSampler",
    "ROIPooling",
    "_contrib_ModulatedDeformableConvolution",
    "_contrib_ROIAlign",
    "_linalg_det",
    "col2im",
}
# MXNet has these in float32 alone. Its portable deconvolution is also wrong along an axis that has
# both a stride and a dilation.
FLOAT32_REFERENCE = {"LRN", "InstanceNorm", "amp_cast", "Deconvolution", "Crop"}


def native(name, *inputs, **attributes):
    if MAIN_NAMES[name] == "_copyto":
        # It needs an output to be given.
        return inputs[0].copyto(mx.nd.zeros(inputs[0].shape, dtype=inputs[0].dtype))
    if MAIN_NAMES[name] == "Embedding":
        # It refuses to give its indices a gradient.
        inputs = (inputs[0].detach(), inputs[1])
    if name == "softmax_cross_entropy":
        # Likewise for its label.
        inputs = (inputs[0], inputs[1].detach())
    handle = ctypes.c_void_p()
    mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    return mx.nd._internal._imperative_invoke(
        handle.value, inputs, list(attributes), list(attributes.values()), None, False, True
    )


def ours(name, *inputs, **attributes):
    return getattr(mx.nd, f"dnnl_{name}")(*inputs, **attributes)


def partitioned(name, inputs, attributes, output_count):
    names = [f"in{index}" for index in range(len(inputs))]
    nodes = [{"op": "null", "name": each, "inputs": []} for each in names]
    entries = [[index, 0, 0] for index in range(len(inputs))]
    texts = {key: str(value) for key, value in attributes.items()}
    nodes.append({"op": name, "name": "node", "attrs": texts, "inputs": entries})
    graph = {
        "nodes": nodes,
        "arg_nodes": list(range(len(inputs))),
        "heads": [[len(inputs), index, 0] for index in range(output_count)],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    symbol = mx.sym.load_json(json.dumps(graph))
    arrays = {n: mx.nd.array(v, dtype=v.dtype) for n, v in zip(names, inputs, strict=True)}
    return symbol.optimize_for("dnnl_ops", arrays, arrays)


def run(function, values, train, floats="float32"):
    """Return the outputs, and after training also the gradients and the inputs' new values."""
    inputs = [mx.nd.array(v, dtype=floats if v.dtype.kind == "f" else v.dtype) for v in values]
    for array in inputs if train else ():
        array.attach_grad()
        array.grad[:] = 0
    with mx.autograd.record() if train else mx.autograd.pause():
        outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    if not train:
        return [array.asnumpy() for array in outputs]
    random = np.random.default_rng(0)
    heads = [mx.nd.array(random.integers(-8, 9, a.shape) / 4, dtype=a.dtype) for a in outputs]
    mx.autograd.backward(outputs, heads)
    return [array.asnumpy() for array in [*outputs, *(each.grad for each in inputs), *inputs]]


def is_trainable(main, values, attributes):
    if main in WITHOUT_GRADIENT or "bitwise" in main:
        return False
    # rrelu draws other numbers in training, where test_mxnet_training.py checks it.
    return values and main != "shape_array" and attributes.get("act_type") != "rrelu"


def mend(main, values, attributes, train, results):
    """Put MXNet's own defects right."""
    if attributes.get("act_type") == "rrelu":
        # In inference it leaves the mask unwritten.
        results[1][:] = (0.125 + 0.334) / 2
    if attributes.get("act_type") == "selu" and train:
        # Below 0 it takes scale * (alpha + y) for the slope, which is scale * alpha + y.
        scale, alpha, y = 1.0507009873554805, 1.6732632423543772, results[0]
        results[1] *= np.where(y > 0, 1, (scale * alpha + y) / (scale * (alpha + y)))
    if main == "BatchNorm" and attributes["fix_gamma"] and train:
        # It overwrites the gamma that it ignores.
        results[-4] = values[1]


def check(name, number):
    main = MAIN_NAMES[name]
    values, attributes = MAKERS[main](Draw(name, number))
    attributes = {key: value for key, value in attributes.items() if value is not None}
    theirs = functools.partial(native, name, **attributes)
    plain = run(theirs, values, train=False)
    if plain[0].dtype == bool:
        # MXNet passes no bool to an extension.
        np.testing.assert_array_equal(
            dnnl_ops.invoke(name, values, **attributes)[0].numpy(), plain[0]
        )
        return

    functions = [functools.partial(ours, name, **attributes)]
    if main not in LEFT_TO_MXNET | WITHOUT_GRADIENT and "bitwise" not in main:
        symbol = partitioned(name, values, attributes, len(plain))
        assert operators_of(symbol) == ["_dnnl_subgraph"]
        functions.append(mx.nd.CachedOp(symbol))
    for train in (False, True) if is_trainable(main, values, attributes) else (False,):
        expected = run(theirs, values, train, "float32" if main in FLOAT32_REFERENCE else "float64")
        mend(main, values, attributes, train, expected)
        for function in functions:
            results = run(function, values, train)
            assert [each.dtype for each in results[: len(plain)]] == [each.dtype for each in plain]
            for result, reference in zip(results, expected, strict=True):
                assert_close(result, reference)


@pytest.mark.parametrize("name", sorted(STANDARD))
def test_matches_native(name):
    with mx.np_shape(name.startswith("_np")):
        for number in range(12 if name == MAIN_NAMES[name] or "Pool" in name else 6):
            check(name, number)


@pytest.mark.parametrize("name", sorted(WITHOUT_GRADIENT & MAIN_NAMES.keys()))
def test_a_gradient_that_we_lack_is_left_to_mxnet(name):
    values, attributes = MAKERS[name](Draw(name, 0))
    assert operators_of(partitioned(name, values, attributes, 1)) == [name]
    with pytest.raises(mx.MXNetError):
        run(functools.partial(ours, name, **attributes), values, train=True)


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_match_native_over_several_steps(name, number):
    draw = Draw(name, number)
    shape = draw.shape()
    attributes = {"lr": 0.1, "wd": draw.each(0, 0.3), "clip_gradient": draw.each(-1, 0.7, 0)}
    attributes |= {"eta": 0.6} if name == "_adamw_update" else {"rescale_grad": 0.8}
    attributes |= {"momentum": 0.9} if name == "sgd_mom_update" else {}
    start, gradients = draw.normal(*shape), draw.normal(4, *shape)

    def train(function):
        weight = mx.nd.array(start)
        states = [mx.nd.zeros(shape) for _ in range(OPTIMIZERS[name])]
        for gradient, factor in zip(gradients, (0.8, np.inf, 0, 2), strict=True):
            rescale = [mx.nd.array([factor])] if name == "_adamw_update" else []
            function(weight, mx.nd.array(gradient), *states, *rescale, out=weight, **attributes)
        return [weight, *states]

    theirs = getattr(mx.nd._internal if name.startswith("_") else mx.nd, name)
    for result, reference in zip(train(functools.partial(ours, name)), train(theirs), strict=True):
        assert_close(result, reference, 1e-6)


def test_random_arrays_are_left_to_mxnet():
    name = "_random_normal_like"
    assert operators_of(partitioned(name, [np.ones(3, "float32")], {}, 1)) == [name]


def test_no_operator_is_left_out():
    assert len(MAIN_NAMES) > 300
    assert {MAIN_NAMES[name] for name in STANDARD} == MAKERS.keys()
    assert {name.removeprefix("_contrib_") for name in QUANTIZED} == {
        "quantize_v2",
        "dequantize",
        "requantize",
        "quantized_conv",
        "quantized_fully_connected",
    }


def both(name, inputs, **attributes):
    """Return our outputs and MXNet's."""
    arrays = [mx.nd.array(each, dtype=each.dtype) for each in inputs]
    return (
        run(lambda: function(name, *arrays, **attributes), [], train=False)  # noqa: B023
        for function in (ours, native)
    )


def span(limit):
    return [np.float32([-limit]), np.float32([limit])]


# MXNet's wheel quantizes through oneDNN, which maps a range to 127.5 where MXNet's portable code
# and ours map it to 127.
@pytest.mark.parametrize("number", range(6))
def test_quantize_and_dequantize_match_native_but_for_half_a_step(number):
    draw = Draw("quantize", number)
    data = draw.normal(*draw.shape())
    limit = np.abs(data).max()
    result, reference = both("_contrib_quantize_v2", [data], out_type="int8")
    np.testing.assert_array_equal(result[1:], reference[1:])
    assert np.abs(result[0].astype(int) - reference[0]).max() <= 1
    assert np.abs(result[0] - data * 127 / limit).max() <= 0.5001
    real, reference = both("_contrib_dequantize", result)
    assert_close(real[0], reference[0] * 127.5 / 127, 1e-6)


@pytest.mark.parametrize("number", range(6))
def test_requantize_matches_native(number):
    draw = Draw("requantize", number)
    data = draw.whole(-(2**20), 2**20, *draw.shape()).astype("int32")
    ranges = draw.each({}, {"min_calib_range": -0.5, "max_calib_range": 0.5})
    result, reference = both("_contrib_requantize", [data, *span(1000)], **ranges)
    np.testing.assert_array_equal(result[0], reference[0])
    assert_close(np.array(result[1:]), np.array(reference[1:]), 1e-6)


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("layer", ["conv", "fully_connected"])
def test_quantized_layers_match_native(layer, number):
    draw = Draw(layer, number)
    batch, channels, filters = (4 * size for size in draw.sizes(3, 1, 4))
    if layer == "conv":
        image, kernel = draw.sizes(2, 4), draw.sizes(2, 1, 3)
        attributes = {"kernel": kernel, "num_filter": filters, "stride": draw.sizes(2, 1, 2)}
    else:
        image, kernel, attributes = (), (), {"num_hidden": filters}
    # Without VNNI, oneDNN clips the sums of pairs of large products.
    data = draw.whole(0, 127, batch, channels, *image).astype("uint8")
    weight = draw.whole(-127, 127, filters, channels, *kernel).astype("int8")
    ranges = [np.float32([0]), np.float32([2]), *span(0.5)]
    result, reference = both(
        f"_contrib_quantized_{layer}", [data, weight, *ranges], no_bias=True, **attributes
    )
    np.testing.assert_array_equal(result[0], reference[0])
    # MXNet's convolution takes unsigned data for signed when it works out the range.
    factor = 127 / 255 if layer == "conv" else 1
    assert_close(np.array(result[1:]), np.array(reference[1:]) * factor, 1e-6)
