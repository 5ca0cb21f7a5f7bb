"""Takes nn.LSTM, nn.GRU and nn.RNN a layer at a time, where PyTorch would go step by step."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._builder import Unsupported, require
from .._rules.recurrent import layer, layer_backward
from .modules import convert_dense
from .tensor import OVERRIDES, keep_gradients_dense, run


class _Layer(torch.autograd.Function):  # type: ignore[misc]
    """Takes the data, the parameters and the states, and gives the output and the final states."""

    @staticmethod
    def forward(
        context: Any, mode: str, reverse: bool, saves: bool, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        *results, workspace = run(layer, (mode, reverse, *_group(mode, tensors), saves), {})
        context.kind = (mode, reverse)
        context.save_for_backward(*tensors, workspace)
        return tuple(results)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        *tensors, workspace = context.saved_tensors
        operands = (*context.kind, *_group(context.kind[0], tensors), grads, workspace)
        return None, None, None, *run(layer_backward, operands, {})


def _group(mode: str, tensors: Sequence[torch.Tensor]) -> tuple[object, ...]:
    states = 2 if mode == "lstm" else 1
    return tensors[0], tensors[1:-states], tensors[-states:]


def _stack(
    mode: str,
    x: torch.Tensor,
    states: torch.Tensor | Sequence[torch.Tensor],
    parameters: Sequence[torch.Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[torch.Tensor, ...]:
    states = [states] if isinstance(states, torch.Tensor) else states
    directions = 1 + bidirectional
    passes = layers * directions
    require(all(len(state) == passes > 0 for state in states), "a wrong number of states")
    count, rest = divmod(len(parameters), passes)
    require(count in ((4, 5) if has_biases else (2, 3)) and not rest, "a wrong number of weights")
    x = x.transpose(0, 1) if batch_first else x
    finals = []
    for depth in range(layers):
        if depth > 0:
            x = torch.dropout(x, dropout, train)
        outputs = []
        for direction in range(directions):
            index = depth * directions + direction
            own = parameters[index * count : (index + 1) * count]
            if count == 5:  # Our operator takes the projection before the biases.
                own = [*own[:2], own[4], *own[2:4]]
            tensors = (x, *own, *(state[index] for state in states))
            keep_gradients_dense(tensors)
            saves = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
            output, *final = _Layer.apply(mode, direction == 1, saves, *tensors)
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, 2) if bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def _override(mode: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    # The form for packed sequences has the parameters where ours has a flag.
    is_padded = len(args) == 9 and isinstance(args[3], bool)
    if is_padded and not torch.is_autocast_enabled("cpu"):
        with contextlib.suppress(Unsupported):
            return _stack(mode, *args)
    # PyTorch's steps add the data's share into the states', so those must be ours to reach us.
    return original(*convert_dense(args[:3]), *args[3:], **kwargs)


for _mode in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _original = getattr(torch, _mode)
    OVERRIDES[_original] = functools.partial(_override, _mode, _original)
