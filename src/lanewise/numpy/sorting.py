"""NumPy's `sort` and `argsort`, and SciPy's `mode`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError
from lanewise.ir.dtypes import int64
from lanewise.numpy.missing import Data, Statistic
from lanewise.numpy.promotion import averaged_in
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axes, Axis, Translation, flattened, operator
from lanewise.tensor.tensor import Tensor

_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def _sorting(name: str) -> Translation:
    def translate(a: Tensor, axis: Axis | None, kind: Any, order: Any, stable: Any) -> Any:
        # NumPy reads only the first letter, and so takes "merge" or "Q".
        if kind is not None and str(kind)[:1].lower() not in {known[0] for known in _KINDS}:
            raise ArgumentError(f"{name}: kind must be one of {', '.join(_KINDS)}, not {kind!r}")
        if kind is not None and stable is not None:
            raise ArgumentError(f"{name}: give kind or stable, not both")
        if order is not None:
            raise ArgumentError(f"{name}: order is for arrays with fields, which are not supported")
        if name == "sort":
            return operator("sort")(*flattened(a, axis)).values
        return operator("argsort")(*flattened(a if a.ndim else a.reshape(1), axis))

    return Translation(translate, name, gives=Gives.ELEMENTS if name == "sort" else Gives.POSITIONS)


_SORT, _ARGSORT = _sorting("sort"), _sorting("argsort")


def sort(
    a: ArrayLike,
    axis: Axis | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Any:
    """Return a sorted copy, as `numpy.sort` does. NaNs come last. Every `kind` is stable."""
    return _SORT(a, axis, kind, order, stable)


def argsort(
    a: ArrayLike,
    axis: Axis | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Any:
    """Return the positions that sort `a`, as `numpy.argsort` does. Every `kind` is stable."""
    return _ARGSORT(a, axis, kind, order, stable)


class ModeResult(NamedTuple):
    """The most frequent values, and how often they occur."""

    mode: Any
    count: Any


def _mode(a: Data, axis: Axes, nan_policy: str, keepdims: bool) -> ModeResult:
    skip_nan = a.skips_nan(nan_policy, "mode")
    a, dims, keepdims = (a if a.values.ndim else a.map(lambda x: x.reshape(1))).along(
        axis, keepdims
    )
    x, where = a.values, a.present(skip_nan)
    if x.numel() == 0:  # SciPy's counts are then floats too
        zeros = x.to(int64 if a.is_time else averaged_in(x, None)).sum(dims, keepdims)
        return ModeResult(a.answer(zeros, zeros == 0), zeros)
    count = operator("mode_counts")
    values, counts = count(x, dims, keepdims, skip_nan or where is not None, where)
    if not skip_nan and where is not None and x.dtype.is_floating_point:
        nans = (a.is_nan() & where).sum(dims, keepdims)
        values, counts = values.masked_fill(nans > counts, math.nan), counts.maximum(nans)
    return ModeResult(a.answer(values, counts == 0 if a.has_gaps else None), counts)


_MODE = Statistic(_mode, "mode")


def mode(
    a: ArrayLike,
    axis: Axes = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
    *,
    nodata: Any = None,
) -> ModeResult:
    """Return the smallest most frequent value over `axis`, and its count, as SciPy's `mode` does.

    With `nan_policy` "propagate" all NaNs count as one value, "omit" leaves them out, and "raise"
    refuses them. A slice with no elements gives NaN and a count of 0.
    """
    result: ModeResult = _MODE(a, axis, nan_policy, keepdims, nodata=nodata)
    return result
