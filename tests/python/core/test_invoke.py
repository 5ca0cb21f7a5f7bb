"""Operators by name, and gemm."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dnnl_ops
from dnnl_ops import Operator, gemm, invoke


def integers(*shape, dtype="float32", seed=0):
    """Their sums are exact in every type."""
    return np.random.default_rng([seed, *shape]).integers(0, 4, shape).astype(dtype)


@pytest.mark.parametrize("kernel", [(3, 2), [3, 2], "(3,2)", np.array([3, 2]), (np.int64(3), 2)])
def test_convolution_with_attributes_in_any_spelling(kernel):
    x, w, b = integers(2, 3, 6, 5), integers(4, 3, 3, 2), integers(4)
    (y,) = invoke("Convolution", [x, w, b], kernel=kernel, num_filter=4, math_mode="strict")
    assert dnnl_ops.last_kernels()
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 2), (2, 3))
    assert_array_equal(y, np.einsum("nchwij,fcij->nfhw", windows, w) + b[:, None, None])


def test_types_floats_and_none_as_attributes():
    x = integers(5, dtype="float64")
    for dtype in ("int8", np.int8, np.dtype("int8")):
        assert invoke("Cast", [x], dtype=dtype)[0].dtype == "int8"
    assert_array_equal(invoke("_mul_scalar", [x], scalar=1 / 3)[0], x * (1 / 3))
    assert_array_equal(invoke("slice", [x], begin=(None,), end=(-1,))[0], x[:-1])


def test_backward_honours_each_request():
    x, w, dy = integers(5, 3), integers(4, 3), integers(5, 4)
    backward = Operator("_backward_FullyConnected", num_hidden=4)
    dw = np.ones_like(w)
    dx, returned, db = backward([dy, x, w], out=[None, dw], req=["null", "add"])
    assert dx is None
    assert_array_equal(dw, 1 + dy.T @ x)
    assert np.shares_memory(np.asarray(returned), dw)
    assert_array_equal(db, dy.sum(0))
    dx, dw, db = backward([dy, x, w], req=["write", "null", "null"])
    assert (dw, db) == (None, None)
    assert_array_equal(dx, dy @ w)


def test_hidden_outputs_come_last_and_need_no_array():
    x, out = integers(2, 8), np.ones((2, 8), "float32")
    inputs = [x, np.ones(8, "float32"), np.zeros(8, "float32")]
    y, mean, _ = invoke("LayerNorm", inputs)
    assert_allclose(mean.numpy().ravel(), x.mean(1))
    assert_array_equal(invoke("LayerNorm", inputs, out=[out], req="add")[1], mean)
    assert_allclose(out, y.numpy() + 1, atol=1e-6)


def test_an_operator_describes_itself():
    layer = pickle.loads(pickle.dumps(Operator("FullyConnected", num_hidden=4, no_bias=True)))
    assert repr(layer) == "Operator('FullyConnected', num_hidden=4, no_bias=True)"
    assert (layer.inputs, layer.outputs) == (["data", "weight"], ["output"])
    assert layer.infer_shape([(5, 3), None]) == ([(5, 3), (4, 3)], [(5, 4)])
    assert layer.infer_type(["float64", None]) == (["float64"] * 2, ["float64"])
    assert "flatten: a boolean; default True" in layer.__doc__
    assert "parsed once" in Operator.__doc__
    assert {"Convolution", "_backward_Convolution"} < set(dnnl_ops.list_operators())


X = integers(2, 2)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: invoke("convolution", []), ValueError, "Convolution"),
        (lambda: invoke("relu", [X], slope=1), ValueError, "slope"),
        (lambda: invoke("Convolution", [X]), ValueError, "required"),
        (lambda: invoke("softmax", [X], axis={}), TypeError, "dict"),
        (lambda: invoke("relu", X), TypeError, "list or a tuple"),
        (lambda: invoke("relu", [X, X]), RuntimeError, "relu"),
        (lambda: invoke("relu", [X], out=[X[0].copy()]), ValueError, "shape"),
        (lambda: invoke("relu", [X], out=[[0, 0]]), TypeError, "list"),
        (lambda: invoke("relu", [X], out=[X, X]), ValueError, "has 1"),
        (lambda: invoke("relu", [X], req=["add"]), ValueError, "no array in out"),
        (lambda: invoke("relu", [X], req=["inplace"]), ValueError, "'write'"),
        (lambda: invoke("relu", [X], math_mode="exact"), ValueError, "'strict'"),
        (lambda: invoke(None, []), TypeError, "str"),
        (lambda: gemm(X, X[0]), ValueError, r"b \(2\)"),
        (lambda: gemm(X, X, out=integers(2, 3)), ValueError, r"out \(2,3\)"),
        (lambda: gemm(X, X, beta=1), ValueError, "needs out"),
        (lambda: gemm(X, X.astype("float64")), TypeError, "float32 and float64"),
        (lambda: gemm(X.astype("int8"), X.astype("int8"), alpha=0.5), ValueError, "integers"),
    ],
)
def test_errors_name_their_cause(action, error, words):
    with pytest.raises(error, match=words):
        action()


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        *[(name,) * 3 for name in ("float32", "float64", "float16", "bfloat16")],
        *[(name, name, "float32") for name in ("float16", "bfloat16")],
        *[(*pair, "int32") for pair in itertools.product(["int8", "uint8"], repeat=2)],
    ],
)
def test_gemm_in_each_type(left, right, result):
    a, b, c = integers(5, 7), integers(7, 3), integers(5, 3)
    x, y, out = (dnnl_ops.array(v).astype(t) for v, t in [(a, left), (b, right), (c, result)])
    gemm(x, y, alpha=2, beta=-1, out=out)
    assert_array_equal(out, 2 * a @ b - c)
    assert gemm(x, y).dtype == ("int32" if "int" in left else left)
    assert_array_equal(gemm(x, y), a @ b)


FORMS = [
    np.copy,
    np.asfortranarray,
    lambda x: np.pad(x, 2)[2:-2, 2:-2],
    lambda x: np.repeat(x, 2, 1)[:, ::2],
    lambda x: dnnl_ops.array(x, "blocked8"),
]


@pytest.mark.parametrize(("m", "n", "k"), [(9, 11, 10), (1, 4, 3), (4, 1, 1), (0, 2, 3), (2, 3, 0)])
def test_gemm_with_any_strides(m, n, k):
    a, b, c = integers(m, k), integers(k, n), integers(m, n)
    for form_a, form_b, form_c in itertools.product(FORMS, repeat=3):
        out = form_c(c.copy())
        gemm(form_a(a), form_b(b), beta=1, out=out)
        assert_array_equal(out, a @ b + c)


def test_gemm_into_one_of_its_operands():
    a = integers(40, 40)
    expected = a @ a.T + a
    gemm(a, a.T, beta=1, out=a)
    assert_array_equal(a, expected)


def test_gemm_of_a_broadcast_row():
    a, b = np.broadcast_to(integers(5), (3, 5)), integers(5, 4)
    assert_array_equal(gemm(a, b[::-1]), a @ b[::-1])


def test_traits_follow_the_attributes():
    layer = dnnl_ops.Operator("FusedFullyConnected", num_hidden=2, with_sum=True).traits
    assert (layer.layout, layer.view) == ("strided_inputs", "none")
    assert layer.input_roles == ("data", "weight", "parameter", "sum")
    assert (layer.overwritable_inputs, layer.fused_form) == (
        (3,),
        "FusedFullyConnected",
    )
    dropout = dnnl_ops.Operator("Dropout").traits
    assert dropout.is_random_in_training
    assert not dropout.is_random_in_inference
    assert dropout.output_roles == ("data", "hidden")
    assert dnnl_ops.Operator("BatchNorm", update_in_forward=True).traits.modified_inputs == (3, 4)
    assert dnnl_ops.Operator("transpose").traits.view == "permute"


def test_a_seed_repeats_a_call_and_a_run():
    x = np.ones(100, "float32")

    def mask(seed):
        return dnnl_ops.invoke("Dropout", [x], is_train=True, seed=seed)[0].numpy().tolist()

    assert mask(1) == mask(1) != mask(2)
    by_attribute = dnnl_ops.Operator("_random_normal_like", seed=3)([x])[0]
    assert_array_equal(dnnl_ops.invoke("_random_normal_like", [x], seed=3)[0], by_attribute)
    graph = dnnl_ops.Graph()
    graph.add_output("y", graph.add_node("Dropout", [graph.add_input("x")])[0])
    model = graph.compile(is_train=True)
    first, again, other = (model.with_seed(seed).run([x])[0].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_an_optimizer_changes_its_arrays_and_refuses_read_only_states():
    weight, grad, mom = (np.ones((2, 2), "float32") for _ in range(3))
    sgd = dnnl_ops.Operator("sgd_mom_update", lr=2, momentum=0.5)
    sgd([weight, grad, mom], out=[weight])
    assert (weight == -0.5).all()
    graph = dnnl_ops.Graph()
    graph.add_output("next", graph.add_node(sgd, [graph.add_input(name) for name in "wgm"])[0])
    mom.flags.writeable = False
    for call in (sgd, graph.compile(is_train=True)):
        with pytest.raises(dnnl_ops.Error, match="input 2, but it is read-only"):
            call([weight, grad, mom])
    assert (mom == -1.5).all()
