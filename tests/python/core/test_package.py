"""Settings, imports and type stubs."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import dnnl_ops
from dnnl_ops import _core

ONES = np.ones((64, 64), "float32")


@pytest.mark.parametrize(
    ("get", "put", "value", "bad"),
    [
        (dnnl_ops.get_num_threads, dnnl_ops.set_num_threads, 3, 0),
        (dnnl_ops.get_isa, dnnl_ops.set_max_isa, "portable", "sse"),
        (dnnl_ops.get_tuning, dnnl_ops.set_tuning, "tiny", "pentium"),
        (dnnl_ops.get_math_mode, dnnl_ops.set_math_mode, "strict", "exact"),
        (dnnl_ops.is_jit_enabled, dnnl_ops.set_jit_enabled, False, "no"),
        (lambda: dnnl_ops.cache_stats().capacity_bytes, dnnl_ops.set_cache_capacity, 0, -1),
    ],
)
def test_settings(get, put, value, bad):
    before = get()
    try:
        put(value)
        with pytest.raises((ValueError, TypeError)):
            put(bad)
        assert get() == value
        assert (dnnl_ops.gemm(ONES, ONES).numpy() == 64).all()
    finally:
        put(before)


def test_the_cache_counts():
    dnnl_ops.clear_cache()
    dnnl_ops.invoke("softmax", [ONES])
    first = dnnl_ops.cache_stats()
    dnnl_ops.invoke("softmax", [ONES])
    assert dnnl_ops.cache_stats().misses == first.misses == first.entries > 0


def test_the_seed_repeats_random_numbers():
    def draw(seed):
        dnnl_ops.set_random_seed(seed)
        return dnnl_ops.invoke("LeakyReLU", [-ONES], act_type="rrelu", is_train=True)[0].numpy()

    assert (draw(1) == draw(1)).all()
    assert (draw(1) != draw(2)).any()


def test_a_log_sink_may_fail_and_may_stay_until_exit(run_python):
    printed = run_python("""
        import sys, dnnl_ops
        sys.unraisablehook = lambda failure: print(failure.exc_value)
        dnnl_ops.set_log_sink(lambda line: int(line[:4]))
        dnnl_ops.set_verbose(1)
        print(dnnl_ops.invoke("relu", [[2.0]])[0].numpy(), dnnl_ops.get_verbose())
    """)
    assert printed.endswith("'relu'\n[2.] 1")


def test_no_framework_is_imported(run_python):
    printed = run_python("""
        import sys, dnnl_ops
        from dnnl_ops import *
        invoke("relu", [[1.0]])
        print([name for name in ("torch", "onnx", "mxnet") if name in sys.modules])
    """)
    assert printed == "[]"


def test_submodules_are_attributes():
    assert not hasattr(dnnl_ops, "tensorflow")
    pytest.importorskip("onnx")
    assert dnnl_ops.onnx_backend.supports_device("CPU")


def test_public_names_are_documented():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    for name in dnnl_ops.__all__:
        assert getattr(dnnl_ops, name).__doc__, name
        assert re.search(rf"\b{name}\b", manual), name


def parameters_of(function):
    """The names, whether each is keyword-only, and the defaults."""
    arguments = function.args
    names = [a.arg for a in arguments.posonlyargs + arguments.args if a.arg != "self"]
    defaults = [d and ast.unparse(d) for d in arguments.defaults + arguments.kw_defaults]
    return names, [a.arg for a in arguments.kwonlyargs], defaults


def check_against(stub, real):
    declared = {node.name: node for node in stub.body if hasattr(node, "name")}
    present = {name for name in vars(real) if not name.startswith("__")}
    assert {name for name in declared if not name.startswith("__")} == present
    for name, node in declared.items():
        member = getattr(real, name)
        if isinstance(node, ast.ClassDef):
            check_against(node, member)
        elif "property" in map(ast.unparse, node.decorator_list):
            assert isinstance(member, property), name
        else:
            signature = member.__doc__.partition("\n")[0]
            assert parameters_of(ast.parse(f"def {signature}: 0").body[0]) == parameters_of(node)


def test_the_stub_matches_the_module():
    package = Path(dnnl_ops.__file__).parent
    assert (package / "py.typed").exists()
    check_against(ast.parse((package / "_core.pyi").read_text()), _core)
