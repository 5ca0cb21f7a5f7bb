"""Times model-zoo networks in MXNet on our backend, beside MXNet's own oneDNN fusion.

MXNet runs in each of its ways, and the fastest counts. Rounds take turns, so that a change in the
machine's speed touches all alike. Set OMP_NUM_THREADS to choose the threads.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import mxnet as mx
import numpy as np

import dnnl_ops.mxnet

Run = Callable[[], mx.nd.NDArray]

MODELS = ["resnet50_v1", "resnet18_v1", "mobilenetv2_1.0"]
OURS = "dnnl_ops"


def make_block(model: str, data: mx.nd.NDArray, backend: str) -> mx.gluon.HybridBlock:
    mx.random.seed(0)
    block = mx.gluon.model_zoo.vision.get_model(model)
    block.initialize(mx.init.Xavier(magnitude=2))
    block.optimize_for(data, backend=backend, static_alloc=True, static_shape=True)
    return block


def make_contenders(model: str, data: mx.nd.NDArray) -> dict[str, Run]:
    ours, fused, bound = (make_block(model, data, each) for each in (OURS, "MKLDNN", "MKLDNN"))
    arrays = {name: each.data() for name, each in bound.collect_params().items()} | {"data": data}
    executor = bound._cached_graph[1].bind(mx.cpu(), arrays, grad_req="null", aux_states=arrays)
    return {
        OURS: lambda: ours(data),
        "oneDNN, Gluon": lambda: fused(data),
        "oneDNN, executor": lambda: executor.forward()[0],
    }


def median_seconds(run: Run, calls: int) -> float:
    # The first call brings the weights back into the caches.
    run().wait_to_read()
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run().wait_to_read()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(model: str, batch: int, rounds: int, calls: int) -> str:
    contenders = make_contenders(model, mx.nd.random.normal(shape=(batch, 3, 224, 224)))
    results = [run().asnumpy() for run in contenders.values()]
    for result in results[1:]:
        np.testing.assert_allclose(results[0], result, rtol=0, atol=1e-4 * np.abs(result).max())

    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(median_seconds(run, calls))
    ours = times.pop(OURS)
    best = min(times, key=lambda name: statistics.median(times[name]))
    ratios = [theirs / own for theirs, own in zip(times[best], ours, strict=True)]
    return (
        f"| {model} | {1e3 * statistics.median(ours):.1f} "
        f"| {1e3 * statistics.median(times[best]):.1f} ({best}) "
        f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names in Gluon's model zoo")
    parser.add_argument("--batch", type=positive, default=1)
    parser.add_argument("--rounds", type=positive, default=9)
    parser.add_argument("--calls", type=positive, default=5, help="timed calls in each round")
    options = parser.parse_args()

    dnnl_ops.mxnet.load()
    print(f"Batch {options.batch}, {dnnl_ops.get_num_threads()} threads, {dnnl_ops.get_isa()}\n")
    print("| Network | Ours, ms | MXNet, ms | Speed-up (range over rounds) |\n|---|---|---|---|")
    for model in options.models:
        print(measure(model, options.batch, options.rounds, options.calls), flush=True)


if __name__ == "__main__":
    main()
