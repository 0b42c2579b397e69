"""LSTM, GRU and RNN, which PyTorch's tracer would unroll at one length."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from lanewise.ops import TABLE
from lanewise.ops.nn import recurrent
from lanewise.ops.value import Value
from lanewise.torch import private
from lanewise.torch.aten.conversions.table import converts

Layer = Callable[..., Sequence[Value]]  # (input, *states, *weights, reverse=)


def _network(layer: Layer, x: Value, states: Any, weights: Sequence[Value], *settings: Any) -> Any:
    has_biases, depth, _, _, is_bidirectional, batch_first = settings
    states = states if isinstance(states, tuple) else (states,)
    directions = 1 + is_bidirectional
    each = len(weights) // (depth * directions)
    x = x.transpose(0, 1) if batch_first else x
    lasts = []
    for level in range(depth):
        outputs = []
        for k in range(level * directions, (level + 1) * directions):
            own: list[Value | None] = [*weights[k * each : (k + 1) * each]]
            own[2:2] = [] if has_biases else [None, None]
            firsts = (state.select(0, k) for state in states)
            output, *last = layer(x, *firsts, *own, reverse=bool(k % directions))
            outputs.append(output)
            lasts.append(last)
        x = TABLE["cat"](outputs, -1) if is_bidirectional else output
    return x.transpose(0, 1) if batch_first else x, *map(TABLE["stack"], zip(*lasts))


def _lstm(*tensors: Any, reverse: bool) -> Sequence[Value]:
    return TABLE["lstm"](*(*tensors, None)[:8], reverse)  # type: ignore[no-any-return]


def _drops_out(arguments: dict[str, Any]) -> str | None:
    is_random = arguments["train"] and arguments["dropout"] and arguments["num_layers"] > 1
    return "dropout" if is_random else None


_LAYERS: dict[str, Layer] = {
    "lstm": _lstm,
    "gru": recurrent.gru,
    "rnn_tanh": partial(recurrent.rnn, rectified=False),
    "rnn_relu": partial(recurrent.rnn, rectified=True),
}
for _name, _layer in _LAYERS.items():
    converts(f"{_name}.input", unless=_drops_out)(partial(_network, _layer))


def _results(x: Any, states: Any, weights: Any, *settings: Any) -> tuple[Any, ...]:
    """Tensors of the right shapes and strides."""
    *_, is_bidirectional, batch_first = settings
    states = states if isinstance(states, tuple | list) else [states]
    x = x.transpose(0, 1) if batch_first else x
    output = x.new_empty((*x.shape[:2], states[0].shape[-1] * (1 + is_bidirectional)))
    lasts = (state.new_empty(state.shape) for state in states)
    return output.transpose(0, 1) if batch_first else output, *lasts


@contextlib.contextmanager
def kept_whole() -> Iterator[None]:
    """While this lasts, an export has one node for a whole network, at any length."""
    with private.traced_as({getattr(torch.ops.aten, name).input: _results for name in _LAYERS}):
        yield
