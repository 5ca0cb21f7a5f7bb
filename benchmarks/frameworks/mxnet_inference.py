"""Times model-zoo networks in MXNet on our backend, beside MXNet's own oneDNN fusion.

Each side runs in Gluon and in an executor, and its faster way counts. Rounds take turns, so that a
change in the machine's speed touches all alike. Set OMP_NUM_THREADS to choose the threads.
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
OURS, THEIRS = "dnnl_ops", "MKLDNN"
WAYS = ("Gluon", "executor")


def make_block(model: str, data: mx.nd.NDArray, backend: str) -> mx.gluon.HybridBlock:
    mx.random.seed(0)
    block = mx.gluon.model_zoo.vision.get_model(model)
    block.initialize(mx.init.Xavier(magnitude=2))
    block.optimize_for(data, backend=backend, static_alloc=True, static_shape=True)
    return block


def make_run(model: str, data: mx.nd.NDArray, backend: str, way: str) -> Run:
    block = make_block(model, data, backend)
    if way == "Gluon":
        return lambda: block(data)
    arrays = {name: each.data() for name, each in block.collect_params().items()} | {"data": data}
    executor = block._cached_graph[1].bind(mx.cpu(), arrays, grad_req="null", aux_states=arrays)
    return lambda: executor.forward()[0]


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
    data = mx.nd.random.normal(shape=(batch, 3, 224, 224))
    contenders = {
        (backend, way): make_run(model, data, backend, way)
        for backend in (OURS, THEIRS)
        for way in WAYS
    }
    results = [run().asnumpy() for run in contenders.values()]
    for result in results[1:]:
        np.testing.assert_allclose(results[0], result, rtol=0, atol=1e-4 * np.abs(result).max())

    times: dict[tuple[str, str], list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(median_seconds(run, calls))

    def faster_way(backend: str) -> tuple[list[float], str]:
        median, way = min((statistics.median(times[backend, way]), way) for way in WAYS)
        return times[backend, way], f"{1e3 * median:.1f} ({way})"

    (ours, our_cell), (theirs, their_cell) = faster_way(OURS), faster_way(THEIRS)
    ratios = [peer / own for peer, own in zip(theirs, ours, strict=True)]
    return (
        f"| {model} | {our_cell} | {their_cell} "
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
