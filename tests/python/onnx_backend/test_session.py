"""InferenceSession beside ONNX Runtime's own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import dnnl_ops

MODEL = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 17], producer_name: "maker", domain: "org.example",
     model_version: 3, doc_string: "Sums.", metadata_props: ["character": "a b"]>
    sums (float[batch, 2] x, int64 count, bool[?] flags, float[2] shift = {1, 2})
        => (float[batch, 2] y, double z, bool[?] others, float[2] fixed) {
        y = Add(x, shift)
        z = Cast<to = 11>(count)
        others = Not(flags)
        fixed = Constant<value = float[2] {7, 8}>()
    }""").SerializeToString()
FEED = {"x": np.ones((3, 2), "float32"), "count": np.array(5), "flags": np.array([True, False])}


@pytest.fixture(scope="module")
def sessions():
    return dnnl_ops.InferenceSession(MODEL), onnxruntime.InferenceSession(MODEL)


def assert_same(actual, expected):
    assert [(type(x), x.dtype, x.tolist()) for x in actual] == [
        (type(x), x.dtype, x.tolist()) for x in expected
    ]


@pytest.mark.parametrize("method", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_ports(sessions, method):
    ours, theirs = ([(x.name, x.type, x.shape) for x in getattr(s, method)()] for s in sessions)
    assert ours == theirs != []


def test_metadata_and_providers(sessions):
    ours, theirs = sessions
    fields = [name for name in dir(theirs.get_modelmeta()) if not name.startswith("_")]
    assert ours.get_modelmeta()._asdict() == {x: getattr(theirs.get_modelmeta(), x) for x in fields}
    assert ours.get_provider_options().items() <= theirs.get_provider_options().items()


@pytest.mark.parametrize("names", [None, [], ["z"], ("fixed", "y"), ["y", "z", "y"]])
def test_any_choice_of_outputs(sessions, names):
    assert_same(*(session.run(names, FEED) for session in sessions))


@pytest.mark.parametrize(
    "change",
    [
        {"x": [[1, 2], [3.5, 4]], "flags": [True]},
        {"x": np.arange(8, dtype="float32").reshape(2, 4).T[::-1]},
        {"x": np.ones((0, 2), "float32")},
        {"x": onnxruntime.OrtValue.ortvalue_from_numpy(FEED["x"])},
        {"shift": np.array([5, 6], "float32")},
    ],
)
def test_any_form_of_input(sessions, change):
    assert_same(*(session.run(None, FEED | change) for session in sessions))


def test_results_are_the_callers(sessions):
    for result in sessions[0].run(["y", "fixed"], FEED):
        result[...] = 0
    assert_same(*(session.run(["y", "fixed"], FEED) for session in sessions))


def test_threads_share_a_session(sessions):
    feeds = [FEED | {"x": np.full((size, 2), size, "float32")} for size in range(1, 20)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda feed: sessions[0].run(["y"], feed), feeds)
    for result, feed in zip(results, feeds, strict=True):
        assert_same(result, sessions[1].run(["y"], feed))


@pytest.mark.parametrize(
    ("names", "feed", "cause"),
    [
        (["absent"], FEED, "absent"),
        (None, FEED | {"extra": FEED["x"]}, "extra"),
        (None, {"x": FEED["x"]}, "count"),
        (None, FEED | {"x": np.ones((3, 2))}, "float64"),
        (None, FEED | {"x": np.ones((3, 3), "float32")}, r"\(3,3\)"),
    ],
)
def test_bad_runs_name_their_cause(sessions, names, feed, cause):
    with pytest.raises(dnnl_ops.Error, match=cause):
        sessions[0].run(names, feed)


def test_a_terminated_run_does_not_start(sessions):
    options = onnxruntime.RunOptions()
    assert len(sessions[0].run(None, FEED, options)) == 4
    options.terminate = True
    with pytest.raises(dnnl_ops.Error, match="terminate"):
        sessions[0].run(None, FEED, options)


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_followed_is_warned_of(tmp_path):
    dnnl_ops.InferenceSession(MODEL, None, [("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        dnnl_ops.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        dnnl_ops.InferenceSession(MODEL, options)


def test_the_count_of_threads_is_followed(run_python):
    printed = run_python("""
        import os, types, numpy as np, onnx.parser, dnnl_ops
        model = onnx.parser.parse_model('''<ir_version: 9, opset_import: ["": 17]>
            square (float[512, 512] x) => (float[512, 512] y) { y = MatMul(x, x) }''')
        before = len(os.listdir("/proc/self/task"))
        for count in (1, 3):
            options = types.SimpleNamespace(intra_op_num_threads=count)
            session = dnnl_ops.InferenceSession(model.SerializeToString(), options)
            session.run(None, {"x": np.ones((512, 512), "float32")})
            print(len(os.listdir("/proc/self/task")) - before > 0)
    """)
    assert printed.split() == ["False", "True"]
