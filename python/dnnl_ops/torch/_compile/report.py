"""Which nodes of compiled code ran where, and the share of the time that our kernels took."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple


class Placement(NamedTuple):
    graph: str
    name: str
    operator: str
    reason: str | None


@dataclasses.dataclass(eq=False)
class GraphSummary:
    placements: list[Placement]
    pieces: int


class Report:
    """What compiled code did, on any thread, during `with profile() as report`.

    Attributes:
        seconds: The time of the whole block.
        kernel_seconds: The part of it that was spent in our compiled graphs.
        reason: Why none of them ran, or None if any did.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.kernel_seconds = 0.0
        self.reason: str | None = None
        self._graphs: dict[GraphSummary, None] = {}

    @property
    def share(self) -> float:
        """`kernel_seconds` over `seconds`."""
        return self.kernel_seconds / self.seconds if self.seconds else 0.0

    @property
    def pieces(self) -> int:
        """How many graphs of ours the traced graphs that ran were cut into."""
        return sum(graph.pieces for graph in self._graphs)

    @property
    def nodes(self) -> list[Placement]:
        """A named tuple for each node that ran, however often, except for views.

        `graph` is "inference", "forward" or "backward", `name` is the node's name in it, and
        `operator` is what it calls. `reason` says why PyTorch ran it, and is None if we did.
        """
        return [placement for graph in self._graphs for placement in graph.placements]

    def __str__(self) -> str:
        nodes = self.nodes
        left = collections.Counter((n.operator, n.reason) for n in nodes if n.reason is not None)
        lines = [
            f"dnnl_ops ran {len(nodes) - left.total()} of {len(nodes)} nodes in {self.pieces} "
            f"pieces, which took {self.share:.1%} of {self.seconds * 1e3:.1f} ms"
        ]
        lines += [f"  Nothing ran here: {self.reason}"] if self.reason else []
        lines += [f"  PyTorch ran {n} x {name}: {why}" for (name, why), n in left.most_common()]
        return "\n".join(lines)


_open_reports: list[Report] = []
_has_traced = False


def _why_no_graph_ran() -> str:
    """Dynamo's counters cover the whole process, since a block usually follows a warm-up."""
    causes = []
    if dynamo := sys.modules.get("torch._dynamo"):
        if dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
            return "TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE has turned torch.compile off."
        if (stance := dynamo.eval_frame._stance.stance) in ("force_eager", "eager_on_recompile"):
            return f"the stance of torch.compiler is {stance!r}."
        refusals = dynamo.utils.counters["unimplemented"] + dynamo.utils.counters["graph_break"]
        causes = [text.strip().partition("\n")[0] for text, _ in refusals.most_common(3)]
    fact = "the block called none of the graphs that were" if _has_traced else "no graph has been"
    text = f"{fact} traced for this backend."
    if causes:
        text += f" In this process Dynamo has left code to PyTorch for: {'; '.join(causes)}."
    return (
        f"{text} Call what torch.compile or freeze returns. torch.compile takes only `forward`: "
        "for a method such as `generate`, use freeze or model.compile(). to_dnnl tensors are "
        "counted by count_fallbacks, not here."
    )


@contextlib.contextmanager
def profile() -> Iterator[Report]:
    """Gives a Report on the compiled code that runs in the block. It slows nothing down."""
    report = Report()
    _open_reports.append(report)
    start = time.perf_counter()
    try:
        yield report
    finally:
        report.seconds = time.perf_counter() - start
        _open_reports.remove(report)
        if not report._graphs:
            report.reason = _why_no_graph_ran()
        elif not report.pieces:
            kind = "nodes that are left to PyTorch" if report.nodes else "views"
            report.reason = f"the traced graphs hold only {kind}."


def note_trace() -> None:
    global _has_traced
    _has_traced = True


def note_graph(summary: GraphSummary) -> None:
    for report in _open_reports:
        report._graphs[summary] = None


def note_kernels(seconds: float) -> None:
    for report in _open_reports:
        report.kernel_seconds += seconds
