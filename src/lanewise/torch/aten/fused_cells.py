"""Rewrites of the operators that `LSTMCell` calls only on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from lanewise.torch import private

aten = torch.ops.aten


def _wide(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _lstm_cell(given: Any, own: Any, cell: Any, *biases: Any) -> Any:
    """The hidden state, the cell, and for the gradient the gates side by side."""
    total: Any = sum(_wide(x) for x in (given, own, *biases) if x is not None)
    admit, keep, new, show = total.chunk(4, 1)
    admit, keep, new, show = gates = admit.sigmoid(), keep.sigmoid(), new.tanh(), show.sigmoid()
    cell = keep * cell + admit * new
    results = show * cell.tanh(), cell, torch.cat(gates, 1)
    return tuple(x.to(given.dtype).contiguous() for x in results)


def _lstm_cell_backward(
    of_hidden: Any, of_cell: Any, before: Any, after: Any, gates: Any, has_bias: bool
) -> Any:
    """The gradients of the gates' sums, of the earlier cell, and of a bias."""
    admit, keep, new, show = _wide(gates).chunk(4, 1)
    of_hidden, of_cell = (0 if x is None else x for x in (of_hidden, of_cell))
    squashed = _wide(after).tanh()
    of_cell = of_hidden * show * (1 - squashed * squashed) + of_cell
    slopes = [
        of_cell * new * admit * (1 - admit),
        of_cell * before * keep * (1 - keep),
        of_cell * admit * (1 - new * new),
        of_hidden * squashed * show * (1 - show),
    ]
    of_gates, of_before = (
        x.to(gates.dtype).contiguous() for x in (torch.cat(slopes, 1), of_cell * keep)
    )
    return of_gates, of_before, of_gates.sum(0) if has_bias else None


REWRITES: dict[private.Overload, Callable[..., Any]] = {
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._thnn_fused_lstm_cell_backward_impl.default: _lstm_cell_backward,
}
