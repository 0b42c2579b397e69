"""NumPy's medians, quantiles and percentiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir.dtypes import float64
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.originals import or_in_numpy
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axes, Operand, operator, positions
from lanewise.tensor.api.internal import internal
from lanewise.tensor.tensor import Tensor

quantile_of_present: Callable[..., Any] = internal("quantile_of_present", "quantile")


def quantiles_of(
    a: Data,
    q: Operand | None,
    axis: Axes,
    keepdims: bool = False,
    method: str = "linear",
    skip_nan: bool = False,
) -> Answer:
    """NumPy's quantiles for a `q` of at most one dim, or with no `q` its median."""
    a, dims, keepdims = a.along(axis, keepdims)
    skip_nan = skip_nan or a.nan_is_nodata
    where = a.present(skip_nan)
    values, is_empty = quantile_of_present(
        a.values, q, dims, keepdims,
        method=method, skip_nan=skip_nan, where=where, is_time=a.is_time,
    )  # fmt: skip
    if a.is_time and (is_spoilt := a.spoilt(dims, keepdims, skip_nan)) is not None:
        values, is_empty = values.masked_fill(is_spoilt, a.nan), is_empty & ~is_spoilt
    return a.answer(values, is_empty if a.has_gaps else None)


def _median(name: str, skip_nan: bool) -> Statistic:
    def translate(a: Data, axis: Axes, keepdims: bool) -> Answer:
        return quantiles_of(a, None, axis, keepdims, skip_nan=skip_nan)

    return Statistic(translate, name, Gives.MEAN)


def _fraction(name: str, percent: Operand) -> Operand:
    message = f"{name}: Percentiles must be in the range 0 to 100"
    if not isinstance(percent, Tensor):
        if not 0 <= percent <= 100:
            raise ArgumentError(f"{message}, not {percent}")
        return percent / 100
    operator("require")((percent >= 0) & (percent <= 100), message)
    return (percent if percent.dtype.is_floating_point else percent.to(float64)) / 100


def _aligned(name: str, weights: Tensor, x: Tensor, axis: Axes) -> Tensor:
    """Weights have the data's shape, or that of its reduced axes in the order given."""
    if weights.shape == x.shape or (weights.ndim and all(weights.names) and all(x.names)):
        return weights
    if axis is None:
        raise DTypeError(f"{name}: Axis must be specified when shapes of a and weights differ.")
    dims = positions(axis, x)
    if weights.shape != tuple(x.shape[dim] for dim in dims):
        raise ShapeError(
            f"{name}: Shape of weights must be consistent with shape of a along specified axis."
        )
    ordered = weights.rename(None).permute([dims.index(dim) for dim in sorted(dims)])
    return ordered[tuple(slice(None) if dim in dims else None for dim in range(x.ndim))]


def weighted_quantiles_of(
    a: Data, q: Operand, weights: Tensor, axis: Axes, keepdims: bool = False, skip_nan: bool = False
) -> Answer:
    """NumPy's, for a `q` of at most one dim and `weights` that broadcast to the data."""
    a, dims, keepdims = a.along(axis, keepdims)
    counted, select = a.counted(skip_nan), operator("weighted_quantile")
    values = select(a.values, q, weights, dims, keepdims, where=counted)
    if a.has_nans and not (skip_nan or a.nan_is_nodata):
        is_nan = a.is_nan() if counted is None else a.is_nan() & counted
        values = values.masked_fill(is_nan.any(dims, keepdims), a.nan)
    return a.answer(values, None if counted is None else ~counted.any(dims, keepdims))


def _quantile(name: str, skip_nan: bool, in_percent: bool) -> Statistic:
    def translate(
        a: Data, q: Operand, axis: Axes, method: str, keepdims: bool, weights: Tensor | None
    ) -> Answer:
        q = _fraction(name, q) if in_percent else q
        grid: tuple[int, ...] = ()
        if isinstance(q, Tensor) and q.ndim == 2:
            grid, q = q.shape, q.reshape(-1)
        if weights is None:
            found = quantiles_of(a, q, axis, keepdims, method, skip_nan)
        elif method == "inverted_cdf":
            weights = _aligned(name, weights, a.values, axis)
            found = weighted_quantiles_of(a, q, weights, axis, keepdims, skip_nan)
        else:
            raise ArgumentError(
                f"{name}: Only method 'inverted_cdf' supports weights, not {method!r}"
            )
        return found.map(lambda x: x.reshape(*grid, *x.shape[1:])) if grid else found

    return Statistic(translate, name, Gives.BLEND)


_MEDIAN, _NANMEDIAN = _median("median", False), _median("nanmedian", True)
_QUANTILE = _quantile("quantile", skip_nan=False, in_percent=False)
_NANQUANTILE = _quantile("nanquantile", skip_nan=True, in_percent=False)
_PERCENTILE = _quantile("percentile", skip_nan=False, in_percent=True)
_NANPERCENTILE = _quantile("nanpercentile", skip_nan=True, in_percent=True)


@or_in_numpy
def median(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    nodata: Any = None,
) -> Any:
    """Return the median over `axis`, as `numpy.median` does: the mean of the two middles.

    A NaN makes it NaN. Integers give float64. `a` never changes, whatever `overwrite_input` allows.
    Elements that are masked or equal `nodata` are left out.
    """
    return _MEDIAN(a, axis, keepdims, nodata=nodata, out=out)


@or_in_numpy
def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    nodata: Any = None,
) -> Any:
    """Return the `median` of the elements that are not NaN, or NaN where there are none."""
    return _NANMEDIAN(a, axis, keepdims, nodata=nodata, out=out)


@or_in_numpy
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    nodata: Any = None,
) -> Any:
    """Return the `q` quantiles over `axis`, as `numpy.quantile` does, by any of its methods.

    The dims of `q` come first in the result. A NaN makes it NaN. `weights` go with
    the method "inverted_cdf", and have the shape of `a` or of its reduced axes.
    """
    return _QUANTILE(a, q, axis, method, keepdims, weights, nodata=nodata, out=out)


@or_in_numpy
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    nodata: Any = None,
) -> Any:
    """Return the `quantile` of the elements that are not NaN, or NaN where there are none."""
    return _NANQUANTILE(a, q, axis, method, keepdims, weights, nodata=nodata, out=out)


@or_in_numpy
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    nodata: Any = None,
) -> Any:
    """Return the `quantile` at `q / 100`."""
    return _PERCENTILE(a, q, axis, method, keepdims, weights, nodata=nodata, out=out)


@or_in_numpy
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    nodata: Any = None,
) -> Any:
    """Return the `nanquantile` at `q / 100`."""
    return _NANPERCENTILE(a, q, axis, method, keepdims, weights, nodata=nodata, out=out)
