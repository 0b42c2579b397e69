"""Medians and quantiles of a window that moves along one dim, with Bottleneck's conventions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir.algorithms import Filter, MoveMedian, MoveQuantile, Window
from lanewise.ir.dtypes import DType, bool_, float64, int32
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Size
from lanewise.kernels.quantiles import METHODS
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import position
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Dim, Value
from lanewise.ops.windows.common import counted, highest, over_windows, window_operator


def _placed(input: Value, window: Size, dim: Dim, center: bool) -> Window:
    if not input.ndim:
        raise ShapeError("a moving window needs at least one dim")
    dim = position(dim, input.ndim)
    if not 1 <= window <= input.shape[dim]:
        raise ArgumentError(f"window must be from 1 to {input.shape[dim]}, not {window}")
    return Window((dim,), (window,), (window // 2 if center else window - 1,), "constant")


def _moving(
    kind: Callable[..., Filter],
    input: Value,
    window: Window,
    min_count: Size | None,
    where: Value | None,
    is_time: bool,
    *scalars: Value,
    dtype: DType | None = None,
) -> Value:
    taps = window.taps
    if min_count is not None and not 1 <= min_count <= taps:
        raise ArgumentError(f"min_count must be from 1 to the window, {taps}, not {min_count}")
    if not input.dtype.is_floating_point and not is_time:
        input = primitives.cast(input, float64)
    absent, least = highest(input.dtype), as_value(taps if min_count is None else min_count, int32)
    counts = [counted(where, window, False)] if is_time and where is not None else []
    algorithm = kind(window.dims, window, is_counted=bool(counts))
    input = input if where is None else choose(where, input, absent)
    return over_windows(algorithm, input, absent, least, *scalars, *counts, dtype=dtype)


@window_operator
def move_count(input: Value, window: Size, dim: Dim, center: bool = False) -> Value:
    """How many elements are true in each window of `move_median`."""
    return primitives.cast(
        counted(primitives.cast(input, bool_), _placed(input, window, dim, center), False), int32
    )


@window_operator
def move_median(
    input: Value,
    window: Size,
    dim: Dim,
    min_count: Size | None,
    *,
    center: bool = False,
    where: Value | None = None,
    is_time: bool = False,
) -> Value:
    """The median of the last `window` elements up to each one, or with `center` of those around it.

    It averages the two middles of the elements that `where` chooses and that are not NaN. If fewer
    than `min_count` are left (by default, `window`) it is NaN. Integers and bools give float64.
    With `is_time` they are ticks instead, and need a `where`; too few of them give any number.
    """
    placed = _placed(input, window, dim, center)
    return _moving(MoveMedian, input, placed, min_count, where, is_time)


@window_operator
def move_quantile(
    input: Value,
    window: Size,
    dim: Dim,
    min_count: Size | None,
    q: Number,
    method: str,
    dtype: DType | None = None,
    *,
    center: bool = False,
    where: Value | None = None,
    is_time: bool = False,
) -> Value:
    """NumPy's quantile of each window of `move_median`, interpolated in `dtype` if given."""
    if not 0 <= q <= 1:
        raise ArgumentError(f"q must be from 0 to 1, not {q}")
    if method not in METHODS:
        raise ArgumentError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    kind, placed = partial(MoveQuantile, method=method), _placed(input, window, dim, center)
    point = as_value(q, float64)
    return _moving(kind, input, placed, min_count, where, is_time, point, dtype=dtype)
