"""What pip has installed. scripts/test_pip_install.sh runs this in a new environment."""

import importlib.metadata
import json
import platform
import re
import shutil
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
SPARE_OPENMP = list(PACKAGE.glob("lib/lib*omp*"))
# conda's Python looks into its environment first.
INTERPRETERS_OPENMP = [x for y in SPARE_OPENMP for x in Path(sys.base_prefix, "lib").glob(y.name)]
needs_manylinux = pytest.mark.skipif(
    "manylinux" not in "".join(x.read_text() for x in PACKAGE.parent.glob("dnnl_ops-*/WHEEL")),
    reason="pip has built it for this machine alone",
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


def test_the_notices_of_what_is_compiled_in():
    files = importlib.metadata.files("dnnl_ops")
    texts = {file.parent.name: file.read_text() for file in files if "notices" in file.parts}
    expected = {"cli11", "dlpack", "dmlc", "eigen", "nanobind", "nlohmann_json", "protozero"}
    expected |= {"robin_map"} | ({"xbyak"} if platform.machine() == "x86_64" else set())
    assert expected <= texts.keys()
    assert bool(texts.keys() & {"libgomp", "llvm-openmp"}) == bool(SPARE_OPENMP)
    assert all(len(text) > 500 for text in texts.values())


def test_the_wheel_is_on_the_stable_abi_from_python_3_12():
    assert dnnl_ops._core.__file__.endswith(".abi3.so") == (sys.version_info >= (3, 12))


@needs_manylinux
def test_no_binary_looks_into_a_folder_of_the_builder():
    for file in (dnnl_ops._core.__file__, PACKAGE / "bin/dnnl-ops", *PACKAGE.glob("lib/libdnnl*")):
        entries = subprocess.check_output(["readelf", "--dynamic", file], text=True)
        (folders,) = re.findall(r"PATH\).*\[(.*)\]", entries)
        assert re.fullmatch(r"\$ORIGIN[./a-z]*", folders), file


PRINT_OPENMP = """
    import dnnl_ops, numpy, re
    ones = numpy.ones((256, 256), "float32")
    dnnl_ops.set_num_threads(2)
    assert (dnnl_ops.gemm(ones, ones).numpy() == 256).all()
    print(*set(re.findall(r"/.*/libg?omp[.].*", open("/proc/self/maps").read())))
"""


@needs_manylinux
def test_the_hosts_openmp_is_preferred(run_python, tmp_path):
    (spare,) = SPARE_OPENMP
    copy = shutil.copy(spare, tmp_path)
    hosts = str(INTERPRETERS_OPENMP[0].resolve()) if INTERPRETERS_OPENMP else copy
    assert run_python(PRINT_OPENMP, LD_LIBRARY_PATH=str(tmp_path)) == hosts


@needs_manylinux
@pytest.mark.skipif(bool(INTERPRETERS_OPENMP), reason="this interpreter brings a runtime")
@pytest.mark.parametrize("hosts", ["absent", "too old"])
def test_the_wheels_openmp_serves_where_the_hosts_cannot(hosts, run_python, tmp_path):
    (spare,) = SPARE_OPENMP
    # The loader stops at either of these files, and so does not get as far as the system's.
    if hosts == "absent":
        (tmp_path / spare.name).touch()
    else:
        command = ["cc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,{spare.name}", "-o"]
        subprocess.run([*command, tmp_path / spare.name], check=True)
    assert run_python(PRINT_OPENMP, LD_LIBRARY_PATH=str(tmp_path)) == str(spare.resolve())
