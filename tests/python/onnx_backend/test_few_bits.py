"""Weights of 2, 4 and 8 bits, beside ONNX Runtime. The constants are seeded."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import dnnl_ops
from dnnl_ops import onnx_backend

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
PRODUCT, LOOK_UP = "BlockQuantizedFullyConnected", "BlockQuantizedEmbedding"
ROWS = [(2, 5), (3, 9), (4, 7), (1, 1), (2, 0)]


@pytest.fixture(autouse=True)
def seed():
    np.random.seed(0)


def normal(*shape, dtype="float32"):
    return np.random.normal(0, 1, shape).astype(dtype)


def scales(*shape, dtype="float32"):
    return (0.02 * normal(*shape)).astype(dtype)


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.randint(limits.min, limits.max + 1, shape).astype(dtype)


def node(operator, inputs, output="y", **attributes):
    """Inputs are separated by commas. An operator of ONNX Runtime's is written "ms:Name"."""
    domain = "com.microsoft" if ":" in operator else ""
    names = inputs.rstrip(",").split(",")
    return helper.make_node(operator.split(":")[-1], names, [output], domain=domain, **attributes)


def names_of(constants):
    return ",".join("" if value is None else name for name, value in constants.items())


def model_of(nodes, constants, example):
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(example.dtype), None)
    arrays = [numpy_helper.from_array(v, name) for name, v in constants.items() if v is not None]
    graph = helper.make_graph(
        nodes, "test", [x], [helper.make_empty_tensor_value_info("y")], arrays
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def run_once(nodes, constants, x):
    return dnnl_ops.load(model_of(nodes, constants, x)).run([x])[0]


def check(nodes, constants, make, tolerance=1e-5):
    """`make` gives x for a batch and a length. Returns our operators."""
    model = model_of(nodes, constants, make(1, 1))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Its own fusion of DequantizeLinear and MatMul would round the data.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(model, options)
    ours, unoptimized = dnnl_ops.load(model), dnnl_ops.load(model, optimize=False)
    profiles = []
    for sizes in ROWS:
        feeds = {"x": make(*sizes)}
        profiles.append(ours.profile(feeds))
        (expected,) = theirs.run(None, feeds)
        for (actual,) in (ours.run(feeds), unoptimized.run(feeds)):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max(initial=0))
    assert profiles[2].compile_seconds == 0
    return [step.op for step in profiles[0] if not step.is_reorder]


def rows_of(depth, dtype="float32"):
    return lambda batch, length: normal(batch, length, depth, dtype=dtype)


def indices_in(low, high, dtype="int64"):
    return lambda batch, length: np.random.randint(low, high, (batch, length)).astype(dtype)


def n_bits(depth=80, bits=4, block=32, dtype="float32", **more):
    blocks = -(-depth // block)
    constants = {"b": integers(np.uint8, 21, blocks, block * bits // 8)}
    constants |= {"scales": scales(21, blocks, dtype=dtype), "zeros": None, "g_idx": None}
    return constants | more, {"K": depth, "N": 21, "bits": bits, "block_size": block}


def check_n_bits(constants, form, tolerance=1e-5, **attributes):
    nodes = [node("ms:MatMulNBits", f"x,{names_of(constants)}", **form, **attributes)]
    return check(nodes, constants, rows_of(form["K"], constants["scales"].dtype), tolerance)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("depth", "block"), [(80, 32), (48, 16), (7, 128)])
def test_n_bits(bits, depth, block):
    constants, form = n_bits(depth, bits, block)
    assert check_n_bits(constants, form) == [PRODUCT]
    blocks = constants["scales"].shape[1]
    constants |= {"zeros": integers(np.uint8, 21 * -(-blocks * bits // 8)), "bias": normal(21)}
    constants["scales"] = constants["scales"].ravel()
    assert check_n_bits(constants, form) == [PRODUCT]


def test_n_bits_with_real_zero_points_rounded_data_or_float16():
    check_n_bits(*n_bits(zeros=8 + normal(21, 3)), accuracy_level=4)
    # Rounding the data moves the result by 1e-2, so this shows that both round it alike.
    check_n_bits(*n_bits(), tolerance=1e-3, accuracy_level=4)
    check_n_bits(*n_bits(dtype="float16"), tolerance=2e-3)


@pytest.mark.parametrize("order", ["usual", "shuffled", "uneven"])
def test_n_bits_with_a_block_for_each_feature(order):
    usual = np.arange(96) // 32
    blocks = {"usual": usual, "shuffled": np.random.permutation(usual)}
    g_idx = blocks.get(order, np.random.randint(0, 3, 96)).astype("int32")
    constants, form = n_bits(96, g_idx=g_idx)
    assert check_n_bits(constants, form) == ([] if order == "usual" else ["take"]) + [PRODUCT]
    # ONNX Runtime 1.32 ignores packed zero points here, so it vouches for them as real ones.
    points = np.random.randint(0, 16, (21, 4)).astype("uint8")
    real = constants | {"zeros": points[:, :3].astype("float32")}
    check_n_bits(real, form)
    nodes, x = [node("ms:MatMulNBits", f"x,{names_of(real)}", **form)], normal(3, 96)
    packed = constants | {"zeros": points[:, ::2] | points[:, 1::2] << 4}
    assert_allclose(run_once(nodes, packed, x), run_once(nodes, real, x), atol=1e-5)


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("depth", "block"), [(128, 64), (48, 32), (7, 16), (3, 128)])
def test_bitsandbytes(quant_type, depth, block):
    count = 21 * depth
    constants = {"b": integers(np.uint8, -(-count // 2)), "absmax": scales(-(-count // block))}
    form = {"K": depth, "N": 21, "block_size": block, "quant_type": quant_type}
    nodes = [node("ms:MatMulBnb4", "x,b,absmax", **form)]
    assert check(nodes, constants, rows_of(depth)) == [PRODUCT]


def check_gather(constants, length, **attributes):
    """Some indices are out of range, and give zeros."""
    inputs = names_of(constants).replace("data", "data,x")
    nodes = [node("ms:GatherBlockQuantized", inputs, block_size=16, **attributes)]
    tolerance = 1e-3 if constants["scales"].dtype == "float16" else 1e-6
    return check(nodes, constants, indices_in(-length - 2, length + 2, "int32"), tolerance)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("shape", [(11, 48), (11, 40), (11, 3, 48)])
def test_gather_of_packed_bytes(bits, shape):
    *rows, length = shape
    constants = {"data": integers(np.uint8, *rows, length * bits // 8), "scales": scales(*rows, 3)}
    for zeros in (None, integers(np.uint8, *rows, -(-3 * bits // 8))):
        steps = check_gather(constants | {"zeros": zeros}, 11, bits=bits, quantize_axis=-1)
        assert (LOOK_UP in steps) == (len(shape) == 2)


@pytest.mark.parametrize("dtype", [INT4, UINT4])
@pytest.mark.parametrize(
    ("shape", "gather_axis", "axis"),
    [((11, 37), 0, 1), ((37, 11), 1, 0), ((37, 5), 0, 0), ((3, 5, 20), 1, 2), ((20, 3, 5), -1, 0)],
)
def test_gather_of_four_bit_types(dtype, shape, gather_axis, axis):
    blocks = [-(-size // 16) if at == axis else size for at, size in enumerate(shape)]
    for zeros, real in ((None, "float16"), (integers(dtype, *blocks), "float32")):
        constants = {"data": integers(dtype, *shape), "scales": scales(*blocks, dtype=real)}
        axes = {"gather_axis": gather_axis, "quantize_axis": axis}
        steps = check_gather(constants | {"zeros": zeros}, shape[gather_axis], **axes)
        assert (LOOK_UP in steps) == (shape == (11, 37))


def test_gather_of_float8():
    data = normal(11, 40, dtype=ml_dtypes.float8_e4m3fn)
    check_gather({"data": data, "scales": scales(1, 3)}, 11)


def test_a_table_that_is_tied_to_the_output_layer():
    constants, form = n_bits(64, rows=np.array([21, 32]))
    nodes = [
        node("Reshape", "b,rows", "table"),
        node("ms:GatherBlockQuantized", "table,x,scales", "h", block_size=32),
        node("ms:MatMulNBits", "h,b,scales", **form),
    ]
    assert {LOOK_UP, PRODUCT} <= set(check(nodes, constants, indices_in(0, 21)))


def dequantized(dtype, shape, axis, block, zeros):
    """The node that gives w, and its constants. No axis means one scale."""
    sizes = [] if axis is None else [shape[axis]]
    if block:
        sizes = [-(-size // block) if at == axis else size for at, size in enumerate(shape)]
    points = {"any": integers(dtype, *sizes or [1]).reshape(sizes), "0": np.zeros(sizes, dtype)}
    constants = {
        "q": integers(dtype, *shape),
        "s": np.asarray(scales(*sizes or [1]).reshape(sizes)),
    }
    constants["z"] = points.get(zeros)
    form = {"axis": axis or 0, "block_size": block}
    return node("DequantizeLinear", names_of(constants), "w", **form), constants


@pytest.mark.parametrize("dtype", [INT4, UINT4, np.int8, np.uint8])
@pytest.mark.parametrize("zeros", [None, "0", "any"])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (0, 0), (1, 0), (0, 16), (1, 16), (1, 64)])
def test_dequantized_weights_stay_small(dtype, zeros, axis, block):
    weight, constants = dequantized(dtype, (37, 21), axis, block, zeros)
    # Whether each row has scales of its own, or each column. The others are folded to floats.
    by_rows = axis is None or (axis == 1) == bool(block)
    by_columns = axis is None or not by_rows

    steps = check([weight, node("MatMul", "x,w")], constants, rows_of(37))
    assert steps == [PRODUCT if by_columns else "FullyConnected"]
    nodes = [weight, node("Gemm", "x,w,bias", transB=1, alpha=0.5)]
    steps = check(nodes, constants | {"bias": normal(37)}, lambda a, b: normal(a * b, 21))
    assert (PRODUCT in steps) == by_rows
    steps = check([weight, node("Gather", "w,x")], constants, indices_in(-37, 37))
    assert steps == ([LOOK_UP] if by_rows else ["take"] if block else ["take", "DequantizeLinear"])


@pytest.mark.parametrize("dtype", [INT4, UINT4])
def test_four_bits_are_quantized_moved_and_cast(dtype):
    constants = {"s": 0.1 + np.abs(scales(3)), "z": integers(dtype, 3)}
    nodes = [node("QuantizeLinear", "x,s,z", "q", axis=-1), node("Transpose", "q", "r")]
    check([*nodes, node("DequantizeLinear", "r,s,z", axis=0)], constants, rows_of(3))
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [node("Cast", "x", "q", to=to), node("Cast", "q", to=TensorProto.FLOAT)]
    check(nodes, {}, lambda batch, length: 9 * normal(batch, length))


def test_attention_is_found_after_a_quantizer_has_raised_the_opset():
    nodes = [
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "x,keys", "scores"),
        node("Shape", "scores", "shape"),
        node("Flatten", "scores", "rows", axis=2),
        node("Softmax", "rows", "flat", axis=-1),
        node("Reshape", "flat,shape", "weights", allowzero=1),
        node("MatMul", "weights,x"),
    ]
    steps = check(nodes, {}, lambda batch, length: normal(batch, length + 1, 8))
    assert steps == ["FusedAttention"]


def test_the_backend_takes_arrays_of_four_bits():
    inputs = [np.float32([-20, 3, 20]), np.float32(1), np.array(1, INT4)]
    (y,) = onnx_backend.run_node(node("QuantizeLinear", "x,s,z"), inputs)
    assert_array_equal(y, [-8, 4, 7])


@pytest.mark.parametrize(
    ("arrays", "attributes", "words"),
    [
        ({"b": np.zeros((21, 2, 16), "uint8")}, {}, r"B has shape \(21,2,16\).*\(21,3,16\).*K=80"),
        ({"b": np.zeros((21, 3, 16), "int8")}, {}, "weight has type int8"),
        ({"scales": np.ones((3, 21), "float32")}, {}, r"scales has shape \(3,21\).*\(21,3\)"),
        ({"zeros": np.zeros(32, "uint8")}, {}, r"zero_points has shape \(32,?\).*\(21,2\)"),
        ({"bias": np.ones(20, "float32")}, {}, "bias has shape .*N=21"),
        ({"g_idx": np.full(80, 3, "int32")}, {}, "g_idx names block 3, but there are 3"),
        ({}, {"K": 79}, r"A has shape \(2,80\), but must end with K=79"),
        ({}, {"block_size": 0}, "block_size must be at least 1"),
        ({}, {"N": -1}, "N must be positive"),
        ({}, {"bits": 3}, "'bits' is not supported as '3'"),
        ({}, {"weight_prepacked": 1}, "'weight_prepacked' is not supported as '1'"),
    ],
)
def test_a_product_names_what_does_not_fit(arrays, attributes, words):
    constants, form = n_bits()
    constants |= arrays
    nodes = [node("ms:MatMulNBits", f"x,{names_of(constants)}", **form | attributes)]
    with pytest.raises(dnnl_ops.Error, match=words):
        run_once(nodes, constants, normal(2, 80))


def test_other_refusals_name_their_cause():
    def refused(words, nodes, **constants):
        with pytest.raises(dnnl_ops.Error, match=words):
            run_once(nodes, constants, np.zeros((1, 16), "int64"))

    table, four = integers(np.uint8, 5, 16), integers(INT4, 5, 32)
    gather = [node("ms:GatherBlockQuantized", "d,x,s,z", block_size=16)]
    refused(r"scales has shape \(5,1\).*\(5,2\)", gather, d=table, s=scales(5, 1), z=table)
    refused(r"zero_points has shape \(5,16\).*\(5,1\)", gather, d=table, s=scales(5, 2), z=table)
    refused("zero_points must have the type", gather, d=four, s=scales(5, 2), z=table)
    product = [node("ms:MatMulBnb4", "x,b,s", K=16, N=10, block_size=16, quant_type=1)]
    refused(r"absmax has shape \(9,?\).*\(10,?\)", product, b=table.ravel(), s=scales(9))
    refused("Add node.*int4 or uint4", [node("Add", "q,q")], q=four)
    refused("'dtype'.*int4", [node("EyeLike", "x", dtype=TensorProto.INT4)])

    tensor = numpy_helper.from_array(four, "q")
    tensor.dims[0] = 6
    constant = helper.make_node("Constant", [], ["y"], value=tensor)
    refused(r"\(6,32\) elements of 4 bits.*80 bytes", [constant])
