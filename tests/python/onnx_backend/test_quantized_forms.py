"""ONNX Runtime's 8-bit operators and the forms that its quantizer writes, beside ONNX Runtime.

Weights stay within 64, where its sums do not saturate on any CPU.
"""

import numpy as np
import pytest
from graph_builder import Builder, info, session_of
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import dnnl_ops

# (batch, length or height)
SIZES = [(2, 5), (3, 9), (4, 7), (1, 1), (2, 21)]
WIDTH, HEADS = 72, 3
MS = {"domain": "com.microsoft"}
BYTES = ["uint8", "int8"]


@pytest.fixture(autouse=True)
def seed():
    np.random.seed(0)


def normal(*shape, scale=1.0):
    return np.random.normal(0, scale, shape).astype("float32")


def any_bytes(dtype, *shape):
    return np.random.randint(0, 256, shape).astype("uint8").view(dtype)


def weights(*shape):
    return np.clip(normal(*shape, scale=20), -64, 64).astype("int8")


def scales(count, usual=0.004):
    return np.random.uniform(usual / 2, usual * 2, count).astype("float32")


def form(dtype, scale, zero=0):
    """A scale, and a zero point so far from the middle of the type."""
    return np.float32(scale), np.array(zero + (128 if dtype == "uint8" else 0), dtype)


def tokens(batch, length):
    return normal(batch, length, WIDTH)


def images(dtype):
    return lambda batch, height: any_bytes(dtype, batch, WIDTH, height + 2, 6)


def model_of(b, makers, outputs):
    inputs = [info(name, make(*SIZES[0]).dtype) for name, make in makers.items()]
    graph = b.graph(inputs, [helper.make_empty_tensor_value_info(name) for name in outputs])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def assert_near(actual, expected, moved):
    """A share `moved` of the results may be one step off, since ties round either way."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype == "float32":
        assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    else:
        steps = np.abs(actual.astype(int) - expected)
        assert steps.max() <= 1
        assert steps.sum() <= 1 + moved * steps.size


def check(b, makers, *outputs, moved=0.01):
    """Runs it with the passes and without. Returns the steps with them."""
    model = model_of(b, makers, outputs)
    theirs = session_of(model)
    optimized, plain = dnnl_ops.load(model), dnnl_ops.load(model, optimize=False)
    profiles = []
    for case in SIZES:
        feeds = {name: make(*case) for name, make in makers.items()}
        profiles.append(optimized.profile(feeds))
        for ours in (optimized, plain):
            for actual, expected in zip(ours.run(feeds), theirs.run(None, feeds), strict=True):
                assert_near(actual, expected, moved)
    assert profiles[2].compile_seconds == 0
    return [step.op for step in profiles[0] if step.op != "_copy"]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("operator", "attributes", "output", "steps"),
    [
        ("Sigmoid", {}, (1 / 256, -128), None),
        ("LeakyRelu", {}, (0.031, -90), None),
        ("LeakyRelu", {"alpha": 0.3}, (0.031, -60), None),
        ("Softmax", {"opset": 13}, (1 / 256, -128), None),
        ("Softmax", {"opset": 13, "axis": 1}, (1 / 256, -128), None),
        ("Softmax", {"opset": 11, "axis": 2}, (1 / 256, -128), None),
        ("GlobalAveragePool", {}, (0.0131, 5), ["QuantizedPooling"]),
        ("GlobalAveragePool", {"channels_last": 1}, (0.0131, 5), ["QuantizedPooling"]),
        (
            "AveragePool",
            {"kernel_shape": [3, 2], "strides": [2, 1]},
            (0.0331, 5),
            ["QuantizedPooling"],
        ),
        (
            "AveragePool",
            {"kernel_shape": [3, 3], "pads": [1] * 4, "channels_last": 1},
            (0.0331, 5),
            ["QuantizedPooling"],
        ),
        (
            "AveragePool",
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1},
            (0.0331, 5),
            ["QuantizedPooling"],
        ),
    ],
)
def test_operators_of_one_array(dtype, operator, attributes, output, steps):
    b = Builder()
    y = b.add(
        f"QLinear{operator}", "x", *form(dtype, 0.047, 9), *form(dtype, *output), **attributes, **MS
    )
    order = (0, 2, 3, 1) if "channels_last" in attributes else (0, 1, 2, 3)
    ran = check(b, {"x": lambda *case: images(dtype)(*case).transpose(order).copy()}, y)
    assert steps is None or ran == steps


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("broadcasts", [False, True])
def test_operators_of_two_arrays(dtype, operator, broadcasts):
    b = Builder()
    other = any_bytes(dtype, WIDTH, 1, 1) if broadcasts else "z"
    # Without the output's zero point, its type is the first array's.
    operands = ["x", *form(dtype, 0.047, 9), other, *form(dtype, 0.0213, -20), np.float32(0.0831)]
    y = b.add(operator, *operands, **MS)
    steps = check(b, {"x": images(dtype), "z": images(dtype)}, y)
    assert (steps == ["QuantizedAdd"]) == (operator == "QLinearAdd" and not broadcasts)


@pytest.mark.parametrize("dtype", BYTES)
def test_concat_and_where(dtype):
    x, z = ("x", *form(dtype, 0.047, 9)), ("z", *form(dtype, 0.0213, -20))
    makers = {"x": images(dtype), "z": images(dtype)}
    b = Builder()
    steps = check(b, makers, b.QLinearConcat(*x[1:], *x, *z, axis=1, **MS))
    assert steps == ["RequantizeLinear", "Concat"]
    b = Builder()
    check(b, makers, b.QLinearWhere(normal(WIDTH, 1, 6) > 0, *x, *z, *form(dtype, 0.0331), **MS))


@pytest.mark.parametrize("bias", [None, (20,), (1, 20), (1,), ()])
@pytest.mark.parametrize(
    ("transposes", "per_column", "to_bytes"), [(0, 0, 0), (1, 1, 1), (0, 1, 0)]
)
def test_gemm(bias, transposes, per_column, to_bytes):
    b = Builder()
    w = weights(20, WIDTH) if transposes else weights(WIDTH, 20)
    w_form = (scales(20), np.zeros(20, "int8")) if per_column else form("int8", 0.004, 3)
    c = "" if bias is None else np.random.randint(-9000, 9000, bias).astype("int32")
    output = form("uint8", 0.0331) if to_bytes else ()
    attributes = {"transA": transposes, "transB": transposes, "alpha": 0.7 if per_column else 1.0}
    y = b.QGemm("x", *form("uint8", 0.047, 9), w, *w_form, c, *output, **attributes, **MS)

    def data(batch, length):
        rows = batch * length
        return any_bytes("uint8", *((WIDTH, rows) if transposes else (rows, WIDTH)))

    assert check(b, {"x": data}, y) == ["QuantizedFullyConnected"]


def test_gemm_with_a_c_for_each_row():
    b = Builder()
    y = b.QGemm("x", *form("uint8", 0.047, 9), weights(WIDTH, 20), *form("int8", 0.004), "c", **MS)
    makers = {
        "x": lambda _, rows: any_bytes("uint8", rows, WIDTH),
        "c": lambda _, rows: np.random.randint(-9000, 9000, (rows, 1)).astype("int32"),
    }
    check(b, makers, y)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("whole", [False, True])
def test_scaled_and_dynamic_products(dtype, whole):
    w = weights(WIDTH, 20) if dtype == "int8" else any_bytes(dtype, WIDTH, 20)
    w_scale = scales(20) if whole else np.float32(0.004)
    rest = [np.full(20, form(dtype, 1, 2)[1]), normal(20)] if whole else []
    b = Builder()
    y = b.DynamicQuantizeMatMul("x", w, w_scale, *rest, **MS)
    assert check(b, {"x": tokens}, y) == ["DynamicQuantizeLinear", "QuantizedFullyConnected"]
    b = Builder()
    zero = [np.uint8(77)] if whole else []
    y = b.MatMulIntegerToFloat("x", w, np.float32(0.047), w_scale, *zero, *rest, **MS)
    makers = {"x": lambda batch, length: any_bytes("uint8", batch, length, WIDTH)}
    assert check(b, makers, y) == ["QuantizedFullyConnected"]


@pytest.mark.parametrize("cached", [False, True])
def test_attention(cached):
    makers = {
        "x": lambda batch, length: any_bytes("uint8", batch, length, WIDTH),
        "mask": lambda batch, length: np.random.randint(1, length + 1, batch).astype("int32"),
        "past": lambda batch, length: normal(2, batch, HEADS, length + 2, WIDTH // HEADS),
    }
    b = Builder()
    operands = [
        "x",
        weights(WIDTH, 3 * WIDTH),
        normal(3 * WIDTH),
        np.float32(0.01),
        scales(3 * WIDTH),
    ]
    operands += ["" if cached else "mask", np.uint8(120), "", *(["past"] if cached else [])]
    outputs = b.QAttention(
        *operands, outputs=1 + cached, num_heads=HEADS, unidirectional=int(cached), **MS
    )
    steps = check(b, makers, *outputs)
    assert steps.count("QuantizedFullyConnected") == steps.count("Attention") == 1


def projection(b, x, is_fused, columns=WIDTH):
    """As the quantizer writes it, or as ONNX Runtime's optimizer then does."""
    w, w_scale = weights(WIDTH, columns), scales(columns)
    if is_fused:
        return b.DynamicQuantizeMatMul(x, w, w_scale, "", normal(columns), **MS)
    q, scale, zero = b.DynamicQuantizeLinear(x, outputs=3)
    sums = b.MatMulInteger(q, w, zero, np.zeros(columns, "int8"))
    return b.Add(normal(columns), b.Mul(b.Cast(sums, to=1), b.Mul(scale, w_scale)))


@pytest.mark.parametrize("is_fused", [False, True])
def test_dynamic_projections_share_a_quantization_and_a_product(is_fused):
    b = Builder()
    q, k, v = (
        b.Transpose(b.Reshape(projection(b, "x", is_fused), [0, 0, HEADS, -1]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    y = b.MatMul(b.Softmax(b.Div(b.MatMul(q, k), 4.0)), v)
    steps = check(b, {"x": tokens}, y)
    assert steps == ["DynamicQuantizeLinear", "QuantizedFullyConnected", "FusedAttention"]


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_dynamic_layer_takes_its_sum_and_activation(is_fused):
    b = Builder()
    y = b.Gelu(b.Add(projection(b, "x", is_fused), "x"))
    assert check(b, {"x": tokens}, y) == ["DynamicQuantizeLinear", "QuantizedFullyConnected"]


def test_a_dynamic_convolution():
    b = Builder()
    q, scale, zero = b.DynamicQuantizeLinear("x", outputs=3)
    sums = b.ConvInteger(q, any_bytes("uint8", 8, 4, 3, 3), zero, np.uint8(131), pads=[1] * 4)
    y = b.Relu(b.Add(b.Mul(b.Cast(sums, to=1), b.Mul(scale, 0.004)), normal(1, 8, 1, 1)))
    steps = check(b, {"x": lambda batch, height: normal(batch, 4, height, 6)}, y)
    assert steps == ["DynamicQuantizeLinear", "QuantizedConvolution"]


def test_nan_reaches_the_results_of_a_dynamic_layer():
    b = Builder()
    model = dnnl_ops.load(model_of(b, {"x": tokens}, [projection(b, "x", False)]))
    x = tokens(2, 3)
    x[1, 1, 5] = np.nan
    assert np.isnan(model.run({"x": x})[0]).all()


def residual_block(dtype, is_qdq, dead_filter):
    """A convolution, the sum with its data, and their average."""
    np.random.seed(1)
    b = Builder()
    x, product = form(dtype, 0.047, 9), form(dtype, 0.1713, -7)
    total, mean = form(dtype, 0.1131, -128), form(dtype, 0.0713, -100)
    w, w_scale, w_zero = weights(WIDTH, WIDTH, 1, 1), scales(WIDTH), np.zeros(WIDTH, "int8")
    bias = np.random.randint(-9000, 9000, WIDTH).astype("int32")
    if dead_filter:
        w[3], w_scale[3], bias[3] = 0, 2e-8, 2**31 - 300
    if is_qdq:
        reals = b.DequantizeLinear("x", *x)
        filters = b.DequantizeLinear(w, w_scale, w_zero, axis=0)
        y = b.Conv(reals, filters, b.DequantizeLinear(bias, x[0] * w_scale, axis=0))
        y = b.DequantizeLinear(b.QuantizeLinear(y, *product), *product)
        y = b.QuantizeLinear(b.Relu(b.Add(y, reals)), *total)
        return b, y, b.QuantizeLinear(b.GlobalAveragePool(b.DequantizeLinear(y, *total)), *mean)
    y = b.QLinearConv("x", *x, w, w_scale, w_zero, *product, bias)
    y = b.QLinearAdd(y, *product, "x", *x, *total, **MS)
    return b, y, b.QLinearGlobalAveragePool(y, *total, *mean, **MS)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("dead_filter", [False, True])
def test_both_static_forms_end_as_the_same_steps(dtype, dead_filter):
    makers = {"x": images(dtype)}
    feeds = {"x": makers["x"](3, 8)}
    results = []
    for is_qdq in (False, True):
        b, *outputs = residual_block(dtype, is_qdq, dead_filter)
        assert check(b, makers, *outputs) == ["QuantizedConvolution", "QuantizedPooling"]
        results.append(dnnl_ops.load(model_of(b, makers, outputs)).run(feeds))
    for operator_form, qdq_form in zip(*results, strict=True):
        assert_array_equal(operator_form, qdq_form)


def test_a_layer_may_overwrite_a_sum_that_is_also_its_data():
    b = Builder()
    x, product = form("uint8", 0.047, 9), form("uint8", 0.0413, -7)
    data = b.MaxPool("x", kernel_shape=[2, 2])
    w = weights(WIDTH, WIDTH, 3, 3)
    y = b.QLinearConv(data, *x, w, *form("int8", 0.0004), *product, pads=[1] * 4)
    y = b.MaxPool(b.QLinearAdd(y, *product, data, *x, *x, **MS), kernel_shape=[2, 2])
    assert check(b, {"x": images("uint8")}, y) == ["Pooling", "QuantizedConvolution", "Pooling"]


def test_a_product_that_others_read_is_added_apart():
    b = Builder()
    x, product = form("uint8", 0.047, 9), form("uint8", 0.1713, -7)
    y = b.QLinearConv("x", *x, weights(WIDTH, WIDTH, 1, 1), *form("int8", 0.004), *product)
    total = b.QLinearAdd(y, *product, "x", *x, *form("uint8", 0.2131), **MS)
    assert check(b, {"x": images("uint8")}, y, total) == ["QuantizedConvolution", "QuantizedAdd"]


@pytest.mark.parametrize("scale", [0.0331, -0.0331])
def test_max_pooling_between_two_scales(scale):
    b = Builder()
    reals = b.DequantizeLinear("x", *form("uint8", 0.047, 9))
    y = b.QuantizeLinear(b.MaxPool(reals, kernel_shape=[2, 2]), *form("int8", scale))
    steps = check(b, {"x": images("uint8")}, y)
    assert (steps == ["RequantizeLinear", "Pooling"]) == (scale > 0)


def test_errors_name_the_cause():
    def run(operator, *inputs, **attributes):
        b = Builder()
        y = b.add(operator, *inputs, **attributes, **MS)
        dnnl_ops.load(model_of(b, {"x": images("uint8")}, [y])).run({"x": images("uint8")(1, 1)})

    x = form("uint8", 0.1)
    with pytest.raises(dnnl_ops.Error, match="DynamicQuantizeLSTM"):
        run("DynamicQuantizeLSTM", "x")
    with pytest.raises(dnnl_ops.Error, match="one element"):
        run("QLinearSigmoid", "x", scales(WIDTH), x[1], *x)
    with pytest.raises(dnnl_ops.Error, match="three for each"):
        run("QLinearConcat", *x, "x", *x, "x", axis=0)
    with pytest.raises(dnnl_ops.Error, match="matrices"):
        run("QGemm", "x", *x, weights(6, 4), *form("int8", 0.1))
