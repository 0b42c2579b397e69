"""Quantiles, with PyTorch's arithmetic and with NumPy's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, as_dtype, bool_, float16, float32, float64, int64
from lanewise.ir.lang import Val
from lanewise.ir.ranks import Nans
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Size
from lanewise.kernels.quantiles import (
    DISCRETE_METHODS,
    METHODS,
    MeanOfMiddles,
    NumpyQuantile,
    Quantile,
    SteppedQuantile,
)
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.control import by_size
from lanewise.ops.dims import reduced_dims, require_elements
from lanewise.ops.order.common import presence
from lanewise.ops.order.selection import no_point, select, select_present
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dims, Operand, Value

_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
_EXACT_IN_FLOAT32 = 1 << 24
# NumPy's formulas for these keep an integer q's ranks integers.
_WITHOUT_FRACTIONS = ("averaged_inverted_cdf", "interpolated_inverted_cdf", "weibull")


def checked_points(q: Operand, dtype: DType) -> Value:
    if not isinstance(q, Value):
        if not 0 <= q <= 1:
            raise ArgumentError(f"q must be from 0 to 1, not {q}")
    elif q.ndim > 1:
        raise ShapeError(f"q must be a number or have one dim, not {q.ndim}")
    else:
        primitives.fail_if(~((q >= 0) & (q <= 1)), ArgumentError, "every q must be from 0 to 1")
    return as_value(q, dtype)


def _require_interpolation(interpolation: str) -> None:
    if interpolation not in _INTERPOLATIONS:
        choices = ", ".join(_INTERPOLATIONS)
        raise ArgumentError(f"interpolation must be one of {choices}, not {interpolation!r}")


def _rule_and_points(
    nans: Nans,
    input: Value,
    q: Any,
    dims: tuple[int, ...],
    interpolation: str,
    is_short: bool | None = None,
) -> tuple[Quantile, Value]:
    """PyTorch computes ranks in the input's dtype, and refuses slices too long for that."""
    _require_interpolation(interpolation)
    dtype = input.dtype
    if not dtype.is_floating_point:
        dtype = float32 if dtype.bits <= 16 else float64
    if is_short is None:
        is_short = _margin(input, dims) >= 0
    return Quantile(nans, interpolation, dtype), checked_points(q, float32 if is_short else float64)


def _margin(input: Value, dims: tuple[int, ...]) -> Size:
    """Negative if ranks need float64."""
    length = sizes.product(input.shape[dim] for dim in dims)
    return _EXACT_IN_FLOAT32 - length if input.dtype is float32 else -1


def _quantile(
    nans: Nans,
    input: Value,
    q: Any,
    dim: Dims | None,
    keepdim: bool,
    interpolation: str,
    *missing: Any,
) -> Value:
    dims = reduced_dims(dim, input.ndim)
    require_elements(input, dims)

    def ranked(is_short: bool) -> list[Value]:
        rule, points = _rule_and_points(nans, input, q, dims, interpolation, is_short)
        return [select(rule, input, dims, keepdim, points, rule.dtype, *missing).values]

    return by_size(_margin(input, dims), partial(ranked, True), partial(ranked, False))[0]


@operator(Naming.REMOVES, out=True)
def quantile(
    input: Value,
    q: Operand | Sequence[float],
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Value:
    """Return the `q` quantiles over `dim`, or over all dims. A vector `q` gives a leading dim.

    Of n elements, quantile q has rank `q * (n - 1)`. Between two ranks, `interpolation` is
    "linear", "lower", "higher", "midpoint" or "nearest". A NaN makes the result NaN. Integers give
    float32 if they have up to 16 bits, and otherwise float64.
    """
    return _quantile(Nans.PROPAGATE, input, q, dim, keepdim, interpolation)


@operator(Naming.REMOVES, out=True)
def nanquantile(
    input: Value,
    q: Operand | Sequence[float],
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    where: Value | None = None,
    nodata: Number | None = None,
) -> Value:
    """Return the `quantile` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with none gives `nodata`, or else NaN.
    """
    return _quantile(Nans.SKIP, input, q, dim, keepdim, interpolation, where, nodata)


@operator(Naming.REMOVES, public=False)
def quantile_ranked_in_float64(
    input: Value,
    q: Operand,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    skip_nan: bool = False,
) -> Value:
    """`quantile` or `nanquantile` as in PyTorch 2.16, which rounds `q` but not its rank."""
    dims, nans = reduced_dims(dim, input.ndim), Nans.SKIP if skip_nan else Nans.PROPAGATE
    require_elements(input, dims)
    rule, points = _rule_and_points(nans, input, q, dims, interpolation)
    points = cast(cast(points, rule.dtype), float64)
    return select(rule, input, dims, keepdim, points, rule.dtype).values


def _rank(count: Val, point: Val, rule: Quantile, pick: int) -> Val:
    return rule.ranks(count, point)[pick]


def _pull_back(
    nans: Nans,
    grad: Value,
    input: Value,
    q: Operand,
    dim: Dims | None,
    interpolation: str,
    present: Value | None = None,
) -> tuple[Value, Value | None]:
    """The picks share a gradient by their weights. One sort finds them, however many they are."""
    dims = tuple(sorted(reduced_dims(dim, input.ndim)))
    rule, points = _rule_and_points(nans, input, q, dims, interpolation)
    order = [*dims, *(d for d in range(input.ndim) if d not in dims)]
    moved = primitives.rearrange(
        input if present is None else choose(present, input, math.nan), order
    )
    length, others = sizes.product(moved.shape[: len(dims)]), moved.shape[len(dims) :]
    slices = moved.reshape((length, *others))

    valid = (~slices.isnan()).sum(0, keepdim=True)
    count = valid.maximum(1) if nans is Nans.SKIP else as_value(length, int64)
    is_number = valid > 0 if nans is Nans.SKIP else valid.eq(length)
    points = points.reshape((points.numel(), *[1] * len(others)))
    ranked, positions = slices.detach().argsort(0), []
    for pick in range(rule.picks):
        rank = primitives.pointwise(_rank, count, points, dtype=int64, parameters=(rule, pick))
        positions.append(ranked.gather(0, choose(is_number, rank, count - 1)))

    grad = grad.reshape(positions[0].shape)
    exact = points * (count - 1)
    weight = choose(is_number, exact - exact.floor(), 0) if interpolation == "linear" else 0.5
    total = filled(slices.shape, 0, input.dtype)
    for position, share in zip(positions, [1 - weight, weight] if rule.picks == 2 else [1]):
        total = total.scatter_add(0, position, cast(grad * share, input.dtype))
    total = primitives.rearrange(total.reshape(moved.shape), [*map(order.index, range(input.ndim))])
    total = total if present is None else choose(present, total, 0)
    if interpolation != "linear":
        return total, None
    low, high = (slices.gather(0, position) for position in positions)
    slope = choose(is_number, grad * (high - low) * (count - 1), 0)
    return total, slope.sum(tuple(range(1, slope.ndim))) if others else slope


@derivative(quantile)
def _(
    grad: Value,
    result: Value,
    input: Value,
    q: Operand,
    dim: Dims | None,
    interpolation: str,
    **_: object,
) -> Gradients:
    return _pull_back(Nans.PROPAGATE, grad, input, q, dim, interpolation)


@derivative(nanquantile)
def _(
    grad: Value,
    result: Value,
    input: Value,
    q: Operand,
    dim: Dims | None,
    interpolation: str,
    where: Value | None,
    nodata: Number | None,
    **_: object,
) -> Gradients:
    present = presence(input, where, nodata)
    return *_pull_back(Nans.SKIP, grad, input, q, dim, interpolation, present), None


def numpy_dims(dim: Dims | None, rank: int) -> tuple[int, ...]:
    """To NumPy, no dims means none."""
    return () if dim == () else reduced_dims(dim, rank)


@operator(Naming.REMOVES, public=False)
def numpy_median(
    input: Value,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    skip_nan: bool = False,
    nodata: Number | None = None,
) -> Value:
    """`numpy.median` or `numpy.nanmedian`: the mean of the two middles, if there are any.

    `nodata` goes with `skip_nan`, and means what it does to `nanmedian`.
    """
    dtype = input.dtype if input.dtype.is_floating_point else float64
    rule = MeanOfMiddles(Nans.SKIP if skip_nan else Nans.PROPAGATE, dtype)
    dims = numpy_dims(dim, input.ndim)
    return select(rule, input, dims, keepdim, no_point(), dtype, nodata=nodata).values


def _numpy_result_type(dtype: DType, q: DType | None, method: str) -> DType:
    """`q` is None for a Python number."""
    if method in DISCRETE_METHODS:
        return dtype
    if dtype is bool_:
        raise DTypeError("cannot interpolate between bools; use a method such as 'lower'")
    if q is None:
        return dtype if dtype.is_floating_point else float64
    weights = q if q.is_floating_point else int64 if method in _WITHOUT_FRACTIONS else float64
    return as_dtype(np.result_type(dtype.dtype, weights.dtype))


@operator(Naming.REMOVES, public=False)
def numpy_quantile(
    input: Value,
    q: Operand,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    method: str = "linear",
    skip_nan: bool = False,
    nodata: Number | None = None,
) -> Value:
    """`numpy.quantile` or `numpy.nanquantile`, for a `q` of at most one dim.

    As there, a Python number does not widen the result, and a tensor does, even if it is 0-d.
    `nodata` is that of `numpy_median`.
    """
    dims = numpy_dims(dim, input.ndim)
    rule, points = _numpy_rule(input, q, dims, method, skip_nan)
    return select(rule, input, dims, keepdim, points, rule.dtype, nodata=nodata).values


@operator(Naming.REMOVES, public=False)
def quantile_of_present(
    input: Value,
    q: Operand | None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    method: str = "linear",
    skip_nan: bool = False,
    where: Value | None = None,
    is_time: bool = False,
) -> tuple[Value, Value]:
    """`numpy_quantile`, or with no `q` `numpy_median`, and which slices have nothing left.

    Only what is true in `where` counts. With `is_time`, the elements and the results are ticks.
    """
    dims, present = numpy_dims(dim, input.ndim), presence(input, where, None)
    rule, points = quantile_rule(input, q, dims, method, skip_nan or where is not None, is_time)
    results, _, is_empty = select_present(rule, input, dims, keepdim, points, rule.dtype, present)
    if present is None or skip_nan or not input.dtype.is_floating_point:
        return results, is_empty
    has_nan = (input.isnan() & present).any(dims, keepdim)
    spoilt = results.masked_fill(has_nan, math.nan), is_empty & ~has_nan
    return primitives.copy(spoilt[0], results.strides), primitives.copy(spoilt[1], results.strides)


def quantile_rule(
    input: Value,
    q: Operand | None,
    dims: tuple[int, ...],
    method: str,
    skip_nan: bool,
    is_time: bool,
) -> tuple[MeanOfMiddles | NumpyQuantile, Value]:
    """The rule of `quantile_of_present`, and its points."""
    rule: MeanOfMiddles | NumpyQuantile
    if q is None:
        dtype = input.dtype if input.dtype.is_floating_point else float64
        rule, points = MeanOfMiddles(Nans.SKIP if skip_nan else Nans.PROPAGATE, dtype), no_point()
    else:
        rule, points = _numpy_rule(input, q, dims, method, skip_nan)
    return replace(rule, dtype=int64) if is_time else rule, points


def stepped_rule(q: Operand, interpolation: str, skip_nan: bool) -> tuple[SteppedQuantile, Value]:
    """The rule of pandas' groups and windows, and its points."""
    _require_interpolation(interpolation)
    rule = SteppedQuantile(Nans.SKIP if skip_nan else Nans.PROPAGATE, interpolation, float64)
    return rule, checked_points(q, float64)


def _numpy_rule(
    input: Value, q: Operand, dims: tuple[int, ...], method: str, skip_nan: bool
) -> tuple[NumpyQuantile, Value]:
    if method not in METHODS:
        raise ArgumentError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    own = q.dtype if isinstance(q, Value) else int64 if isinstance(q, int | sizes.Sym) else float64
    if method == "linear" and not own.is_floating_point:  # whole ranks need no interpolation
        method = "lower"
    dtype = _numpy_result_type(input.dtype, own if isinstance(q, Value) else None, method)
    if not dtype.is_floating_point and method not in DISCRETE_METHODS:
        method = "lower"
    if sizes.product(input.shape[d] for d in dims) == 0:
        if not skip_nan:
            require_elements(input, dims)
        dtype = input.dtype if input.dtype.is_floating_point else float64
    points = checked_points(q, float32 if own is float32 else float64)
    nans = Nans.SKIP if skip_nan else Nans.PROPAGATE
    return NumpyQuantile(nans, method, dtype, in_float16=own is float16), points
