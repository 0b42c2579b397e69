"""Bottleneck's moving median, and its quantiles."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.translation import Axis, operator, position


def _moving(name: str) -> Statistic:
    apply = operator(name)

    def translate(
        a: Data, window: int, min_count: int | None, axis: Axis, center: bool, *rest: Any
    ) -> Answer:
        if axis is None:
            raise ArgumentError(f"{name}: axis cannot be None")
        dim, present = position(axis, a.values), a.present(skip_nan=True)
        options = {"center": bool(center), "where": present, "is_time": a.is_time}
        results = apply(a.values, window, dim, min_count, *rest, **options)
        if not a.has_gaps:
            return Answer(results)
        counts = operator("move_count")(a.counted(skip_nan=True), window, dim, bool(center))
        return a.answer(results, counts < (window if min_count is None else min_count))

    return Statistic(translate, name)


_move_median, _move_quantile = _moving("move_median"), _moving("move_quantile")


def move_median(
    a: ArrayLike,
    window: int,
    min_count: int | None = None,
    axis: Axis = -1,
    *,
    center: bool = False,
    nodata: Any = None,
) -> Any:
    """Return the median of the last `window` elements at each place, as Bottleneck does.

    With `center`, the window starts `window // 2` before the place, as in pandas. What is missing
    is left out, and the two middles are averaged. With fewer than `min_count` elements left (by
    default, `window`) the result is missing. Floats and times keep their dtype, and all else gives
    float64.
    """
    return _move_median(a, window, min_count, axis, center, nodata=nodata)


def move_quantile(
    a: ArrayLike,
    window: int,
    q: float,
    min_count: int | None = None,
    axis: Axis = -1,
    *,
    method: str = "linear",
    center: bool = False,
    nodata: Any = None,
) -> Any:
    """Return `numpy.nanquantile(..., q, method=method)` of each window of `move_median`.

    `q` is one number. The other arguments and the result's dtype are as in `move_median`.
    """
    return _move_quantile(a, window, min_count, axis, center, q, method, nodata=nodata)
