"""Times one runtime on one case, stream or generation, in a process of its own, and prints JSON.

Usage: measure.py RUNTIME[,VARIANT] MODEL CASE_FOLDER THREADS SECONDS
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cases import Inputs, inputs_of
from generators import CAPACITY, GENERATORS, Generator, surprisal
from runtimes import RUNTIMES, Run
from streams import GENERATIONS, STREAMS, WARM_UPS, Stream


def status_mebibytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text(encoding="utf-8").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def timed(work: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """The milliseconds, and the result."""
    start = time.perf_counter()
    result = work(*arguments)
    return 1e3 * (time.perf_counter() - start), result


def repeat(run: Run, inputs: Inputs, seconds: float) -> dict[str, float]:
    first = timed(run, inputs)[0]
    run(inputs)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1e3 * seconds:
        times.append(timed(run, inputs)[0])
    return {"run ms": statistics.median(times), "first ms": first}


def follow(run: Run, stream: Stream) -> dict[str, float]:
    """Each request is run a second time, which tells what its new shape cost."""
    times, costs = [], []
    inputs = next(stream)
    with contextlib.suppress(StopIteration):
        while True:
            times.append(timed(run, inputs)[0])
            again, outputs = timed(run, inputs)
            costs.append(times[-1] - again)
            inputs = stream.send(outputs)
    return {
        "run ms": statistics.mean(times[WARM_UPS:]),
        "new shape": statistics.median(costs[WARM_UPS:]),
        "first ms": times[0],
    }


def generate(
    generator: Generator, works: list[tuple[int, int]], seconds: float
) -> dict[str, float]:
    """Steps follow each other for a few tokens, and then the cache returns to its length."""
    tokens = np.random.default_rng(0).integers(1000, 20000, CAPACITY)
    # This shows that all contenders compute the same.
    figures = {"surprisal": surprisal(generator.feed(tokens[:16]), tokens[:16])}
    generator.truncate(length := 0)
    for past, new in works:
        for start in range(length, past, 256):
            generator.feed(tokens[start : min(start + 256, past)])
        times: list[float] = []
        while len(times) < 3 or sum(times) < 1e3 * seconds:
            for start in range(past, past + 16, new):
                times.append(timed(generator.feed, tokens[start : start + new])[0])
            generator.truncate(length := past)
        figures[f"{past}+{new} ms"] = statistics.median(times)
    return figures


def main() -> None:
    contender, model, folder, threads, seconds = sys.argv[1:]
    runtime, _, variant = contender.partition(", ")
    case = Path(folder)
    name = f"{case.parent.name}/{case.name}"
    # Python and the runtime's own code count for nothing, so they are imported first.
    if name in GENERATIONS:
        generator = GENERATORS[runtime]()
        before = status_mebibytes("VmRSS:")
        loading = timed(generator.load, Path(model), int(threads), variant)[0]
        generator.feed(np.array([1]))
        generator.truncate(0)
        weights = status_mebibytes("VmRSS:") - before
        figures = generate(generator, GENERATIONS[name], float(seconds)) | {"model MiB": weights}
    else:
        stream = STREAMS.get(name)
        inputs = {} if stream else inputs_of(case)
        load = RUNTIMES[runtime]()
        before = status_mebibytes("VmRSS:")
        loading, run = timed(load, model, int(threads), inputs or None)
        figures = follow(run, stream()) if stream else repeat(run, inputs, float(seconds))
    figures["load ms"] = loading
    figures["held MiB"] = status_mebibytes("VmRSS:") - before
    figures["peak MiB"] = status_mebibytes("VmHWM:") - before
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
