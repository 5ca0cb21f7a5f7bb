"""What only an ONNX file gives a model: named sizes, metadata, initializers and loops."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnnl_ops

parser = pytest.importorskip("onnx.parser")

X = np.ones((3, 2), "float32")


def serialized(graph, header=""):
    text = f'<ir_version: 8, opset_import: ["": 17]{header}> {graph}'
    return parser.parse_model(text).SerializeToString()


SCALED = serialized(
    """scaled (float[batch, 2] x, float[2] w) => (float[batch, ?] y) <float[2] w = {2, 3}> {
        y = Mul(x, w)
    }""",
    ', producer_name: "me", model_version: 7, metadata_props: ["rate": "16000"]',
)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_loads_from_bytes(kind):
    assert_array_equal(dnnl_ops.load(kind(SCALED)).run([X])[0], X * [2, 3])
    with pytest.raises(dnnl_ops.Error):
        dnnl_ops.load(kind(SCALED[:-9]))
    with pytest.raises(TypeError, match="params"):
        dnnl_ops.load(kind(SCALED), "m.params")


def test_a_model_describes_itself():
    model = dnnl_ops.load(SCALED)
    assert model.inputs == [("x", (-1, 2), "float32")]
    assert model.overridable_inputs == [("w", (2,), "float32")]
    assert model.output_info == [("y", (-1, -1), "float32")]
    assert model.inputs[0].size_names == model.output_info[0].size_names == ("batch", None)
    assert model.metadata == ("me", "", "", 7, "", "scaled", "", {"rate": "16000"})


def test_an_initializer_is_overridden_for_one_run():
    model = dnnl_ops.load(SCALED)
    for w in ([5, 7], [1, 0]):
        assert_array_equal(model.run({"w": np.float32(w), "x": X})[0], X * w)
        assert_array_equal(model.run({"x": X})[0], X * [2, 3])
    with pytest.raises(dnnl_ops.Error, match=r"\['x'\].*\['w'\].*got \['w'\]"):
        model.run({"w": X[0]})


def test_ctrl_c_ends_an_endless_loop(run_python):
    model = serialized("""
        endless (bool goes_on, float[1] x) => (float[1] y) {
            y = Loop("", goes_on, x)
            <body = turn (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
                d = Identity(c)
                b = Neg(a)
            }>
        }""")
    printed = run_python(f"""
        import os, signal, threading, numpy as np, dnnl_ops
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, x = dnnl_ops.load({model!r}), np.float32([3])
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.run([np.array(True), x])
        except KeyboardInterrupt:
            print(model.run([np.array(False), x])[0])
    """)
    assert printed == "[3.]"
