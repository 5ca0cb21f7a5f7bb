"""Builds ONNX models node by node, and runs each on a series of sizes beside ONNX Runtime."""

import itertools
import os
import random

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

import dnnl_ops

OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]


def seeds(count):
    scale = float(os.environ.get("DNNL_OPS_TEST_SCALE", "1"))
    return range(max(1, round(count * scale)))


def random_of(seed):
    return random.Random(f"{os.environ.get('DNNL_OPS_TEST_SEED', '1')} {seed}")


def info(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class Builder:
    """The nodes of one graph or function. `b.Add(x, y)` adds one, and returns its output's name.

    An input that is no name becomes a constant: int64 or float32, unless it is NumPy's.
    """

    def __init__(self, outer=None):
        self.nodes = []
        self.numbers = outer.numbers if outer else itertools.count()
        self.functions = outer.functions if outer else []

    def name(self):
        return f"v{next(self.numbers)}"

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == "float64":
            array = array.astype("float32")
        return self.add("Constant", value=numpy_helper.from_array(array))

    def add(self, operator, *inputs, outputs=None, **attributes):
        """Returns a list if the number of outputs is given."""
        inputs = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        names = [self.name() for _ in range(outputs or 1)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if outputs else names[0]

    def __getattr__(self, operator):
        return lambda *inputs, **attributes: self.add(operator, *inputs, **attributes)

    def size(self, name, axis):
        return self.Gather(self.Shape(name), axis)

    def sizes(self, *scalars):
        return self.Concat(*[self.Unsqueeze(scalar, [0]) for scalar in scalars], axis=0)

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, self.name(), inputs, outputs)

    def model(self, inputs, outputs):
        graph = self.graph(inputs, outputs)
        return helper.make_model(
            graph, opset_imports=OPSETS, ir_version=11, functions=self.functions
        ).SerializeToString()


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # It would trust the sizes that it infers for a loop's first turn.
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(model, options)


def assert_agree(actual, expected, case):
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        message = f"output {index} of {case}"
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), message
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        assert_allclose(ours, theirs, rtol=0, atol=1e-4 * largest, err_msg=message)


def check(model, series):
    """Loads the model once with the passes and once without. Returns the first of the two."""
    optimized, plain = dnnl_ops.load(model), dnnl_ops.load(model, optimize=False)
    session = session_of(model)
    for feeds in series:
        case = {name: array.shape for name, array in feeds.items()}
        before = {name: array.copy() for name, array in feeds.items()}
        expected = session.run(None, feeds)
        assert_agree(plain.run(feeds), expected, f"{case} without the passes")
        # The second run has the first one's plan, and must not see what became of its results.
        for _ in range(2):
            results = optimized.run(feeds)
            assert_agree(results, expected, case)
            for result in results:
                result.fill(7)
        assert all(np.array_equal(feeds[name], before[name]) for name in feeds)
    return optimized
