"""Rewrites of the operators whose result's size depends on data.

Each counts first and reads the count with `item`, so that all which follows is told its size.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from lanewise.torch import private

aten = torch.ops.aten


def _size(count: torch.Tensor) -> Any:
    size = count.item()
    private.assume(size >= 0)
    return size


def _count(x: torch.Tensor) -> Any:
    return _size(torch.count_nonzero(x))


def _nonzero(x: torch.Tensor) -> Any:
    """The tracer knows that all selections by one mask have one size, so they share the count."""
    count = private.once_for(x, _count)
    return torch.nonzero_static(x, size=count).t().contiguous().t()  # as eager lays it out


def _masked_select(x: torch.Tensor, mask: torch.Tensor) -> Any:
    x, mask = (part.reshape(-1) for part in torch.broadcast_tensors(x, mask))
    return x.index_select(0, _nonzero(mask)[:, 0])


def _without_masks(x: torch.Tensor, indices: Sequence[torch.Tensor | None]) -> Any:
    """A mask stands for the indices at which it is true. None if there is none that fits."""
    plain: list[torch.Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            plain.append(index)
        elif index.ndim and index.shape == x.shape[len(plain) : len(plain) + index.ndim]:
            plain += _nonzero(index).unbind(1)
        else:
            return None
    return plain if any(new is not old for new, old in zip(plain, indices)) else None


def _index(x: torch.Tensor, indices: Sequence[torch.Tensor | None]) -> Any:
    plain = _without_masks(x, indices)
    return NotImplemented if plain is None else aten.index.Tensor(x, plain)


def _repeat_interleave(counts: torch.Tensor, *, output_size: Any = None) -> Any:
    if output_size is not None:
        return NotImplemented
    return aten.repeat_interleave.Tensor(counts, output_size=_size(counts.sum().clamp(min=0)))


def _bincount(x: torch.Tensor, weights: torch.Tensor | None = None, minlength: Any = 0) -> Any:
    private.require((x >= 0).all(), "bincount takes no negative integers")
    places = x.long()
    size = _size(torch.cat([places + 1, places.new_full((1,), minlength)]).max())
    if weights is None:
        weights = torch.ones_like(places)
    elif weights.dtype is not torch.float32:
        weights = weights.double()
    return weights.new_zeros(size).index_add(0, places, weights)


def _runs(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Of the runs of equal rows: each one's first row, each row's run, and their lengths."""
    places = torch.arange(rows.shape[0], device=rows.device)
    differs = rows != rows.index_select(0, (places - 1).clamp(min=0))
    is_first = (differs.flatten(1).any(1) if rows.ndim > 1 else differs) | (places == 0)
    starts, runs = _nonzero(is_first)[:, 0], is_first.cumsum(0) - 1
    lengths = torch.zeros_like(starts).index_add(0, runs, torch.ones_like(runs))
    return rows.index_select(0, starts), runs, lengths


def _distinct(x: torch.Tensor, dim: int | None, *, sorts: bool) -> Any:
    rows = x.reshape(-1) if dim is None else x.movedim(dim, 0)
    if sorts:
        columns = rows.flatten(1).unbind(1) if rows.ndim > 1 else [rows]
        order = torch.arange(rows.shape[0], device=x.device)
        for column in reversed(columns):
            order = order.index_select(0, column.index_select(0, order).argsort(stable=True))
        rows = rows.index_select(0, order)
    firsts, inverse, counts = _runs(rows)
    inverse = inverse.scatter(0, order, inverse) if sorts else inverse
    if dim is None:
        return firsts, inverse.view(x.shape), counts
    return firsts.movedim(0, dim), inverse, counts


def _unique_consecutive(
    x: torch.Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    return _distinct(x, dim, sorts=False)


def _with_options(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """The arguments after the first `count` only say which results are wanted."""
    return lambda *args, **options: function(*args[:count])


REWRITES: dict[private.Overload, Callable[..., Any]] = {
    aten.nonzero.default: _nonzero,
    aten.masked_select.default: _masked_select,
    aten.index.Tensor: _index,
    aten.repeat_interleave.Tensor: _repeat_interleave,
    aten.bincount.default: _bincount,
    aten._unique2.default: _with_options(functools.partial(_distinct, dim=None, sorts=True), 1),
    aten.unique_dim.default: _with_options(functools.partial(_distinct, sorts=True), 2),
    aten.unique_consecutive.default: _unique_consecutive,
}
