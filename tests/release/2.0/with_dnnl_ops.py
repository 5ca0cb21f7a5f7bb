"""An engine's program for release 2.0: an operator of its own, seeds and an optimizer."""

import numpy as np

import dnnl_ops

dnnl_ops.register_operator(
    "com.example.Noise",
    lambda x, seed, gain=1: x + gain * np.random.default_rng(seed).random(x.shape),
    inputs=["x"],
    outputs=["y"],
    infer_shape=lambda shape: shape,
    infer_type=lambda dtype: dtype,
    backward=lambda dy, _y, _x: dy,
    is_random=True,
)
ones = np.ones(4, "float32")
first, again = (dnnl_ops.invoke("com.example.Noise", [ones], gain=2, seed=1)[0] for _ in range(2))
assert (first.numpy() == again.numpy()).all()

graph = dnnl_ops.Graph()
graph.add_output("y", graph.add_node("com.example.Noise", [graph.add_input("x")])[0])
model = graph.compile().with_seed(1)
(noisy,) = model.run([ones])
dnnl_ops.free_idle_memory()
assert (model.run([ones])[0] == noisy).all()

sgd = dnnl_ops.Operator("sgd_mom_update", lr=0.5)
assert sgd.traits.modifies_in_inference
weight, mom = ones.copy(), np.zeros_like(ones)
sgd([weight, ones, mom], out=[weight], seed=None)
assert (weight == 0.5).all()

cube = dnnl_ops.Graph()
base = cube.add_input("x")
(power,) = cube.add_node("_power_scalar", [base], scalar=3)
cube.add_output("y", power)
forward, backward, saved = cube.differentiate(["y"], ["x"])
arrays = [np.array([2.0]), *forward.compile().run([np.array([2.0])])]
assert backward.compile().run([np.ones(1), *(arrays[index] for index in saved)])[0] == 12
cube.add_output("dx", cube.add_gradients([power], [base])[0])
assert cube.compile().run(arrays[:1])[1] == 12
