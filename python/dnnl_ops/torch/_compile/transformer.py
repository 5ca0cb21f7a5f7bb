"""In inference, nn.MultiheadAttention and nn.TransformerEncoderLayer are one opaque call each.

These stand in for those calls, with their arguments, and spell out the layers.
"""

from __future__ import annotations

import math

import torch.nn.functional as F
from torch import Tensor

_KEY_PADDING = 1


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    layers = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    query, key, value = (F.linear(*x).unflatten(-1, (heads, -1)).transpose(1, 2) for x in layers)
    if mask is not None:  # Any number but 0 hides a key.
        mask = (mask[:, None, None] if mask_type == _KEY_PADDING else mask) == 0
    weights = None
    if need_weights:
        scores = query @ key.transpose(2, 3) / math.sqrt(query.shape[3])
        weights = (scores if mask is None else scores.where(mask, -math.inf)).softmax(3)
        mixed = weights @ value
        weights = weights.mean(1) if average_weights else weights
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    first_gamma: Tensor,
    first_beta: Tensor,
    second_gamma: Tensor,
    second_beta: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        layers = (in_weight, in_bias, out_weight, out_bias)
        return multi_head_attention(x, x, x, width, heads, *layers, mask, False, False, mask_type)[
            0
        ]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = (F.gelu if use_gelu else F.relu)(F.linear(x, up_weight, up_bias))
        return F.linear(hidden, down_weight, down_bias)

    for block, *norm in (
        (attend, first_gamma, first_beta),
        (feed_forward, second_gamma, second_beta),
    ):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps)
    return x
