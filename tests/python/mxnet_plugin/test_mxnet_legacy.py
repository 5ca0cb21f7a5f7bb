"""Files with MXNet's old operators give what MXNet 1.9.1 gives."""

import itertools

import mxnet as mx
import pytest
from mxnet_helpers import normal
from numpy.testing import assert_allclose

import dnnl_ops

X = mx.sym.var("x")


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Run a symbol from its files, expect MXNet's result, and return ours."""
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "NONE")

    def run(symbol, data):
        executor = symbol.simple_bind(mx.cpu(), "null", x=data.shape)
        arrays = executor.arg_dict | executor.aux_dict
        for name, array in arrays.items():
            array[:] = normal(*array.shape).abs() if name.endswith("var") else normal(*array.shape)
        symbol.save(str(tmp_path / "m-symbol.json"))
        weights = {name: arrays[name] for name in arrays if name != "x" and "label" not in name}
        mx.nd.save(str(tmp_path / "m-0000.params"), weights)
        (ours,) = dnnl_ops.load(tmp_path / "m-symbol.json").run([data.asnumpy()])
        theirs = executor.forward(x=data)[0].asnumpy()
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=str(symbol.list_attr()))
        return ours.ravel().tolist()

    return run


def test_softmax_activation(compare):
    assert compare(mx.sym.SoftmaxActivation(X), mx.nd.zeros((1, 2, 2))) == [0.5] * 4
    for shape in [(3,), (2, 3), (2, 3, 4), (2, 3, 4, 5)]:
        for mode in ["instance", "channel"] if len(shape) > 2 else ["instance"]:
            compare(mx.sym.SoftmaxActivation(X, mode=mode), normal(*shape))


def test_pooling_v1_counts_its_padding(compare):
    ones, window = mx.nd.ones((1, 1, 3, 3)), {"kernel": (2, 2), "stride": (2, 2)}
    assert compare(mx.sym.Pooling_v1(X, pad=(1, 1), **window), -ones) == [0, 0, 0, -1]
    average = mx.sym.Pooling_v1(X, pool_type="avg", pooling_convention="full", **window)
    assert compare(average, ones) == [1, 0.5, 0.5, 0.25]


@pytest.mark.parametrize("pool_type", ["max", "avg", "sum"])
def test_pooling_v1(compare, pool_type):
    windows = [
        {"kernel": (3, 2)},
        {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 2)},
        {"kernel": (1, 2), "stride": (4, 4)},
        {"kernel": (2, 2), "pad": (1, 1), "global_pool": True},
    ]
    for window, convention in itertools.product(windows, ["valid", "full"]):
        symbol = mx.sym.Pooling_v1(X, pool_type=pool_type, pooling_convention=convention, **window)
        compare(symbol, normal(2, 3, 6, 7) - 2)


@pytest.mark.parametrize(
    ("name", "attributes", "shape"),
    [
        ("BatchNorm_v1", {}, (2, 3)),
        ("BatchNorm_v1", {"fix_gamma": False, "eps": 0.1}, (2, 3, 4, 5)),
        ("Convolution_v1", {"kernel": (3, 2), "num_filter": 4, "num_group": 2}, (2, 4, 6, 7)),
        (
            "Convolution_v1",
            {"kernel": (2, 3), "num_filter": 3, "stride": (2, 1), "dilate": (1, 2), "pad": (1, 2)},
            (2, 4, 6, 7),
        ),
        ("Softmax", {}, (2, 3, 4)),
        ("SoftmaxOutput", {"multi_output": True}, (2, 3, 4)),
        ("SoftmaxOutput", {"preserve_shape": True}, (2, 3, 4)),
        ("LinearRegressionOutput", {"grad_scale": 2}, (2, 3)),
        ("LogisticRegressionOutput", {}, (2, 3)),
        ("MAERegressionOutput", {}, (2, 3)),
        ("MakeLoss", {"grad_scale": 2, "normalization": "batch"}, (2, 3)),
        ("BlockGrad", {}, (2, 3)),
    ],
)
def test_the_other_old_operators(compare, name, attributes, shape):
    compare(getattr(mx.sym, name)(X, **attributes), normal(*shape))
