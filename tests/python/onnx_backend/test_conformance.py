"""ONNX's own backend tests. A case is passed or refused, and never answered wrongly."""

import unittest
import warnings
from collections import defaultdict

import onnx.backend.test
import pytest

import dnnl_ops
from dnnl_ops import onnx_backend

# How many cases pass with onnx 1.22.
FLOORS = {"Node": 1115, "PyTorchConverted": 82, "PyTorchOperator": 35, "Real": 9, "Simple": 6}


@pytest.fixture(scope="module")
def suites():
    with warnings.catch_warnings():
        # ONNX computes its cases' results here, overflows included.
        warnings.simplefilter("ignore")
        return onnx.backend.test.BackendTest(onnx_backend, __name__).test_cases


def verdict_of(case):
    try:
        case.debug()
    except (unittest.SkipTest, dnnl_ops.Error):
        return "refused"
    except Exception as error:
        print(case, error)
        return "wrong"
    return "passed"


@pytest.mark.parametrize("kind", FLOORS)
def test_cases_are_passed_or_refused(suites, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))
    suite = suites[f"OnnxBackend{kind}ModelTest"]
    names = defaultdict(list)
    for name in dir(suite):
        if name.endswith("_cpu"):
            names[verdict_of(suite(name))].append(name)
    print(f"onnx {onnx.__version__}, {kind}:", {key: len(value) for key, value in names.items()})
    assert not names["wrong"]
    assert len(names["passed"]) >= FLOORS[kind]
