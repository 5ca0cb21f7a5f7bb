"""Times model-zoo networks in MXNet on our backend, beside MXNet's own oneDNN fusion.

The tasks are inference, and a step of training either the last layer (head) or all layers. Each
side runs in two ways, and its faster way counts. Rounds take turns, so that a change in the
machine's speed touches all alike. Set OMP_NUM_THREADS to choose the threads.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable

import mxnet as mx
import numpy as np

import dnnl_ops.mxnet

Run = Callable[[], mx.nd.NDArray]

MODELS = ["resnet50_v1", "resnet18_v1", "mobilenetv2_1.0"]
OURS, THEIRS = "dnnl_ops", "MKLDNN"
WAYS = {
    "inference": ("Gluon", "executor"),
    "head": ("static", "dynamic"),
    "all": ("static", "dynamic"),
}


def make_block(model: str, data: mx.nd.NDArray) -> mx.gluon.HybridBlock:
    mx.random.seed(0)
    block = mx.gluon.model_zoo.vision.get_model(model)
    block.infer_shape(data)
    block.initialize(mx.init.Xavier(magnitude=2))
    return block


def make_inference(model: str, data: mx.nd.NDArray, side: str, way: str) -> Run:
    block = make_block(model, data)
    block.optimize_for(data, backend=side, static_alloc=True, static_shape=True)
    if way == "Gluon":
        return lambda: block(data)
    arrays = {name: each.data() for name, each in block.collect_params().items()} | {"data": data}
    executor = block._cached_graph[1].bind(mx.cpu(), arrays, grad_req="null", aux_states=arrays)
    return lambda: executor.forward()[0]


def make_training(model: str, data: mx.nd.NDArray, side: str, way: str, task: str) -> Run:
    """A run is one step, and returns the losses. MXNet's fusion cannot train."""
    block = make_block(model, data)
    trained = (block.output if task == "head" else block).collect_params()
    for name, parameter in block.collect_params().items():
        if name not in trained.keys():  # noqa: SIM118, since it is no dict
            parameter.grad_req = "null"
    is_static = way == "static"
    block.hybridize(
        backend=OURS if side == OURS else None, static_alloc=is_static, static_shape=is_static
    )
    trainer = mx.gluon.Trainer(trained, "sgd", {"learning_rate": 1e-3})
    loss, labels = mx.gluon.loss.SoftmaxCrossEntropyLoss(), mx.nd.arange(len(data))

    def step() -> mx.nd.NDArray:
        with mx.autograd.record():
            losses = loss(block(data), labels)
        losses.backward()
        trainer.step(len(data))
        return losses

    return step


def median_seconds(run: Run, calls: int) -> float:
    # The first call brings the weights back into the caches.
    run()
    mx.nd.waitall()
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run()
        mx.nd.waitall()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(model: str, task: str, batch: int, rounds: int, calls: int) -> str:
    data = mx.nd.random.normal(shape=(batch, 3, 224, 224))
    contenders = {
        (backend, way): make_inference(model, data, backend, way)
        if task == "inference"
        else make_training(model, data, backend, way, task)
        for backend in (OURS, THEIRS)
        for way in WAYS[task]
    }
    results = [run().asnumpy() for run in contenders.values()]
    for result in results[1:]:
        np.testing.assert_allclose(results[0], result, rtol=0, atol=1e-4 * np.abs(result).max())

    times: dict[tuple[str, str], list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(median_seconds(run, calls))

    def faster_way(backend: str) -> tuple[list[float], str]:
        median, way = min((statistics.median(times[backend, way]), way) for way in WAYS[task])
        return times[backend, way], f"{1e3 * median:.1f} ({way})"

    (ours, our_cell), (theirs, their_cell) = faster_way(OURS), faster_way(THEIRS)
    ratios = [peer / own for peer, own in zip(theirs, ours, strict=True)]
    return (
        f"| {model} | {task} | {our_cell} | {their_cell} "
        f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names in Gluon's model zoo")
    parser.add_argument("--tasks", nargs="+", choices=WAYS, default=["inference", "head"])
    parser.add_argument("--batch", type=positive, default=1)
    parser.add_argument("--rounds", type=positive, default=9)
    parser.add_argument("--calls", type=positive, default=5, help="timed calls in each round")
    options = parser.parse_args()

    dnnl_ops.mxnet.load()
    print(f"Batch {options.batch}, {dnnl_ops.get_num_threads()} threads, {dnnl_ops.get_isa()}\n")
    print("| Network | Task | Ours, ms | MXNet, ms | Speed-up (range over rounds) |")
    print("|---|---|---|---|---|")
    for task, model in itertools.product(options.tasks, options.models):
        print(measure(model, task, options.batch, options.rounds, options.calls), flush=True)


if __name__ == "__main__":
    main()
