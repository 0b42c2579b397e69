"""NumPy's medians, quantiles and percentiles."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, UnsupportedError
from lanewise.ir.dtypes import float64
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axes, Operand, Translation, operator, reduced
from lanewise.tensor.tensor import Tensor


def _median(name: str, skip_nan: bool) -> Translation:
    def translate(a: Tensor, axis: Axes, keepdims: bool) -> Any:
        return reduced(operator("numpy_median"), a, axis, keepdims, skip_nan=skip_nan)

    return Translation(translate, name, gives=Gives.MEAN)


def _fraction(name: str, percent: Operand) -> Operand:
    message = f"{name}: percentiles must be from 0 to 100"
    if not isinstance(percent, Tensor):
        if not 0 <= percent <= 100:
            raise ArgumentError(f"{message}, not {percent}")
        return percent / 100
    operator("require")((percent >= 0) & (percent <= 100), message)
    return (percent if percent.dtype.is_floating_point else percent.to(float64)) / 100


def _quantile(name: str, skip_nan: bool, in_percent: bool) -> Translation:
    def translate(
        a: Tensor, q: Operand, axis: Axes, method: str, keepdims: bool, is_weighted: bool
    ) -> Any:
        if is_weighted:
            raise UnsupportedError(f"{name}: weights are not supported")
        q = _fraction(name, q) if in_percent else q
        grid: tuple[int, ...] = ()
        if isinstance(q, Tensor) and q.ndim == 2:
            grid, q = q.shape, q.reshape(-1)

        def select(x: Tensor, dims: tuple[int, ...], keepdim: bool) -> Any:
            return operator("numpy_quantile")(x, q, dims, keepdim, method=method, skip_nan=skip_nan)

        result = reduced(select, a, axis, keepdims)
        return result.reshape(*grid, *result.shape[1:]) if grid else result

    return Translation(translate, name, gives=Gives.BLEND)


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
) -> Any:
    """Return the median over `axis`, as `numpy.median` does: the mean of the two middles.

    A NaN makes it NaN. Integers give float64. `a` never changes, whatever `overwrite_input` allows.
    """
    return _MEDIAN(a, axis, keepdims, out=out)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """Return the `median` of the elements that are not NaN, or NaN where there are none."""
    return _NANMEDIAN(a, axis, keepdims, out=out)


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
) -> Any:
    """Return the `q` quantiles over `axis`, as `numpy.quantile` does, by any of its methods.

    The dims of `q` come first in the result. A NaN makes it NaN. `weights` are refused.
    """
    return _QUANTILE(a, q, axis, method, keepdims, weights is not None, out=out)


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
) -> Any:
    """Return the `quantile` of the elements that are not NaN, or NaN where there are none."""
    return _NANQUANTILE(a, q, axis, method, keepdims, weights is not None, out=out)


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
) -> Any:
    """Return the `quantile` at `q / 100`."""
    return _PERCENTILE(a, q, axis, method, keepdims, weights is not None, out=out)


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
) -> Any:
    """Return the `nanquantile` at `q / 100`."""
    return _NANPERCENTILE(a, q, axis, method, keepdims, weights is not None, out=out)
