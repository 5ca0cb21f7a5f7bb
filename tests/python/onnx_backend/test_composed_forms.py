"""Forms that are composed of several of our operators, beside ONNX's reference code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

import dnnl_ops
from dnnl_ops.onnx_backend import run_node

COORDINATES = ["half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]


def node_of(operator, inputs, **attributes):
    """`inputs` has None for one that is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    return make_node(operator, names, ["y"], **attributes), feeds


def both(operator, inputs, **attributes):
    node, feeds = node_of(operator, inputs, **attributes)
    (actual,), (expected,) = run_node(node, feeds), ReferenceEvaluator(node).run(None, feeds)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return actual, expected


@pytest.mark.parametrize("seed", range(60))
def test_filtered_resize(seed):
    random = np.random.default_rng(seed)
    spatial = random.integers(5, 9, 1 + seed % 2)
    x = random.normal(size=(1, 2, *spatial)).astype("float64" if seed % 5 == 0 else "float32")
    sizes = np.array([1, 2, *random.integers(2, 11, len(spatial))])
    attributes = {
        "mode": "cubic" if seed % 3 else "linear",
        "antialias": int(seed % 3 < 2),
        "exclude_outside": int(random.integers(2)),
        "cubic_coeff_a": random.choice([-0.5, -0.75]),
        "coordinate_transformation_mode": random.choice(COORDINATES),
    }
    if seed < 20:
        scales = np.array([1, 1, *random.uniform(0.4, 1.8, len(spatial))], "float32")
        inputs = [x, None, scales]
    elif seed < 40:
        inputs = [x, None, None, sizes]
    else:
        starts, ends = random.uniform(-0.2, 1.2, (2, len(spatial)))
        inputs = [x, np.array([0, 0, *starts, 1, 1, *ends], "float32"), None, sizes]
        attributes["coordinate_transformation_mode"] = "tf_crop_and_resize"
        attributes["extrapolation_value"] = 7.0
    assert_allclose(*both("Resize", inputs, **attributes), atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([5], [7]),
        ([4, 5], [3, 7]),
        ([2, 4, 5, 3], [2, 7, 3, 3]),
        ([2, 3, 2, 4], [3, 5, 3, 3]),
        ([2, 1, 2, 1, 3, 2], [2, 1, 3, 1, 3, 2]),
        ([1, 2, 3], [1, 2, 0]),
    ],
)
def test_resize_of_any_axes_and_type(old, new, dtype, mode):
    x = np.random.default_rng(0).integers(0, 256, old).astype(dtype)
    actual, expected = both("Resize", [x, None, None, np.array(new)], mode=mode)
    # An integer's tie may fall either way.
    assert_allclose(actual, expected, atol=1e-3 if dtype == "float32" else mode != "nearest")
    assert np.sum(np.abs(actual - expected) > 1e-3) <= actual.size // 8


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_products(dtype):
    random = np.random.default_rng(0)
    bound = 2**30 if dtype == "int64" else 2**13
    a, b, c = (random.integers(-bound, bound, s).astype(dtype) for s in [(3, 4), (4, 5), (5,)])
    assert_array_equal(*both("MatMul", [a, b]))
    assert_array_equal(run_node(*node_of("Gemm", [a, b.T, c], transB=1))[0], a @ b + c)
    assert_array_equal(*both("Gemm", [a % 99, b % 99, c], alpha=0.5, beta=-1.5))


@pytest.mark.parametrize(("left", "right"), [([9], [9]), ([9], [2, 9, 4]), ([2, 3, 9], [9])])
def test_integer_product_with_a_vector(left, right):
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 256, shape).astype("uint8") for shape in (left, right))
    assert_array_equal(*both("MatMulInteger", [a, b, np.array(3, "uint8"), np.array(9, "uint8")]))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("axis", "block"), [(0, 2), (1, 3), (-1, 4), (1, 100)])
def test_quantization_in_blocks(dtype, axis, block):
    random = np.random.default_rng(block)
    x = random.integers(-300, 300, (5, 7, 6)).astype("float32")
    shape = list(x.shape)
    shape[axis] = -(-shape[axis] // block)
    scale = (2.0 ** random.integers(-1, 3, shape)).astype("float32")
    zero = random.integers(0, 99, shape).astype(dtype)
    q, expected = both("QuantizeLinear", [x, scale, zero], axis=axis, block_size=block)
    assert_array_equal(q, expected)
    assert_array_equal(*both("DequantizeLinear", [q, scale, zero], axis=axis, block_size=block))


def test_batched_integer_product_with_a_zero_point_for_each_row_and_column():
    random = np.random.default_rng(0)
    a = random.integers(0, 256, (2, 1, 4, 3000)).astype("uint8")
    b = random.integers(-128, 128, (3, 3000, 4)).astype("int8")
    rows, columns = np.arange(4, dtype="uint8"), np.arange(-128, -124, dtype="int8")
    (actual,) = run_node(*node_of("MatMulInteger", [a, b, rows, columns]))
    assert actual.dtype == "int32"
    assert_array_equal(actual, (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns))


def model_of(nodes, inputs, outputs):
    untyped = helper.make_empty_tensor_value_info
    graph = helper.make_graph(nodes, "test", [*map(untyped, inputs)], [*map(untyped, outputs)])
    opsets = [helper.make_opsetid("", 25), helper.make_opsetid("ai.onnx.preview", 1)]
    return helper.make_model(graph, opset_imports=opsets)


@pytest.mark.parametrize("cache", ["none", "past", "padded"])
@pytest.mark.parametrize(
    "window",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 2},
        {"left_window_size": 3, "right_window_size": 1},
    ],
)
@pytest.mark.parametrize("more_keys", [0, 2])
def test_windowed_attention_at_changing_sizes(cache, window, more_keys):
    random = np.random.default_rng(0)
    inputs = [
        "q",
        "k",
        "k",
        *{"none": [], "past": ["", "p", "p"], "padded": ["", "", "", "n"]}[cache],
    ]
    outputs = ["y", *(["keys", "values"] if cache == "past" else ["", ""]), "weights"]
    node = make_node("Attention", inputs, outputs, qk_matmul_output_mode=3, **window)
    names = sorted(set(inputs) - {""})
    model = model_of([node], names, ["y", "weights"])
    ours = dnnl_ops.load(model.SerializeToString())
    for batch, queries, past in [(2, 5, 3), (3, 9, 4), (4, 7, 6)]:
        arrays = {
            "q": random.normal(size=(batch, 4, queries, 8)),
            "k": random.normal(size=(batch, 2, queries + more_keys, 8)),
            "p": random.normal(size=(batch, 2, past, 8)),
            "n": random.integers(1, queries + more_keys + 1, batch),
        }
        feeds = {name: arrays[name] for name in names}
        compile_seconds = ours.profile(feeds).compile_seconds
        expected = ReferenceEvaluator(model).run(None, feeds)
        for actual, wanted in zip(ours.run(feeds), expected, strict=True):
            assert_allclose(actual, wanted, atol=1e-6)
    assert compile_seconds == 0


def test_flex_attention_with_an_outer_bias_is_fused():
    modifier = model_of([make_node("Add", ["scores", "bias"], ["sum"])], ["scores"], ["sum"]).graph
    node = make_node(
        "FlexAttention", ["x"] * 3, ["y"], domain="ai.onnx.preview", score_mod=modifier
    )
    ours = dnnl_ops.load(model_of([node], ["x", "bias"], ["y"]).SerializeToString())
    random = np.random.default_rng(0)
    x, bias = (random.normal(size=shape).astype("float32") for shape in [(2, 3, 5, 8), (5, 5)])
    assert_allclose(ours.run([x, bias])[0], both("Attention", [x, x, x, bias])[1], atol=1e-5)
    assert [step.op for step in ours.profile([x, bias])] == ["FusedAttention"]


ONE = np.ones((1, 1, 4), "float32")
CROP = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "words"),
    [
        ("Resize", [ONE[..., :0], None, None, [1, 1, 2]], {"mode": "cubic"}, "spatial sizes"),
        ("Resize", [ONE, None, np.float32([1, 1, -2])], {}, "out of range"),
        ("Resize", [ONE, [0.0, 0, 0, 1, 1], None, [1, 1, 2]], CROP, "axes"),
        ("QuantizeLinear", [ONE, ONE], {"axis": 2, "block_size": 2}, r"\(1,1,2\)"),
        ("QuantizeLinear", [ONE, ONE], {"block_size": -1}, "negative"),
    ],
)
def test_refusals(operator, inputs, attributes, words):
    with pytest.raises(dnnl_ops.Error, match=words):
        run_node(*node_of(operator, inputs, **attributes))
