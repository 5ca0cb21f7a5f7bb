"""ONNX Runtime's own operators, and forms that ONNX's cases leave out, beside ONNX Runtime.

Each model is loaded once, and run at several sizes.
"""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

import dnnl_ops

# (batch, new tokens, cached tokens)
SIZES = [(2, 5, 3), (3, 9, 4), (4, 7, 6), (1, 1, 8), (2, 20, 0)]
HEADS, SIZE, WIDTH = 3, 8, 24


@pytest.fixture(autouse=True)
def seed():
    np.random.seed(0)


def normal(*shape, scale=1.0):
    return np.random.normal(0, scale, shape).astype("float32")


def integers(low, high, *shape, dtype="int32"):
    return np.random.randint(low, high, shape).astype(dtype)


def model_of(operator, inputs, outputs, opset, attributes):
    """An input is None, an array, or a function from a case's sizes to an array."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    while not names[-1]:
        names.pop()
    domain, _, operator = operator.rpartition(":")
    domain = "com.microsoft" if domain else ""
    node = helper.make_node(operator, names, outputs, domain=domain, **attributes)
    named = dict(zip(names, inputs, strict=False))
    makers = {name: value for name, value in named.items() if callable(value)}
    examples = {name: make(*SIZES[0]) for name, make in makers.items()}
    graph = helper.make_graph(
        [node],
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
            for name, value in examples.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [
            numpy_helper.from_array(value, name)
            for name, value in named.items()
            if isinstance(value, np.ndarray)
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), makers


def check(operator, inputs, outputs=("y",), *, opset=21, sizes=SIZES, atol=2e-5, **attributes):
    """An operator of ONNX Runtime's is written "ms:Name". Returns the steps of the first run."""
    model, makers = model_of(operator, inputs, outputs, opset, attributes)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    theirs = onnxruntime.InferenceSession(model.SerializeToString(), options)
    ours = dnnl_ops.load(model.SerializeToString())
    profiles = []
    for case in sizes:
        feeds = {name: make(*case) for name, make in makers.items()}
        profiles.append(ours.profile(feeds))
        for actual, expected in zip(ours.run(feeds), theirs.run(None, feeds), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            assert_allclose(actual, expected, atol=atol, rtol=1e-5, err_msg=str(case))
    # The first cases may differ in a way that a lowering looks at, but no size is pinned.
    assert profiles[2].compile_seconds == 0
    return [step.op for step in profiles[0]]


def tokens(batch, new, _cached):
    return normal(batch, new, WIDTH)


def cache(batch, _new, cached):
    return normal(batch, HEADS, cached, SIZE)


def images(batch, new, cached):
    return normal(batch, 4, new + 2, cached + 3)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("ms:Gelu", [], {}),
        ("ms:BiasGelu", [(WIDTH,)], {}),
        ("ms:FastGelu", [], {}),
        ("ms:FastGelu", [(WIDTH,)], {}),
        ("ms:QuickGelu", [], {}),
        ("ms:QuickGelu", [], {"alpha": 1.0}),
        ("SimplifiedLayerNormalization", [(WIDTH,)], {"epsilon": 0.1}),
    ],
)
def test_activations_and_norms(operator, inputs, attributes):
    check(operator, [tokens, *(normal(*shape) for shape in inputs)], **attributes)


@pytest.mark.parametrize("skip", [tokens, lambda _, new, __: normal(new, WIDTH)])
@pytest.mark.parametrize(
    ("operator", "vectors"),
    [("Skip", 1), ("Skip", 3), ("SkipSimplified", 1), ("SkipSimplified", 2)],
)
def test_skip_norms(operator, vectors, skip):
    inputs = [tokens, skip, *(normal(WIDTH) for _ in range(vectors))]
    check(f"ms:{operator}LayerNormalization", inputs, ["y", "", "", "sum"], epsilon=0.01)


@pytest.mark.parametrize("full", [False, True])
def test_embed_norm(full):
    def ids(count):
        return lambda batch, new, _: integers(0, count, batch, new)

    words, places, segments = normal(11, WIDTH), normal(20, WIDTH), normal(2, WIDTH)
    inputs = [ids(11), None, words, places, None, normal(WIDTH), normal(WIDTH)]
    if full:
        inputs[1], inputs[4] = ids(2), segments
        inputs += [ids(2), ids(20)]
    check("ms:EmbedLayerNormalization", inputs, ["y", "mask_index", "sum"])


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    given = {name: flags >> bit & 1 for bit, name in enumerate(names)}

    def operand(side, matrix):
        def make(batch, new, _):
            rows, columns = matrix(new)[:: -1 if given[f"trans{side}"] else 1]
            moved = given[f"transBatch{side}"]
            return normal(rows, batch, 2, columns) if moved else normal(batch, 2, rows, columns)

        return make

    inputs = [operand("A", lambda new: (new, 6)), operand("B", lambda new: (6, new + 1))]
    check("ms:FusedMatMul", inputs, alpha=0.25, **given)


@pytest.mark.parametrize(
    ("activation", "numbers"),
    [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.5])],
)
def test_fused_layers(activation, numbers):
    named = dict(zip(["activation_alpha", "activation_beta"], numbers, strict=False))
    inputs = [lambda _, new, __: normal(new, 7), normal(5, 7), normal(5)]
    steps = check("ms:FusedGemm", inputs, transB=1, activation=activation, **named)
    assert steps == ["FusedFullyConnected"]
    listed = {"activation_params": numbers} if numbers else {}
    inputs = [images, normal(4, 4, 3, 3, scale=0.2), normal(4), images]
    steps = check("ms:FusedConv", inputs, pads=[1] * 4, activation=activation, **listed)
    assert [step for step in steps if step != "_copy"] == ["FusedConvolution"]


def test_fused_convolution_that_clips():
    inputs = [images, normal(6, 2, 1, 1)]
    check("ms:FusedConv", inputs, group=2, activation="Clip", activation_params=[-0.5, 1.0])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("data", "pairs", "attributes"),
    [
        (tokens, 4, {}),
        (tokens, 3, {"num_heads": HEADS, "rotary_embedding_dim": 6}),
        (lambda batch, new, _: normal(batch, HEADS, new, SIZE), 4, {}),
    ],
)
@pytest.mark.parametrize(
    "positions",
    [
        lambda _, __, cached: np.array([cached]),
        lambda batch, new, _: integers(0, 30, batch, new, dtype="int64"),
    ],
)
def test_rotary_embedding(data, pairs, attributes, positions, interleaved):
    inputs = [data, positions, normal(30, pairs), normal(30, pairs)]
    check("ms:RotaryEmbedding", inputs, interleaved=interleaved, **attributes)


def masks(has_past):
    def keys(new, cached):
        return new + cached * has_past

    return {
        "none": None,
        "lengths": lambda b, new, cached: integers(1, keys(new, cached) + 1, b),
        "keys": lambda b, new, cached: integers(0, 2, b, keys(new, cached)),
        "scores": lambda b, new, cached: integers(0, 2, b, new, keys(new, cached)),
    }


# Where every key that a query sees is hidden, -10000 would leave the scores three digits.
FILTER = {"mask_filter_value": -20.0, "num_heads": HEADS}


@pytest.mark.parametrize("mask", masks(False))
@pytest.mark.parametrize(("has_past", "causal"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_multi_head_attention(mask, has_past, causal):
    def bias(_, new, cached):
        return normal(1, HEADS, new, new + cached * has_past)

    inputs = [tokens, tokens, tokens, normal(3 * WIDTH), masks(has_past)[mask]]
    inputs += [bias if mask in ("none", "keys") else None] + [cache, cache] * has_past
    outputs = ["y", "keys", "values"] if has_past else ["y"]
    check("ms:MultiHeadAttention", inputs, outputs, unidirectional=causal, **FILTER)


def test_cross_attention_on_a_cache():
    inputs = [tokens, cache, cache, normal(3 * WIDTH)]
    check("ms:MultiHeadAttention", inputs, sizes=SIZES[:-1], num_heads=HEADS, scale=0.5)


@pytest.mark.parametrize("mask", masks(False))
@pytest.mark.parametrize(("has_past", "causal"), [(0, 0), (0, 1), (1, 1)])
def test_packed_attention(mask, has_past, causal):
    inputs = [tokens, normal(WIDTH, 3 * WIDTH, scale=0.2), normal(3 * WIDTH), masks(has_past)[mask]]
    inputs += [lambda *case: np.stack([cache(*case), cache(*case)])] * has_past
    outputs = ["y", "present"] if has_past else ["y"]
    steps = check("ms:Attention", inputs, outputs, unidirectional=causal, **FILTER)
    if mask == "none" and not has_past:
        assert steps == ["FullyConnected", "Attention"]


def test_packed_attention_with_starts_and_narrow_values():
    def bounds(batch, new, _):
        return np.concatenate(
            [integers(new // 2 + 1, new + 1, batch), np.full(batch, new // 2, "int32")]
        )

    inputs = [tokens, normal(WIDTH, 54, scale=0.2), normal(54), bounds]
    check("ms:Attention", inputs, num_heads=HEADS, qkv_hidden_sizes=[24, 24, 6])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "ScaledTanh", "Relu"],
                "activation_alpha": [0.25, 0.7, 0.9],
                "activation_beta": [0.4, 0.6],
            },
        ),
        ("GRU", {"clip": 0.4}),
        (
            "GRU",
            {
                "activations": ["Sigmoid", "LeakyRelu", "HardSigmoid", "Affine"],
                "linear_before_reset": 1,
                "activation_alpha": [0.2, 0.3, 0.5],
                "activation_beta": [0.5, 0.1],
            },
        ),
        ("RNN", {"activations": ["Relu", "Softplus"], "clip": 0.8}),
    ],
)
def test_varied_recurrent_layers(operator, attributes):
    rows = 5 * {"LSTM": 4, "GRU": 3, "RNN": 1}[operator]
    inputs = [lambda batch, new, _: normal(new, batch, 3), normal(2, rows, 3, scale=0.5)]
    inputs += [normal(2, rows, 5, scale=0.2), normal(2, 2 * rows, scale=0.2)]
    check(operator, inputs, ["y", "h"], hidden_size=5, direction="bidirectional", **attributes)


# No axis keeps its size, since ONNX Runtime would then skip its crop and its antialiasing.
def new_sizes(batch, new, cached):
    return np.array([batch, 4, cached + 5, 2 * new + 1])


def new_scales(_, new, cached):
    return np.float32([1, 1, 1.25 + new / 4, 0.5 + cached / 32])


@pytest.mark.parametrize("target", [[new_scales], [None, new_sizes], [np.float32([1, 1, 1.5, 2])]])
@pytest.mark.parametrize(
    "attributes",
    [
        {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
        {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"},
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1},
        {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"},
        {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0},
    ],
)
def test_resize_to_changing_targets(target, attributes):
    def region(_, new, cached):
        return np.float32([0, 0, 0.013 * new, -0.11, 1, 1, 0.93, 1.07 - 0.031 * cached])

    crops = "tf_crop_and_resize" in attributes.values()
    opset = 11 if "tf_half_pixel_for_nn" in attributes.values() else 21
    empty = np.float32([]) if opset == 11 else None
    target = [empty if each is None else each for each in target]
    check("Resize", [images, region if crops else empty, *target], opset=opset, **attributes)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_resize_in_proportion(policy):
    inputs = [images, None, None, lambda *case: new_sizes(*case)[2:]]
    check("Resize", inputs, mode="linear", axes=[2, 3], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resize(operator, opset, mode):
    def scales(*case):
        return new_scales(*case) + np.float32([0, 0, 0, operator == "Upsample"])

    check(operator, [images, scales], opset=opset, mode=mode)


def test_batch_norm_of_each_element():
    inputs = [lambda batch, *_: normal(batch, 3, 4), *(normal(3, 4) ** 2 + 0.1 for _ in range(4))]
    check("BatchNormalization", inputs, opset=7, spatial=0)


@pytest.mark.parametrize(
    ("operator", "attributes", "words"),
    [
        ("ms:Attention", {"do_rotary": 1}, "do_rotary"),
        ("ms:FusedConv", {"activation": "Cos"}, "Cos"),
        ("ms:QuickGelu", {"beta": 1.0}, "beta"),
        ("LSTM", {"activations": ["Cos"] * 3}, "Cos"),
    ],
)
def test_refusals_come_at_load(operator, attributes, words):
    model, _ = model_of(operator, [tokens], ["y"], 21, attributes)
    with pytest.raises(dnnl_ops.Error, match=words):
        dnnl_ops.load(model.SerializeToString())
