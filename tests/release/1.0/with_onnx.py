"""A user's program for the ONNX backend of release 1.0."""

import os
from pathlib import Path

import numpy as np
import onnx

from dnnl_ops import onnx_backend

stored = Path(os.environ["STORED"])
model, x = onnx.load(stored / "dense.onnx"), np.load(stored / "x.npy")

for backend in (onnx_backend, onnx_backend.Backend):
    assert backend.supports_device("CPU") and backend.is_compatible(model)
    prepared = backend.prepare(model, device="CPU", math_mode="strict", optimize=False)
    assert isinstance(prepared, onnx_backend.BackendRep)
    assert prepared.run([x])[0].tolist() == backend.run_model(model, [x])[0].tolist() == [[5, 11]]
    node = onnx.helper.make_node("Neg", ["x"], ["y"])
    assert backend.run_node(node, [x], opset_version=13)[0].tolist() == [[-1, -2]]
