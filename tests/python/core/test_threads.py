"""Python's threads, processes and signals, and OpenMP's teams."""

import importlib.util
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dnnl_ops

ONES = np.ones((256, 256), "float32")
PRELUDE = """
        import os, re, numpy as np
        ones = np.ones((256, 256), "float32")
        def ours():
            import dnnl_ops
            return float(dnnl_ops.gemm(ones, ones).numpy().min())
        def threads():
            return len(os.listdir("/proc/self/task"))
        def runtimes():
            return set(re.findall(r"/\\S*/lib[gi]?om[pq]\\S*", open("/proc/self/maps").read()))
"""
THREE_THREADS = {"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}


@pytest.fixture
def run(run_python):
    return lambda code, **environment: run_python(PRELUDE + code, **THREE_THREADS, **environment)


def squaring_graph():
    graph = dnnl_ops.Graph()
    x = graph.add_input("x")
    graph.add_output("y", graph.add_node("matmul", [x, x])[0])
    return graph.compile()


@pytest.mark.parametrize(
    "make_call",
    [
        lambda: lambda x: dnnl_ops.gemm(x, x),
        lambda: lambda x: dnnl_ops.invoke("matmul", [x, x]),
        lambda: lambda x: dnnl_ops.invoke("matmul", [x, x], req="write"),
        lambda: lambda x, model=squaring_graph(): model([x]),  # noqa: B008
        lambda: lambda x: x.astype("float16"),
        lambda: dnnl_ops.array,
    ],
)
def test_other_threads_run_during_a_call(make_call):
    call, x = make_call(), dnnl_ops.array(ONES)
    call(x)
    start = threading.Event()
    other = threading.Thread(target=start.wait)
    other.start()
    interval = sys.getswitchinterval()
    # From here on, only a call that releases the GIL lets the other thread end.
    sys.setswitchinterval(1000)
    try:
        start.set()
        for _ in range(100_000):
            call(x)
            if other not in threading.enumerate():
                return
        pytest.fail("the call kept the GIL")
    finally:
        sys.setswitchinterval(interval)


def test_threads_share_a_graph():
    model = squaring_graph()
    sizes = list(range(1, 40)) * 3
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: model.run([ONES[:n, :n]])[0], sizes)
    assert all((result == n).all() for n, result in zip(sizes, results, strict=True))


def test_a_call_or_a_model_has_its_own_count(run):
    printed = run("""
        import json, time, dnnl_ops
        dnnl_ops.set_num_threads(1)
        nodes = [{"op": "null", "name": "x", "inputs": []}]
        nodes.append({"op": "sigmoid", "name": "y", "inputs": [[0, 0, 0]]})
        with open("m-symbol.json", "w") as file:
            json.dump({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}, file)
        dnnl_ops.save_params("m-0000.params", {})
        graph = dnnl_ops.Graph()
        graph.add_output("y", graph.add_node("sigmoid", [graph.add_input("x")])[0])
        calls = (
            lambda: dnnl_ops.invoke("sigmoid", [ones]),
            lambda: dnnl_ops.invoke("sigmoid", [ones], num_threads=2),
            lambda: dnnl_ops.Operator("sigmoid")([ones], req="write", num_threads=3),
            lambda: graph.compile(num_threads=4)([ones]),
            lambda: dnnl_ops.load("m-symbol.json", num_threads=5)([ones]),
        )
        for count, call in enumerate(calls, 1):
            call()
            # Threads that have been joined may be listed for a moment longer.
            any(threads() == count or time.sleep(0.05) for _ in range(100))
            print(threads())
        print(dnnl_ops.get_num_threads())
    """)
    assert printed.split() == ["1", "2", "3", "4", "5", "1"]


def test_a_bad_count_is_refused():
    with pytest.raises(dnnl_ops.Error, match=r"relu.* from 1 to 1024.* not 1025"):
        dnnl_ops.invoke("relu", [ONES], num_threads=1025)
    with pytest.raises(dnnl_ops.Error, match="not -1"):
        dnnl_ops.Graph().compile(num_threads=-1)
    with pytest.raises(TypeError):
        dnnl_ops.invoke("relu", [ONES], num_threads=1.5)


def test_the_onnx_backend_passes_its_count_on():
    onnx = pytest.importorskip("onnx")
    backend = importlib.import_module("dnnl_ops.onnx_backend")
    with pytest.raises(dnnl_ops.Error, match="not 1025"):
        backend.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), [ONES], num_threads=1025)


def test_no_attribute_has_the_name_of_an_option():
    for name in dnnl_ops.list_operators():
        keys = {key for key, _, _ in dnnl_ops._core.describe_operator(name)[3]}
        assert not keys & {"num_threads", "math_mode"}, name


def test_exit_while_daemon_threads_compute(run):
    run("""
        import threading, time, dnnl_ops
        def loop(work):
            while True:
                work()
        def in_python():
            dnnl_ops.invoke("Twice", [[1.0]])
        dnnl_ops.register_operator("Twice", lambda x: 2 * x)
        for work in (ours, in_python) * 3:
            work()
            threading.Thread(target=loop, args=[work], daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        slow = Slow()
    """)


def test_ctrl_c_ends_a_loop_and_the_library_goes_on(run):
    printed = run("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ours()
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                ours()
        except KeyboardInterrupt:
            print(ours())
    """)
    assert printed == "256.0"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(run, method):
    printed = run(f"""
        import multiprocessing, dnnl_ops
        def square(x):
            return dnnl_ops.gemm(x, x)
        if __name__ == "__main__":
            ours()
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                results = pool.map(square, [dnnl_ops.array(ones)] * 2)
            print(*(result.numpy().min() for result in results), ours())
    """)
    assert printed == "256.0 256.0 256.0"


@pytest.fixture
def several_cpus(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("there is one CPU")


@pytest.mark.usefixtures("several_cpus")
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_binding_takes_no_thread_from_the_command(binding):
    def info(*command, **environment):
        return subprocess.check_output([*command, "info"], env=os.environ | environment, text=True)

    native = Path(dnnl_ops._core.__file__).parent / "bin" / "dnnl-ops"
    assert info(sys.executable, "-m", "dnnl_ops", **binding) == info(native, **binding)
    assert info(native, **binding) == info(native)


@pytest.mark.usefixtures("several_cpus")
def test_only_a_valid_count_overrules_a_quota(run_python, quota_of_one_cpu):
    code = "import dnnl_ops; print(dnnl_ops.get_num_threads())"
    # No value is a word, on which LLVM 23's runtime can take all memory and end the process.
    for value, count in {"0": "1", "2,0": "1", "3,2": "3"}.items():
        assert run_python(code, OMP_NUM_THREADS=value, **quota_of_one_cpu) == count, value


FRAMEWORKS = {
    "torch": "torch.ones(1 << 20).exp().sum()",
    "onnx": "onnx.checker.check_node(onnx.helper.make_node('Relu', ['x'], ['y']))",
    "mxnet": "mxnet.nd.ones(1 << 20).exp().wait_to_read()",
}


@pytest.mark.parametrize("before", ["ours()", "pass"])
@pytest.mark.parametrize("name", [*filter(importlib.util.find_spec, FRAMEWORKS)])
def test_one_team_beside_a_framework(run, name, before):
    # MXNet's usual engine calls from threads of its own, and OpenMP gives each caller a team.
    printed = run(
        f"""
        {before}
        import {name}
        for _ in range(2):
            {FRAMEWORKS[name]}
            ours()
        print(ours(), len(runtimes()), threads())
        """,
        MXNET_ENGINE_TYPE="NaiveEngine",
        MKL_DYNAMIC="FALSE",
    )
    assert printed == "256.0 1 3"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """Stand-ins for PyTorch: on GNU's runtime, and on a renamed copy, as its wheels have one."""
    folder = tmp_path_factory.mktemp("hosts")
    gomp = subprocess.check_output(["g++", "-print-file-name=libgomp.so.1"], text=True).strip()
    copy = folder / "libgomq.so.1"
    copy.write_bytes(Path(gomp).read_bytes().replace(b"libgomp.so.1\0", b"libgomq.so.1\0"))
    (folder / "host.cc").write_text("""
        extern "C" int Team() {
          int count = 0;
        #pragma omp parallel reduction(+ : count)
          ++count;
          return count;
        }""")
    for command in (
        ["-c", "-fPIC", "-fopenmp", "host.cc"],
        ["-shared", "host.o", gomp, "-o", "same.so"],
        ["-shared", "host.o", copy, "-Wl,-rpath,$ORIGIN", "-o", "other.so"],
    ):
        subprocess.run(["g++", *command], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("host", ["same", "other"])
@pytest.mark.parametrize("before", ["ours()", "import dnnl_ops", "pass"])
def test_one_team_beside_any_runtime_and_after_a_fork(run, hosts, host, before, scope):
    printed = run(f"""
        import ctypes, signal, sys, time, types
        {before}
        path = "{hosts / host}.so"
        host = ctypes.CDLL(path, os.{scope})
        sys.modules["torch._C"] = types.SimpleNamespace(__file__=path)
        import dnnl_ops
        def fork():
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(ours() != 256)
            return os.wait()[1]
        print(host.Team(), fork(), ours(), host.Team())
        # Threads that were told to end take a moment.
        any(threads() == 3 or time.sleep(0.05) for _ in range(100))
        print(threads(), fork(), ours())
    """)
    assert printed.split() == ["3", "0", "256.0", "3", "3", "0", "256.0"]
