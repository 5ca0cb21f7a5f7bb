import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node

import dnnl_ops
from dnnl_ops import onnx_backend

X = np.arange(-3, 3, dtype="float32").reshape(2, 3)


def model_of(operator):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        model (float[2, 3] x) => (float[2, 3] y) {{ y = {operator}(x) }}""")


@pytest.mark.parametrize("inputs", [X, [X], (X,), {"x": X}])
def test_inputs_and_outputs_by_position_or_name(inputs):
    outputs = onnx_backend.run_model(model_of("Abs"), inputs)
    assert outputs[0] is outputs["y"]
    assert_array_equal(outputs.y, abs(X))


def test_a_node_may_repeat_or_leave_out_inputs():
    assert_array_equal(onnx_backend.run_node(make_node("Mul", ["x", "x"], ["y"]), [X, X])[0], X * X)
    clip = make_node("Clip", ["x", "", "most"], ["y"])
    assert_array_equal(onnx_backend.run_node(clip, [X, np.float32(1)])[0], X.clip(max=1))
    assert onnx_backend.run_node(make_node("Not", ["x"], ["y"]), {"x": X > 9})[0].all()
    with pytest.raises(ValueError, match="takes 2"):
        onnx_backend.run_node(clip, [X])


def test_a_node_of_an_older_opset():
    node = make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert onnx_backend.run_node(node, [X], opset_version=11)[0].shape == (1, 2, 3)


def test_bfloat16_keeps_its_type():
    values = X.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    (result,) = onnx_backend.run_node(make_node("Neg", ["x"], ["y"]), [values])
    assert result.dtype == values.dtype
    assert_array_equal(result.astype("float32"), -X)


def test_what_cannot_run_is_named():
    assert onnx_backend.is_compatible(model_of("Abs"))
    assert not onnx_backend.is_compatible(model_of("Abs"), "CUDA:0")
    assert not onnx_backend.is_compatible(model_of("StringConcat"))
    with pytest.raises(dnnl_ops.Error, match="StringConcat"):
        onnx_backend.prepare(model_of("StringConcat"))
    with pytest.raises(TypeError, match="ModelProto"):
        onnx_backend.prepare("model.onnx")
