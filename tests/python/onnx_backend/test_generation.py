"""GroupQueryAttention beside ONNX Runtime, and streams of the graphs that exporters write."""

import threading

import numpy as np
import pytest
from graph_builder import Builder, assert_agree, info, session_of
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import dnnl_ops

HEADS, KEY_HEADS, SIZE, POSITIONS = 6, 2, 32, 160
CACHE = ["batch", KEY_HEADS, "past", "size"]


@pytest.fixture(autouse=True)
def seed():
    np.random.seed(0)


def normal(*shape, dtype="float32"):
    return np.random.normal(size=shape).astype(dtype)


def model_of(b, inputs, outputs):
    """`outputs` gives each name its value."""
    for name, value in outputs.items():
        b.nodes.append(helper.make_node("Identity", [value], [name]))
    graph = b.graph(inputs, [helper.make_empty_tensor_value_info(name) for name in outputs])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def grouped_model(extras=(), dtype="float32", **attributes):
    """As onnxruntime-genai writes it, with the lengths from a mask."""
    b = Builder()
    inputs = [info("x", dtype, ["batch", "new", None]), info("mask", "int32", ["batch", "total"])]
    inputs += [info(f"past_key_values.0.{kind}", dtype, CACHE) for kind in ("key", "value")]
    parts = ["x", "", ""]
    if "packed" not in extras:
        widths = [heads * SIZE for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
        parts = b.Split("x", widths, axis=2, outputs=3)
    last = b.Sub(b.ReduceSum("mask", [1], keepdims=0), np.int32(1))
    arguments = [*parts, inputs[2].name, inputs[3].name, last, b.Cast(b.size("mask", 1), to=6)]
    angles = normal(POSITIONS, SIZE // (4 if "partial" in extras else 2))
    turns = attributes.get("do_rotary")
    arguments += [part(angles).astype(dtype) if turns else "" for part in (np.cos, np.sin)]
    for name, kind in [("positions", "int64"), ("bias", dtype)]:
        arguments.append(name if name in extras else "")
        inputs += [info(name, kind)] if name in extras else []
    arguments += [normal(HEADS)] if "sinks" in extras else []
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "domain": "com.microsoft"}
    results = b.GroupQueryAttention(*arguments, outputs=3, **attributes)
    names = ["y", "present.0.key", "present.0.value"]
    return model_of(b, inputs, dict(zip(names, results, strict=True)))


def tokens(batch, new, dtype="float32"):
    return normal(batch, new, (HEADS + 2 * KEY_HEADS) * SIZE, dtype=dtype)


def empty_caches(batch, dtype="float32", length=0):
    cache = np.zeros((batch, KEY_HEADS, length, SIZE), dtype)
    return {"past_key_values.0.key": cache, "past_key_values.0.value": cache}


@pytest.mark.parametrize(
    ("extras", "attributes"),
    [
        ([], {}),
        (["packed"], {"do_rotary": 1, "scale": 0.1}),
        (["partial"], {"do_rotary": 1, "rotary_interleaved": 1}),
        (["positions", "partial"], {"do_rotary": 1}),
        (["bias"], {"softcap": 1.5}),
        (["sinks"], {"local_window_size": 3}),
        (["packed"], {"smooth_softmax": 1}),
    ],
)
@pytest.mark.parametrize("capacity", [0, 150])
def test_group_query_attention(extras, attributes, capacity):
    model = grouped_model(extras, **attributes)
    ours, theirs = dnnl_ops.load(model), session_of(model)
    stream, caches, total = ours.stream(), empty_caches(1, length=capacity), 0
    for step, new in enumerate([5, 1, 1, 130, 1, 4]):
        total += new
        feeds = {"x": tokens(1, new), "mask": np.ones((1, total), "int32")}
        more = {"positions": np.random.randint(9, size=(1, new)), "bias": normal(1, 1, new, total)}
        feeds |= {name: array for name, array in more.items() if name in extras}
        expected = theirs.run(None, feeds | caches)
        assert_agree(ours.run(feeds | caches), expected, total)
        assert_agree(stream.run(feeds if step else feeds | caches), expected[:1], total)
        caches = dict(zip(caches, expected[1:], strict=True))


def test_samples_of_different_lengths():
    model = grouped_model(do_rotary=1)
    stream, theirs, caches = dnnl_ops.load(model).stream(), session_of(model), empty_caches(3)
    mask = (np.arange(7) < np.array([[7], [2], [5]])).astype("int32")
    for new in [7, 1, 1]:
        feeds = {"x": tokens(3, new), "mask": mask}
        expected, *presents = theirs.run(None, feeds | caches)
        counts = mask[:, -new:] == 1
        assert_allclose(stream.run(feeds)[0][counts], expected[counts], atol=1e-5)
        caches = dict(zip(caches, presents, strict=True))
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)


def test_float16_and_a_position_past_the_tables():
    streams = []
    for dtype in ("float32", "float16"):
        np.random.seed(1)
        streams.append(dnnl_ops.load(grouped_model(dtype=dtype, do_rotary=1)).stream())
    wide, narrow = streams
    for new in [POSITIONS - 2, 1, 1]:
        x, mask = tokens(1, new, "float16"), np.ones((1, wide.length + new), "int32")
        with pytest.raises(dnnl_ops.Error, match=f"position {POSITIONS} is past the model's"):
            narrow.run(
                [tokens(1, POSITIONS + 1 - wide.length, "float16"), np.ones((1, 161), "int32")]
            )
        assert_allclose(narrow.run([x, mask])[0], wide.run([x.astype("f"), mask])[0], atol=5e-3)


def test_newer_forms_are_refused_at_load():
    with pytest.raises(dnnl_ops.Error, match=r"k_quant_type.*qk_output"):
        dnnl_ops.load(grouped_model(k_quant_type="PER_TENSOR", qk_output=1))


@pytest.mark.parametrize("operator", ["GroupQueryAttention", "MultiHeadAttention"])
def test_further_ports_are_refused_at_load_unless_they_are_left_out(operator):
    def load(last_input, last_output):
        b = Builder()
        inputs, outputs = ["x", *[""] * 15, last_input], ["z", "", "", last_output]
        b.nodes.append(helper.make_node(operator, inputs, outputs, domain="com.microsoft"))
        return dnnl_ops.load(model_of(b, [info("x")], {"y": "z"}))

    assert load("", "").outputs == ["y"]
    with pytest.raises(dnnl_ops.Error, match=r"17 inputs.*4 outputs"):
        load("x", "scores")


def exported_model():
    """As PyTorch writes it: Concat, repeated heads, and a mask that ranges make."""
    b = Builder()
    heads = b.Transpose(b.Reshape("x", [0, 0, -1, SIZE]), perm=[0, 2, 1, 3])
    query, *fresh = b.Split(heads, [HEADS, KEY_HEADS, KEY_HEADS], axis=1, outputs=3)
    key, value = (b.Concat(f"past_{i}", fresh[i], axis=-2) for i in range(2))

    def repeated(cache):
        copies = b.Expand(b.Unsqueeze(cache, [2]), [1, 1, HEADS // KEY_HEADS, 1, 1])
        return b.Reshape(copies, [0, HEADS, -1, SIZE])

    past, total = b.size("past_0", 2), b.size(key, 2)
    causal = b.LessOrEqual(b.Range(0, total, 1), b.Unsqueeze(b.Range(past, total, 1), [1]))
    seen = b.And(causal, b.Unsqueeze(b.Cast("mask", to=9), [1, 2]))
    scores = b.Mul(b.MatMul(query, b.Transpose(repeated(key), perm=[0, 1, 3, 2])), 0.2)
    weights = b.Softmax(b.Add(scores, b.Where(seen, 0.0, np.finfo("f").min)), axis=-1)
    inputs = [info("x", shape=["batch", "new", None]), info("mask", "int32", ["batch", "total"])]
    inputs += [info(f"past_{i}", shape=[*CACHE[:3], SIZE]) for i in range(2)]
    outputs = {"y": b.MatMul(weights, repeated(value)), "present_0": key, "present_1": value}
    return model_of(b, inputs, outputs)


@pytest.mark.parametrize("batch", [1, 2])
def test_exported_caches_keep_their_bits_and_are_not_copied(batch):
    model = exported_model()
    x, mask = tokens(batch, 270), np.ones((batch, 270), "int32")
    mask[1:, :11] = 0
    empty = np.zeros((batch, KEY_HEADS, 0, SIZE), "f")
    feeds = {"x": x, "mask": mask, "past_0": empty, "past_1": empty}
    whole = dnnl_ops.load(model).run(feeds)[0]
    stream = dnnl_ops.load(model).stream()
    assert stream.carried == {"present_0": "past_0", "present_1": "past_1"}
    assert ([port.name for port in stream.inputs], stream.outputs) == (["x", "mask"], ["y"])
    parts = [
        stream.run({"x": x[:, stream.length : end], "mask": mask[:, :end]})[0]
        for end in [1, 2, 20, 21, 23, 127, 128, 129, 260, 261, 270]
    ]
    # A token of padding sees no key, and so has the mean of all that there are.
    assert_array_equal(np.concatenate(parts, 2)[:, :, 11:], whole[:, :, 11:])
    assert_agree([whole], session_of(model).run(None, feeds)[:1], batch)
    stream.truncate(269)
    steps = stream.profile([x[:, 269:], mask])
    assert max(np.prod(step.outputs[0].shape) for step in steps) <= batch * 270


def test_a_cache_that_grows_in_a_branch():
    b = Builder()
    branches = {}
    for name, operator in [("then_branch", "Abs"), ("else_branch", "Neg")]:
        inner = Builder(b)
        longer = inner.Concat("past", inner.add(operator, "x"), axis=1)
        branches[name] = inner.graph([], [info(longer)])
    longer = b.If(b.Greater(b.ReduceSum("x", keepdims=0), 2.0), **branches)
    inputs = [info("x", shape=["batch", 1]), info("past", shape=["batch", "length"])]
    stream = dnnl_ops.load(model_of(b, inputs, {"y": longer, "present": longer})).stream()
    results = [stream.run([np.full((1, 1), x, "f")])[0] for x in (1, 3, 2, 4)]
    assert [result.tolist() for result in results[2:]] == [[[-1, 3, -2]], [[-1, 3, -2, 4]]]


def test_state_of_a_fixed_size_starts_as_zeros():
    b = Builder()
    total = b.Add("state", "x")
    inputs = [info("x", shape=[None, 1]), info("state", shape=[2, None, 3])]
    model = dnnl_ops.load(model_of(b, inputs, {"y": b.Neg(total), "stateN": total}))
    for stream in (model.stream(), model.stream({"stateN": "state"})):
        for batch in (4, 1):
            x = normal(batch, 1)
            stream.run([x])
            stream.truncate(0)
            assert_array_equal(stream.run([x])[0], np.broadcast_to(-2 * x, (2, batch, 3)))
            stream.reset()
        assert (stream.run({"x": x * 0, "state": np.ones((2, 1, 3), "f")})[0] == -1).all()
        with pytest.raises(dnnl_ops.Error, match="no input 'z'"):
            stream.run({"x": x, "z": x})
        with pytest.raises(dnnl_ops.Error, match="'x' is missing"):
            stream.run({})


def test_a_stream_serves_one_thread_at_a_time():
    b = Builder()
    outputs = {"count": b.ReduceMin("n"), "n_out": b.Add("n", 1.0)}
    model = model_of(b, [info("n", shape=[1 << 20])], outputs)
    stream, refusals = dnnl_ops.load(model).stream(), []

    def run():
        for _ in range(20):
            try:
                stream.run([])
            except dnnl_ops.Error as error:
                refusals.append(str(error))

    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all("one thread at a time" in refusal for refusal in refusals)
    assert stream.run([])[0] == 60 - len(refusals)
