import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run_python(tmp_path):
    """Runs code in a new interpreter, which must exit cleanly, and gives what it printed."""

    def run(code, cwd=tmp_path, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(os.path.realpath(p) for p in paths if p)
        result = subprocess.run(
            [sys.executable, script],
            cwd=cwd,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture
def quota_of_one_cpu(tmp_path, monkeypatch):
    """The environment in which `run_python` sees control groups of our making."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "cgroup").write_text("0::/\n")
    (tmp_path / "mountinfo").write_text("30 22 0:26 / . rw shared:4 - cgroup2 cgroup2 rw\n")
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    (tmp_path / "groups.cc").write_text("""
        #include <cstdio>
        #include <cstring>
        extern "C" FILE* fopen(const char* path, const char* mode) {
          if (!strcmp(path, "/proc/self/cgroup")) path = "cgroup";
          if (!strcmp(path, "/proc/self/mountinfo")) path = "mountinfo";
          return fopen64(path, mode);
        }""")
    command = ["g++", "-shared", "-fPIC", "groups.cc", "-o", "groups.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    return {"LD_PRELOAD": "./groups.so"}
