"""A user's program for MXNet and release 1.0, with symbols that it saved."""

import os
from pathlib import Path

import mxnet as mx

import dnnl_ops.mxnet

dnnl_ops.mxnet.load()
stored = Path(os.environ["STORED"])
arrays = {"x": mx.nd.array([[1, 2]]), "w": mx.nd.load(str(stored / "dense-0000.params"))["arg:w"]}
product = [[5, 11]]

y = mx.nd.dnnl_FullyConnected(arrays["x"], arrays["w"], num_hidden=2, no_bias=True)
assert y.asnumpy().tolist() == product

names = ("dense", "partitioned", "operator")
symbols = [mx.sym.load(str(stored / f"{name}-symbol.json")) for name in names]
symbols += [symbols[0].optimize_for("dnnl_ops", arrays, exclude="BatchNorm")]
for symbol in symbols:
    assert symbol.eval(**arrays)[0].asnumpy().tolist() == product
