"""Convolution and transposed convolution in one to three dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from .._builder import Builder, Value, require
from .operands import float_type, masked, per_axis, require_elements
from .table import rule

_Sizes = Sequence[int]


def _describe(
    x: Value,
    weight: Value,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
) -> tuple[str, int, dict[str, object]]:
    """Our operator, its number of filters, and its attributes but for the bias."""
    rank = weight.ndim - 2
    require(1 <= rank <= 3 and x.ndim == weight.ndim, "a wrong rank")
    require_elements(weight)
    require(all(x.shape[1:]), "an empty tensor")
    filters = weight.shape[1] * groups if transposed else weight.shape[0]
    attrs: dict[str, object] = {
        "kernel": weight.shape[2:],
        "stride": per_axis(stride, rank),
        "pad": per_axis(padding, rank),
        "dilate": per_axis(dilation, rank),
        "num_filter": filters,
        "num_group": groups,
    }
    require(min(output_padding, default=0) >= 0, "negative output padding")
    if transposed:
        attrs["adj"] = per_axis(output_padding, rank)
    return "Deconvolution" if transposed else "Convolution", filters, attrs


@rule("convolution")
def _convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
) -> Value:
    float_type(x, weight, bias)
    name, _, attrs = _describe(
        x, weight, stride, padding, dilation, transposed, output_padding, groups
    )
    output = b.op(name, x, weight, bias, no_bias=bias is None, **attrs)
    require(all(output.shape[1:]), "an empty tensor")
    return output


@rule("mkldnn_convolution")
def _mkldnn_convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    padding: _Sizes,
    stride: _Sizes,
    dilation: _Sizes,
    groups: int,
) -> Value:
    return _convolution(b, x, weight, bias, stride, padding, dilation, False, (), groups)


@rule("convolution_backward")
def _convolution_backward(
    b: Builder,
    grad: Value,
    x: Value,
    weight: Value,
    _bias_sizes: _Sizes | None,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
    mask: Sequence[bool],
) -> tuple[Value | None, ...]:
    dtype = float_type(grad, x, weight)
    name, filters, attrs = _describe(
        x, weight, stride, padding, dilation, transposed, output_padding, groups
    )
    bias = b.constant(0, dtype, (filters,)) if mask[2] else None  # Only its shape counts.
    grads = b.ops("_backward_" + name, grad, x, weight, bias, no_bias=bias is None, **attrs)
    return masked((*grads, None)[:3], mask)


@rule("mkldnn_reorder_conv2d_weight mkldnn_reorder_conv3d_weight")
def _reorder_weight(_b: Builder, weight: Value, *_geometry: object) -> Value:
    """A weight that may change cannot keep a pack, so each convolution packs it itself."""
    float_type(weight)
    return weight
