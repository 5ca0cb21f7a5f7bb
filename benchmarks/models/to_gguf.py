"""Writes a 4-bit Llama of onnxruntime-genai's as a GGUF file, for llama.cpp.

Q4_0 is the same format: blocks of 32 codes around 8, each with one scale. So the codes stay as they
are, and only the scales are rounded, to float16. The file has no tokenizer.
"""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
from generators import HEAD_SIZE

PRODUCTS = {"attn.o": "attn_output", **{f"mlp.{x}": f"ffn_{x}" for x in ("gate", "up", "down")}}
NORMS = {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}


def q4_0(codes: Any, scales: Any) -> Any:
    """Byte i of a block holds its codes i and i + 16, after the scale."""
    each = np.stack([codes & 15, codes >> 4], -1).reshape(*scales.shape, 32)
    halves = scales.astype(np.float16)[..., None].view(np.uint8)
    return np.concatenate([halves, each[..., :16] | each[..., 16:] << 4], -1).reshape(
        len(codes), -1
    )


def interleaved(rows: Any) -> Any:
    """llama.cpp's Llama turns neighbours in a head, where ONNX's turns its two halves."""
    return rows.reshape(-1, 2, HEAD_SIZE // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def write(model: Path, path: Path) -> None:
    graph = onnx.load(model).graph
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    attention = [node for node in graph.node if node.op_type == "GroupQueryAttention"]
    heads, key_heads = (
        onnx.helper.get_node_attr_value(attention[0], name)
        for name in ("num_heads", "kv_num_heads")
    )
    sines = arrays[attention[0].input[8]]
    writer = gguf.GGUFWriter(path, "llama")

    def matrix(name: str) -> Any:
        return q4_0(arrays[f"{name}.MatMul.weight_Q4"], arrays[f"{name}.MatMul.weight_scales"])

    def add(name: str, value: Any) -> None:
        kind = gguf.GGMLQuantizationType.Q4_0 if value.ndim == 2 else None
        writer.add_tensor(f"{name}.weight", value, raw_dtype=kind)

    final_norm = arrays[f"model.layers.{len(attention)}.final_norm_layernorm.weight"]
    add("output_norm", final_norm)
    add("token_embd", matrix("lm_head"))
    for index in range(len(attention)):
        layer, block = f"model.layers.{index}", f"blk.{index}"
        ends = [heads * HEAD_SIZE, (heads + key_heads) * HEAD_SIZE]
        queries, keys, values = np.split(matrix(f"{layer}.attn.qkv_proj"), ends)
        add(f"{block}.attn_q", interleaved(queries))
        add(f"{block}.attn_k", interleaved(keys))
        add(f"{block}.attn_v", values)
        for theirs, name in PRODUCTS.items():
            add(f"{block}.{name}", matrix(f"{layer}.{theirs}_proj"))
        for theirs, name in NORMS.items():
            add(f"{block}.{name}", arrays[f"{layer}.{theirs}.weight"])

    writer.add_tokenizer_model("none")
    writer.add_vocab_size(len(arrays["lm_head.MatMul.weight_Q4"]))
    writer.add_context_length(len(sines))
    writer.add_block_count(len(attention))
    writer.add_embedding_length(len(final_norm))
    writer.add_feed_forward_length(len(arrays["model.layers.0.mlp.up_proj.MatMul.weight_Q4"]))
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    # At position 1, the second pair turns by base^(-2 / HEAD_SIZE).
    writer.add_rope_freq_base(float(np.arcsin(sines[1, 1], dtype=float) ** (-HEAD_SIZE / 2)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
