"""SciPy's rank filters, and a majority filter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from lanewise.numpy.filtering import ScipyFilter
from lanewise.numpy.translation import Axes

Extents: TypeAlias = int | Sequence[int]

_median, _mode = ScipyFilter("median_filter"), ScipyFilter("mode_filter")
_rank, _percentile = ScipyFilter("rank_filter"), ScipyFilter("percentile_filter")
_minimum, _maximum = ScipyFilter("minimum_filter", rank=0), ScipyFilter("maximum_filter", rank=-1)


def median_filter(
    input: ArrayLike,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the median of the window around each element, as `scipy.ndimage.median_filter` does.

    The window is a box of `size`, or the true elements of `footprint`, over `axes`. Of an even
    number of elements the upper middle is taken. `mode` says what lies past the edges: "reflect",
    "mirror", "nearest", "wrap", or `cval` for "constant". `output` is an array to write to, or the
    result's dtype.

    Elements that are masked or equal `nodata` are left out, and a window with nothing left is
    missing in the same way. A NaN or NaT is left out if `nan_policy` is "omit", and otherwise wins.
    """
    window = size, footprint, output, mode, cval, origin, axes
    return _median(input, (), *window, nan_policy, nodata=nodata)


def rank_filter(
    input: ArrayLike,
    rank: int,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the element of each window that has `rank` others below it, as SciPy does.

    A negative rank counts from the highest, which is -1. A window with too few elements left gives
    the nearest rank that it has. The other arguments are those of `median_filter`.
    """
    window = size, footprint, output, mode, cval, origin, axes
    return _rank(input, (rank,), *window, nan_policy, nodata=nodata)


def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the element of rank `int(n * percentile / 100)` among each window's n, as SciPy does.

    A negative percentile counts back from 100. The other arguments are those of `median_filter`.
    """
    window = size, footprint, output, mode, cval, origin, axes
    return _percentile(input, (percentile,), *window, nan_policy, nodata=nodata)


def minimum_filter(
    input: ArrayLike,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the lowest element of each window, as `scipy.ndimage.minimum_filter` does.

    The arguments are those of `median_filter`, but a box may have a `mode` for each axis.
    """
    window = size, footprint, output, mode, cval, origin, axes
    return _minimum(input, (), *window, nan_policy, nodata=nodata)


def maximum_filter(
    input: ArrayLike,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the highest element of each window. The arguments are those of `minimum_filter`."""
    window = size, footprint, output, mode, cval, origin, axes
    return _maximum(input, (), *window, nan_policy, nodata=nodata)


def mode_filter(
    input: ArrayLike,
    size: Extents | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Extents = 0,
    *,
    axes: Axes = None,
    nan_policy: str = "propagate",
    nodata: Any = None,
) -> Any:
    """Return the most frequent value of the window around each element: a majority filter.

    The smallest wins a tie. All NaNs count as one value, the largest, unless they are omitted. The
    arguments are those of `median_filter`.
    """
    window = size, footprint, output, mode, cval, origin, axes
    return _mode(input, (), *window, nan_policy, nodata=nodata)
