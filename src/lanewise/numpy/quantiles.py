"""NumPy's medians, quantiles and percentiles."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, UnsupportedError
from lanewise.ir.dtypes import float64
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axes, Operand, operator
from lanewise.tensor.tensor import Tensor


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
    values, is_empty = operator("quantile_of_present")(
        a.values, q, dims, keepdims,
        method=method, skip_nan=skip_nan or where is not None, where=where, is_time=a.is_time,
    )  # fmt: skip
    if not skip_nan and (a.is_time or where is not None) and a.has_nans:
        has_nan = (a.is_nan() if where is None else a.is_nan() & where).any(dims, keepdims)
        values, is_empty = values.masked_fill(has_nan, a.nan), is_empty & ~has_nan
    return a.answer(values, is_empty if a.has_gaps else None)


def _median(name: str, skip_nan: bool) -> Statistic:
    def translate(a: Data, axis: Axes, keepdims: bool) -> Answer:
        return quantiles_of(a, None, axis, keepdims, skip_nan=skip_nan)

    return Statistic(translate, name, Gives.MEAN)


def _fraction(name: str, percent: Operand) -> Operand:
    message = f"{name}: percentiles must be from 0 to 100"
    if not isinstance(percent, Tensor):
        if not 0 <= percent <= 100:
            raise ArgumentError(f"{message}, not {percent}")
        return percent / 100
    operator("require")((percent >= 0) & (percent <= 100), message)
    return (percent if percent.dtype.is_floating_point else percent.to(float64)) / 100


def _quantile(name: str, skip_nan: bool, in_percent: bool) -> Statistic:
    def translate(
        a: Data, q: Operand, axis: Axes, method: str, keepdims: bool, is_weighted: bool
    ) -> Answer:
        if is_weighted:
            raise UnsupportedError(f"{name}: weights are not supported")
        q = _fraction(name, q) if in_percent else q
        if not isinstance(q, Tensor) or q.ndim != 2:
            return quantiles_of(a, q, axis, keepdims, method, skip_nan)
        grid, found = q.shape, quantiles_of(a, q.reshape(-1), axis, keepdims, method, skip_nan)
        return found.map(lambda x: x.reshape(*grid, *x.shape[1:]))

    return Statistic(translate, name, Gives.BLEND)


_MEDIAN, _NANMEDIAN = _median("median", False), _median("nanmedian", True)
_QUANTILE = _quantile("quantile", skip_nan=False, in_percent=False)
_NANQUANTILE = _quantile("nanquantile", skip_nan=True, in_percent=False)
_PERCENTILE = _quantile("percentile", skip_nan=False, in_percent=True)
_NANPERCENTILE = _quantile("nanpercentile", skip_nan=True, in_percent=True)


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


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
    nodata: Any = None,
) -> Any:
    """Return the `q` quantiles over `axis`, as `numpy.quantile` does, by any of its methods.

    The dims of `q` come first in the result. A NaN makes it NaN. `weights` are refused.
    """
    return _QUANTILE(a, q, axis, method, keepdims, weights is not None, nodata=nodata, out=out)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
    nodata: Any = None,
) -> Any:
    """Return the `quantile` of the elements that are not NaN, or NaN where there are none."""
    return _NANQUANTILE(a, q, axis, method, keepdims, weights is not None, nodata=nodata, out=out)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
    nodata: Any = None,
) -> Any:
    """Return the `quantile` at `q / 100`."""
    return _PERCENTILE(a, q, axis, method, keepdims, weights is not None, nodata=nodata, out=out)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
    nodata: Any = None,
) -> Any:
    """Return the `nanquantile` at `q / 100`."""
    return _NANPERCENTILE(a, q, axis, method, keepdims, weights is not None, nodata=nodata, out=out)
