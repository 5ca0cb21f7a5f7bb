"""Times one runtime on one case or stream, in a process of its own, and prints JSON.

Usage: measure.py RUNTIME MODEL CASE_FOLDER THREADS SECONDS
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import Inputs, inputs_of
from runtimes import RUNTIMES, Run
from streams import STREAMS, WARM_UPS, Stream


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


def main() -> None:
    runtime, model, folder, threads, seconds = sys.argv[1:]
    case = Path(folder)
    stream = STREAMS.get(f"{case.parent.name}/{case.name}")
    inputs = {} if stream else inputs_of(case)
    load = RUNTIMES[runtime]()
    # Python and the runtime's own code count for nothing.
    before = status_mebibytes("VmRSS:")
    loading, run = timed(load, model, int(threads), inputs or None)
    figures = follow(run, stream()) if stream else repeat(run, inputs, float(seconds))
    figures["load ms"] = loading
    figures["held MiB"] = status_mebibytes("VmRSS:") - before
    figures["peak MiB"] = status_mebibytes("VmHWM:") - before
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
