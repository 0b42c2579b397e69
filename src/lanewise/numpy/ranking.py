"""SciPy's `rankdata`."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError
from lanewise.ir.dtypes import float64
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.originals import as_codes, has_no_kernels
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axis, operator
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor

_METHODS = ("average", "min", "max", "dense", "ordinal")


def _unranked(a: Data, dim: int, skip_nan: bool) -> Tensor | None:
    """The elements that get no rank. A NaN that is not skipped takes its slice with it."""
    counted = a.counted(skip_nan)
    if skip_nan or not a.has_nans:
        return None if counted is None else ~counted
    if counted is None:
        return a.is_nan().any(dim, keepdim=True)
    return ~counted | (a.is_nan() & counted).any(dim, keepdim=True)


def _rankdata(a: Data, method: str, axis: Axis | None, nan_policy: str) -> Answer:
    if method not in _METHODS:
        choices = ", ".join(_METHODS)
        raise ArgumentError(f'rankdata: unknown method "{method}"; there are {choices}')
    skip_nan = a.skips_nan(nan_policy, "rankdata")
    a, dim = a.flattened(axis)
    unranked = _unranked(a, dim, skip_nan)
    if unranked is not None and method != "average":  # as in SciPy, the data decides the dtype
        has_any = as_size(unranked.any().long(), "the dtype of ranks", is_count=True) > 0
        unranked = unranked if has_any else None
    ranks = operator("ranks")(a.values, dim, method, a.present(skip_nan))
    if unranked is not None:
        ranks = ranks.to(float64).masked_fill(unranked, math.nan)
    if a.mask is None:
        return Answer(ranks)
    counted = a.counted(skip_nan)
    return Answer(ranks, None if counted is None else ~counted)


_RANKDATA = Statistic(_rankdata, "rankdata", Gives.NUMBERS)


def rankdata(
    a: ArrayLike,
    method: str = "average",
    *,
    axis: Axis | None = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return each element's rank along `axis`, from 1, as `scipy.stats.rankdata` does.

    Equal elements share the "average", "min" or "max" of their ranks. "dense" counts distinct
    values, and "ordinal" ranks by position. What is left out gets NaN. Ranks are float64 if they
    are averages or some are NaN, and otherwise int64.
    """
    try:
        return _RANKDATA(a, method, axis, nan_policy, nodata=nodata)
    except DTypeError:
        if nodata is not None or not has_no_kernels(a):
            raise
    return _RANKDATA(as_codes(a), method, axis, nan_policy)
