"""Loading, threads, fork and the cache's bound, mostly in processes of their own."""

import re
import shutil
from pathlib import Path

import mxnet as mx
import pytest
from mxnet_helpers import output_of, start_python

import dnnl_ops.mxnet
from dnnl_ops.mxnet import _build

MXNET = Path(mx.__file__).parent
PRELUDE = """
import os, mxnet as mx, dnnl_ops.mxnet
from mxnet_helpers import *
"""


def run(code, **environment):
    return output_of(start_python(PRELUDE + code, **environment)).split()


def test_loading_again_does_nothing():
    forward = mx.executor.Executor.forward
    dnnl_ops.mxnet.load()
    assert mx.executor.Executor.forward is forward


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("None", "pip install mxnet==1.9.1"),
        ("types.SimpleNamespace(__version__='1.8.0')", "this is MXNet 1.8.0"),
    ],
)
def test_loading_without_the_right_mxnet(module, message):
    code = f"""
        import sys, types, dnnl_ops
        sys.modules["mxnet"] = {module}
        try:
            dnnl_ops.mxnet.load()
        except (ImportError, dnnl_ops.Error) as error:
            print(error)
    """
    assert message in output_of(start_python(code))


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """A slow stand-in that notes each library it makes, and an empty cache."""
    script = tmp_path / "compiler"
    script.write_text(
        f'#!/bin/sh\nwhile [ $# -gt 0 ]; do if [ "$1" = -o ]; then\n'
        f'sleep 0.3; echo made >"$2"; echo made >>"{tmp_path}/log"; fi; shift; done\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "the cache"))
    monkeypatch.setattr(_build, "PREBUILT", tmp_path / "absent")
    return script


def test_processes_share_one_compilation(compiler, tmp_path):
    code = f"""
        from pathlib import Path
        from dnnl_ops.mxnet import _build
        _build.PREBUILT = Path({str(_build.PREBUILT)!r})
        print(_build.find_or_compile(Path({str(MXNET)!r})).read_text())
    """
    processes = [start_python(code) for _ in range(3)]
    assert [output_of(each).strip() for each in processes] == ["made"] * 3
    assert (tmp_path / "log").read_text() == "made\n"


def test_another_interface_gets_another_library(compiler, tmp_path):
    other = tmp_path / "mxnet"
    with pytest.raises(dnnl_ops.Error, match=r"lacks .*lib_api\.h"):
        _build.find_or_compile(other)
    for name in ("include/mxnet/lib_api.h", "src/lib_api.cc"):
        (other / name).parent.mkdir(parents=True)
        shutil.copy(MXNET / name, other / name)
    assert _build.find_or_compile(other) == _build.find_or_compile(MXNET)
    (other / "src/lib_api.cc").write_text("")
    assert _build.find_or_compile(other) != _build.find_or_compile(MXNET)


def test_compiles_elsewhere_if_the_cache_cannot_be_made(compiler, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(compiler))
    assert _build.find_or_compile(MXNET).read_text() == "made\n"


def test_a_missing_or_failing_compiler_is_named_and_leaves_nothing(compiler, tmp_path):
    compiler.write_text("#!/bin/sh\necho out of order >&2; exit 1\n")
    with pytest.raises(dnnl_ops.Error, match=r"(?s)does not compile.*out of order"):
        _build.find_or_compile(MXNET)
    compiler.unlink()
    with pytest.raises(dnnl_ops.Error, match=r"CXX names .*compiler', which is not found"):
        _build.find_or_compile(MXNET)
    assert [file.name for file in (tmp_path / "the cache/dnnl_ops").iterdir()] == ["lock"]


def test_shares_the_team_of_mxnet():
    counts = run(
        """
dnnl_ops.set_num_threads(7)
data, (ours, theirs) = normal(16, 3, 64, 64), (small_network(), small_network())
expected = theirs(data).asnumpy()
before = set(os.listdir("/proc/self/task"))
dnnl_ops.mxnet.load()
ours.hybridize(backend="dnnl_ops")
assert_close(ours(data), expected)
runtimes = {line.split()[-1] for line in open("/proc/self/maps") if "omp" in os.path.basename(line)}
print(dnnl_ops.get_num_threads(), len(set(os.listdir("/proc/self/task")) - before), len(runtimes))
""",
        OMP_NUM_THREADS=3,
        OMP_WAIT_POLICY="passive",
    )
    assert counts == ["3", "0", "1"]


def test_engine_workers_forks_and_a_full_cache():
    folded = run(
        """
early = normal(5)
early.attach_grad("add")
dnnl_ops.mxnet.load()
for _ in range(2):
    with mx.autograd.record():
        mx.nd.dnnl_square(early).backward()
assert_close(early.grad, 4 * early)

data = normal(4, 3, 24, 24)
pairs = [small_pair(seed) for seed in range(3)]
expected = [theirs(data).asnumpy() for _, theirs in pairs]
outputs = [ours(data) for ours, _ in pairs * 20]

# The engine is still at work when the loader forks.
samples = mx.gluon.data.SimpleDataset(range(3)).transform(lambda n: pairs[n][0](data))
loader = mx.gluon.data.DataLoader(samples, batch_size=1, num_workers=2)
for output, reference in zip([batch[0] for batch in loader] + outputs, expected * 21, strict=True):
    assert_close(output, reference)

# Each of these takes 3 of the cache's 8 MiB when folded.
layers = [randomize(nn.Conv1D(512, 1), normal(1, 512, 1), seed) for seed in range(4)]
for layer in layers:
    layer.hybridize(backend="dnnl_ops")
for _ in range(3):
    with library_log() as lines:
        for layer in layers:
            result = layer(mx.nd.ones((1, 512, 64)))
            assert_close(result[0, :, 0], layer.weight.data().sum(axis=(1, 2)) + layer.bias.data())
print(sum("no pack" in line for line in lines), sum("packed" in line for line in lines))
""",
        MXNET_CPU_WORKER_NTHREADS=3,
        OMP_NUM_THREADS=2,
        OMP_WAIT_POLICY="passive",
        DNNL_OPS_MXNET_CACHE_MB=8,
    )
    assert folded == ["2", "0"]


def test_arrays_are_finished_before_mxnet_shows_them_to_the_backend():
    # Otherwise MXNet and its engine race to allocate them, which is too rare to test by itself.
    seen = run(
        """
import time
dnnl_ops.mxnet.load()
finished = []

class SlowFill(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        time.sleep(0.3)
        finished.append(True)
        out_data[0][:] = 2

@mx.operator.register("slow_fill")
class SlowFillProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return SlowFill()

symbol = mx.sym.BatchNorm(mx.sym.var("x"), name="n")
for late in "n_beta", "n_moving_mean":
    arrays = {name: mx.nd.ones((1, 3) if name == "x" else 3) for name in symbol.list_inputs()}
    arrays[late] = mx.nd.Custom(arrays[late], op_type="slow_fill")
    aux = {name: arrays[name] for name in symbol.list_auxiliary_states()}
    symbol.optimize_for("dnnl_ops", {name: arrays[name] for name in symbol.list_arguments()}, aux)
    print(len(finished), arrays[late].sum().asscalar())
"""
    )
    assert seen == ["1", "6.0", "2", "6.0"]


def test_examples_of_the_manual(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs" / "mxnet.md").read_text()
    examples = re.findall(r"(?s)```python\n(.*?)```", manual)
    assert len(examples) >= 3
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples:
        exec(example, names)
    mx.nd.waitall()
    assert names["y"].size > 0
