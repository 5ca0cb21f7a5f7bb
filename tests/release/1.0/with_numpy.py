"""A user's program for release 1.0, which passes by keyword all that it can."""

import os
import pickle
from pathlib import Path

import numpy as np

import dnnl_ops

stored = Path(os.environ["STORED"])
x, w = np.load(stored / "x.npy"), np.array([[1, 2], [3, 4]], "float32")
product = [[5, 11]]

a = dnnl_ops.array(source=w, layout="plain")
assert (a.shape, a.dtype, a.layout, a.strides) == ((2, 2), "float32", "plain", (2, 1))
assert a.transpose(axes=(1, 0)).astype(dtype="int8").numpy().tolist() == [[1, 3], [2, 4]]
assert np.asarray(a.reshape(shape=4)).tolist() == [1, 2, 3, 4]
shared = dnnl_ops.from_dlpack(source=w)
shared.mark_constant()
assert np.shares_memory(np.from_dlpack(shared), w)

y = dnnl_ops.NDArray(shape=(1, 2), dtype="float32", layout=None)
attributes = {"num_hidden": 2, "no_bias": True}
call = {"out": [y], "req": ["add"], "is_train": False, "math_mode": "fast"}
dnnl_ops.invoke(name="FullyConnected", inputs=[x, w], **call, **attributes)
op = dnnl_ops.Operator("FullyConnected", **attributes)
op(inputs=[x, op.pack_weights(weight=w, data_shape=x.shape)], **call)
assert dnnl_ops.gemm(a=x, b=w.T, alpha=-1, beta=1, out=y).numpy().tolist() == product
assert op.name in dnnl_ops.list_operators()
assert (op.inputs, op.outputs) == (["data", "weight"], ["output"])
assert op.infer_shape(shapes=[(5, 3), None]) == ([(5, 3), (2, 3)], [(5, 2)])
assert op.infer_type(types=["float16", None]) == (["float16"] * 2, ["float16"])
try:
    op([x])
except dnnl_ops.Error as error:
    assert isinstance(error, ValueError) and isinstance(error, RuntimeError)
else:
    raise AssertionError("a missing input passed")

graph = dnnl_ops.Graph()
values = [graph.add_input(name="x", shape=(-1, 2), dtype="float32")]
values += [graph.add_constant(values=w, name="w", copy=True)]
(result,) = graph.add_node("FullyConnected", values, **attributes)
assert isinstance(result, dnnl_ops.Value)
graph.add_output(name="y", value=result)
built = graph.compile(is_train=False, math_mode="strict", optimize=False)
assert [(each.name, each.shape, each.dtype) for each in built.inputs] == [("x", (-1, 2), "float32")]
assert built.outputs == ["y"]
(step,) = built.profile(inputs=[x])
assert step.name and step.op == op.name and step.attributes and step.kernels and not step.is_reorder
weight = step.inputs[1]
assert (weight.name, weight.shape, weight.dtype, weight.layout) == ("w", (2, 2), "float32", "plain")
assert weight.is_constant and step.seconds >= 0 and len(step.outputs) == 1

symbol, params = stored / "dense-symbol.json", stored / "dense-0000.params"
loaded = dnnl_ops.load(path=symbol, params=params, math_mode=None, optimize=True)
for model in (built, loaded, dnnl_ops.load(stored / "dense.onnx")):
    assert isinstance(model, dnnl_ops.CompiledGraph)
    assert model.run(inputs={"x": x})[0].tolist() == model([x])[0].numpy().tolist() == product
dnnl_ops.save_params(path="copy.params", arrays=dnnl_ops.load_params(path=params))
assert dnnl_ops.load_params("copy.params")["arg:w"].numpy().tolist() == w.tolist()
old_op, old_w = pickle.loads((stored / "operator-and-array.pickle").read_bytes())
assert old_w.dtype == "bfloat16"
assert old_op([x, old_w.astype("float32")])[0].numpy().tolist() == product

log = []
dnnl_ops.set_log_sink(sink=log.append)
dnnl_ops.set_verbose(level=1)
dnnl_ops.set_num_threads(count=3)
dnnl_ops.set_max_isa(limit="portable")
dnnl_ops.set_jit_enabled(enabled=False)
dnnl_ops.set_math_mode(mode="strict")
dnnl_ops.set_random_seed(seed=1)
dnnl_ops.set_cache_capacity(size=1 << 20)
dnnl_ops.clear_cache()
op([x, w])
assert log and dnnl_ops.last_kernels() and not dnnl_ops.is_jit_enabled()
assert (dnnl_ops.get_verbose(), dnnl_ops.get_num_threads()) == (1, 3)
assert (dnnl_ops.get_isa(), dnnl_ops.get_math_mode()) == ("portable", "strict")
stats = dnnl_ops.cache_stats()
assert stats.hits + stats.misses >= stats.entries + stats.evictions > 0
assert stats.capacity_bytes == 1 << 20 and stats.bytes + stats.code_bytes > 0
assert int(dnnl_ops.__version__.split(".")[0]) >= 1
