"""One direction of one recurrent layer, with the steps first and states of (batch, units).

The parameters are the input's weight, the state's, a projection if any, and both biases if any.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .._builder import Builder, Value, require
from .operands import float_type, require_elements
from .table import rule

_MKLDNN_LSTM = 2


def _attrs(
    mode: str, reverse: bool, x: Value, parameters: Sequence[Value], states: Sequence[Value]
) -> dict[str, object]:
    float_type(x, *parameters, *states)
    require_elements(x, *parameters)
    require(all(state.ndim for state in states), "a wrong rank")
    return {
        "mode": mode,
        "reverse": reverse,
        "state_size": states[-1].shape[-1],
        "projection_size": states[0].shape[-1] if len(parameters) % 2 else None,
        "no_bias": len(parameters) < 4,
        "num_layers": 1,
        "separate_parameters": True,
        "state_outputs": True,
    }


def layer(
    b: Builder,
    mode: str,
    reverse: bool,
    x: Value,
    parameters: Sequence[Value],
    states: Sequence[Value],
    saves: bool,
    lengths: Value | None = None,
) -> tuple[Value, ...]:
    """The output, the final states and a workspace, which is empty unless it `saves`."""
    attrs = _attrs(mode, reverse, x, parameters, states)
    attrs |= {"output_workspace": saves, "use_sequence_length": lengths is not None}
    output, *rest = b.ops("RNN", x, *parameters, *states, lengths, **attrs)
    finals = [b.reshape(final, first.shape) for final, first in zip(rest, states, strict=False)]
    return output, *finals, rest[-1] if saves else b.constant(0, torch.uint8, (0,))


def layer_backward(
    b: Builder,
    mode: str,
    reverse: bool,
    x: Value,
    parameters: Sequence[Value],
    states: Sequence[Value],
    grads: Sequence[Value | None],
    workspace: Value,
    lengths: Value | None = None,
) -> tuple[Value, ...]:
    """The gradients of x, the parameters and the states, from those of `layer`'s results."""
    attrs = _attrs(mode, reverse, x, parameters, states)
    saved = workspace if workspace.dtype.is_floating_point else None
    shapes = [(*x.shape[:2], states[0].shape[-1]), *(state.shape for state in states)]
    output, hidden, *cell = (
        grad or b.constant(0, x.dtype, shape) for grad, shape in zip(grads, shapes, strict=True)
    )
    # The forward outputs are not read, so their gradients stand for them.
    inputs = (x, *parameters, states[0], output, output, hidden, hidden, *states[1:], *cell, *cell)
    attrs |= {"output_workspace": saved is not None, "use_sequence_length": lengths is not None}
    return b.ops("_backward_RNN", *inputs, lengths, saved, **attrs)[
        : 1 + len(parameters) + len(states)
    ]


@rule("mkldnn_rnn_layer")
def _lstm(
    b: Builder,
    x: Value,
    input_weight: Value,
    state_weight: Value,
    input_bias: Value,
    state_bias: Value,
    hidden: Value,
    cell: Value,
    reverse: bool,
    batch_sizes: Sequence[int],
    mode: int,
    _hidden_size: int,
    _layers: int,
    has_biases: bool,
    _bidirectional: bool,
    _batch_first: bool,
    train: bool,
) -> tuple[Value, ...]:
    require(mode == _MKLDNN_LSTM and not batch_sizes, "another cell, or packed sequences")
    parameters = (input_weight, state_weight, input_bias, state_bias)[: 4 if has_biases else 2]
    return layer(b, "lstm", reverse, x, parameters, (hidden, cell), train)


@rule("mkldnn_rnn_layer_backward")
def _lstm_backward(
    b: Builder,
    x: Value,
    input_weight: Value,
    state_weight: Value,
    input_bias: Value,
    state_bias: Value,
    hidden: Value,
    cell: Value,
    _output: Value,
    _final_hidden: Value,
    _final_cell: Value,
    output_grad: Value | None,
    hidden_grad: Value | None,
    cell_grad: Value | None,
    reverse: bool,
    mode: int,
    _hidden_size: int,
    _layers: int,
    has_biases: bool,
    _train: bool,
    _bidirectional: bool,
    batch_sizes: Sequence[int],
    _batch_first: bool,
    workspace: Value,
) -> tuple[Value | None, ...]:
    require(mode == _MKLDNN_LSTM and not batch_sizes, "another cell, or packed sequences")
    parameters = (input_weight, state_weight, input_bias, state_bias)[: 4 if has_biases else 2]
    given = (output_grad, hidden_grad, cell_grad)
    grads = layer_backward(b, "lstm", reverse, x, parameters, (hidden, cell), given, workspace)
    return grads if has_biases else (*grads[:3], None, None, *grads[3:])
