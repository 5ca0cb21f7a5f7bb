"""Compiles the plugin against the installed MXNet, whose interface it must match exactly."""

import atexit
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import dnnl_ops

PACKAGE = Path(dnnl_ops.__file__).absolute().parent
SOURCES = PACKAGE / "lib" / "mxnet"
PREBUILT = PACKAGE / "lib" / "libdnnl_ops_mxnet.so"
FLAGS = ["-std=c++17", "-O2", "-w", "-fPIC", "-shared", "-s", "-Wl,-z,defs"]


def find_or_compile(mxnet: Path) -> Path:
    """Return the plugin for the MXNet package in this folder."""
    if PREBUILT.exists():
        return PREBUILT
    interface = [mxnet / "include" / "mxnet" / "lib_api.h", mxnet / "src" / "lib_api.cc"]
    for file in interface:
        if not file.exists():
            raise dnnl_ops.Error(f"this MXNet lacks {file}, which its wheel on PyPI has")
    headers = (PACKAGE / "include" / "dnnl_ops").glob("*.h")
    digest = hashlib.sha256(repr((FLAGS, platform.machine(), platform.libc_ver())).encode())
    for file in [*interface, *sorted(SOURCES.iterdir()), *sorted(headers)]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    name = f"mxnet-{digest.hexdigest()[:24]}.so"

    try:
        return _compile_once(mxnet, _cache_folder() / name)
    except OSError:
        return _compile_once(mxnet, _folder_of_this_process() / name)


def _cache_folder() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not root.is_absolute():
        root = Path(os.path.expanduser("~/.cache"))  # noqa: PTH111, which throws without a home
    if not root.is_absolute():
        raise FileNotFoundError("there is no home folder")
    return root / "dnnl_ops"


def _folder_of_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="dnnl_ops-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _compile_once(mxnet: Path, library: Path) -> Path:
    if library.exists():
        return library
    library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (library.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                draft = Path(folder) / library.name
                _compile(mxnet, draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(library)
    return library


def _find_compiler() -> list[str]:
    given = shlex.split(os.environ.get("CXX", ""))
    for command in [given] if given else [["g++"], ["c++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise dnnl_ops.Error(
        f"CXX names the compiler {given[0]!r}, which is not found"
        if given
        else "the MXNet plugin is compiled at its first use, but no C++ compiler is found; "
        "install g++, or name one in CXX"
    )


def _compile(mxnet: Path, library: Path) -> None:
    compiler = _find_compiler()
    macros = _run([*compiler, "-x", "c++", "-E", "-dM", "-"], "")
    # LLVM's OpenMP would be a second team beside MXNet's. Without it, one thread checks weights.
    openmp = [] if "__clang__" in macros else ["-fopenmp"]
    # One unit, since most of the time goes into the headers.
    unit = ["../src/lib_api.cc", *sorted(file.name for file in SOURCES.glob("*.cc"))]
    command = [*compiler, *FLAGS, *openmp, "-o", str(library)]
    command += [f"-I{folder}" for folder in (SOURCES, PACKAGE / "include", mxnet / "include")]
    command += ["-x", "c++", "-", "-x", "none", *map(str, PACKAGE.glob("lib/libdnnl_ops.so.*"))]
    command += ["-ldl", "-pthread", "-Xlinker", f"--version-script={SOURCES / 'exports.map'}"]
    _run(command, "".join(f"#include <{name}>\n" for name in unit))


def _run(command: list[str], source: str) -> str:
    result = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise dnnl_ops.Error(
            f"the MXNet plugin does not compile:\n{shlex.join(command)}\n{result.stderr[:4000]}"
        )
    return result.stdout
