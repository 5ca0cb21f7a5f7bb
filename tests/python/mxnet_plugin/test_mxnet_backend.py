"""Inference through the backend, and that weights are never stale."""

import gc

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn
from mxnet_helpers import (
    assert_close,
    library_log,
    normal,
    operators_of,
    randomize,
    small_network,
    small_pair,
)

STATIC = {"static_alloc": True, "static_shape": True}
each_style = pytest.mark.parametrize("flags", [{}, STATIC], ids=["dynamic", "static"])


def runs_folded(network, data):
    with library_log() as lines:
        network(data)
    assert any("Convolution" in line for line in lines)
    return not any("BatchNorm" in line for line in lines)


@pytest.mark.parametrize("name", ["resnet50_v1", "mobilenetv2_1.0"])
def test_model_zoo_matches_as_one_folded_subgraph(name):
    data = normal(1, 3, 224, 224)
    network = randomize(mx.gluon.model_zoo.vision.get_model(name), data)
    expected = network(data).asnumpy()
    assert np.abs(network(2 * data).asnumpy() - expected).max() > 1e-3 * np.abs(expected).max()
    network.optimize_for(data, backend="dnnl_ops", **STATIC)
    assert operators_of(network) == ["_dnnl_subgraph"]
    assert_close(network(data), expected, 2e-5)
    assert runs_folded(network, data)


@each_style
def test_takes_other_shapes_and_repeats_its_bits(flags):
    ours, theirs = small_pair(**flags)
    for shape in [(2, 3, 12, 12), (5, 3, 9, 20), (2, 3, 12, 12)]:
        data = normal(*shape)
        first = ours(data).asnumpy()
        assert_close(first, theirs(data))
        np.testing.assert_array_equal(ours(data).asnumpy(), first)


def test_exported_network_loads_as_block_and_as_executor(tmp_path):
    ours, theirs = small_pair()
    data = normal(2, 3, 12, 12)
    ours(data)
    prefix = str(tmp_path / "small")
    ours.export(prefix)
    block = nn.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    assert_close(block(data), theirs(data))

    symbol, args, aux = mx.model.load_checkpoint(prefix, 0)
    assert operators_of(symbol) == ["_dnnl_subgraph"]
    executor = symbol.bind(mx.cpu(), args | {"data": data}, aux_states=aux)
    assert_close(executor.forward()[0], theirs(data))
    larger = normal(3, 3, 14, 14)
    executor = executor.reshape(allow_up_sizing=True, partial_shaping=True, data=larger.shape)
    assert_close(executor.forward(data=larger)[0], theirs(larger))


def test_get_backend_symbol_partitions():
    plain = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=5, name="fc"))
    arrays = {"x": normal(2, 3), "fc_weight": normal(5, 3), "fc_bias": normal(5)}
    symbol = plain.get_backend_symbol("dnnl_ops")
    assert operators_of(symbol) == ["_dnnl_subgraph"]
    with library_log() as lines:
        ours = symbol.bind(mx.cpu(), arrays).forward()[0]
    assert any("FusedFullyConnected" in line for line in lines)
    assert_close(ours, plain.bind(mx.cpu(), arrays).forward()[0])


def test_other_operators_stay_between_subgraphs_whatever_their_names():
    x, weight = mx.sym.var("x"), mx.sym.var("weight")

    def layer(data):
        return mx.sym.FullyConnected(data, weight, num_hidden=6, no_bias=True, name="twin")

    hidden = layer(x)
    foreign = mx.sym.radians(mx.sym.tanh(hidden), name="twin")
    symbol = mx.sym.Group([layer(foreign) + hidden * x, hidden, hidden])
    ours = symbol.optimize_for("dnnl_ops")
    assert operators_of(ours) == ["_dnnl_subgraph", "radians", "_dnnl_subgraph"]
    args = {"x": normal(4, 6), "weight": normal(6, 6)}
    for result, expected in zip(ours.eval(**args), symbol.eval(**args), strict=True):
        assert_close(result, expected)


@pytest.mark.parametrize("known", [[], ["x"], ["x", "y"]], ids=str)
def test_partitions_with_only_some_shapes(known):
    first, second = mx.sym.split(mx.sym.var("y"), 2)
    symbol = mx.sym.radians(first) * second + mx.sym.radians(mx.sym.exp(mx.sym.var("x")))
    args = {"x": normal(3, 2), "y": normal(3, 4)}
    ours = symbol.optimize_for("dnnl_ops", {name: args[name] for name in known})
    assert "_dnnl_subgraph" in operators_of(ours)
    assert_close(ours.eval(**args)[0], symbol.eval(**args)[0])


def test_subgraphs_that_feed_each_other_form_no_cycle():
    a, b = mx.sym.exp(mx.sym.var("a")), mx.sym.tanh(mx.sym.var("b"))
    symbol = mx.sym.Group([a + mx.sym.radians(b), b * mx.sym.radians(a)])
    args = {"a": normal(5), "b": normal(5)}
    ours = symbol.optimize_for("dnnl_ops", dict(args))
    for result, expected in zip(ours.eval(**args), symbol.eval(**args), strict=True):
        assert_close(result, expected)


def test_reads_arrays_that_onednn_has_laid_out():
    ours, theirs = small_pair()
    data = normal(2, 3, 12, 12)
    ours(data)
    weights = [normal(16, 16, 3, 3) for _ in range(9)]
    image = normal(1, 16, 8, 8)
    parts = [
        mx.nd.Convolution(image, w, kernel=(3, 3), num_filter=16, no_bias=True) for w in weights
    ]
    assert_close(mx.nd.dnnl_concat(*parts, dim=1), mx.nd.concat(*parts, dim=1), 0)
    for layer in ours:
        data = layer.forward(data)
    data = normal(2, 3, 12, 12)
    assert_close(ours(data), theirs(data))


def test_integers_and_sparse_gradients_stay_with_mxnet():
    counts = mx.sym.square(mx.sym.var("counts"))
    rows = mx.sym.Embedding(counts, input_dim=5, output_dim=3, sparse_grad=True)
    ours = mx.sym.relu(rows).optimize_for("dnnl_ops", {"counts": mx.nd.zeros(4, dtype="int32")})
    assert operators_of(ours) == ["square", "Embedding", "_dnnl_subgraph"]


@each_style
def test_numpy_mode_leaves_bool_to_mxnet(flags):
    class Gate(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.np.where(x > 0, F.np.exp(x), F.np.tanh(x)) * 2

    with mx.np_shape(), mx.util.np_array():
        data = mx.np.array(np.random.standard_normal((3, 4)))
        gate = Gate()
        expected = gate(data)
        gate.hybridize(backend="dnnl_ops", **flags)
        assert isinstance(gate(data), mx.np.ndarray)
        assert_close(gate(data), expected)
        assert "_dnnl_subgraph" in operators_of(gate)


def change_one_element(network, tmp_path):
    network[0].weight.data()[5, 1, 2, 2] += 3


def set_data(network, tmp_path):
    network[1].beta.set_data(mx.nd.arange(8))


def set_statistics(network, tmp_path):
    network[1].running_var.set_data(mx.nd.arange(1, 9))


def load_parameters(network, tmp_path):
    small_network(seed=7).save_parameters(str(tmp_path / "other.params"))
    network.load_parameters(str(tmp_path / "other.params"))


def take_a_step(network, tmp_path):
    with mx.autograd.record():
        output = network(mx.nd.arange(864).sin().reshape(2, 3, 12, 12))
    output.backward()
    mx.gluon.Trainer(network.collect_params(), "sgd", {"learning_rate": 0.1}).step(1)


def initialize_again(network, tmp_path):
    network[0].weight.initialize(mx.init.Constant(0.5), force_reinit=True)


@each_style
@pytest.mark.parametrize(
    "change",
    [change_one_element, set_data, set_statistics, load_parameters, take_a_step, initialize_again],
)
def test_sees_changed_weights(change, flags, tmp_path):
    ours, theirs = small_pair(**flags)
    data = normal(2, 3, 12, 12)
    for _ in range(10):
        before = ours(data).asnumpy()
    assert runs_folded(ours, data)
    change(ours, tmp_path)
    change(theirs, tmp_path)
    assert_close(ours(data), theirs(data))
    assert np.abs(ours(data).asnumpy() - before).max() > 1e-2


def test_sees_each_element_that_numpy_changes_behind_mxnet():
    weight = np.zeros((301, 1001, 1), "float32")
    shared = mx.nd.from_numpy(weight.view(), zero_copy=True)
    symbol = mx.sym.Convolution(mx.sym.var("x"), kernel=(1,), num_filter=301, no_bias=True)
    layer = mx.nd.CachedOp(symbol.optimize_for("dnnl_ops"))
    for position in [0, -1, -30, *np.random.randint(weight.size, size=20)]:
        weight.flat[position] += 1
        # Often enough to fold these weights.
        for _ in range(9):
            assert_close(layer(mx.nd.ones((1, 1001, 1)), shared)[0], weight.sum(axis=1), 0)


def test_tells_networks_of_one_architecture_apart():
    data = normal(2, 3, 12, 12)
    pairs = [small_pair(seed) for seed in range(3)]
    for ours, theirs in pairs * 3:
        assert_close(ours(data), theirs(data))
    # A new network gets the memory of the one before, and has been written as often.
    for seed in range(3, 7):
        expected = small_network(seed)(data).asnumpy()
        gc.collect()
        ours = small_network(seed)
        ours.hybridize(backend="dnnl_ops")
        assert_close(ours(data), expected)
        del ours


def test_stops_folding_weights_that_keep_changing_until_they_rest():
    ours, theirs = small_pair(seed=11)
    data = normal(2, 3, 12, 12)
    for _ in range(4):
        for network in (ours, theirs):
            network[0].weight.data()[:] += 0.1
        assert_close(ours(data), theirs(data))
    assert not runs_folded(ours, data)
    for _ in range(8):
        ours(data)
    assert runs_folded(ours, data)


def test_operators_work_in_symbols_with_inferred_weights():
    def build(convolution, norm, dense):
        x = convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
        return dense(data=mx.sym.relu(norm(x, name="norm")), num_hidden=5, name="dense")

    ours = build(mx.sym.dnnl_Convolution, mx.sym.dnnl_BatchNorm, mx.sym.dnnl_FullyConnected)
    theirs = build(mx.sym.Convolution, mx.sym.BatchNorm, mx.sym.FullyConnected)
    assert ours.list_inputs() == theirs.list_inputs()
    assert ours.infer_shape(data=(2, 3, 8, 8)) == theirs.infer_shape(data=(2, 3, 8, 8))
    reference = theirs.simple_bind(mx.cpu(), data=(2, 3, 8, 8))
    for array in reference.arg_arrays + reference.aux_arrays:
        array[:] = normal(*array.shape).abs()
    fused = ours.optimize_for("dnnl_ops", {"data": normal(2, 3, 8, 8)}, reference.aux_dict)
    assert operators_of(fused) == ["_dnnl_subgraph"]
    for executor in (
        ours.simple_bind(mx.cpu(), data=(3, 3, 8, 8)).reshape(data=(2, 3, 8, 8)),
        fused.bind(mx.cpu(), reference.arg_dict, aux_states=reference.aux_dict),
    ):
        executor.copy_params_from(reference.arg_dict, reference.aux_dict)
        assert_close(executor.forward()[0], reference.forward()[0])


def test_operators_write_in_place_and_take_optional_inputs():
    data = normal(3, 4)
    expected = data.T.copy().reshape(3, 4).asnumpy()
    mx.nd.dnnl_transpose(data, out=data.reshape(4, 3))
    assert_close(data, expected, 0)
    codes, scale = mx.nd.array([2, 4], dtype="uint8"), mx.nd.array([0.5])
    assert mx.nd.dnnl_DequantizeLinear(codes, scale).asnumpy().tolist() == [1, 2]
    shifted = mx.nd.dnnl_DequantizeLinear(codes, scale, zero_point=codes[:1])
    assert shifted.asnumpy().tolist() == [0, 1]
