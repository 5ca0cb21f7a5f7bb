"""Scans, scatters and selection beside ONNX's reference code, on sizes that change between runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper
from onnx.reference import ReferenceEvaluator

import dnnl_ops
from dnnl_ops.onnx_backend import prepare, run_node

# For each of these, a function from a generator and a size n to the node's inputs.
FORMS = {}


def form(operator, outputs=1, **attributes):
    def register(maker):
        FORMS[f"{operator}{attributes or ''}"] = (operator, outputs, attributes, maker)
        return maker

    return register


def floats(random, *shape):
    return random.integers(-3, 4, shape).astype("float32")


@form("CumSum", exclusive=1, reverse=1)
@form("CumProd")
def _scan(random, n):
    return [floats(random, 3, n, 2), random.integers(-3, 3, ())]


@form("ScatterElements", axis=1, reduction="mean")
@form("ScatterElements", axis=-1, reduction="min")
def _scatter_elements(random, n):
    return [floats(random, 2, 4), random.integers(-4, 4, (2, n)), floats(random, 2, n)]


@form("ScatterND")
@form("ScatterND", reduction="mul")
def _scatter_nd(random, n):
    return [floats(random, 3, 3, 2), random.integers(-3, 3, (n, 2)), floats(random, n, 2)]


@form("TensorScatter", mode="circular")
def _tensor_scatter(random, n):
    return [floats(random, 2, 3, n + 2, 4), floats(random, 2, 3, n, 4), random.integers(0, 30, 2)]


@form("TopK", 2, axis=0, largest=0)
def _top_k(random, n):
    return [floats(random, n + 1, 3), random.integers(1, n + 2, 1)]


@form("NonZero")
@form("Unique", 4, sorted=0)
@form("Unique", 4, axis=-2)
@form("Hardmax", axis=1)
@form("EyeLike", k=-2, dtype=7)
def _matrix(random, n):
    return [np.sign(floats(random, n, 2))]


@form("Compress", axis=1)
@form("Compress")
def _compress(random, n):
    return [floats(random, 2, n + 1), random.random(n) < 0.5]


@form("OneHot", axis=1)
def _one_hot(random, n):
    return [random.integers(-12, 12, (n, 2)), np.array(n + 1), np.float32([-1, 5])]


@form("NonMaxSuppression")
def _suppression(random, n):
    corners = floats(random, 2, n, 2)
    boxes = np.concatenate([corners, corners + 4], -1)
    limits = [random.integers(1, 6, 1), np.float32([0.3]), np.float32([0.2])]
    return [boxes, random.random((2, 3, n), "float32"), *limits]


@form("NegativeLogLikelihoodLoss", ignore_index=-1, reduction="none")
@form("SoftmaxCrossEntropyLoss", 2, ignore_index=-1, reduction="sum")
def _loss(random, n):
    return [floats(random, 2, 5, n), random.integers(-1, 5, (2, n)), random.random(5, "float32")]


@pytest.mark.parametrize("name", FORMS)
def test_one_model_serves_every_size(name):
    operator, count, attributes, maker = FORMS[name]
    random = np.random.default_rng(0)
    inputs = [
        helper.make_tensor_value_info(
            f"x{i}", helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for i, x in enumerate(maker(random, 1))
    ]
    names, results = [each.name for each in inputs], [f"y{i}" for i in range(count)]
    node = helper.make_node(operator, names, results, **attributes)
    outputs = [helper.make_empty_tensor_value_info(each) for each in results]
    model = helper.make_model(helper.make_graph([node], "graph", inputs, outputs))
    ours, reference = prepare(model), ReferenceEvaluator(model)
    for n in (5, 9, 1, 0, 2, 40, 5):
        feeds = dict(zip(names, maker(random, n), strict=True))
        for actual, expected in zip(ours.run(feeds), reference.run(None, feeds), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), n
            assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


X = np.ones((2, 3), "float32")


def test_top_k_of_no_elements():
    node = helper.make_node("TopK", ["x", "k"], ["y", "indices"])
    assert [y.shape for y in run_node(node, [X, np.array([0])])] == [(2, 0), (2, 0)]


@pytest.mark.parametrize(
    ("operator", "inputs", "words"),
    [
        ("TopK", [X, [4]], "k is 4"),
        ("TopK", [X, [-1]], "negative"),
        ("ScatterND", [X, [[2]], X[:1]], "index 2"),
        ("TensorScatter", [X[None], X[None], [1]], "index 2"),
        ("ReverseSequence", [X, [1, 3, 1]], "index 2"),
        ("Compress", [X[0], [False, False, False, True]], "index 3"),
        ("NegativeLogLikelihoodLoss", [X, [0, 3]], "index 3"),
        ("NegativeLogLikelihoodLoss", [X, [0, 1], X[0, :2]], "each class"),
    ],
)
def test_refusals(operator, inputs, words):
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    outputs = ["y", "indices"] if operator == "TopK" else ["y"]
    with pytest.raises(dnnl_ops.Error, match=words):
        run_node(helper.make_node(operator, list(feeds), outputs), feeds)
