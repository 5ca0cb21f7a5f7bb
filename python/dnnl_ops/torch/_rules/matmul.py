"""Matrix products, linear layers and attention."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .._builder import Builder, Value, require
from .arithmetic import add, mul
from .operands import broadcast_shape, float_type, masked, require_elements, widen
from .table import rule


@rule("dot", (1, 1))
@rule("mv", (2, 1))
@rule("mm", (2, 2))
@rule("bmm", (3, 3))
def _product(ranks: tuple[int, int], b: Builder, x: Value, y: Value) -> Value:
    float_type(x, y)
    require((x.ndim, y.ndim) == ranks and x.shape[:-2] == y.shape[:-2], "wrong shapes")
    return b.op("matmul", x, y)


@rule("addmv", (2, 1))
@rule("addmm", (2, 2))
@rule("baddbmm", (3, 3))
def _add_product(
    ranks: tuple[int, int], b: Builder, term: Value, x: Value, y: Value, beta: float, alpha: float
) -> Value:
    dtype = float_type(term, x, y)
    is_layer = ranks == (x.ndim, y.ndim) == (2, 2) and term.shape == y.shape[1:]
    if is_layer and alpha == beta == 1 and y.numel:
        return _linear(b, x, b.op("transpose", y, axes=(1, 0)), term)
    require(alpha != 0, "alpha=0, which hides NaN in some types only")
    result = _product(ranks, b, widen(b, x), widen(b, y))
    require(broadcast_shape(term.shape, result.shape) == result.shape, "wrong shapes")
    if alpha != 1:
        result = mul(b, result, alpha)
    if beta != 0:  # Otherwise NaN in the term does not count.
        result = add(b, result, widen(b, term), beta)
    return b.cast(result, dtype)


def _layer(weight: Value) -> dict[str, object]:
    require(weight.ndim == 2, "a weight that is no matrix")
    return {"num_hidden": weight.shape[0], "flatten": False}


@rule("mkldnn_linear")
def _linear(b: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    float_type(x, weight, bias)
    return b.op("FullyConnected", x, weight, bias, no_bias=bias is None, **_layer(weight))


@rule("mkldnn_linear_backward")
def _linear_backward(
    b: Builder, x: Value, grad: Value, weight: Value, mask: Sequence[bool]
) -> tuple[Value | None, ...]:
    float_type(x, grad, weight)
    return masked(b.ops("_backward_FullyConnected", grad, x, weight, **_layer(weight)), mask)


@rule("mkldnn_linear_backward_input")
def _linear_backward_input(b: Builder, size: Sequence[int], grad: Value, weight: Value) -> Value:
    float_type(grad, weight)
    return b.reshape(b.op("matmul", grad, weight), size)


@rule("mkldnn_linear_backward_weights")
def _linear_backward_weights(
    b: Builder, grad: Value, x: Value, weight: Value, has_bias: bool
) -> tuple[Value | None, ...]:
    return _linear_backward(b, x, grad, weight, (False, True, has_bias))[1:]


def _attention_attrs(
    operands: Sequence[Value], dropout: float, causal: bool, mask: Value | None, scale: float | None
) -> dict[str, object]:
    dtype = float_type(*operands)
    require_elements(*operands)
    require(dropout == 0, "dropout")
    require(all(x.ndim == 4 for x in operands), "a wrong rank")
    require(all(x.shape[3] == operands[0].shape[3] for x in operands), "heads of different sizes")
    if mask is not None:
        require(mask.dtype in (dtype, torch.float32) and mask.ndim in (2, 4), "a wrong mask")
    return {
        "scale": scale,
        "causal": "top_left" if causal else "none",
        "use_mask": mask is not None,
    }


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    causal: bool,
    mask: Value | None,
    scale: float | None,
) -> tuple[Value, ...]:
    attrs = _attention_attrs((query, key, value), dropout, causal, mask, scale)
    output, log_sum = b.ops("Attention", query, key, value, _mask(b, mask, query), **attrs)
    if mask is not None:  # For a query that sees no key, PyTorch's backward pass needs 0.
        is_hidden = b.op("_npi_equal_scalar", log_sum, scalar=float("-inf"))
        log_sum = b.op("_npi_where", is_hidden, b.constant(0, log_sum.dtype), log_sum)
    return output, log_sum


def _mask(b: Builder, mask: Value | None, query: Value) -> Value | None:
    return b.cast(mask, query.dtype) if mask and query.dtype == torch.float64 else mask


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    b: Builder,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    output: Value,
    log_sum: Value,
    dropout: float,
    causal: bool,
    mask: Value | None,
    scale: float | None,
) -> tuple[Value, ...]:
    operands = (grad, query, key, value, output)
    attrs = _attention_attrs(operands, dropout, causal, mask, scale)
    return b.ops("_backward_Attention", *operands, log_sum, _mask(b, mask, query), **attrs)[:3]
