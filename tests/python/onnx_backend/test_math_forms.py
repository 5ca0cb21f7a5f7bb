"""Einsum, random numbers, signals and sampling, in forms that ONNX's own cases leave out."""

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import dnnl_ops
from dnnl_ops import onnx_backend


def model_of(operator, inputs, **attributes):
    """Every size is left open. `inputs` has None for one that is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    node = helper.make_node(operator, names, ["y"], **attributes)
    return helper.make_model(
        helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name="y")])
    )


def run(operator, inputs, **attributes):
    given = [x for x in inputs if x is not None]
    return onnx_backend.run_model(model_of(operator, inputs, **attributes), given)[0]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@pytest.mark.parametrize("seed", range(80))
def test_einsum_at_changing_sizes(seed):
    random = np.random.default_rng(seed)
    terms = ["".join(random.choice(list("abcD"), random.integers(4))) for _ in range(1 + seed % 3)]
    letters = sorted(set("".join(terms)))
    output = "".join(random.permutation(letters)[: random.integers(len(letters) + 1)])
    leads = [random.integers(3) if seed % 4 == 0 else 0 for _ in terms]
    dots = "..." if seed % 4 == 0 else ""
    equation = ", ".join(dots + term for term in terms) + (
        "" if seed % 5 == 0 else f"->{output}{dots}"
    )
    dtype = "int64" if seed % 7 == 0 else "float32"
    prepared = None
    for least in (2, 1, 0):
        sizes = dict(zip("abcD01", random.integers(least, 5, 6), strict=True))
        inputs = []
        for lead, term in zip(leads, terms, strict=True):
            own = {label: 1 if random.integers(8) == 0 else size for label, size in sizes.items()}
            shape = [own[label] for label in "01"[2 - lead :] + term]
            inputs.append(np.asarray(random.integers(-4, 5, shape), dtype))
        prepared = prepared or onnx_backend.prepare(model_of("Einsum", inputs, equation=equation))
        assert_array_equal(
            prepared.run(inputs)[0], np.einsum(equation, *inputs), equation, strict=True
        )


def test_einsum_rounds_16_bits_once():
    x = np.full(300, 300, "float16")
    assert run("Einsum", [x, np.array(0.25, "float16")], equation="i,->") == np.float16(22500)


@pytest.mark.parametrize("axes", ["bh{}d", "b{}hd"])
def test_attention_spelled_with_einsum_is_fused_for_every_length(axes):
    queries, keys = axes.format("q"), axes.format("k")
    first, second = f"{queries},{keys}->bhqk", f"bhqk,{keys}->{queries}"
    shape = ",".join({"b": "2", "h": "3", "q": "n", "d": "8"}[axis] for axis in queries)
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        model (float[{shape}] q, float[{shape}] k, float[{shape}] v) => (float[{shape}] y) {{
            scores = Einsum<equation="{first}">(q, k)
            weights = Softmax(scores)
            y = Einsum<equation="{second}">(weights, v)
        }}""")
    graph = dnnl_ops.load(model.SerializeToString())
    for length in (5, 11):
        q, k, v = normal(3, *map(int, shape.replace("n", str(length)).split(",")))
        profile = graph.profile([q, k, v])
        assert [step.op for step in profile if not step.is_reorder] == ["FusedAttention"]
        assert (profile.compile_seconds > 0) == (length == 5)
        weights = np.exp(np.einsum(first, q, k))
        expected = np.einsum(second, weights / weights.sum(-1, keepdims=True), v)
        assert_allclose(graph.run([q, k, v])[0], expected, atol=1e-5)


def integers(*values):
    return np.array(values, "int64")


def pool_case(size, **attributes):
    rois = np.float32([[0.5, 1, 4, 3.5], [-3, 2, 9, 20]])
    return [normal(2, 3, size, 6), rois, integers(1, 0)], {"output_width": 2, **attributes}


FORMS = [
    ("AffineGrid", lambda n: ([normal(2, 2, 3), integers(2, 1, n, 3)], {})),
    ("AffineGrid", lambda n: ([normal(1, 3, 4), integers(1, 1, 2, n, 3)], {"align_corners": 1})),
    ("CenterCropPad", lambda n: ([normal(n, 6, 2), integers(3, 6)], {"axes": [-2, 0]})),
    (
        "Col2Im",
        lambda n: (
            [normal(1, 8, 2 * n), integers(n, 5), integers(2, 2)],
            {"pads": [1, 0, 0, 0], "strides": [1, 2]},
        ),
    ),
    ("DFT", lambda n: ([normal(2, n, 3, 2), np.array(37 + n), np.array(1)], {"inverse": 1})),
    ("DFT", lambda n: ([normal(2, n, 2)], {"inverse": 1, "onesided": 1})),
    (
        "DeformConv",
        lambda n: (
            [normal(1, 2, n, 3), normal(2, 1, 2, 2), normal(1, 8, n, 2)],
            {"group": 2, "pads": [0, 0, 1, 0]},
        ),
    ),
    ("Det", lambda n: ([normal(n, n)], {})),
    ("GridSample", lambda n: ([normal(1, 2, n), normal(1, 9, 1)], {"padding_mode": "border"})),
    (
        "GridSample",
        lambda n: (
            [normal(1, 1, 3, n, 2), normal(1, 2, 1, 2, 3)],
            {"mode": "cubic", "padding_mode": "reflection"},
        ),
    ),
    (
        "GridSample",
        lambda n: (
            [(normal(1, 2, n, 3) * 9).astype("int32"), normal(1, 2, 4, 2)],
            {"mode": "nearest"},
        ),
    ),
    (
        "HannWindow",
        lambda n: ([np.array(n)], {"periodic": 0, "output_datatype": onnx.TensorProto.DOUBLE}),
    ),
    ("LpNormalization", lambda n: ([normal(n, 3) * np.float32([0, 1, 1])], {"axis": 0, "p": 1})),
    (
        "MelWeightMatrix",
        lambda n: (
            [*map(np.array, (8 * n, 400, 16000)), *map(np.array, np.float32([20, 7600]))],
            {},
        ),
    ),
    (
        "Pack",
        lambda n: (
            [(np.arange(6 * n) % 7).astype("uint8").reshape(-1, 2)],
            {"radix": 7, "group_size": 4, "axis": 0},
        ),
    ),
    ("RoiAlign", pool_case),
    ("RoiAlign", lambda n: pool_case(n, mode="max", sampling_ratio=3, spatial_scale=0.5)),
    ("STFT", lambda n: ([normal(2, 9 * n, 2), np.array(n - 2), normal(6)], {})),
    ("Shrink", lambda n: ([np.arange(-n, n, dtype="int8")], {"bias": 1.0, "lambd": 1.5})),
]


@pytest.mark.parametrize(("operator", "make"), FORMS, ids=[operator for operator, _ in FORMS])
def test_beside_the_reference_at_changing_sizes(operator, make):
    inputs, attributes = make(4)
    model = model_of(operator, inputs, **attributes)
    graph = dnnl_ops.load(model.SerializeToString())
    for size in (4, 7, 5):
        feeds = {f"x{i}": x for i, x in enumerate(make(size)[0])}
        compiles = graph.profile(feeds).compile_seconds > 0
        assert compiles == (size == 4 or operator == "MelWeightMatrix")
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
        assert_allclose(graph.run(feeds)[0], expected, rtol=1e-5, atol=1e-5, strict=True)


def test_unpack_undoes_pack():
    for form, radix in (
        ({"bits": 8}, 256),
        ({"radix": 3, "group_size": 39}, 3),
        ({"radix": 5, "group_size": 3}, 5),
    ):
        codes = np.random.default_rng(radix).integers(0, radix, (2, 50)).astype("uint8")
        assert_array_equal(
            run("Unpack", [run("Pack", [codes], **form), np.array(50)], **form), codes
        )


def test_max_roi_pool():
    x = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)
    y = run(
        "MaxRoiPool", [x, np.float32([[0, 2, 0, 6, 4]])], pooled_shape=[1, 2], spatial_scale=0.5
    )
    assert_array_equal(y, [[[[10, 11]]]])


COUNT = 20_000


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "dtype", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [COUNT], "mean": 3.0, "scale": 2.0}, "float32", 3, 2),
        ("RandomNormalLike", [np.zeros(COUNT, "float16")], {}, "float16", 0, 1),
        (
            "RandomUniform",
            [],
            {"shape": [2, COUNT], "low": -3.0, "high": 3.0},
            "float32",
            0,
            3**0.5,
        ),
        ("RandomUniformLike", [np.zeros(COUNT, "int8")], {"dtype": 11}, "float64", 0.5, 12**-0.5),
        ("Bernoulli", [np.full(COUNT, 0.2, "float32")], {"dtype": 9}, "bool", 0.2, 0.4),
        (
            "Multinomial",
            [np.float32([[0, -np.inf, np.log(4)]])],
            {"sample_size": COUNT},
            "int32",
            1.6,
            0.8,
        ),
    ],
)
def test_random_numbers(operator, inputs, attributes, dtype, mean, deviation):
    seeded = onnx_backend.prepare(model_of(operator, inputs, seed=1.5, **attributes))
    (draws,) = seeded.run(inputs)
    assert draws.dtype == dtype
    assert_allclose(
        [draws.mean(dtype=float), draws.std(dtype=float)],
        [mean, deviation],
        atol=5 * deviation / COUNT**0.5,
    )
    assert_array_equal(seeded.run(inputs)[0], draws)
    assert not np.array_equal(run(operator, inputs, seed=1.25, **attributes), draws)
    unseeded = onnx_backend.prepare(model_of(operator, inputs, **attributes))
    assert not np.array_equal(unseeded.run(inputs)[0], unseeded.run(inputs)[0])


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "words"),
    [
        ("Einsum", [normal(2, 3)], {"equation": "ii"}, "differ in size"),
        ("Einsum", [normal(2, 3), normal(2, 3)], {"equation": "ij,jk"}, "differ in size"),
        ("Einsum", [normal(2, 3)], {"equation": "ijk"}, "does not suit"),
        ("Einsum", [normal(2, 3)], {"equation": "ij->ik"}, "distinct letters"),
        ("Einsum", [normal(2, 3)], {"equation": "i1"}, "letter"),
        ("Einsum", [normal(2, 3)], {"equation": "ij,"}, "2 terms"),
        ("Pack", [np.uint8([8])], {"bits": 3}, "8 is out of range"),
        ("Pack", [np.uint8([1])], {"radix": 2, "group_size": 63}, "group_size"),
        ("Unpack", [np.uint8([1]), np.array(3)], {"bits": 3}, "count 3"),
        ("RoiAlign", [normal(1, 1, 2, 2), normal(1, 4), integers(-1)], {}, "-1 is out of range"),
        ("STFT", [normal(1, 9, 1), np.array(1), normal(4), np.array(5)], {}, "frame_length 5"),
        ("SwiGLU", [normal(2), normal(1)], {}, "one shape"),
    ],
)
def test_refusals(operator, inputs, attributes, words):
    with pytest.raises(dnnl_ops.Error, match=words):
        run(operator, inputs, **attributes)
