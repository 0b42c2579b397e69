"""SciPy's robust estimates of a centre and of a spread."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError
from lanewise.ir.dtypes import float32, float64
from lanewise.kernels.quantiles import METHODS
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.promotion import averaged_in, result_type
from lanewise.numpy.quantiles import median, nanmedian, quantile_of_present, quantiles_of
from lanewise.numpy.translation import Axes, Operand, operator
from lanewise.tensor.tensor import Tensor, asarray

_NORMAL_QUARTILE = 0.6744897501960817  # in standard deviations
_CENTERS: dict[Any, str] = {
    **dict.fromkeys([None, np.median, np.nanmedian, median, nanmedian], "median"),
    **dict.fromkeys([np.mean, np.nanmean], "mean"),
}


def _scale(scale: Any, normal: float, name: str) -> Any:
    if not isinstance(scale, str):
        return scale
    if scale.lower() != "normal":
        raise ArgumentError(f"{scale} not a valid scale for `{name}`; give a number or 'normal'")
    return normal


def _scaled(a: Data, spread: Tensor, is_nan: Tensor, scale: Operand) -> Tensor:
    if a.is_time:  # ticks need not fit a float, so a scale of 1 must leave them alone
        exact = spread.to(float64)
        spread = spread.where(exact / scale == exact, (exact / scale).long())
    else:
        spread = spread.to(result_type(spread, scale)) / scale
    return spread.masked_fill(is_nan, a.nan)


def _is_empty(a: Data, dims: tuple[int, ...], keepdims: bool, skip_nan: bool) -> Tensor | None:
    counted = a.counted(skip_nan) if a.has_gaps else None
    return None if counted is None else ~counted.any(dims, keepdims)


def trimmed_mean(a: Data, cut: float, dims: tuple[int, ...], keepdims: bool, skips: bool) -> Tensor:
    """It is NaN or NaT where nothing is left."""
    where = a.present(skips)
    mean: Tensor = operator("trimmed_mean")(
        a.values, cut, dims, keepdims,
        skip_nan=skips or where is not None, where=where, is_time=a.is_time,
    )  # fmt: skip
    is_spoilt = a.spoilt(dims, keepdims, skips)
    return mean if is_spoilt is None else mean.masked_fill(is_spoilt, a.nan)


def _called_center(center: Any, a: Data, dims: tuple[int, ...], skip_nan: bool) -> Tensor:
    """The user's function gets only the elements that count, and so perhaps a slice at a time."""
    shape = [1 if dim in dims else size for dim, size in enumerate(a.values.shape)]
    length = math.prod(a.values.shape[dim] for dim in dims)

    def as_rows(x: Tensor) -> Any:
        moved = np.moveaxis(x.cpu().numpy(), dims, range(-len(dims), 0))
        return moved.reshape(math.prod(shape), length)

    rows, counted = as_rows(a.values), a.counted(skip_nan)
    if counted is None or counted.all():
        centers = center(rows, axis=-1)
    else:
        slices = (row[own] for row, own in zip(rows, as_rows(counted)))
        centers = [center(own, axis=-1) if own.size else 0 for own in slices]
    return asarray(np.reshape(centers, shape), device=a.values.device)


def _deviation(
    a: Data, axis: Axes, center: Any, scale: Operand, nan_policy: str, keepdims: bool
) -> Answer:
    skip_nan = a.skips_nan(nan_policy, "median_abs_deviation")
    a, dims, keepdims = a.along_as_scipy(axis, keepdims)
    if center == "median":
        middle = quantiles_of(a, None, dims, True, skip_nan=skip_nan).values
    elif center == "mean":
        middle = trimmed_mean(a, 0.0, dims, True, skip_nan)
    else:
        middle = _called_center(center, a, dims, skip_nan)
    dtype = a.values.dtype if a.is_time else result_type(a.values, middle, 1.0)
    where = a.present(skip_nan)
    spread, _ = quantile_of_present(
        (a.values.to(dtype) - middle.to(dtype)).abs(), None, dims, keepdims,
        skip_nan=skip_nan or where is not None, where=where, is_time=a.is_time,
    )  # fmt: skip
    is_nan = (middle == a.nan if a.is_time else ~middle.isfinite()).any(dims, keepdims)
    if callable(center) and (is_spoilt := a.spoilt(dims, keepdims, skip_nan)) is not None:
        is_nan |= is_spoilt
    is_empty = _is_empty(a, dims, keepdims, skip_nan)
    return a.spread(_scaled(a, spread, is_nan, scale), is_empty)


_DEVIATION = Statistic(_deviation, "median_abs_deviation")


def median_abs_deviation(
    x: ArrayLike,
    axis: Axes = 0,
    center: Callable[..., Any] | None = None,
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
    nodata: Any = None,
) -> Any:
    """Return the median distance from the `center`, as `scipy.stats.median_abs_deviation` does.

    The center is by default the median. The result is divided by `scale`, for which "normal" makes
    it an estimate of the standard deviation.
    """
    if center is not None and not callable(center):
        raise DTypeError(f"median_abs_deviation: center must be callable, not {center!r}")
    scale = _scale(scale, _NORMAL_QUARTILE, "median_abs_deviation")
    statistic = _DEVIATION if center in _CENTERS else _DEVIATION.uncompiled()
    return statistic(
        x, axis, _CENTERS.get(center, center), scale, nan_policy, keepdims, nodata=nodata
    )


def _iqr(
    a: Data,
    axis: Axes,
    ends: Tensor,
    scale: Operand,
    nan_policy: str,
    interpolation: str,
    keepdims: bool,
) -> Answer:
    if ends.shape != (2,):
        raise DTypeError("iqr: `rng` must be a two element sequence.")
    operator("require")(~ends.isnan(), "iqr: `rng` must not contain NaNs.")
    message = "iqr: Elements of `rng` must be in the range [0, 100]."
    operator("require")((ends >= 0) & (ends <= 100), message)
    if interpolation not in METHODS:
        raise ArgumentError(
            f"iqr: `method` must be one of {', '.join(METHODS)}, not {interpolation!r}"
        )
    skip_nan = a.skips_nan(nan_policy, "iqr")
    a, dims, keepdims = a.along_as_scipy(axis, keepdims)
    dtype = a.values.dtype if a.is_time else averaged_in(a.values, None)
    q = (ends.to(float64) / 100).to(float32 if dtype is float32 else float64)
    numbers = a._replace(values=a.values.byte()) if a.values.dtype.kind == "bool" else a
    skips = skip_nan or a.values.numel() == 0  # an empty slice gives NaN
    found = quantiles_of(numbers, q, dims, keepdims, interpolation, skips).values
    first, second = (found if a.is_time or dtype is float32 else found.to(float64)).unbind(0)
    is_nan = first == a.nan if a.is_time else first.isnan()
    spread = _scaled(a, (second - first).abs(), is_nan, scale).to(dtype)
    return a.spread(spread, _is_empty(a, dims, keepdims, skip_nan))


_IQR = Statistic(_iqr, "iqr")


def iqr(
    x: ArrayLike,
    axis: Axes = None,
    rng: Sequence[float] = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    interpolation: str = "linear",
    keepdims: bool = False,
    *,
    nodata: Any = None,
) -> Any:
    """Return the distance between two percentiles, as `scipy.stats.iqr` does.

    `interpolation` is a method of `quantile`. The result is divided by `scale`, for which "normal"
    makes the quartiles' distance an estimate of the standard deviation.
    """
    scale = _scale(scale, 2 * _NORMAL_QUARTILE, "iqr")
    return _IQR(x, axis, rng, scale, nan_policy, interpolation, keepdims, nodata=nodata)


def _trim_mean(a: Data, cut: float, axis: Axes, nan_policy: str, keepdims: bool) -> Answer:
    skip_nan = a.skips_nan(nan_policy, "trim_mean")
    a, dims, keepdims = a.along_as_scipy(axis, keepdims)
    mean = trimmed_mean(a, cut, dims, keepdims, skip_nan)
    return a.answer(mean, _is_empty(a, dims, keepdims, skip_nan))


_TRIM_MEAN = Statistic(_trim_mean, "trim_mean")


def trim_mean(
    a: ArrayLike,
    proportiontocut: float,
    axis: Axes = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
    nodata: Any = None,
) -> Any:
    """Return the mean without the lowest and highest elements, as `scipy.stats.trim_mean` does.

    Of n elements, `int(proportiontocut * n)` are cut from each end.
    """
    return _TRIM_MEAN(a, proportiontocut, axis, nan_policy, keepdims, nodata=nodata)
