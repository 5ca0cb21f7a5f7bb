"""Gradients, modes and random numbers."""

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn, rnn
from mxnet_helpers import assert_close, normal, operators_of, randomize, small_pair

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


def test_records_in_predict_mode():
    ours, theirs = small_pair()
    # In float32 MXNet takes oneDNN's path, whose gradients are wrong in this mode.
    theirs.cast("float64")
    assert_same_gradients(ours, theirs, normal(4, 3, 12, 12), train_mode=False)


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


def perceptron(normalizes):
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, no_bias=True, name="first")
    x = mx.sym.BatchNorm(x, fix_gamma=False, name="norm") if normalizes else x
    x = mx.sym.FullyConnected(mx.sym.tanh(x), num_hidden=3, name="second")
    return mx.sym.SoftmaxOutput(x, name="softmax")


@pytest.mark.parametrize("normalizes", [False, True])
def test_executors_give_the_same_gradients(normalizes):
    symbol = perceptron(normalizes)
    theirs = symbol.simple_bind(mx.cpu(), data=(6, 5))
    with mx.autograd.train_mode() if normalizes else mx.autograd.predict_mode():
        ours = symbol.optimize_for("dnnl_ops").simple_bind(mx.cpu(), data=(6, 5))
    for _ in range(2):
        values = {name: normal(*array.shape) for name, array in theirs.arg_dict.items()}
        for executor in (ours, theirs):
            executor.forward(is_train=True, **values | {"softmax_label": mx.nd.arange(6) % 3})
            executor.backward()
        for name, expected in (theirs.grad_dict | theirs.aux_dict).items():
            assert_close((ours.grad_dict | ours.aux_dict)[name], expected)


def test_module_fits_with_batch_norm_left_to_mxnet():
    batches = mx.io.NDArrayIter(normal(12, 5), mx.nd.arange(12) % 3, batch_size=6)
    symbol, predictions = perceptron(normalizes=True), []
    for each in (symbol.optimize_for("dnnl_ops", exclude="BatchNorm"), symbol):
        mx.random.seed(2)
        batches.reset()
        module = mx.mod.Module(each)
        module.fit(batches, num_epoch=3, initializer=mx.init.Xavier())
        predictions.append(module.predict(batches))
    assert_close(*predictions)
