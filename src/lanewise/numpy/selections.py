"""Reductions of `array[mask]` that read the array and the mask, and so need no compaction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.ir.dtypes import bool_, computed_in
from lanewise.numpy.operands import selection_of
from lanewise.numpy.promotion import averaged_in, summed_in
from lanewise.numpy.translation import operator
from lanewise.tensor.tensor import Tensor

_Dims = tuple[int, ...]


def _kept(a: Tensor, mask: Tensor, neutral: float) -> Any:
    return operator("where")(mask, a, bool(neutral) if a.dtype is bool_ else neutral)


def _average(a: Tensor, mask: Tensor, dims: _Dims, count: int) -> Any:
    wide = a.to(computed_in(averaged_in(a, None)))
    return _kept(wide, mask, 0).sum(dims) / count


def _mean(a: Tensor, mask: Tensor, dims: _Dims, count: int) -> Any:
    return _average(a, mask, dims, count).to(averaged_in(a, None))


def _variance(a: Tensor, mask: Tensor, dims: _Dims, count: int) -> Any:
    mean = _average(a, mask, dims, count)
    return _average((a.to(mean.dtype) - mean).square(), mask, dims, count)


def _extreme(name: str, is_largest: bool) -> Callable[..., Any]:
    def reduce(a: Tensor, mask: Tensor, dims: _Dims, count: int) -> Any:
        operator("require")(operator("full")((), count) > 0, "the mask chooses no element")
        neutral = a.dtype.lowest if is_largest else a.dtype.highest
        return operator(name)(_kept(a, mask, neutral), dims)

    return reduce


_REDUCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: lambda a, mask, dims, _: _kept(a, mask, 0).sum(dims, dtype=summed_in(a, None)),
    np.prod: lambda a, mask, dims, _: _kept(a, mask, 1).prod(dims, dtype=summed_in(a, None)),
    np.any: lambda a, mask, dims, _: (a.to(bool_) & mask).any(dims),
    np.all: lambda a, mask, dims, _: (a.to(bool_) | ~mask).all(dims),
    np.mean: _mean,
    np.var: lambda a, *rest: _variance(a, *rest).to(averaged_in(a, None)),
    np.std: lambda a, *rest: _variance(a, *rest).sqrt().to(averaged_in(a, None)),
    **dict.fromkeys((np.max, np.amax), _extreme("amax", is_largest=True)),
    **dict.fromkeys((np.min, np.amin), _extreme("amin", is_largest=False)),
}


def reduced(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
    """None unless the call is such a reduction, over all the dims or over the chosen one."""
    if function not in _REDUCTIONS or not args or (selection := selection_of(args[0])) is None:
        return None
    axis, *others = (*args[1:], *kwargs.values()) or (None,)
    if others or kwargs.keys() - {"axis"} or not (axis is None or (type(axis) is int and not axis)):
        return None
    source, chosen = selection.source, args[0].tensor
    dims = tuple(range(source.ndim if axis is None else selection.mask.ndim))
    count = chosen.numel() if axis is None else chosen.shape[0]
    result: Tensor = _REDUCTIONS[function](source, selection.spread_mask, dims, count)
    return result
