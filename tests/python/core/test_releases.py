"""Runs each release's Python programs whose framework this interpreter has."""

import importlib.util
from pathlib import Path

import pytest

PROGRAMS = [
    path
    for path in sorted((Path(__file__).parents[2] / "release").glob("*/with_*.py"))
    if importlib.util.find_spec(path.stem.removeprefix("with_"))
]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_program_still_works(path, run_python):
    run_python(path.read_text(), STORED=str(path.parent / "stored"))
