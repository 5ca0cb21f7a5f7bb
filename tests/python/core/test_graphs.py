"""Graphs, model files and parameter files."""

import io
import itertools
import json
import os
import resource
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnnl_ops

WEIGHT = np.arange(-6, 6, dtype="float32").reshape(4, 3)
DATA = np.arange(6, dtype="float32").reshape(2, 3)
EXPECTED = np.maximum(DATA @ WEIGHT.T, 0)


def two_layers():
    graph = dnnl_ops.Graph()
    inputs = [graph.add_input("x", (-1, 3), "float32"), graph.add_constant(WEIGHT, "w")]
    product = graph.add_node("FullyConnected", inputs, num_hidden=4, no_bias=True)
    graph.add_output("y", graph.add_node(dnnl_ops.Operator("relu"), product)[0])
    return graph


def test_each_way_to_run():
    model = two_layers().compile()
    assert (model.inputs, model.outputs) == ([("x", (-1, 3), "float32")], ["y"])
    assert isinstance(model([DATA])[0], dnnl_ops.NDArray)
    first, second = model.run({"x": DATA})[0], model.run([DATA[:1]])[0]
    assert isinstance(first, np.ndarray)
    second += 1
    assert_array_equal(first, EXPECTED)
    assert_array_equal(second, EXPECTED[:1] + 1)


def test_chosen_outputs_and_the_callers_arrays():
    graph = dnnl_ops.Graph()
    x = graph.add_input("x")
    for name in ("negative", "square"):
        graph.add_output(name, graph.add_node(name, [x])[0])
    model = graph.compile()
    assert_array_equal(model.run([DATA], outputs=["square"]), [DATA * DATA])
    assert [step.op for step in model.profile([DATA], outputs=["negative"])] == ["negative"]
    assert model.select(["square", "negative"]).outputs == ["square", "negative"]
    for as_out in (lambda array: {"square": array}, lambda array: [None, array]):
        mine = np.zeros((3, 2), "float32").T
        negative, square = model.run([DATA], out=as_out(mine))
        assert square is mine
        assert_array_equal([negative, square], [-DATA, DATA * DATA])


def test_an_attribute_that_follows_an_inputs_shape():
    graph = dnnl_ops.Graph()
    (shape,) = graph.add_node("shape_array", [graph.add_input("like")])
    graph.add_output("y", graph.add_node("Reshape", [graph.add_input("x")], shape=shape)[0])
    tail = dnnl_ops.Operator("slice", begin=(0,), end=(None,))
    (rows,) = graph.add_node("slice", [shape], begin=(0,), end=(1,))
    graph.add_output("z", graph.add_node(tail, [graph.add_constant(np.arange(5))], begin=rows)[0])
    model = graph.compile()
    for like in (DATA, DATA.T):
        y, z = model.run([like, np.arange(6)])
        assert_array_equal(y, np.arange(6).reshape(like.shape))
        assert_array_equal(z, np.arange(len(like), 5))


def test_a_new_size_compiles_nothing():
    model = two_layers().compile()
    first, second = (model.profile([np.ones((rows, 3), "float32")]) for rows in (2, 5))
    assert first.compile_seconds > 0
    assert second.compile_seconds == 0
    assert second.sizing_seconds > 0


def test_new_image_sizes_seldom_pack_the_weights_again():
    graph = dnnl_ops.Graph()
    weight = np.random.default_rng(0).standard_normal((64, 64, 3, 3), "float32")
    inputs = [graph.add_input("x"), graph.add_constant(weight)]
    (y,) = graph.add_node("Convolution", inputs, kernel=(3, 3), num_filter=64, no_bias=True)
    graph.add_output("y", y)
    model, lines = graph.compile(), []
    dnnl_ops.set_log_sink(lines.append)
    dnnl_ops.set_verbose(1)
    try:
        for sides in itertools.product(range(6, 16), repeat=2):
            model([np.ones((1, 64, *sides), "float32")])
    finally:
        dnnl_ops.set_verbose(0)
        dnnl_ops.set_log_sink(None)
    # For direct sums, and for small and large tiles.
    assert 1 <= sum("packed weight" in line for line in lines) <= 3


def test_run_gives_plain_order():
    graph = dnnl_ops.Graph()
    graph.add_output("y", graph.add_node("relu", [graph.add_input("x")])[0])
    values = np.arange(24, dtype="float32").reshape(1, 2, 3, 4)
    (result,) = graph.compile().run([dnnl_ops.array(values, "channels-last")])
    assert result.flags.c_contiguous
    assert_array_equal(result, values)


@pytest.mark.parametrize("layout", ["plain", "channels-last"])
def test_large_results_take_no_fresh_pages(layout):
    graph = dnnl_ops.Graph()
    graph.add_output("y", graph.add_node("relu", [graph.add_input("x")])[0])
    model, data = graph.compile(), dnnl_ops.NDArray((1, 64, 64, 64), layout=layout)

    def faults_of_a_run():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        model.run([data])
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert min(faults_of_a_run() for _ in range(8)) < 16


def test_the_profile_shows_what_the_passes_did():
    (step,) = two_layers().compile().profile([DATA])
    assert (step.op, step.outputs[0].shape) == ("FusedFullyConnected", (2, 4))
    assert [operand.is_constant for operand in step.inputs] == [False, True]
    assert step.kernels
    steps = two_layers().compile(optimize=False).profile({"x": DATA})
    assert [step.op for step in steps] == ["FullyConnected", "relu"]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda graph: graph.compile().run({"z": DATA}), ValueError, r"\['x'\].*\['z'\]"),
        (lambda graph: graph.compile().run([DATA.T]), ValueError, "shape"),
        (lambda graph: graph.compile().run([DATA.astype(float)]), ValueError, "float64"),
        (lambda graph: graph.compile().run(DATA), TypeError, "list"),
        (lambda graph: graph.compile().run([DATA], outputs=["z"]), ValueError, "'z'"),
        (lambda graph: graph.compile().run([DATA], outputs="y"), TypeError, "list"),
        (lambda graph: graph.compile().run([DATA], out={"z": DATA}), ValueError, r"\['z'\]"),
        (lambda graph: graph.compile().run([DATA], out=[DATA.copy()]), ValueError, r"\(2,4\)"),
        (lambda graph: graph.compile().run([DATA], out=[None, None]), ValueError, "output"),
        (lambda graph: graph.add_node("relu", [DATA]), TypeError, "add_constant"),
        (lambda graph: graph.add_output("z", two_layers().add_input("z")), ValueError, "graph"),
    ],
)
def test_errors_name_their_cause(action, error, words):
    with pytest.raises(error, match=words):
        action(two_layers())


def test_params_there_and_back(tmp_path):
    path = tmp_path / os.fsdecode(b"\xff.params")
    dnnl_ops.save_params(path, {"é": WEIGHT, "\udcff": DATA.T})
    loaded = dnnl_ops.load_params(path)
    assert list(loaded) == ["é", "\udcff"]
    assert_array_equal(loaded["\udcff"], DATA.T)
    dnnl_ops.save_params(str(path), [WEIGHT])
    assert_array_equal(dnnl_ops.load_params(path)[0], WEIGHT)
    with pytest.raises(TypeError):
        dnnl_ops.save_params(path, {"a": None})
    assert len(dnnl_ops.load_params(path)) == 1


def test_an_archive_of_more_arrays_than_16_bits_count(tmp_path):
    member = io.BytesIO()
    np.save(member, DATA)
    with zipfile.ZipFile(tmp_path / "many.npz", "w") as archive:
        for index in range(66_000):
            archive.writestr(f"{index}.npy", member.getvalue())
    loaded = dnnl_ops.load_params(tmp_path / "many.npz")
    assert len(loaded) == 66_000
    assert_array_equal(loaded["65999"], DATA)


def test_mxnet_reads_a_scalar_beside_other_arrays(tmp_path):
    mxnet = pytest.importorskip("mxnet")
    arrays = {"w": WEIGHT, "scalar": np.array(3, "float32"), "empty": DATA[:0]}
    dnnl_ops.save_params(tmp_path / "m.params", arrays)
    with mxnet.np_shape():
        loaded = mxnet.nd.load(str(tmp_path / "m.params"))
        for name, array in arrays.items():
            assert loaded[name].shape == array.shape
            assert_array_equal(loaded[name].asnumpy(), array)


def test_a_lack_of_memory_has_its_size():
    with pytest.raises(MemoryError, match=r"1073741824 MiB for an array of shape \(16777216,"):
        dnnl_ops.invoke("_zeros", [], shape=(1 << 24, 1 << 24))


def test_a_symbol_with_named_params(tmp_path):
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("x", "w")]
    nodes.append({"op": "broadcast_mul", "name": "y", "inputs": [[0, 0, 0], [1, 0, 0]]})
    (tmp_path / "m.json").write_text(json.dumps({"nodes": nodes, "heads": [[2, 0, 0]]}))
    dnnl_ops.save_params(tmp_path / "other.params", {"arg:w": DATA})
    model = dnnl_ops.load(tmp_path / "m.json", tmp_path / "other.params")
    assert_array_equal(model.run({"x": DATA})[0], DATA * DATA)
    with pytest.raises(FileNotFoundError, match="absent"):
        dnnl_ops.load(tmp_path / "m.json", tmp_path / "absent.params")


@pytest.mark.parametrize("read", [dnnl_ops.load, dnnl_ops.load_params])
def test_files_that_cannot_be_read(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        read(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(dnnl_ops.Error, match="regular"):
        read(tmp_path / "pipe")
    damaged = tmp_path / os.fsdecode(b"damaged\xff")
    damaged.write_bytes(b"\xff" * 40)
    with pytest.raises(dnnl_ops.Error, match="damaged"):
        read(damaged)


def test_saving_into_a_missing_folder(tmp_path):
    with pytest.raises(FileNotFoundError):
        dnnl_ops.save_params(tmp_path / "absent" / "m.params", [DATA])


def test_gradients_in_one_graph_and_in_two():
    graph = dnnl_ops.Graph()
    x, w = graph.add_input("x"), graph.add_input("w")
    (y,) = graph.add_node("tanh", graph.add_node("dot", [x, w]))
    graph.add_output("y", y)
    forward, backward, saved = graph.differentiate(["y"], ["w"])
    graph.add_output("dw", graph.add_gradients([y], [w])[0])
    forward, backward, whole = forward.compile(), backward.compile(), graph.compile()
    random = np.random.default_rng(0)
    for rows in (2, 5):
        inputs = [random.normal(size=(rows, 3)), random.normal(size=(3, 4))]
        expected = inputs[0].T @ (1 - np.tanh(inputs[0] @ inputs[1]) ** 2)
        np.testing.assert_allclose(whole.run(inputs)[1], expected, atol=1e-12)
        arrays = [*inputs, *forward(inputs)]
        (dw,) = backward.run([np.ones((rows, 4)), *(arrays[index] for index in saved)])
        np.testing.assert_allclose(dw, expected, atol=1e-12)
    with pytest.raises(dnnl_ops.Error, match="cumprod has no backward operator"):
        graph.add_gradients(graph.add_node("cumprod", [x], axis=0), [x])
