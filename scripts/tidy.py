"""Usage: tidy.py CLANG_TIDY BUILD FILE...

Runs clang-tidy on the files, and so on the headers that they include. Two things halve its time,
and EXHAUSTIVE=1 switches both off:

- The system headers that most files of a target include are precompiled. That can hide a missing
  #include of one.
- A *.simd.cc file is checked for one ISA alone, unless it has code for particular ISAs, or is the
  first to include a header that has.
"""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

Flags = tuple[str, ...]

EXHAUSTIVE = os.environ.get("EXHAUSTIVE") == "1"
ROOTS = [Path(name).resolve() for name in ("src", "include", "tests", "benchmarks")]
# Precompiling costs about what it saves on this many files.
LEAST_FILES = 4
OWN_INTRINSICS = "immintrin.h" if platform.machine() == "x86_64" else "arm_neon.h"
FOREIGN_HEADERS = {"immintrin.h", "arm_neon.h", "arm_sve.h"} - {OWN_INTRINSICS}


@cache
def closure(file: Path) -> frozenset[Path]:
    """Return the file with all the project's headers that it includes."""
    found = {file}
    for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        header = next((r / name for r in [file.parent, *ROOTS] if (r / name).exists()), None)
        found |= closure(header) if header else set()
    return frozenset(found)


@cache
def system_headers(file: Path) -> set[str]:
    names = re.findall(r"^#include <(?!dnnl_ops/)(.*)>", file.read_text(), re.MULTILINE)
    return set(names) - FOREIGN_HEADERS


def group_by_flags(build: Path, files: list[Path]) -> dict[Flags, list[Path]]:
    """Files that no target compiles have no flags."""
    builds: dict[Path, list[Flags]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        builds[Path(entry["file"]).resolve()].append(tuple(words[1 : words.index("-o")]))
    groups: dict[Flags, list[Path]] = defaultdict(list)
    covered: set[Path] = set()
    for file in files:
        varying = {p for p in closure(file) if re.search("DNNL_OPS_(BUILD_|LANES)", p.read_text())}
        is_kernel = file.name.endswith(".simd.cc")
        takes_all = EXHAUSTIVE or (is_kernel and not varying <= covered)
        covered |= varying if is_kernel else set()
        for flags in builds[file][: None if takes_all else 1] or [()]:
            groups[flags].append(file)
    return groups


def precompile(tidy: Path, flags: Flags, files: list[Path], header: Path) -> list[str]:
    """Return the flags that use the precompiled header, or none if there can be no such thing."""
    # Only the very same version of Clang writes what clang-tidy can read.
    compiler = next(iter(sorted(tidy.parent.glob("clang++*"))), None)
    if EXHAUSTIVE or compiler is None or not flags or len(files) < LEAST_FILES:
        return []
    uses = Counter(name for f in files for name in set().union(*map(system_headers, closure(f))))
    usual = sorted(name for name, count in uses.items() if 3 * count >= len(files))
    header.write_text("".join(f"#include <{name}>\n" for name in usual))
    result = f"{header}.pch"
    options = ["-fpch-instantiate-templates", "-x", "c++-header", str(header), "-o", result]
    failed = subprocess.run([compiler, *flags, *options], check=False).returncode
    return [] if failed else ["-include-pch", result]


def check(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    report = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stdout + result.stderr)
    print(report, end="", flush=True)
    return result.returncode == 0


def main(tidy: str, build: str, *names: str) -> int:
    groups = group_by_flags(Path(build), [Path(name).resolve() for name in names])
    program = Path(shutil.which(tidy) or tidy).resolve()
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        headers = [
            pool.submit(precompile, program, flags, files, Path(folder, f"{index}.h"))
            for index, (flags, files) in enumerate(groups.items())
        ]
        commands = [
            [
                tidy,
                "--quiet",
                str(file),
                *(["--", *flags, *pch.result()] if flags else ["-p", build]),
            ]
            for (flags, files), pch in zip(groups.items(), headers, strict=True)
            for file in files
        ]
        print(f"{tidy}: {len(names)} files in {len(commands)} runs", flush=True)
        return 0 if all(list(pool.map(check, commands))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
