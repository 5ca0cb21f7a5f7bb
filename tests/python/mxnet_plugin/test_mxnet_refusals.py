"""What would be silently wrong, or is plainly so, gets an error that names the cause."""

import functools

import mxnet as mx
import pytest
from mxnet.gluon import nn
from mxnet_helpers import assert_close, normal, small_pair

import dnnl_ops


def partitioned(symbol):
    return symbol.optimize_for("dnnl_ops")


@pytest.mark.parametrize("req", ["add", ["add"], {"x": "add"}], ids=str)
@pytest.mark.parametrize("make", [mx.sym.dnnl_exp, lambda x: partitioned(mx.sym.exp(x))])
def test_adding_gradients_in_an_executor(make, req):
    executor = make(mx.sym.var("x")).simple_bind(mx.cpu(), req, x=(3,))
    executor.forward(is_train=True)
    with pytest.raises(dnnl_ops.Error, match="grad_req='add'"):
        executor.backward(normal(3))


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("BatchNorm", {}), ("Dropout", {}), ("LeakyReLU", {"act_type": "rrelu"})],
)
def test_another_mode_than_the_executor_was_bound_in(name, attributes):
    x = mx.sym.var("x")
    named = getattr(mx.sym, f"dnnl_{name}")(x, **attributes)
    for symbol in (named, partitioned(getattr(mx.sym, name)(x, **attributes))):
        with pytest.raises(dnnl_ops.Error, match=f"train_mode.*exclude='{name}'"):
            symbol.simple_bind(mx.cpu(), x=(4, 3)).forward(is_train=True)
        with mx.autograd.train_mode():
            executor = symbol.simple_bind(mx.cpu(), x=(4, 3))
        with pytest.raises(dnnl_ops.Error, match="predict_mode"):
            executor.forward()


def test_the_backend_variable_says_what_to_call(monkeypatch):
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "dnnl_ops")
    symbol, x = mx.sym.exp(mx.sym.var("x")), normal(3)
    for run in (
        lambda: symbol.simple_bind(mx.cpu(), x=(3,)),
        lambda: symbol.bind(mx.cpu(), [x]),
        lambda: mx.nd.CachedOp(symbol),
    ):
        with pytest.raises(dnnl_ops.Error, match=r"SUBGRAPH_BACKEND.*optimize_for.*hybridize"):
            run()
    assert_close(partitioned(symbol).bind(mx.cpu(), [x]).forward()[0], x.exp())


def test_a_mode_that_static_shape_would_miss():
    network, _ = small_pair(static_alloc=True, static_shape=True)
    for scope in (mx.autograd.train_mode(), mx.autograd.record(train_mode=False)):
        with scope, pytest.raises(dnnl_ops.Error, match=r"BatchNorm.*static_shape"):
            network(normal(2, 3, 12, 12))


def test_gradients_that_mxnet_would_sum_in_place():
    x, data = mx.sym.var("x"), normal(3)
    symbol = mx.sym.add_n(*(mx.sym.dnnl__mul_scalar(x, scalar=n) for n in range(1, 10)))
    data.attach_grad()
    with mx.autograd.record():
        mx.nd.CachedOp(symbol)(data).backward()
        assert_close(data.grad, mx.nd.full(3, 45))
        with pytest.raises(dnnl_ops.Error, match=r"9 readers.*MXNET_EXEC_INPLACE_GRAD_SUM_CAP"):
            mx.nd.CachedOp(symbol, [("static_alloc", True)])(data)
    executor = symbol.simple_bind(mx.cpu(), x=(3,))
    executor.forward(is_train=True)
    with pytest.raises(dnnl_ops.Error, match="9 readers"):
        executor.backward(data)


def test_training_inside_a_loop():
    class Loop(nn.HybridBlock):
        def hybrid_forward(self, F, rows, factors):
            return F.contrib.foreach(lambda row, _: (F.dnnl__mul(row, factors), []), rows, [])[0]

    loop, rows, factors = Loop(), normal(4, 3), normal(3)
    loop.hybridize()
    assert_close(loop(rows, factors), rows * factors)
    with mx.autograd.record(), pytest.raises(dnnl_ops.Error, match="inside _foreach"):
        loop(rows, factors)


def test_sparse_arrays():
    sparse = normal(3, 4).tostype("csr")
    with pytest.raises(mx.MXNetError, match="no sparse arrays"):
        mx.nd.dnnl_relu(sparse).asnumpy()
    subgraph = mx.nd.CachedOp(partitioned(mx.sym.exp(mx.sym.var("x"))))
    with pytest.raises(mx.MXNetError, match="no sparse arrays"):
        subgraph(sparse).asnumpy()


def test_unknown_ranks():
    layer = mx.sym.dnnl_FullyConnected(mx.sym.var("x"), num_hidden=2, name="layer")
    optimize = functools.partial(layer.optimize_for, "dnnl_ops", {"layer_bias": normal(2)})
    for ask in (layer.infer_shape_partial, lambda: layer.simple_bind(mx.cpu()), optimize):
        with pytest.raises(dnnl_ops.Error, match=r"shape of 'x'.*unknown rank"):
            ask()


def test_bool():
    with pytest.raises(mx.MXNetError, match="bool, which MXNet cannot pass"):
        mx.nd.dnnl_isnan(normal(3))


def test_gradient_of_an_operator_that_has_none():
    data = normal(2, 3)
    data.attach_grad()
    with mx.autograd.record():
        output = mx.nd.dnnl_FusedFullyConnected(data, normal(4, 3), normal(4), num_hidden=4)
    with pytest.raises(mx.MXNetError, match="dnnl_FusedFullyConnected has no gradient"):
        output.backward()
        data.grad.asnumpy()


def test_gradient_of_a_gradient():
    data = normal(3)
    data.attach_grad()
    with mx.autograd.record():
        slope = mx.autograd.grad(mx.nd.dnnl_sin(data), data, create_graph=True)[0]
    with pytest.raises(mx.MXNetError, match="non-differentiable"):
        slope.backward()


def test_bad_calls_name_their_own_cause_alone():
    data = normal(2, 3)
    with pytest.raises(dnnl_ops.Error, match="act_typ"):
        mx.nd.dnnl_Activation(data, act_typ="relu")
    with pytest.raises(TypeError, match=r"takes the inputs \(data\).*got 2"):
        mx.nd.dnnl_relu(data, data)
    with pytest.raises(TypeError, match="needs an NDArray as bias"):
        mx.nd.dnnl_FullyConnected(data, normal(4, 3), num_hidden=4)
    with pytest.raises(mx.MXNetError, match=r"FullyConnected.*\(4,5\)"):
        mx.nd.dnnl_FullyConnected(data, normal(4, 5), num_hidden=4, no_bias=True)
    with pytest.raises(mx.MXNetError, match=r"take.*7") as error:
        mx.nd.dnnl_take(data, mx.nd.array([7]), mode="raise").asnumpy()
    assert "FullyConnected" not in str(error.value)
    assert_close(mx.nd.dnnl_relu(data), data.relu())


@pytest.mark.parametrize("option", ["exclud", "dedup_subgraph"])
def test_other_options(option):
    with pytest.raises(mx.MXNetError, match=f"no option '{option}'"):
        mx.sym.exp(mx.sym.var("x")).optimize_for("dnnl_ops", **{option: True})
