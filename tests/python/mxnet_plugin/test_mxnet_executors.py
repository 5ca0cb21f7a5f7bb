"""Executors and modules, whose mode and gradients MXNet does not tell an extension."""

import mxnet as mx
import numpy as np
import pytest
from mxnet_helpers import assert_close, library_log, normal, operators_of


def perceptron(dropped=0):
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, no_bias=True, name="first")
    x = mx.sym.tanh(mx.sym.BatchNorm(x, fix_gamma=False, name="norm"))
    x = mx.sym.FullyConnected(mx.sym.Dropout(x, p=dropped), num_hidden=3, name="second")
    return mx.sym.SoftmaxOutput(x, name="softmax")


REQUESTS = [
    "write",
    "add",
    ["null", "add", "write", "null", "write", "add", "null"],
    {"second_bias": "add", "second_weight": "write", "data": "write"},
]


@pytest.mark.parametrize("req", REQUESTS, ids=str)
def test_executors_give_the_same_gradients(req):
    symbol = perceptron()
    executors = [
        each.simple_bind(mx.cpu(), req, data=(6, 5))
        for each in (symbol.optimize_for("dnnl_ops"), symbol)
    ]
    for rows in (6, 6, 4):
        executors = [each.reshape(data=(rows, 5), softmax_label=(rows,)) for each in executors]
        ours, theirs = executors
        values = {name: normal(*array.shape) for name, array in theirs.arg_dict.items()}
        for executor in executors:
            executor.forward(is_train=True, **values | {"softmax_label": mx.nd.arange(rows) % 3})
            executor.backward()
        for name, expected in (theirs.grad_dict | theirs.aux_dict).items():
            if expected is not None:
                assert_close((ours.grad_dict | ours.aux_dict)[name], expected)
        assert_close(ours.forward()[0], theirs.forward()[0])


def test_bind_computes_gradients_only_for_the_arrays_that_it_is_given():
    x = mx.sym.exp(mx.sym.var("x")) * mx.sym.var("w")
    arrays, gradient = {"x": normal(3), "w": normal(3)}, mx.nd.zeros(3)
    executor = x.optimize_for("dnnl_ops").bind(mx.cpu(), arrays, {"w": gradient})
    for is_train in (True, False):
        arrays["x"] += 1
        with library_log() as lines:
            executor.forward(is_train)
            executor.backward(mx.nd.ones(3))
        assert_close(gradient, arrays["x"].exp())
        assert not any("_backward_exp" in line for line in lines)


@pytest.mark.parametrize("named", [False, True])
def test_each_pass_has_its_own_mode_though_the_engine_runs_behind(named):
    x = mx.sym.var("x")
    symbol = mx.sym.dnnl_Dropout(x) if named else mx.sym.Dropout(x).optimize_for("dnnl_ops")
    executor = symbol.bind(mx.cpu(), [mx.nd.ones(100000)])
    modes = [True, False, False, True, True, False] * 3
    means = [(executor.forward(is_train)[0] == 0).mean() for is_train in modes]
    np.testing.assert_allclose([each.asscalar() for each in means], np.array(modes) / 2, atol=0.01)


def test_gradients_that_mxnet_sums_in_place():
    x = mx.sym.var("x")
    symbol = mx.sym.add_n(*(mx.sym.dnnl__mul_scalar(x, scalar=n) for n in range(1, 10)))
    executor = symbol.simple_bind(mx.cpu(), x=(3,))
    executor.forward(is_train=True)
    executor.backward(mx.nd.ones(3))
    assert_close(executor.grad_dict["x"], mx.nd.full(3, 45))


def test_outputs_that_have_no_gradient_need_none():
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="dense")
    symbol = mx.sym.Group([mx.sym.SoftmaxOutput(scores, name="softmax"), scores.argmax(axis=1) + 1])
    executors = [
        each.simple_bind(mx.cpu(), data=(2, 4))
        for each in (symbol.optimize_for("dnnl_ops"), symbol)
    ]
    for executor in executors:
        executor.forward(is_train=True, dense_bias=mx.nd.arange(3))
        executor.backward()
    assert_close(*(executor.outputs[1] for executor in executors))
    assert_close(*(executor.grad_dict["dense_bias"] for executor in executors))


def fit(symbol, epochs, **options):
    data = mx.nd.array(np.random.default_rng(0).normal(size=(48, 5)))
    batches = mx.io.NDArrayIter(data, data[:, :3].argmax(axis=1), batch_size=16)
    mx.random.seed(2)
    module = mx.mod.Module(symbol, **options)
    module.fit(
        batches,
        mx.io.NDArrayIter(data, mx.nd.zeros(48), batch_size=8),
        num_epoch=epochs,
        initializer=mx.init.Xavier(),
        optimizer_params={"learning_rate": 0.3},
    )
    return module, batches


@pytest.mark.parametrize("exclude", ["", "BatchNorm"])
def test_module_fits_as_in_mxnet(exclude):
    symbols = (perceptron().optimize_for("dnnl_ops", exclude=exclude), perceptron())
    assert ("BatchNorm" in operators_of(symbols[0])) == bool(exclude)
    fitted = [fit(each, 3, fixed_param_names=["first_weight"]) for each in symbols]
    assert_close(*(module.predict(batches) for module, batches in fitted))


def test_module_fits_with_dropout_and_predicts_without(tmp_path):
    symbol = perceptron(dropped=0.2).optimize_for("dnnl_ops")
    assert operators_of(symbol) == ["_dnnl_subgraph", "SoftmaxOutput"]
    module, batches = fit(symbol, 20)
    assert dict(module.score(batches, "acc"))["accuracy"] > 0.85
    reference = mx.mod.Module(perceptron())
    reference.bind(batches.provide_data, batches.provide_label, for_training=False)
    reference.set_params(*module.get_params())
    assert_close(module.predict(batches), reference.predict(batches))
    module.save_checkpoint(str(tmp_path / "model"), 0)
    assert "__dnnl" not in (tmp_path / "model-symbol.json").read_text()
