"""Graphs that exporters do not write: damaged, wasteful, or like a pattern that they are not."""

import numpy as np
import pytest
from graph_builder import OPSETS, Builder, assert_agree, check, info
from onnx import AttributeProto, helper, numpy_helper

import dnnl_ops

X = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


def branch(outer, make):
    inner = Builder(outer)
    return inner.graph([], [info(make(inner))])


def define(outer, name, inputs, make, defaults=None):
    body = Builder(outer)
    outputs = [make(body)]
    outer.functions.append(
        helper.make_function("local", name, inputs, outputs, body.nodes, OPSETS, None, defaults)
    )


def model_of(builder, y):
    return builder.model([info("x")], [info(y)])


def test_a_condition_that_the_call_leaves_out():
    b = Builder()
    either = branch(b, lambda inner: inner.Neg("p"))
    define(b, "F", ["p", "c"], lambda f: f.If("c", then_branch=either, else_branch=either))
    with pytest.raises(dnnl_ops.Error, match="must be one bool"):
        dnnl_ops.load(model_of(b, b.F("x", domain="local"))).run([X])


@pytest.mark.parametrize("is_default", [False, True])
def test_a_subgraph_as_an_attribute_of_a_function(is_default):
    def body(f):
        y = f.If(True, else_branch=branch(f, lambda inner: inner.Neg("x")))
        f.nodes[-1].attribute.add(name="then_branch", ref_attr_name="g", type=AttributeProto.GRAPH)
        return y

    b = Builder()
    given = branch(b, lambda inner: inner.add("Unknown" if is_default else "Abs", "x"))
    define(b, "F", ["x"], body, [helper.make_attribute("g", given)] * is_default)
    y = b.F(b.Neg("x"), domain="local", **({} if is_default else {"g": given}))
    with pytest.raises(dnnl_ops.Error, match="attribute 'g' is a subgraph"):
        dnnl_ops.load(model_of(b, y))


@pytest.mark.parametrize(
    "leaf",
    [
        lambda f: f.Neg("p", name="n" * 100_000),
        lambda f: f.Add("p", f.Constant(value_floats=[1.0] * 20_000)),
    ],
    ids=["name", "attribute"],
)
def test_calls_cannot_multiply_a_small_file(leaf):
    b = Builder()
    define(b, "F0", ["p"], leaf)
    for level in range(17):

        def twice(f, callee=f"F{level}"):
            return f.add(callee, f.add(callee, "p", domain="local"), domain="local")

        define(b, f"F{level + 1}", ["p"], twice)
    with pytest.raises(dnnl_ops.Error, match="with its functions written out"):
        dnnl_ops.load(model_of(b, b.F17("x", domain="local")))


def test_a_subgraph_lists_its_initializers_as_inputs():
    """Before IR version 4 it had to."""
    b = Builder()
    either = branch(b, lambda inner: inner.Add("x", "w"))
    either.initializer.append(numpy_helper.from_array(X, "w"))
    either.input.append(info("w"))
    check(model_of(b, b.If(True, then_branch=either, else_branch=either)), [{"x": X}])


def test_combinations_of_branches_do_not_compile():
    b, y = Builder(), "x"
    branches = {
        "then_branch": branch(b, lambda inner: inner.constant(-1.0)),
        "else_branch": branch(b, lambda inner: inner.constant(2.0)),
    }
    for index in range(4):
        y = b.Mul(y, b.If(b.Greater(b.Gather(b.Reshape("x", [-1]), index), 0.0), **branches))
    ours = check(model_of(b, y), [{"x": X}, {"x": -X}])
    mixed = X * np.array([1, -1, 1], "float32")
    assert ours.profile([mixed]).compile_seconds == 0


def test_a_long_branch_of_many_stages():
    def chain(inner):
        y = inner.Size("x")
        for _ in range(600):
            y = inner.ReduceMax(inner.Range(0, inner.Add(y, 1), 1), keepdims=0)
        return inner.Cast(y, to=1)

    b = Builder()
    other = branch(b, lambda inner: inner.constant(0.0))
    y = b.If(b.Greater(b.Size("x"), 3), then_branch=branch(b, chain), else_branch=other)
    ours = dnnl_ops.load(model_of(b, y))
    assert [ours.run([x])[0] for x in (X, X[:1])] == [12, 0]


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_mask_through_an_operator_that_mixes_elements(operator):
    b = Builder()
    positions = b.Range(0, b.size("x", 0), 1)
    causal = b.Where(b.LessOrEqual(positions, b.Unsqueeze(positions, [1])), 0.0, -np.inf)
    scores = b.Add(b.MatMul("x", b.Transpose("x")), b.add(operator, causal, axis=0))
    check(model_of(b, b.MatMul(b.Softmax(scores), "x")), [{"x": X}])


def test_masks_that_are_added_without_broadcasting():
    graph = dnnl_ops.Graph()

    def add(operator, *inputs):
        return graph.add_node(operator, inputs)[0]

    x = graph.add_input("x")
    causal = graph.add_constant(np.triu(np.full((4, 4), -np.inf, "float32"), 1))
    mask = add("elemwise_add", causal, add("matmul", add("tanh", x), graph.add_constant(X.T)))
    scores = add("broadcast_add", add("matmul", x, add("transpose", x)), mask)
    graph.add_output("y", add("matmul", add("softmax", scores), x))
    assert_agree(graph.compile().run([X]), graph.compile(optimize=False).run([X]), "X")


def test_a_scan_of_nothing_keeps_its_state():
    b = Builder()
    inner = Builder(b)
    total = inner.Add("state", "row")
    rows = [info(total, shape=[2]), info(inner.Neg(total), shape=[2])]
    body = inner.graph([info("state", shape=[2]), info("row", shape=[2])], rows)
    results = b.Scan([1.0, 2.0], "x", body=body, num_scan_inputs=1, outputs=2)
    model = dnnl_ops.load(b.model([info("x")], [info(name) for name in results]))
    for length in (0, 2, 0):
        last, stack = model.run([np.ones((length, 2), "float32")])
        assert last.tolist() == [1 + length, 2 + length]
        assert stack.shape == (length, 2)
