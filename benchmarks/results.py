"""Keeps the tables of docs/performance.md equal to the files in benchmarks/results.

There is one file for each CPU. It holds tables by name, and each names the release that it
measured. In the page, a table lies between two comments, and the first gives its name and heading:

    <!-- table generation: Model | Work | Ratio -->
    <!-- end -->

Each CPU's rows then follow one another. A heading of one word puts the CPUs side by side instead.
"""

import argparse
import json
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import chart

HERE = Path(__file__).parent
MARKED = re.compile(r"(<!-- table (\S+): ([^\n]*) -->\n).*?(<!-- end -->)", re.DOTALL)
LEAST_RATIO = 0.95

Results = dict[str, Any]
Rows = list[list[str]]


def median_run(paths: list[Path]) -> chart.Run:
    """Each case has the median of the runs that hold it."""
    runs = [chart.read_run(path) for path in paths]
    ratios = defaultdict(list)
    for run in runs:
        for key, group in run.groups.items():
            for count, results in group.items():
                for result in results:
                    ratios[key, count, result.name].append(result.ratio)
    first = runs[0]
    groups = {
        key: {
            count: [
                chart.Result(
                    r.name, statistics.median(ratios[key, count, r.name]), r.peer_is_reference
                )
                for r in results
            ]
            for count, results in group.items()
        }
        for key, group in first.groups.items()
    }
    return chart.Run(first.title, first.peer, first.threads, groups)


def layer_tables(run: chart.Run) -> dict[str, Rows]:
    """The means of each pass by family, and the cases that lose."""
    tables: dict[str, Rows] = {"forward": [], "backward": [], "losses": []}
    for (family, pass_name), group in run.groups.items():
        means = " / ".join(f"{chart.mean_ratio(results):.2f}" for results in group.values())
        tables[pass_name].append([family, means])
        by_case = defaultdict(list)
        for results in group.values():
            for result in results:
                by_case[result.name].append(result.ratio)
        lost = [
            f"{name} " + " / ".join(f"{ratio:.2f}" for ratio in ratios)
            for name, ratios in by_case.items()
            if round(min(ratios), 2) < LEAST_RATIO
        ]
        if lost:
            tables["losses"].append([f"{family}, {pass_name}", "; ".join(lost)])
    return tables


def spell(results: Results) -> str:
    """JSON with a line for each row, so that a change shows as one."""
    text = json.dumps(results, indent=1, ensure_ascii=False)
    return re.sub(r'\[\s+("[^\n]*(?:\n\s+"[^\n]*)*)\s+\]', join_lines, text) + "\n"


def join_lines(row: re.Match[str]) -> str:
    return "[" + re.sub(r"\n\s+", " ", row[1]) + "]"


def markdown(name: str, heading: str, cpus: list[Results]) -> str:
    tables = {
        f"{cpu['name']} ({table['release']})" if "release" in table else cpu["name"]: table["rows"]
        for cpu in cpus
        if (table := cpu["tables"].get(name))
    }
    if not tables:
        raise ValueError(f"no CPU has a table named {name}")
    columns = heading.split(" | ")
    if len(columns) == 1:
        columns += tables
        labels = dict.fromkeys(row[0] for rows in tables.values() for row in rows)
        rows = [[label, *(dict(own).get(label, "") for own in tables.values())] for label in labels]
    else:
        columns.insert(0, "CPU")
        rows = [
            [cpu if index == 0 else "", *row]
            for cpu, own in tables.items()
            for index, row in enumerate(own)
        ]
    if any(len(row) != len(columns) for row in rows):
        raise ValueError(f"a row of the table {name} does not fit its heading")
    lines = [f"| {' | '.join(row)} |" for row in [columns, *rows]]
    lines.insert(1, "|" + "---|" * len(columns))
    return "\n".join(["", *lines, "", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    parser.add_argument("--record", type=Path, metavar="FILE", help="the CPU's file to update")
    parser.add_argument("--release", help="the release that the runs measured")
    parser.add_argument("runs", type=Path, nargs="*", help="from `make bench`; a whole one first")
    arguments = parser.parse_args()
    given = [arguments.record, arguments.release, arguments.runs]
    if any(given) and (not all(given) or arguments.check):
        parser.error("--record, --release and runs go together, and not with --check")
    page = HERE.parent / "docs" / "performance.md"
    try:
        if arguments.record:
            results = json.loads(arguments.record.read_text(encoding="utf-8"))
            run = median_run(arguments.runs)
            for name, rows in layer_tables(run).items():
                results["tables"][name] = {"release": arguments.release, "rows": rows}
            chart.replace_file(arguments.record, spell(results))
            chart.replace_file(page.with_suffix(".svg"), chart.svg_chart(run))
        files = (HERE / "results").glob("*.json")
        cpus = sorted(
            (json.loads(file.read_text(encoding="utf-8")) for file in files),
            key=lambda cpu: cpu["place"],
        )
        old = page.read_text(encoding="utf-8")
        new = MARKED.sub(
            lambda found: found[1] + markdown(found[2], found[3], cpus) + found[4], old
        )
        if not arguments.check:
            chart.replace_file(page, new)
        elif new != old:
            sys.exit(f"{page} is out of date: run {Path(__file__).name}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyError as error:
        sys.exit(f"a file of results lacks {error}")


if __name__ == "__main__":
    main()
