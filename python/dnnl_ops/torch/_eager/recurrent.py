"""Takes nn.LSTM, nn.GRU and nn.RNN a layer at a time, where PyTorch would go step by step.

All that lies between the layers runs on dense tensors, since it is many small calls.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from .._builder import Unsupported, require
from .._rules.recurrent import layer, layer_backward
from .fallbacks import note_fallback
from .packing import blocks_of, run_packed
from .tensor import OVERRIDES, Tensor, can_hold, map_tensors, memory_of, run, wrap


class _Layer(torch.autograd.Function):  # type: ignore[misc]
    """Takes the data, the parameters and the states, and gives the output and the final states."""

    @staticmethod
    def forward(
        context: Any,
        mode: str,
        reverse: bool,
        saves: bool,
        lengths: torch.Tensor | None,
        *tensors: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        operands = (mode, reverse, *_group(mode, tensors), saves, lengths)
        *results, workspace = map(memory_of, run(layer, operands, {}))
        context.kind = (mode, reverse)
        context.save_for_backward(*tensors, workspace, lengths)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        *tensors, workspace, lengths = context.saved_tensors
        operands = (*context.kind, *_group(context.kind[0], tensors), grads, workspace, lengths)
        return None, None, None, None, *_LayerGradient.apply(operands, *tensors, *grads)


class _LayerGradient(torch.autograd.Function):  # type: ignore[misc]
    """Refuses a second derivative by way of any of its sources.

    `once_differentiable` follows only the incoming gradients, and so lets a gradient penalty lose
    this layer's share without a word.
    """

    @staticmethod
    def forward(
        _context: Any, operands: tuple[object, ...], *_sources: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        return tuple(map(memory_of, run(layer_backward, operands, {})))

    @staticmethod
    def backward(_context: Any, *_grads: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "dnnl_ops has no second derivative of a recurrent layer; run it on dense tensors"
        )


class _Crossing(torch.autograd.Function):  # type: ignore[misc]
    """Copies a tensor of ours into a dense one, or the other way. PyTorch's copy needs no plan."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        context.was_ours = isinstance(x, Tensor)
        return memory_of(x).clone() if context.was_ours else wrap(x.detach().clone())

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> torch.Tensor:
        return _as_ours(grad) if context.was_ours else _as_dense(grad)


def _as_dense(x: torch.Tensor) -> torch.Tensor:
    return _Crossing.apply(x) if isinstance(x, Tensor) else x


def _as_ours(x: torch.Tensor) -> torch.Tensor:
    return _Crossing.apply(x) if can_hold(x) else x


def _group(mode: str, tensors: Sequence[torch.Tensor]) -> tuple[object, ...]:
    states = 2 if mode == "lstm" else 1
    return tensors[0], tensors[1:-states], tensors[-states:]


def _one_pass(
    mode: str,
    reverse: bool,
    parameters: Sequence[torch.Tensor],
    x: torch.Tensor,
    states: Sequence[torch.Tensor],
    lengths: torch.Tensor | None = None,
) -> Sequence[torch.Tensor]:
    if len(parameters) == 5:  # Our operator takes the projection before the biases.
        parameters = [*parameters[:2], parameters[4], *parameters[2:4]]
    tensors = (x, *parameters, *states)
    saves = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
    results: Sequence[torch.Tensor] = _Layer.apply(mode, reverse, saves, lengths, *tensors)
    return results


def _stack(
    mode: str,
    x: torch.Tensor,
    batch_sizes: torch.Tensor | None,
    states: torch.Tensor | Sequence[torch.Tensor],
    parameters: Sequence[torch.Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
) -> tuple[torch.Tensor, ...]:
    states = [states] if isinstance(states, torch.Tensor) else states
    directions = 1 + bidirectional
    passes = layers * directions
    is_whole = all(state.ndim == 3 and len(state) == passes > 0 for state in states)
    require(is_whole, "a wrong number of states")
    count, rest = divmod(len(parameters), passes)
    require(count in ((4, 5) if has_biases else (2, 3)) and not rest, "a wrong number of weights")
    blocks = None
    if batch_sizes is not None:
        require(x.ndim == 2, "a wrong rank")
        weights = sum(parameter.numel() for parameter in parameters) // passes
        blocks = blocks_of(batch_sizes, len(x), states[0].shape[1], weights)
    x = x.transpose(0, 1) if batch_first else x
    finals = []
    for depth in range(layers):
        if depth > 0:
            x = torch.dropout(x, dropout, train)
        outputs = []
        for index in range(depth * directions, (depth + 1) * directions):
            reverse = index > depth * directions
            own = parameters[index * count : (index + 1) * count]
            one_pass = functools.partial(_one_pass, mode, reverse, own)
            if blocks:
                one_pass = functools.partial(run_packed, blocks, one_pass, reverse)
            output, *final = one_pass(x, [state[index] for state in states])
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, 2 if blocks is None else 1) if bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def _recurrent(mode: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    args = map_tensors(_as_dense, args)
    kwargs = {name: map_tensors(_as_dense, x) for name, x in kwargs.items()}
    try:
        require(len(args) == 9, "arguments by name")
        require(not torch.is_autocast_enabled("cpu"), "autocast")
        # The form for packed sequences has the parameters where the other has a flag.
        packed: Any = (args[0], None, *args[1:]) if isinstance(args[3], bool) else args
        results = _stack(mode, *packed)
    except Unsupported as reason:
        results = original(*args, **kwargs)
        note_fallback(f"aten.{mode}", str(reason))
    return map_tensors(_as_ours, results)


def _repack(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """On our tensors, PyTorch would make several calls for each distinct length."""
    kwargs = {name: map_tensors(_as_dense, x) for name, x in kwargs.items()}
    data, sizes = original(*map_tensors(_as_dense, args), **kwargs)
    return _as_ours(data), sizes


for _mode in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _original = getattr(torch, _mode)
    OVERRIDES[_original] = functools.partial(_recurrent, _mode, _original)
for _original in torch._pack_padded_sequence, torch._pad_packed_sequence:
    OVERRIDES[_original] = functools.partial(_repack, _original)
