"""NumPy's sorts and partitions, and SciPy's `mode`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError
from lanewise.ir.dtypes import int64
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.originals import or_in_numpy
from lanewise.numpy.promotion import array_of, averaged_in
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axes, Axis, Operand, operator
from lanewise.tensor.tensor import Tensor

_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def in_order(a: Data, dim: int, ranks: Tensor | None = None) -> tuple[Data, Tensor]:
    """The data sorted stably, and where it came from. NaNs come late, and what is masked last.

    With `ranks` it need only be partitioned at those.
    """
    keys = a.values - 1 if a.is_time else a.values  # NaT wraps around
    if a.mask is None:
        values, origins = (
            keys.sort(dim) if ranks is None else operator("partition")(keys, ranks, dim)
        )
        return a._replace(values=values + 1 if a.is_time else values), origins
    origins = keys.masked_fill(a.mask, 0).argsort(dim)
    origins = origins.gather(dim, a.mask.gather(dim, origins).argsort(dim))
    return a.map(lambda x: x.gather(dim, origins)), origins


def _refuse_order(name: str, order: Any) -> None:
    if order is not None:
        raise ArgumentError(f"{name}: order is for arrays with fields")


def _sorting(name: str, gives: Gives) -> Statistic:
    def translate(a: Data, axis: Axis | None, kind: Any, order: Any, stable: Any) -> Answer:
        # NumPy reads only the first letter, and so takes "merge" or "Q".
        if kind is not None and str(kind)[:1].lower() not in {known[0] for known in _KINDS}:
            raise ArgumentError(f"{name}: kind must be one of {', '.join(_KINDS)}, not {kind!r}")
        if kind is not None and stable is not None:
            raise ArgumentError(f"{name}: give kind or stable, not both")
        _refuse_order(name, order)
        if gives is Gives.POSITIONS:
            a = a if a.values.ndim else a.map(lambda x: x.reshape(1))
            return Answer(in_order(*a.flattened(axis))[1])
        return Answer(*in_order(*a.flattened(axis))[0][:2])

    return Statistic(translate, name, gives)


def _partitioning(name: str, gives: Gives) -> Statistic:
    def translate(a: Data, kth: Operand, axis: Axis | None, kind: Any, order: Any) -> Answer:
        if kind != "introselect":
            error = ArgumentError if isinstance(kind, str) else DTypeError
            raise error(f"{name}: kind must be 'introselect', not {kind!r}")
        _refuse_order(name, order)
        if gives is Gives.POSITIONS and not a.values.ndim:
            a = a.map(lambda x: x.reshape(1))
        a, dim = a.flattened(axis)
        ranks, length = array_of(kth), a.values.shape[dim]
        if ranks.dtype.kind == "bool" or ranks.ndim > 1:
            raise ArgumentError(f"{name}: kth must be an integer, or a vector of them")
        if not ranks.dtype.is_integer:
            raise DTypeError(f"{name}: kth must be an integer, not {ranks.dtype}")
        ranks = ranks.rename(None).long()
        if a.values.numel() > 0:
            operator("require")(
                (ranks >= -length) & (ranks < length), f"{name}: kth is out of bounds"
            )
        ordered, origins = in_order(a, dim, ranks.where(ranks >= 0, ranks + length))
        return Answer(origins) if gives is Gives.POSITIONS else Answer(*ordered[:2])

    return Statistic(translate, name, gives)


_SORT, _ARGSORT = _sorting("sort", Gives.ELEMENTS), _sorting("argsort", Gives.POSITIONS)
_PARTITION = _partitioning("partition", Gives.ELEMENTS)
_ARGPARTITION = _partitioning("argpartition", Gives.POSITIONS)


@or_in_numpy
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


@or_in_numpy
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


@or_in_numpy
def partition(
    a: ArrayLike, kth: Any, axis: Axis | None = -1, kind: str = "introselect", order: None = None
) -> Any:
    """Return a copy whose `kth` elements are where `sort` puts them, as `numpy.partition` does.

    Nothing before one is higher, and nothing after it lower. The order is otherwise unspecified.
    """
    return _PARTITION(a, kth, axis, kind, order)


@or_in_numpy
def argpartition(
    a: ArrayLike, kth: Any, axis: Axis | None = -1, kind: str = "introselect", order: None = None
) -> Any:
    """Return the positions that `partition` the array, as `numpy.argpartition` does."""
    return _ARGPARTITION(a, kth, axis, kind, order)


class ModeResult(NamedTuple):
    """The most frequent values, and how often they occur."""

    mode: Any
    count: Any


def _mode(a: Data, axis: Axes, nan_policy: str, keepdims: bool) -> ModeResult:
    skip_nan = a.skips_nan(nan_policy, "mode")
    a, dims, keepdims = a.along_as_scipy(axis, keepdims)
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
