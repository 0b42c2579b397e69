"""Astropy's sigma clipping."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from lanewise.ir.dtypes import DType, bool_, float32, float64, int32, int64
from lanewise.numpy.masked import Masked, masked_like
from lanewise.numpy.missing import Answer, Data, Statistic, is_masked
from lanewise.numpy.quantiles import median, nanmedian, quantiles_of
from lanewise.numpy.translation import Axes, Operand, operator
from lanewise.ops.order.clipping import Clipped
from lanewise.tensor.control.control_flow import while_loop
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing.tensor_base import active_trace

_CENTERS: dict[Any, str] = {np.nanmedian: "median", nanmedian: "median", np.nanmean: "mean"}
_SPREADS: dict[Any, str] = {np.nanstd: "std"}
# With no axis, a function never sees a NaN.
_CENTERS_OF_WHOLE = _CENTERS | {np.median: "median", median: "median", np.mean: "mean"}
_SPREADS_OF_WHOLE = _SPREADS | {np.std: "std"}


class _Rule(NamedTuple):
    """What is clipped. A center or a spread is a name, or a user's function."""

    lower: Any
    upper: Any
    rounds: Any
    center: Any
    spread: Any
    grow: Any
    is_whole: bool  # there is no axis, and no growth
    readmits: bool  # the last bounds alone decide

    @property
    def calls_functions(self) -> bool:
        return callable(self.center) or callable(self.spread)


def _rule(
    sigmas: tuple[Any, Any, Any], maxiters: Any, cenfunc: Any, stdfunc: Any, axis: Axes, grow: Any
) -> _Rule:
    if not callable(cenfunc) and cenfunc not in ("median", "mean"):
        raise ArgumentError(f"{cenfunc} is an invalid cenfunc; give 'median', 'mean' or a function")
    if not callable(stdfunc) and stdfunc not in ("std", "mad_std"):
        raise ArgumentError(f"{stdfunc} is an invalid stdfunc; give 'std', 'mad_std' or a function")
    (sigma, lower, upper), grow = sigmas, grow or None
    rounds = int64.highest if not maxiters or maxiters == math.inf else maxiters
    if rounds < 0 or (grow is not None and grow < 0):
        raise ArgumentError("neither maxiters nor grow can be negative")
    is_whole = axis is None and grow is None
    return _Rule(
        lower=lower or sigma,
        upper=upper or sigma,
        rounds=math.ceil(rounds) if isinstance(rounds, float) else rounds,
        center=(_CENTERS_OF_WHOLE if is_whole else _CENTERS).get(cenfunc, cenfunc),
        spread=(_SPREADS_OF_WHOLE if is_whole else _SPREADS).get(stdfunc, stdfunc),
        grow=grow,
        is_whole=is_whole,
        readmits=axis is not None
        and grow is None
        and not callable(cenfunc)
        and not callable(stdfunc),
    )


def _grown(rejected: Tensor, dims: tuple[int, ...], radius: Any) -> Tensor:
    """Squared distances add up over dims, so a ball takes one pass along each."""
    reach = int(radius)
    far = 2 * (reach + 1) ** 2
    offsets = operator("arange")(-reach, reach + 1, dtype=int32, device=rejected.device)
    distances = (~rejected).rename(None).to(int32) * far
    for dim in dims:
        widths = (0, 0) * (rejected.ndim - 1 - dim) + (reach, reach)
        windows = distances.pad(widths, value=far).unfold(dim, 2 * reach + 1, 1)
        distances = (windows + offsets * offsets).amin(-1)
    return (distances <= int(radius * radius)).rename(*rejected.names)


class _Clipping:
    """`numbers` are floats, with NaN for all that does not count."""

    def __init__(self, a: Data, rule: _Rule, axis: Axes, present: Tensor | None = None) -> None:
        self.rule, self.shape = rule, a.values.shape
        self.data, self.dims, _ = a.along(axis, False)
        x, self.origin = self.data.values, None
        if a.is_time:  # ticks need not fit a float, but their distances from the median do
            self.origin = quantiles_of(self.data, None, self.dims, True, skip_nan=True).values
            x = x - self.origin
        if not x.dtype.is_floating_point:
            x = x.to(float32 if x.dtype.bits <= 16 and not rule.calls_functions else float64)
        for counts in (self.data.present(skip_nan=True), present):
            x = x if counts is None else x.where(counts, math.nan)
        self.numbers = x

    def _clipped(self, numbers: Tensor, rounds: Any, **options: Any) -> Clipped[Tensor]:
        rule = self.rule
        found: Clipped[Tensor] = operator("clipped")(
            numbers, rule.lower, rule.upper, rounds, self.dims, True,
            by_median=rule.center != "mean", by_mad=rule.spread == "mad_std", **options,
        )  # fmt: skip
        return found

    def _bounds(self, center: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        return center - spread * self.rule.lower, center + spread * self.rule.upper

    def _called(self, function: Any, numbers: Tensor, otherwise: Tensor) -> Tensor:
        if not callable(function):
            return otherwise
        array = numbers.cpu().numpy()
        if self.rule.is_whole:
            found = function(array[~np.isnan(array)], axis=None)
        else:
            found = function(array, axis=None if len(self.dims) == array.ndim > 1 else self.dims)
        return asarray(np.reshape(np.float64(found), otherwise.shape), device=numbers.device)

    def _by_rounds(self) -> tuple[Tensor, Tensor, Tensor]:
        """With growth or a user's functions, a round is not two bounds in a sorted slice."""
        rule = self.rule

        def goes_on(done: Any, changed: Tensor, *_: Tensor) -> Any:
            return changed & (done < rule.rounds)

        def one_round(done: Any, changed: Tensor, numbers: Tensor, *_: Tensor) -> tuple[Any, ...]:
            found = self._clipped(numbers, 1)
            center = self._called(rule.center, numbers, found.center)
            low, high = self._bounds(center, self._called(rule.spread, numbers, found.spread))
            rejected = (numbers.to(float64) < low) | (numbers.to(float64) > high)
            changed = rejected.any()
            rejected = rejected if rule.grow is None else _grown(rejected, self.dims, rule.grow)
            numbers = numbers.masked_fill(rejected, math.nan)
            if rule.is_whole:
                changed = changed & ~numbers.isnan().all()
            return done + 1, changed, numbers, low, high

        numbers = self.numbers.where(self.numbers.isfinite(), math.nan)
        nothing = numbers.sum(self.dims, True).to(float64) * math.nan
        state = 0, numbers.new_ones((), dtype=bool_), numbers, nothing, nothing
        if active_trace.get() is not None:
            state = while_loop(goes_on, one_round, state)
        while active_trace.get() is None and goes_on(*state):
            state = one_round(*state)
        return state[2:]

    def kept(self, by_last_bounds: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Which elements stay, and the last bounds."""
        rule, wide = self.rule, self.numbers.to(float64)
        if rule.grow is not None or rule.calls_functions:
            left, low, high = self._by_rounds()
            stays = ~left.isnan()
        else:
            found = self._clipped(self.numbers, rule.rounds)
            low, high = self._bounds(found.center, found.spread)
            stays = (wide >= found.lowest) & (wide <= found.highest)
        if by_last_bounds:
            stays = wide.isfinite() & ~(wide < low) & ~(wide > high)
        return stays.reshape(self.shape) if stays.ndim > len(self.shape) else stays, low, high

    def statistics(self, ddof: Any, dtype: DType) -> Clipped[Tensor]:
        rule = self.rule
        if rule.grow is not None or rule.calls_functions:
            return self._clipped(self._by_rounds()[0], 0, ddof=ddof, dtype=dtype)
        options = {"readmits": rule.readmits, "ddof": ddof, "dtype": dtype}
        return self._clipped(self.numbers, rule.rounds, **options)

    def in_units(self, result: Tensor, *, is_spread: bool = False) -> Tensor:
        """A result with `keepdim`, as ticks if the data is."""
        if self.origin is None:
            return result
        ticks = result.round().long() if is_spread else result.round().long() + self.origin
        return ticks.masked_fill(result.isnan(), self.data.nan)


def _float_dtype(a: Data, rule: _Rule) -> DType:
    """That of Astropy's clipped data, whose statistics it takes."""
    if a.is_time or (a.mask is not None and not rule.is_whole and not rule.readmits):
        return float64
    if a.values.dtype.is_floating_point:
        return a.values.dtype
    return float64 if rule.is_whole else float32


def _sigma_clip(a: Data, rule: _Rule, axis: Axes, masked: bool, return_bounds: bool) -> Any:
    clipping, dtype = _Clipping(a, rule, axis), _float_dtype(a, rule)
    stays, *bounds = clipping.kept(rule.readmits or (rule.is_whole and masked))
    if masked:
        result: Any = ~stays
    elif rule.is_whole:
        result = Answer(a.values.rename(None)[stays.rename(None)])
    else:
        keeps_dtype = a.is_time or (rule.readmits and a.has_nans)
        result = Answer((a.values if keeps_dtype else a.values.to(dtype)).where(stays, a.nan))
    if not return_bounds:
        return (result,)
    bounds = [clipping.in_units(x if rule.readmits else x.to(dtype)) for x in bounds]
    is_reduced = rule.readmits or axis is None
    return result, *(Answer(x.squeeze(clipping.dims) if is_reduced else x) for x in bounds)


_SIGMA_CLIP = Statistic(_sigma_clip, "sigma_clip")


def _with_mask(data: Any, mask: Any, copy: bool) -> Any:
    if type(data) is Masked:
        return Masked(data.values.clone(), mask)
    if is_masked(data) and not np.ma.isMaskedArray(data):
        return data.from_unmasked(data.unmasked, mask, copy=copy)
    data = data if isinstance(data, np.ndarray) else np.ma.asanyarray(data)
    values = np.ma.getdata(data)
    return masked_like(values.copy("K") if copy else values, mask, data)


def _refuse_beyond_jit(data: Masked, rule: _Rule, masked: bool, copy: bool) -> None:
    if not copy or not data.values.ndim:
        raise UnsupportedError("sigma_clip: neither copy=False nor a single number is traced")
    if data.mask is not None and rule.is_whole and not masked:
        operator("require")(~data.mask.all(), "sigma_clip: all the data is masked")


def sigma_clip(
    data: ArrayLike,
    sigma: float = 3.0,
    sigma_lower: float | None = None,
    sigma_upper: float | None = None,
    maxiters: int | None = 5,
    cenfunc: str | Callable[..., Any] = "median",
    stdfunc: str | Callable[..., Any] = "std",
    axis: Axes = None,
    masked: bool | None = True,
    return_bounds: bool | None = False,
    copy: bool | None = True,
    grow: float | None = False,
    *,
    nodata: Any = None,
) -> Any:
    """Reject outliers along `axis`, as `astropy.stats.sigma_clip` does.

    Each round rejects what is over `sigma` spreads from the center, and its neighbours within
    `grow`. What is not finite is rejected from the start. The result is a masked array. With
    `masked=False` it has NaN for what is rejected, or with no axis only what is left.
    """
    rule = _rule((sigma, sigma_lower, sigma_upper), maxiters, cenfunc, stdfunc, axis, grow)
    if isinstance(data, Masked):
        _refuse_beyond_jit(data, rule, bool(masked), bool(copy))
    elif masked and (isinstance(data, Tensor) or active_trace.get() is not None):
        raise UnsupportedError("sigma_clip: a tensor has no mask; pass masked=False")
    statistic = _SIGMA_CLIP.uncompiled() if rule.calls_functions else _SIGMA_CLIP
    result, *bounds = statistic(data, rule, axis, bool(masked), bool(return_bounds), nodata=nodata)
    if masked:
        result = _with_mask(data, result, bool(copy))
    elif np.ma.isMaskedArray(data) and rule.is_whole and np.ma.getmaskarray(data).all():
        result = np.full(np.shape(data), math.nan)
    elif not copy and rule.readmits and isinstance(data, np.ndarray | Tensor):
        target = np.ma.getdata(data) if np.ma.isMaskedArray(data) else data
        if target.dtype != result.dtype and target.dtype.kind not in ("f", "m", "M"):
            raise DTypeError("sigma_clip: integers cannot hold NaN; pass copy=True or masked=True")
        target[...], result = result, target
    return (result, *bounds) if return_bounds else result


def _unmasked(a: Data, mask: Tensor | None, mask_value: Operand | None) -> Tensor | None:
    """What `mask` and `mask_value` leave. As in `np.ma.masked_values`, a float may be close."""
    x, gaps = a.values, None
    if mask is not None:
        if mask.ndim > x.ndim or any(
            m not in (n, 1) for m, n in zip(mask.shape[::-1], x.shape[::-1])
        ):
            if mask.numel() != x.numel():
                raise ShapeError(f"mask has shape {mask.shape}, and the data has {x.shape}")
            mask = mask.reshape(x.shape)
        gaps = mask.to(bool_)
    if mask_value is not None:
        dtype = x.dtype if x.dtype.is_floating_point else float64
        value, tolerance = (
            x.new_zeros((), dtype=dtype) + mask_value,
            float(x.dtype.is_floating_point),
        )
        matches = x.to(dtype).isclose(value, rtol=1e-5 * tolerance, atol=1e-8 * tolerance)
        gaps = matches if gaps is None else matches | gaps
    return None if gaps is None else ~gaps


def _sigma_clipped_stats(
    a: Data, mask: Tensor | None, mask_value: Operand | None, rule: _Rule, ddof: Operand, axis: Axes
) -> Any:
    present = _unmasked(a, mask, mask_value)
    if a.mask is not None:
        present = ~a.mask if present is None else present & ~a.mask
    dtype = _float_dtype(a._replace(mask=present), rule)
    clipping = _Clipping(a._replace(mask=None), rule, axis, present)
    found, plain = clipping.statistics(ddof, dtype), a._replace(mask=None)
    is_empty = None if a.nodata is None else found.median.isnan().squeeze(clipping.dims)
    mean, middle = (clipping.in_units(x).squeeze(clipping.dims) for x in (found.mean, found.median))
    deviation = clipping.in_units(found.deviation, is_spread=True).squeeze(clipping.dims)
    has_any = mean.new_ones((), dtype=bool_) if present is None else present.any()
    answers = plain.answer(mean, is_empty), plain.answer(middle, is_empty)
    return *answers, plain.spread(deviation, is_empty), has_any


_SIGMA_CLIPPED_STATS = Statistic(_sigma_clipped_stats, "sigma_clipped_stats")


def sigma_clipped_stats(
    data: ArrayLike,
    mask: ArrayLike | None = None,
    mask_value: float | None = None,
    sigma: float = 3.0,
    sigma_lower: float | None = None,
    sigma_upper: float | None = None,
    maxiters: int | None = 5,
    cenfunc: str | Callable[..., Any] = "median",
    stdfunc: str | Callable[..., Any] = "std",
    std_ddof: int = 0,
    axis: Axes = None,
    grow: float | None = False,
    *,
    nodata: Any = None,
) -> tuple[Any, Any, Any]:
    """Return the mean, median and standard deviation of what `sigma_clip` leaves, as Astropy does.

    Elements are left out where `mask` is true, which may broadcast, or close to `mask_value`. A
    slice with nothing left gives NaN. If all the data is masked, so are the three results.
    """
    rule = _rule((sigma, sigma_lower, sigma_upper), maxiters, cenfunc, stdfunc, axis, grow)
    statistic = _SIGMA_CLIPPED_STATS.uncompiled() if rule.calls_functions else _SIGMA_CLIPPED_STATS
    mask = mask.filled(True) if isinstance(mask, np.ma.MaskedArray) else mask
    mean, middle, deviation, has_any = statistic(
        data, mask, mask_value, rule, std_ddof, axis, nodata=nodata
    )
    if isinstance(has_any, Tensor):
        operator("require")(has_any, "sigma_clipped_stats: all the data is masked")
    elif not has_any:
        return np.ma.masked, np.ma.masked, np.ma.masked
    return mean, middle, deviation
