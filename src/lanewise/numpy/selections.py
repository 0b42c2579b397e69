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


def _kept(a: Tensor, mask: Tensor, neutral: float) -> Any:
    return a.where(mask, bool(neutral) if a.dtype is bool_ else neutral)


def _mean(a: Tensor, mask: Tensor) -> Any:
    """Half types stay wide."""
    return _kept(a.to(computed_in(averaged_in(a, None))), mask, 0).sum() / mask.count_nonzero()


def _variance(a: Tensor, mask: Tensor) -> Any:
    mean = _mean(a, mask)
    return _mean((a.to(mean.dtype) - mean).square(), mask)


def _extreme(name: str, *, is_largest: bool) -> Callable[..., Any]:
    def reduce(a: Tensor, mask: Tensor) -> Any:
        operator("require")(mask.count_nonzero() > 0, "the mask chooses no element")
        return operator(name)(_kept(a, mask, a.dtype.lowest if is_largest else a.dtype.highest))

    return reduce


_REDUCTIONS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    np.sum: lambda a, mask: _kept(a, mask, 0).sum(dtype=summed_in(a, None)),
    np.prod: lambda a, mask: _kept(a, mask, 1).prod(dtype=summed_in(a, None)),
    np.any: lambda a, mask: (a.to(bool_) & mask).any(),
    np.all: lambda a, mask: (a.to(bool_) | ~mask).all(),
    np.mean: lambda a, mask: _mean(a, mask).to(averaged_in(a, None)),
    np.var: lambda a, mask: _variance(a, mask).to(averaged_in(a, None)),
    np.std: lambda a, mask: _variance(a, mask).sqrt().to(averaged_in(a, None)),
    **dict.fromkeys((np.max, np.amax), _extreme("amax", is_largest=True)),
    **dict.fromkeys((np.min, np.amin), _extreme("amin", is_largest=False)),
}


def reduced(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
    """None unless the call is such a reduction. A mask of rows does better to skip the others."""
    is_plain = function in _REDUCTIONS and len(args) == 1 and not kwargs
    selection = selection_of(args[0]) if is_plain else None
    if selection is None or selection.mask.ndim < selection.source.ndim:
        return None
    return _REDUCTIONS[function](selection.source, selection.mask)
