"""Networks, comparisons and child processes for the plugin's tests."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

import dnnl_ops


def assert_close(ours, theirs, tolerance=1e-4):
    """The error may be this share of the largest value."""
    ours, theirs = (a if isinstance(a, np.ndarray) else a.asnumpy() for a in (ours, theirs))
    assert ours.shape == theirs.shape
    assert np.isfinite(theirs).all()
    scale = np.abs(theirs.astype("float64")).max(initial=1e-2)
    np.testing.assert_allclose(ours.astype("float64"), theirs, rtol=0, atol=tolerance * scale)


def normal(*shape):
    return mx.nd.array(np.random.standard_normal(shape))


def randomize(network, data, seed=0):
    """Give all parameters and statistics values that keep the signal alive."""
    network.initialize(mx.init.Zero())
    network.infer_shape(data)
    random = np.random.default_rng(seed)
    for name, parameter in network.collect_params().items():
        parameter._finish_deferred_init()
        noise = random.random(parameter.shape, dtype="float32") - 0.5
        if name.endswith("weight"):
            noise *= (12 / np.prod(parameter.shape[1:])) ** 0.5
        parameter.set_data(mx.nd.array(noise + name.endswith(("gamma", "var"))))
    return network


class Residual(nn.HybridSequential):
    def hybrid_forward(self, F, x):
        return F.relu(x + super().hybrid_forward(F, x))


def small_network(seed=0):
    """For images of three channels. All have the same names, and so the same subgraph."""
    network = nn.HybridSequential(prefix="small_")
    with network.name_scope():
        block = Residual()
        block.add(nn.Conv2D(8, 3, padding=1, use_bias=False), nn.BatchNorm())
        network.add(nn.Conv2D(8, 3, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
        network.add(nn.MaxPool2D(), block, nn.GlobalAvgPool2D(), nn.Dense(4))
    return randomize(network, mx.nd.zeros((1, 3, 12, 12)), seed)


def small_pair(seed=0, **flags):
    """The same network on our backend, and on MXNet's operators."""
    ours = small_network(seed)
    ours.hybridize(backend="dnnl_ops", **flags)
    return ours, small_network(seed)


def operators_of(symbol):
    """The outer nodes' operators, of a symbol or of a block that has run."""
    symbol = symbol._cached_graph[1] if isinstance(symbol, mx.gluon.Block) else symbol
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


@contextlib.contextmanager
def library_log():
    """Collect a line for each call of the library."""
    lines = []
    mx.nd.waitall()
    dnnl_ops.set_log_sink(lines.append)
    dnnl_ops.set_verbose(1)
    try:
        yield lines
        mx.nd.waitall()
    finally:
        dnnl_ops.set_verbose(0)
        dnnl_ops.set_log_sink(None)


def start_python(code, **environment):
    """A variable that is given as None is unset."""
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)  # noqa: PTH100
    variables = os.environ | {"PYTHONPATH": paths} | environment
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={key: str(value) for key, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output
