"""A language model of Qwen2.5-0.5B's sizes with random 4-bit weights, too large for most caches.

Its nodes and names are those that onnxruntime-genai's builder gives a Llama.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LAYERS, WIDTH, HIDDEN, VOCABULARY, POSITIONS = 24, 896, 4864, 151936, 2048
HEADS, KEY_HEADS, HEAD_SIZE = 14, 2, 64
BLOCK = 32


class Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, op: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        """Returns the first output, which gets a name if none is given."""
        outputs = outputs or (f"value{len(self.nodes)}",)
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def contrib(self, op: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        return self.add(op, inputs, *outputs, domain="com.microsoft", **attributes)

    def weight(self, name: str, columns: int, depth: int) -> list[str]:
        """The scales keep a product as large as its data. They have both signs, as real ones do."""
        blocks = (columns, depth // BLOCK)
        codes = self.random.integers(0, 256, (*blocks, BLOCK // 2), np.uint8)
        scales = self.random.standard_normal(blocks, np.float32) / (4.6 * depth**0.5)
        return [
            self.constant(f"{name}.MatMul.weight_Q4", codes),
            self.constant(f"{name}.MatMul.weight_scales", scales),
        ]

    def product(self, x: str, weight: list[str], columns: int, depth: int, *output: str) -> str:
        form = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        return self.contrib("MatMulNBits", [x, *weight], *output, **form)

    def linear(self, x: str, name: str, columns: int, depth: int = WIDTH) -> str:
        return self.product(x, self.weight(name, columns, depth), columns, depth)

    def norm(self, residual: str, x: str | None, name: str) -> tuple[str, str]:
        """The sum, and its normal form."""
        gain = self.constant(f"{name}.weight", np.ones(WIDTH, np.float32))
        if x is None:
            return residual, self.add("SimplifiedLayerNormalization", [residual, gain], axis=-1)
        outputs = (name, "", "", f"{name}.sum")
        self.contrib(
            "SkipSimplifiedLayerNormalization", [residual, x, gain], *outputs, epsilon=1e-5
        )
        return outputs[3], name

    def layer(self, residual: str, x: str | None, index: int) -> tuple[str, str]:
        name = f"model.layers.{index}"
        residual, x = self.norm(residual, x, f"{name}.input_layernorm")
        x = self.linear(x, f"{name}.attn.qkv_proj", (HEADS + 2 * KEY_HEADS) * HEAD_SIZE)
        x = self.contrib(
            "GroupQueryAttention",
            [x, "", "", *cache("past_key_values", index), "last", "total", "cos", "sin"],
            *(f"{name}.attn", *cache("present", index)),
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        )
        x = self.linear(x, f"{name}.attn.o_proj", WIDTH)
        residual, x = self.norm(residual, x, f"{name}.post_attention_layernorm")
        gate, up = (self.linear(x, f"{name}.mlp.{part}_proj", HIDDEN) for part in ("gate", "up"))
        x = self.add("Mul", [self.add("Mul", [gate, self.add("Sigmoid", [gate])]), up])
        return residual, self.linear(x, f"{name}.mlp.down_proj", WIDTH, HIDDEN)


def cache(prefix: str, *layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{kind}" for layer in layers for kind in ("key", "value")]


def write(path: Path) -> None:
    b = Builder()
    angles = np.outer(range(POSITIONS), 1e6 ** -np.arange(0, 1, 2 / HEAD_SIZE))
    b.constant("cos", np.cos(angles).astype(np.float32))
    b.constant("sin", np.sin(angles).astype(np.float32))
    lengths = b.add("ReduceSum", ["attention_mask", b.constant("one", [1])], keepdims=0)
    b.add("Cast", [b.add("Sub", [lengths, "one"])], "last", to=TensorProto.INT32)
    width = b.add("Gather", [b.add("Shape", ["attention_mask"]), b.constant("second", 1)])
    b.add("Cast", [width], "total", to=TensorProto.INT32)

    # One table serves as the embeddings and as the output layer.
    codes, scales = b.weight("lm_head", VOCABULARY, WIDTH)
    table = b.add("Reshape", [codes, b.constant("rows", [VOCABULARY, WIDTH // 2])])
    residual = b.contrib("GatherBlockQuantized", [table, "input_ids", scales], block_size=BLOCK)
    x = None
    for index in range(LAYERS):
        residual, x = b.layer(residual, x, index)
    _, x = b.norm(residual, x, f"model.layers.{LAYERS}.final_norm_layernorm")
    b.product(x, [codes, scales], VOCABULARY, WIDTH, "logits")

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape = ["batch", KEY_HEADS, length, HEAD_SIZE]
        return [port(name, TensorProto.FLOAT, shape) for name in cache(prefix, *range(LAYERS))]

    port = helper.make_tensor_value_info
    inputs = [
        port("input_ids", TensorProto.INT64, ["batch", "new"]),
        port("attention_mask", TensorProto.INT64, ["batch", "length"]),
        *caches("past_key_values", "past"),
    ]
    logits = port("logits", TensorProto.FLOAT, ["batch", "new", VOCABULARY])
    outputs = [logits, *caches("present", "length")]
    graph = helper.make_graph(b.nodes, "llama", inputs, outputs, b.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
