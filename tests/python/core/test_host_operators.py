"""Operators written in Python. Their names have a dot, by which other tests pass them over."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnnl_ops

NUMBERS = itertools.count()
X = np.arange(6, dtype="float32").reshape(2, 3)


def register(forward, **options):
    name = f"test.Op{next(NUMBERS)}"
    dnnl_ops.register_operator(name, forward, **options)
    return name


def graph_of(name, **attributes):
    graph = dnnl_ops.Graph()
    (x,) = graph.add_node("negative", [graph.add_input("x")])
    graph.add_output("y", graph.add_node(name, [x], **attributes)[0])
    return graph.compile()


def register_repeat():
    return register(
        lambda x, times=2: np.repeat(x, times, 0),
        infer_shape=lambda shape, times=2: (shape[0] * times, *shape[1:]),
    )


def test_by_name_with_attributes():
    name = register_repeat()
    assert_array_equal(dnnl_ops.invoke(name, [X], times=3)[0], np.repeat(X, 3, 0))
    total = np.ones((4, 3), "float32")
    dnnl_ops.invoke(name, [X], out=[total], req="add")
    assert_array_equal(total, 1 + np.repeat(X, 2, 0))
    with pytest.raises(dnnl_ops.Error, match=f"{name}.*'tines'"):
        dnnl_ops.Operator(name, tines=3)
    with pytest.raises(dnnl_ops.Error, match="already"):
        dnnl_ops.register_operator(name, np.sign)


def test_several_outputs_types_and_a_series():
    name = register(
        lambda *parts: (sum(part.sum() for part in parts), len(parts)),
        inputs=["part#"],
        outputs=["total", "count"],
        infer_shape=lambda *_: ((), ()),
        infer_type=lambda *_: ("bfloat16", np.int64),
    )
    total, count = dnnl_ops.invoke(name, [X, X[0]], num_args=2)
    assert (total.dtype, total.numpy(), count.dtype, count.numpy()) == ("bfloat16", 18, "int64", 2)


def test_a_ufunc():
    assert_array_equal(dnnl_ops.invoke(register(np.cbrt), [X])[0], np.cbrt(X))


def test_in_a_graph_from_several_threads_with_changing_sizes():
    graph = graph_of(register_repeat(), times=3)

    def run(rows):
        x = np.ones((rows, 2), "float32").cumsum(0)
        assert_array_equal(graph.run([x])[0], np.repeat(-x, 3, 0))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, range(2, 20)))
    assert graph.profile([np.ones((33, 2), "float32")]).compile_seconds == 0


def test_backward():
    name = register(
        lambda x, power: x**power,
        inputs=["x", "power"],
        backward=lambda dy, _y, x, power: (dy * power * x ** (power - 1), None),
    )
    two = np.full_like(X, 2)
    dx, dpower = dnnl_ops.invoke(f"_backward_{name}", [two, X * X, X, two])
    assert_array_equal(dx, 4 * X)
    assert_array_equal(dpower, 0 * X)


def test_context():
    def noise(x, is_train, seed):
        return x + is_train * np.random.default_rng(seed).random(x.shape)

    assert_array_equal(dnnl_ops.invoke(register(lambda x, seed=2: seed * x), [X])[0], 2 * X)
    op = dnnl_ops.Operator(register(noise, is_random=True))
    assert_array_equal(op([X])[0], X)
    first, again, other = (op([X], is_train=True, seed=seed)[0].numpy() for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


def test_exceptions_reach_the_caller_and_the_graph_runs_again():
    kept = []

    def picky(x):
        kept.append(x)
        if x.min() < 0:
            raise LookupError("negative")
        return x

    graph = graph_of(register(picky))
    with pytest.raises(LookupError, match="negative"):
        graph.run([X])
    assert_array_equal(graph.run([-X])[0], X)
    assert_array_equal(kept[0], -X)


def test_faults_of_the_functions_are_named():
    with pytest.raises(dnnl_ops.Error, match=r"has shape \(3, 2\), but must have shape \(2, 3\)"):
        dnnl_ops.invoke(register(lambda x: x.T), [X])
    with pytest.raises(dnnl_ops.Error, match="returned None"):
        dnnl_ops.invoke(register(lambda _x: None), [X])
    with pytest.raises(dnnl_ops.Error, match="must return 2 arrays"):
        dnnl_ops.invoke(register(lambda x: x, outputs=["a", "b"]), [X])
    with pytest.raises(dnnl_ops.Error, match=r"test\.Op.*IndexError"):
        graph_of(register(lambda x: x, infer_shape=lambda shape: shape[5])).run([X])

    def interrupted(_shape):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graph_of(register(lambda x: x, infer_shape=interrupted)).run([X])


def test_an_onnx_node_in_a_loop():
    parser = pytest.importorskip("onnx.parser")
    seen = {}

    def scale(x, *, gain, **others):
        seen.update(others)
        return x * gain

    name = register(scale)
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17, "test": 1]>
        model (float[N, 3] x) => (float[N, 3] y) <int64 turns = {{3}}> {{
            y = Loop(turns, , x) <body = body (int64 i, bool go, float[N, 3] a) => (more, b) {{
                more = Identity(go)
                b = {name} <gain = 2.0, axes = [1], mode = "near", tags = ["a", "b c"]> (a)
            }}>
        }}""")
    assert_array_equal(dnnl_ops.load(model.SerializeToString()).run([X])[0], 8 * X)
    assert seen == {"axes": (1,), "mode": "near", "tags": ("a", "b c")}
