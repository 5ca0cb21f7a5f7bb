"""The releases of PyTorch that the package allows."""

import importlib
import re
import sys
from pathlib import Path

import pytest
import torch

import dnnl_ops.torch


def run_the_import(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.delattr(dnnl_ops.torch, "_version", raising=False)
    monkeypatch.delitem(sys.modules, "dnnl_ops.torch._version", raising=False)
    importlib.reload(dnnl_ops.torch)


def test_the_import_allows_what_the_extra_does(monkeypatch):
    project = (Path(__file__).parents[3] / "pyproject.toml").read_text()
    bounds = re.search(r'torch = \["torch>=2\.(\d+),<2\.(\d+)"\]', project)
    first, end = map(int, bounds.groups())
    for version in f"2.{first}.0", f"2.{end - 1}.1+cpu":
        run_the_import(monkeypatch, version)
    for version in "2.4.1", f"2.{first - 1}.1", f"2.{end}.0a0+git1", "3.0.0":
        message = f"tested with PyTorch 2.{first} to 2.{end - 1}, but this is {version}"
        with pytest.raises(ImportError, match=re.escape(message)):
            run_the_import(monkeypatch, version)
