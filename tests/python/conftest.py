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
