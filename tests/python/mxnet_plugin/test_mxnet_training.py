"""Gradients, modes and random numbers."""

import re

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn, rnn
from mxnet_helpers import assert_close, library_log, normal, operators_of, randomize, small_pair

STYLES = [{}, {"static_alloc": True}, {"static_alloc": True, "static_shape": True}]


def train(network, data, labels, steps=20):
    trainer = mx.gluon.Trainer(network.collect_params(), "sgd", {"learning_rate": 0.2})
    losses = []
    for _ in range(steps):
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()(network(data), labels)
        loss.backward()
        trainer.step(len(data))
        losses.append(loss.mean().asscalar())
    return np.array(losses)


def gradients(network, data, passes=1, **mode):
    parameters = list(network.collect_params().values())
    for _ in range(passes):
        with mx.autograd.record(**mode):
            output = network(data.astype(parameters[0].dtype))
            loss = (output * output).sum()
        loss.backward(**mode)
    return [(p.data() if p.grad_req == "null" else p.grad()).asnumpy() for p in parameters]


def assert_same_gradients(ours, theirs, data, **options):
    pairs = zip(gradients(ours, data, **options), gradients(theirs, data, **options), strict=True)
    for result, expected in pairs:
        assert_close(result, expected)


@pytest.mark.parametrize("flags", [*STYLES, {"exclude": "BatchNorm"}], ids=str)
def test_small_network_trains_to_the_same_loss(flags):
    ours, theirs = small_pair(**flags)
    data, labels = normal(16, 3, 12, 12), mx.nd.arange(16) % 4
    losses = train(ours, data, labels)
    assert losses[-1] < 0.6 * losses[0]
    assert_close(losses, train(theirs, data, labels))
    assert_close(ours(data), theirs(data), 1e-3)
    assert operators_of(ours).count("BatchNorm") == (2 if "exclude" in flags else 0)


class Layers(nn.HybridBlock):
    def __init__(self, prefix_of_operators):
        super().__init__()
        self.family = prefix_of_operators
        self.conv_weight = self.params.get(
            "conv_weight", shape=(6, 0, 3, 3), allow_deferred_init=True
        )
        self.dense_weight = self.params.get("dense_weight", shape=(4, 0), allow_deferred_init=True)

    def hybrid_forward(self, F, x, conv_weight, dense_weight):
        def call(name, *inputs, **attributes):
            return getattr(F, self.family + name)(*inputs, **attributes)

        x = call("Convolution", x, conv_weight, None, kernel=(3, 3), num_filter=6, no_bias=True)
        x = call("Pooling", call("Activation", x, act_type="tanh"), kernel=(2, 2), stride=(2, 2))
        return call("FullyConnected", x, weight=dense_weight, num_hidden=4, no_bias=True)


@pytest.mark.parametrize("flags", [None, *STYLES, {"backend": "dnnl_ops"}], ids=str)
def test_named_operators_train_to_the_same_loss(flags):
    data, labels = normal(16, 3, 8, 8), mx.nd.arange(16) % 4
    ours, theirs = (randomize(Layers(prefix), data) for prefix in ("dnnl_", ""))
    if flags is not None:
        ours.hybridize(**flags)
    assert_close(train(ours, data, labels), train(theirs, data, labels))


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_saliency_between_steps_of_training(flags):
    ours, theirs = small_pair(**flags)
    # In float32 MXNet takes oneDNN's path, whose gradients are wrong outside of training.
    theirs.cast("float64")
    for train_mode in (False, True, False):
        images = [normal(4, 3, 12, 12)]
        images.append(images[0].astype("float64"))
        for image in images:
            image.attach_grad()
        results = [
            gradients(*pair, train_mode=train_mode)
            for pair in zip((ours, theirs), images, strict=True)
        ]
        for result, expected in zip(*results, strict=True):
            assert_close(result, expected)
        assert_close(images[0].grad, images[1].grad)
        assert_close(ours(images[0]), theirs(images[1]))
    with mx.autograd.train_mode():
        assert_close(ours(images[0]), theirs(images[1]))


def backward_calls(lines):
    return [name for line in lines for name in re.findall(r"\b_backward_\w+", line)[:1]]


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_computes_only_the_gradients_that_are_wanted(flags):
    networks, data = small_pair(**flags), normal(4, 3, 12, 12)
    for frozen in ("(?!.*dense)", "(?!.*(dense|conv0))", "none"):
        for network in networks:
            network.collect_params(".*(weight|bias|gamma|beta)").setattr("grad_req", "write")
            network.collect_params(frozen).setattr("grad_req", "null")
        with library_log() as lines:
            for network in networks:
                with mx.autograd.record():
                    loss = network(data / 2).square().sum()
                loss.backward()
        pairs = zip(*(network.collect_params().values() for network in networks), strict=True)
        trained = [pair for pair in pairs if pair[0].grad_req != "null"]
        for ours, theirs in trained:
            assert_close(ours.grad(), theirs.grad())
        convolutions = sum("conv" in ours.name for ours, _ in trained)
        assert backward_calls(lines).count("_backward_Convolution") == convolutions
        assert convolutions > 0 or backward_calls(lines) == ["_backward_FullyConnected"]


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_gradients_pass_through_frozen_layers_once_something_needs_them(flags):
    results = []
    for network in small_pair(**flags):
        network.collect_params().setattr("grad_req", "null")
        data, source = mx.nd.arange(864).sin().reshape(2, 3, 12, 12), mx.nd.ones((4, 8))
        with mx.autograd.record():
            network(data * 2)
        data.attach_grad()
        source.attach_grad()
        with mx.autograd.record():
            # A frozen parameter may still be the result of a recorded call.
            network(data * 2).square().backward()
            network[-1].weight.set_data(source * mx.nd.arange(8))
            loss = network(data.detach()).square()
        loss.backward()
        results.append((data.grad, source.grad))
    for result, expected in zip(*results, strict=True):
        assert expected.abs().max() > 1e-3
        assert_close(result, expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_with_a_frozen_part_match(seed):
    random = np.random.default_rng(seed)
    stages = [mx.sym.var(f"frozen{index}") for index in range(8)]
    for index in range(1, 8):
        stages[index] = mx.sym.tanh(stages[index] + stages[index - 1])
    x, y = (stages[index] for index in random.integers(5, 8, size=2))
    rest = random_graph(random)
    inputs = {"x": x, "y": y * mx.sym.var("scale")}
    rest = rest(**{name: inputs[name] for name in rest.list_inputs() if name in inputs})
    symbol = mx.sym.Group([*rest, stages[random.integers(1, 8)], stages[7] * mx.sym.var("last")])
    args = {name: normal(4, 4) for name in symbol.list_inputs()}
    results = []
    for each in (symbol.optimize_for("dnnl_ops"), symbol):
        names = each.list_inputs()
        flags = STYLES[seed % 3] | {
            "data_indices": [1],
            "param_indices": [0, *range(2, len(names))],
        }
        trained = [array for name, array in args.items() if "frozen" not in name]
        for array in trained:
            array.attach_grad()
        with mx.autograd.record():
            outputs = mx.nd.CachedOp(each, flags.items())(*(args[name] for name in names))
            loss = mx.nd.stack(*outputs).sin().sum()
        loss.backward()
        results.append([*outputs, *(array.grad.copy() for array in trained)])
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected)


def test_numpy_mode_trains_a_head():
    with mx.np_shape(), mx.util.np_array():
        data, results = mx.np.arange(12).reshape(3, 4) / 12, []
        for backend in ("dnnl_ops", None):
            mx.random.seed(3)
            network = nn.HybridSequential()
            network.add(*(nn.Dense(4, "tanh", in_units=4) for _ in range(5)))
            network.initialize(mx.init.Xavier())
            network[:4].collect_params().setattr("grad_req", "null")
            network.hybridize(backend=backend, **STYLES[2])
            results.append(gradients(network, data))
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected)


class Unrolled(nn.HybridBlock):
    def __init__(self, interrupted):
        super().__init__()
        self.cell = rnn.LSTMCell(6, input_size=6)
        self.interrupted = interrupted

    def hybrid_forward(self, F, x):
        states = [F.zeros_like(F.sum(x, axis=1))] * 2
        for step in F.split(x, 12, axis=1, squeeze_axis=True):
            # An operator that we lack gives each step a subgraph of its own.
            output, states = self.cell(
                step + (F.radians(states[0]) if self.interrupted else 0), states
            )
        return output


@pytest.mark.parametrize("flags", STYLES, ids=str)
@pytest.mark.parametrize("interrupted", [False, True])
def test_unrolled_cell(flags, interrupted):
    data = normal(3, 12, 6)
    ours, theirs = (randomize(Unrolled(interrupted), data) for _ in range(2))
    ours.hybridize(backend="dnnl_ops", **flags)
    assert_same_gradients(ours, theirs, data, passes=2)
    assert_close(ours(data), theirs(data))
    assert "FullyConnected" not in operators_of(ours)


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_gradients_that_mxnet_sums_in_place(flags):
    x, data = mx.sym.var("x"), normal(3)
    # MXNet merges the two nodes, and then their result has 10 readers.
    sources = [x] * 9 + [mx.sym.negative(x)] * 5 + [mx.sym.negative(x)] * 5
    terms = [mx.sym.dnnl__mul_scalar(each, scalar=n) for n, each in enumerate(sources)]
    data.attach_grad()
    with mx.autograd.record():
        output = mx.nd.CachedOp(mx.sym.add_n(*terms), list(flags.items()))(data)
    output.backward()
    assert_close(data.grad, mx.nd.full(3, sum(range(9)) - sum(range(9, 19))))


def test_training_inside_a_loop():
    class Loop(nn.HybridBlock):
        def hybrid_forward(self, F, rows, factors):
            return F.contrib.foreach(lambda row, _: (F.dnnl__mul(row, factors), []), rows, [])[0]

    loop, rows, factors = Loop(), normal(4, 3), normal(3)
    loop.hybridize()
    assert_close(loop(rows, factors), rows * factors)
    rows.attach_grad()
    factors.attach_grad()
    with mx.autograd.record():
        output = loop(rows, factors)
    output.backward()
    assert_close(factors.grad, rows.sum(axis=0))
    assert_close(rows.grad, factors.broadcast_to((4, 3)))


def test_a_gradient_passes_through_integers_as_in_mxnet():
    class Truncate(nn.HybridBlock):
        def hybrid_forward(self, F, data):
            return F.cast(F.cast(data * 3, dtype="int32"), dtype="float32") * 2

    block, data = Truncate(), normal(4)
    block.hybridize(backend="dnnl_ops")
    data.attach_grad()
    with mx.autograd.record():
        output = block(data)
    output.backward()
    assert_close(data.grad, mx.nd.full(4, 6))


def test_a_hook_sees_every_variant():
    network, _ = small_pair()
    names = []
    network.register_op_hook(lambda name, operator, array: names.append(name))
    for scope in (mx.autograd.pause(), mx.autograd.record()):
        names.clear()
        with scope:
            network(normal(2, 3, 12, 12)).wait_to_read()
        assert names


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_two_passes_may_be_outstanding(flags):
    first, second = normal(4, 3, 12, 12), normal(4, 3, 12, 12)
    networks = small_pair(**flags)
    for network in networks:
        with mx.autograd.record():
            loss = (network(first) * network(second)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
    assert_close(*(network[0].weight.grad() for network in networks))


@pytest.mark.parametrize("flags", STYLES, ids=str)
def test_subgraphs_add_up_gradients(flags):
    networks = small_pair(**flags)
    for network in networks:
        for parameter in network.collect_params(".*(weight|bias|gamma|beta)").values():
            parameter.grad_req = "add"
    assert_same_gradients(*networks, normal(4, 3, 12, 12), passes=3)


def test_named_operators_add_up_gradients():
    data = normal(5)
    data.attach_grad("add")
    for _ in range(3):
        with mx.autograd.record():
            output = mx.nd.dnnl_square(data + mx.nd.zeros(5))
        output.backward()
    assert_close(data.grad, 6 * data)


@pytest.mark.parametrize("layer", [rnn.LSTM, rnn.GRU])
def test_recurrent_layers_match(layer):
    data = normal(5, 3, 4)
    ours, theirs = nn.HybridSequential(), nn.HybridSequential()
    for network in (ours, theirs):
        network.add(layer(6, 2, input_size=4))
        randomize(network, data)
    ours.hybridize(backend="dnnl_ops")
    assert_close(ours(data), theirs(data))
    assert "RNN" not in operators_of(ours)
    assert_same_gradients(ours, theirs, data)


def random_graph(random):
    """Our operators and others, over shared inputs, with some outputs unused or used twice."""
    weight = mx.sym.var("weight")
    makers = [
        lambda a, b: a * b,
        lambda a, b: a - b,
        lambda a, b: mx.sym.tanh(a + b),
        lambda a, b: a * (b > 0.1),
        lambda a, b: mx.sym.FullyConnected(a, weight, num_hidden=4, no_bias=True) / 2,
        lambda a, b: mx.sym.FullyConnected(a, b, num_hidden=4, no_bias=True) / 2,
        lambda a, b: mx.sym.split(mx.sym.concat(a, b), 2)[1].transpose(),
        lambda a, b: mx.sym.radians(a),
        lambda a, b: mx.sym.hypot(a, mx.sym.BlockGrad(b) + 1),
    ]
    arrays = [mx.sym.var("x"), mx.sym.var("y")]
    for _ in range(14):
        operands = (arrays[index] for index in random.integers(len(arrays), size=2))
        arrays.append(makers[random.integers(len(makers))](*operands))
    return mx.sym.Group([arrays[index] for index in random.integers(8, len(arrays), size=4)])


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_match(seed):
    symbol = random_graph(np.random.default_rng(seed))
    args = {name: normal(4, 4) for name in symbol.list_inputs()}
    results = []
    for each in (symbol.optimize_for("dnnl_ops", dict(args) if seed % 2 else None), symbol):
        run, inputs = mx.nd.CachedOp(each), [args[name] for name in each.list_inputs()]
        for array in inputs:
            array.attach_grad()
        with mx.autograd.record():
            loss = mx.nd.stack(*run(*inputs)).sin().sum()
        loss.backward()
        results.append([*run(*inputs), *(array.grad.copy() for array in args.values())])
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected)


def in_a_subgraph(layer):
    layer.hybridize(backend="dnnl_ops")
    return layer


@pytest.mark.parametrize(
    ("make", "in_inference"),
    [
        (lambda: lambda x: mx.nd.dnnl_Dropout(x, p=0.5), 1),
        (lambda: in_a_subgraph(nn.Dropout(0.5)), 1),
        (lambda: lambda x: mx.nd.dnnl_LeakyReLU(x, act_type="rrelu")[0], (0.125 + 0.334) / 2),
    ],
)
def test_random_layers_follow_the_mode_and_the_seed(make, in_inference):
    layer, data = make(), -mx.nd.ones(4000)
    data.attach_grad()
    assert_close(layer(data), in_inference * data)
    outputs = []
    for seed in (3, 3, 4):
        mx.random.seed(seed)
        with mx.autograd.record():
            output = layer(data)
        output.backward()
        assert_close(data.grad, -output)
        outputs.append(output.asnumpy())
    assert outputs[0].mean() == pytest.approx(-in_inference, rel=0.1)
    assert (outputs[0] == outputs[1]).all() and (outputs[0] != outputs[2]).any()


@pytest.mark.parametrize("middle", ["int32", "uint8", "float16"])
def test_our_cast_carries_a_gradient_as_mxnets_does(middle):
    def gradient(cast):
        x = mx.nd.array([1.5, 2.5])
        x.attach_grad()
        with mx.autograd.record():
            y = cast(cast(x, dtype=middle), dtype="float32") * 3
        y.backward()
        return x.grad.asnumpy().tolist()

    assert gradient(mx.nd.dnnl_Cast) == gradient(mx.nd.Cast) == [3, 3]
