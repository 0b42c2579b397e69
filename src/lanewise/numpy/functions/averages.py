"""Means, spreads and covariances."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType, computed_in, float32, float64
from lanewise.numpy.functions.arguments import (
    dtype_or,
    floating,
    integer,
    larger,
    promoted,
    refuse_if,
    require,
    require_at_least,
    select,
)
from lanewise.numpy.functions.reductions import count_true, mask_of, masked, reduces
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted, result_type
from lanewise.numpy.translation import Axes, Operand, operator, positions, reduced, summed
from lanewise.tensor.tensor import Tensor


def _averaged_in(a: Tensor, dtype: Any) -> DType:
    result = dtype_or(dtype, floating(a.dtype))
    refuse_if(not result.is_floating_point, f"an average in {result}")
    return result


def _counted(a: Tensor, where: Operand, skips_nan: bool) -> Tensor | None:
    mask = mask_of(where, a)
    if skips_nan and a.dtype.is_floating_point:
        return a == a if mask is None else mask & (a == a)
    return mask


def _total(a: Tensor, mask: Tensor | None, axis: Axes, keepdims: Any) -> Tensor:
    return summed(masked(a, mask, 0), axis, keepdims)


def _count(a: Tensor, mask: Tensor | None, axis: Axes, keepdims: Any) -> Tensor:
    """In the dtype of `a`."""
    if mask is None:
        return converted(math.prod(a.shape[dim] for dim in positions(axis, a)), a.dtype)
    return count_true(mask, axis, keepdims).to(a.dtype)


def _mean(original: Callable[..., Any], skips_nan: bool) -> None:
    @reduces(original)
    def _(
        a: Tensor,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        where: Operand = True,
    ) -> Any:
        dtype, mask = _averaged_in(a, dtype), _counted(a, where, skips_nan)
        if mask is None:
            return reduced(Tensor.mean, a, axis, keepdims, dtype=dtype)
        a = a.to(computed_in(dtype))
        return (_total(a, mask, axis, keepdims) / _count(a, mask, axis, keepdims)).to(dtype)


def _spread(original: Callable[..., Any], name: str, skips_nan: bool) -> None:
    @reduces(original)
    def _(
        a: Tensor,
        axis: Axes = None,
        dtype: Any = None,
        *,
        ddof: Operand = 0,
        keepdims: bool = False,
        where: Operand = True,
        mean: Tensor | None = None,
        correction: Operand | None = None,
    ) -> Any:
        refuse_if(correction is not None and ddof != 0, "give ddof or correction, not both")
        lost = ddof if correction is None else correction
        refuse_if(isinstance(lost, Tensor) and lost.ndim, "ddof must be a scalar")
        dtype, mask = _averaged_in(a, dtype), _counted(a, where, skips_nan)
        is_plain = mask is None and mean is None and not isinstance(lost, Tensor)
        if is_plain:
            return reduced(operator(name), a.to(dtype), axis, keepdims, correction=lost)
        refuse_if(mean is not None and result_type(a, mean) is not dtype, "mean has another dtype")
        mean = mean if mean is None else mean.expand(a.shape)
        skips = skips_nan and a.dtype.is_floating_point
        a = a.to(computed_in(dtype))
        if mean is None:
            mean = _total(a, mask, axis, True) / _count(a, mask, axis, True)
        offsets = a - mean.to(a.dtype)
        freedom = _count(a, mask, axis, keepdims) - converted(lost, a.dtype)
        variance = _total(offsets * offsets, mask, axis, keepdims) / freedom.clamp(0)
        variance = select(freedom > 0, variance, math.nan) if skips else variance
        return (variance.sqrt() if name == "std" else variance).to(dtype)


_mean(np.mean, skips_nan=False)
_mean(np.nanmean, skips_nan=True)
_spread(np.var, "var", skips_nan=False)
_spread(np.nanvar, "var", skips_nan=True)
_spread(np.std, "std", skips_nan=False)
_spread(np.nanstd, "std", skips_nan=True)


def _weights_along(weights: Tensor, a: Tensor, axis: Axes) -> Tensor:
    if weights.ndim == a.ndim and (axis is None or weights.shape == a.shape):
        refuse_if(weights.shape != a.shape, "the weights have another shape")
        return weights
    dims = positions(axis, a)
    refuse_if(weights.shape != tuple(a.shape[dim] for dim in dims), "the weights do not fit")
    origins = tuple(dims.index(dim) if dim in dims else None for dim in range(a.ndim))
    arranged: Tensor = operator("arrange")(weights, origins)
    return arranged


@translates(np.average)
def _(
    a: Tensor,
    axis: Axes = None,
    weights: Tensor | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        a = a.to(floating(a.dtype))
        average, total = reduced(Tensor.mean, a, axis, keepdims), _count(a, None, axis, keepdims)
        require_at_least(average.numel(), 1, "there is nothing to average")
    else:
        a, weights = promoted(a.to(floating(a.dtype)), _weights_along(weights, a, axis))
        total = _total(weights, None, axis, keepdims)
        require(total != 0, "the weights sum to zero")
        average = _total(a * weights, None, axis, keepdims) / total
    return (average, total.expand(average.shape).clone()) if returned else average


def _covariances(m: Tensor, y: Tensor | None, rowvar: bool, lost: int, dtype: Any) -> Tensor:
    given = [m] if y is None else [m, y]
    refuse_if(any(x.ndim not in (1, 2) for x in given), "needs vectors or matrices")
    # Versions of NumPy differ on whether a lone row is a variable or an observation.
    if not rowvar:
        for x in (x for x in given if x.ndim == 2):
            require_at_least(x.shape[0], 2, "there is one observation")
    dtype = dtype_or(dtype, float64)
    refuse_if(dtype not in (float32, float64), f"a covariance in {dtype}")
    rows = [(x[None] if x.ndim == 1 else x if rowvar else x.T).to(dtype) for x in given]
    require_at_least(rows[0].shape[0], 1, "there are no variables")
    data = operator("cat")(rows)
    centred = data - data.mean(1, keepdim=True)
    share = converted(larger(data.shape[1] - lost, 0), float64).reciprocal()
    return ((centred @ centred.T).to(float64) * share).to(dtype)  # type: ignore[no-any-return]


@translates(np.cov)
def _(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    lost = int(not bias) if ddof is None else integer(ddof)
    return _covariances(m, y, rowvar, lost, dtype).squeeze()


@translates(np.corrcoef)
def _(x: Tensor, y: Tensor | None = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    covariances = _covariances(x, y, rowvar, 1, dtype)
    if covariances.shape[0] == 1:
        return covariances[0, 0] / covariances[0, 0]
    spreads = covariances.diagonal().sqrt()
    return (covariances / spreads[:, None] / spreads).clamp(-1, 1)
