"""Checks that includes point one way, and that only src/runtime asks about the host's CPU.

Run it from the project's root, with the files to check.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/. Each may include those before it.
LAYERS = ["base", "runtime", "kernels", "primitive", "ndarray", "operator", "graph", "io", "c_api"]
# The public headers that belong to a higher layer than base.
PUBLIC_HEADER_LAYERS = {
    "ndarray.h": "ndarray",
    "eigen.h": "ndarray",
    "dlpack.h": "ndarray",
    "op_types.h": "operator",
    "operators.h": "operator",
    "ops": "operator",
    "gemm.h": "operator",
    "host_operator.h": "operator",
    "packing.h": "operator",
    "registry.h": "operator",
    "graph.h": "graph",
    "stream.h": "graph",
    "io.h": "io",
    "dnnl_ops.h": "io",
    "mxnet_compat.h": "io",
    "mxnet_compat": "io",
    "c_api.h": "c_api",
}
BRIDGES = {
    "Eigen": ["eigen.h"],
    "unsupported": ["eigen.h"],
    "dlpack": ["c_api.h", "dlpack.h"],
    "dmlc": ["host.h"],
}
NEVER_PUBLIC = re.compile(r"xbyak/.*|omp\.h|.*intrin\.h")
MAY_ASK_THE_CPU = [("src", "runtime"), ("tests", "inside")]
ASKS_THE_CPU = re.compile(r"\bHostCpu\b|cpuid|__builtin_cpu_|Xbyak::util::Cpu|getauxval|_SC_LEVEL")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(header: str) -> str | None:
    folder, _, rest = header.partition("/")
    if folder == "dnnl_ops":
        return PUBLIC_HEADER_LAYERS.get(rest.partition("/")[0], "base")
    return folder if folder in LAYERS else None


def fault_of(path: Path, header: str) -> str | None:
    """Says why `path` may not include `header`, if it may not."""
    top = path.parts[0]
    folder = header.partition("/")[0]
    if ".." in header.split("/"):
        return "includes start from an include folder"
    if top not in ("src", "tests") and folder in LAYERS:
        return "only the library and its tests may look inside src/"
    if header == "runtime/cpu.h" and path.parts[:2] not in MAY_ASK_THE_CPU:
        return "kernels are planned for a Target, not for the host's CPU"
    if top == "include":
        if NEVER_PUBLIC.fullmatch(header) or path.name not in BRIDGES.get(folder, [path.name]):
            return "this header must not show that dependency to users"
        own = layer_of("/".join(path.parts[1:]))
    elif top == "src":
        own = path.parts[1]
    else:
        return None
    if own not in LAYERS:
        return f"src/{own} is not among the layers in {Path(__file__).name}"
    other = layer_of(header)
    if other is not None and LAYERS.index(other) > LAYERS.index(own):
        return f"{own} lies below {other}"
    return None


def faults_in(path: Path) -> Iterator[str]:
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (fault := fault_of(path, match[1])):
            yield f"{path}:{number}: includes {match[1]}, but {fault}"
        if path.parts[0] == "src" and path.parts[1] != "runtime" and ASKS_THE_CPU.search(line):
            yield f"{path}:{number}: only src/runtime may ask about the host's CPU"


if __name__ == "__main__":
    faults = [fault for name in sys.argv[1:] for fault in faults_in(Path(name))]
    sys.exit("\n".join(faults) or None)
