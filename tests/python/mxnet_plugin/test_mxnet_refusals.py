"""What would be silently wrong, or is plainly so, gets an error that names the cause."""

import functools

import mxnet as mx
import pytest
from mxnet_helpers import assert_close, normal

import dnnl_ops


def partitioned(symbol):
    return symbol.optimize_for("dnnl_ops")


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
    with pytest.raises(mx.MXNetError, match="'dnnl_FusedFullyConnected' has no gradient"):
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
