"""What pip has installed. scripts/test_pip_install.sh runs this in a new environment."""

import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dnnl_ops

PACKAGE = Path(dnnl_ops.__file__).parent
pytestmark = pytest.mark.skipif(
    not PACKAGE.is_relative_to(sys.prefix), reason="the package is not installed here"
)


def test_a_model_runs_from_python_and_from_the_command(tmp_path):
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "weight")]
    attrs = {"kernel": "(3,3)", "num_filter": "8", "no_bias": "True"}
    nodes.append({"op": "Convolution", "name": "y", "attrs": attrs, "inputs": [[0, 0], [1, 0]]})
    symbol = tmp_path / "m-symbol.json"
    symbol.write_text(json.dumps({"nodes": nodes, "heads": [[2, 0]]}))
    dnnl_ops.save_params(tmp_path / "m-0000.params", {"weight": np.ones((8, 3, 3, 3), "float32")})
    data, expected = np.ones((1, 3, 6, 6), "float32"), np.full((1, 8, 4, 4), 27)
    np.testing.assert_allclose(dnnl_ops.load(symbol).run({"data": data})[0], expected, 1e-5)

    np.save(tmp_path / "data.npy", data)
    command = [Path(sys.prefix, "bin/dnnl-ops"), "run", symbol, "-i", "data.npy", "-o", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "output-0.npy"), expected, 1e-5)


def test_the_command_fails_with_its_own_status():
    command = [sys.executable, "-m", "dnnl_ops", "run", "absent.onnx"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "absent.onnx" in result.stderr


def test_the_library_is_there_once_and_is_the_one_in_use():
    (library,) = PACKAGE.rglob("libdnnl_ops*")
    mapped = re.findall(r"/.*libdnnl_ops.*", Path("/proc/self/maps").read_text())
    assert set(mapped) == {str(library.resolve())}
    assert str(PACKAGE) in subprocess.check_output(["ldd", PACKAGE / "bin/dnnl-ops"], text=True)
    assert (PACKAGE / "include/dnnl_ops/dnnl_ops.h").exists()


def test_the_metadata():
    distribution = importlib.metadata.distribution("dnnl_ops")
    assert distribution.version == dnnl_ops.__version__
    (backend,) = distribution.entry_points.select(group="torch_dynamo_backends")
    assert (backend.name, backend.value) == ("dnnl_ops", "dnnl_ops.torch:compile_backend")
