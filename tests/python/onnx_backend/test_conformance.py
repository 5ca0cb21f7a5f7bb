"""ONNX's own backend tests. Each case passes, or is named with its reason in exceptions.ini."""

import configparser
import re
import warnings
from pathlib import Path

import onnx.backend.test
import pytest

import dnnl_ops
from dnnl_ops import onnx_backend

# Every release of onnx adds cases and changes some answers, so the lists hold for one.
ONNX_RELEASE = "1.24"
DISPUTED = "ONNX Runtime misses the expected values too"


class Backend(onnx_backend.Backend):
    @classmethod
    def is_compatible(cls, model, device="CPU", **kwargs):
        """The runner would skip such a case without the error that names the cause."""
        return True


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each case's name, what it raised, or None."""
    assert onnx.__version__.startswith(f"{ONNX_RELEASE}."), f"install onnx {ONNX_RELEASE}"
    with warnings.catch_warnings():
        # ONNX computes its cases' results here, overflows included.
        warnings.simplefilter("ignore")
        suites = onnx.backend.test.BackendTest(Backend, __name__).test_cases
    # Otherwise the cases that draw random numbers would depend on the tests before them.
    dnnl_ops.set_random_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_HOME", str(tmp_path_factory.mktemp("onnx")))
        return {
            match[1]: outcome_of(suite(name))
            for suite in suites.values()
            for name in dir(suite)
            if (match := re.fullmatch(r"test_(.+)_cpu", name))
        }


def outcome_of(case):
    try:
        case.debug()
    except (AssertionError, dnnl_ops.Error) as error:
        # Its frames would keep the case's arrays alive.
        return error.with_traceback(None)
    return None


def listed(*, disputed):
    """For each name in the disputed section, or in the others, the key that it stands under."""
    file = configparser.ConfigParser(delimiters="=")
    file.optionxform = str
    file.read_string(Path(__file__).with_name("exceptions.ini").read_text())
    return {
        name: reason
        for section in file.sections()
        if (section == DISPUTED) == disputed
        for reason, names in file[section].items()
        for name in names.split()
    }


def raising(outcomes, kind):
    return {name: str(error) for name, error in outcomes.items() if isinstance(error, kind)}


def test_only_the_disputed_cases_miss_their_values(outcomes):
    missed, disputed = raising(outcomes, AssertionError), listed(disputed=True)
    assert {name: text for name, text in missed.items() if name not in disputed} == {}
    assert disputed.keys() - missed.keys() == set()


def test_only_the_listed_cases_are_refused_and_for_the_listed_cause(outcomes):
    refused, causes = raising(outcomes, dnnl_ops.Error), listed(disputed=False)
    assert {name: text for name, text in refused.items() if name not in causes} == {}
    assert causes.keys() - refused.keys() == set()
    for name, cause in causes.items():
        assert re.search(rf"\b{re.escape(cause)}\b", refused[name]), (name, refused[name])
