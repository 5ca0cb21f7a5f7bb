"""Turns the JSON of dnnl_ops_bench into an SVG chart, and prints a Markdown table."""

import argparse
import json
import math
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH = 760
PLOT_LEFT = 180
PLOT_RIGHT = WIDTH - 30
PLOT_TOP = 84
BAR_HEIGHT = 12
ROW_GAP = 8
COLOURS = ["#2f6fb0", "#e08a2c", "#3d9970", "#8e6bb8"]


@dataclass(frozen=True)
class Result:
    name: str
    ratio: float
    peer_is_reference: bool


@dataclass(frozen=True)
class Run:
    title: str
    peer: str
    threads: list[int]
    # By family and pass, then by thread count.
    groups: dict[tuple[str, str], dict[int, list[Result]]]


def read_run(path: Path) -> Run:
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    if document["failures"]:
        raise ValueError("some cases failed, so the means would leave them out")
    groups: dict[tuple[str, str], dict[int, list[Result]]] = {}
    for entry in document["results"]:
        if "ratio" in entry:
            if not 0 < entry["ratio"] < math.inf:
                raise ValueError(f"{entry['name']} has the ratio {entry['ratio']}")
            group = groups.setdefault((entry["family"], entry["pass"]), {})
            result = Result(entry["name"], entry["ratio"], entry["peer_is_reference"])
            group.setdefault(entry["threads"], []).append(result)
    if not groups:
        raise ValueError("no result has a ratio to oneDNN")
    threads = sorted({count for group in groups.values() for count in group})
    return Run(f"{document['cpu']}, {document['isa']}", document["peer"], threads, groups)


def mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def threads_label(count: int) -> str:
    return f"{count} thread{'' if count == 1 else 's'}"


def markdown_table(run: Run) -> str:
    def row(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", c) for c in cells) + " |"

    header = ["Family", "Pass", "Cases", *map(threads_label, run.threads), "Worst case"]
    lines = [row(header), "|---|---|" + "--:|" * (len(run.threads) + 1) + "---|"]
    for (family, pass_name), group in run.groups.items():
        cases = max(map(len, group.values()))
        means = [f"{mean_ratio(group[n]):.2f}" if n in group else "" for n in run.threads]
        ratio, name, count = min((r.ratio, r.name, n) for n, rs in group.items() for r in rs)
        worst = f"{ratio:.2f} ({name}, {threads_label(count)})"
        untuned = len({r.name for rs in group.values() for r in rs if r.peer_is_reference})
        note = f" ({untuned} on oneDNN's reference code)" if untuned else ""
        lines.append(row([family, pass_name, f"{cases}{note}", *means, worst]))
    return "\n".join(lines)


def svg_text(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">'
        f"{escape(text)}</text>"
    )


def svg_box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def svg_chart(run: Run) -> str:
    """Bars for the means and dots for the cases, on a logarithmic axis that starts bars at 1."""
    ratios = [r.ratio for group in run.groups.values() for rs in group.values() for r in rs]
    low = math.floor(math.log2(min(*ratios, 0.99)))
    high = math.ceil(math.log2(max(*ratios, 2)))
    row_height = len(run.threads) * BAR_HEIGHT + ROW_GAP
    bottom = PLOT_TOP + len(run.groups) * row_height

    def x_of(ratio: float) -> float:
        return PLOT_LEFT + (math.log2(ratio) - low) / (high - low) * (PLOT_RIGHT - 30 - PLOT_LEFT)

    parts = [
        svg_box(0, 0, WIDTH, bottom + 30, "white"),
        svg_text(16, 26, f"Speed of dnnl_ops relative to {run.peer}", size=16),
        svg_text(16, 46, f"{run.title}. Bars are geometric means, and dots are single cases."),
    ]
    for power in range(low, high + 1):
        x = x_of(2.0**power)
        parts.append(svg_box(x - 0.5, PLOT_TOP, 1, bottom - PLOT_TOP, "#ddd" if power else "#222"))
        parts.append(svg_text(x, bottom + 16, f"{2.0**power:g}x", "middle"))
    for row, (family, pass_name) in enumerate(run.groups):
        y = PLOT_TOP + (row + 0.5) * row_height + 4
        parts.append(svg_text(PLOT_LEFT - 12, y, f"{family} {pass_name}", "end"))
    for series, count in enumerate(run.threads):
        colour = COLOURS[series % len(COLOURS)]
        parts.append(svg_box(PLOT_LEFT + 110 * series, 60, 12, 12, colour))
        parts.append(svg_text(PLOT_LEFT + 110 * series + 18, 70, threads_label(count)))
        for row, group in enumerate(run.groups.values()):
            if count not in group:
                continue
            y = PLOT_TOP + row * row_height + ROW_GAP / 2 + series * BAR_HEIGHT
            mean = mean_ratio(group[count])
            left, right = sorted((x_of(1), x_of(mean)))
            parts.append(svg_box(left, y, right - left, BAR_HEIGHT - 1, colour))
            parts.append(svg_text(PLOT_RIGHT + 14, y + 10, f"{mean:.2f}x", "end", 11))
            parts.extend(
                f'<circle cx="{x_of(result.ratio):.1f}" cy="{y + 5.5:.1f}" r="2" opacity="0.6"/>'
                for result in group[count]
            )
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        f'viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def replace_file(path: Path, text: str) -> None:
    """An earlier file stays as it is unless all is written."""
    if path.exists() and not path.is_file():  # A pipe or a device.
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="what --json wrote")
    parser.add_argument("svg", type=Path, help="where the chart goes")
    arguments = parser.parse_args()
    try:
        run = read_run(arguments.json)
        replace_file(arguments.svg, svg_chart(run))
    except OSError as error:
        sys.exit(f"{error.filename or arguments.svg}: {error.strerror}")
    except ValueError as error:
        sys.exit(f"{arguments.json}: {error}")
    except (KeyError, TypeError) as error:
        sys.exit(f"{arguments.json}: not the output of dnnl_ops_bench ({error!r})")
    print(markdown_table(run))


if __name__ == "__main__":
    main()
