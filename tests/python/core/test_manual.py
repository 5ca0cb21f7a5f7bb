"""Runs each Python block of the README and the guides, under the interpreter that it needs."""

import importlib.util
import json
import re
from pathlib import Path

import numpy as np
import pytest

import dnnl_ops

ROOT = Path(__file__).parents[3]
WEIGHT = np.random.default_rng(0).normal(size=(1000, 3, 1, 1)).astype("float32")


def blocks():
    for page in (
        "README.md",
        "docs/embedding.md",
        "docs/python.md",
        "docs/pytorch.md",
        "docs/quantization.md",
        "docs/rnn.md",
        "docs/serving.md",
    ):
        text = (ROOT / page).read_text()
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            needs_mxnet = re.search(r"import .*mxnet|from mxnet", block[1])
            if importlib.util.find_spec("mxnet" if needs_mxnet else "torch"):
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block[1], id=f"{page}:{line}")


def save_symbol(folder):
    def node(op, name, *inputs, **attrs):
        return {"op": op, "name": name, "inputs": [[i, 0, 0] for i in inputs], "attrs": attrs}

    nodes = [
        node("null", "data"),
        node("null", "weight"),
        node("Pooling", "pool", 0, kernel="(1,1)", pool_type="avg", global_pool="True"),
        node("Convolution", "conv", 2, 1, kernel="(1,1)", num_filter="1000", no_bias="True"),
        node("Flatten", "scores", 3),
    ]
    symbol = {"nodes": nodes, "arg_nodes": [0, 1], "heads": [[4, 0, 0]]}
    symbol["attrs"] = {"mxnet_version": ["int", 10901]}
    (folder / "model-symbol.json").write_text(json.dumps(symbol))
    dnnl_ops.save_params(folder / "model-0000.params", {"arg:weight": WEIGHT})


def save_onnx(folder):
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        model (float[N, 3, 224, 224] data) => (float[N, 1000] scores) {
            pool = GlobalAveragePool(data)
            conv = Conv(pool, weight)
            scores = Flatten(conv)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "weight"))
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize("code", list(blocks()))
def test_block_runs(code, run_python, tmp_path):
    save_symbol(tmp_path)
    if importlib.util.find_spec("onnx"):
        save_onnx(tmp_path)
    run_python(code)
