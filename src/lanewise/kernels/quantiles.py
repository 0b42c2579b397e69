"""The rules of selection that interpolate: PyTorch's quantiles, and NumPy's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, computed_in, float16, float64
from lanewise.ir.lang import Val
from lanewise.ir.ranks import Rule
from lanewise.kernels.math.casts import cast


@dataclass(frozen=True)
class Quantile(Rule):
    """PyTorch's arithmetic, in which q's dtype is the one that ranks are computed in."""

    interpolation: str
    dtype: DType  # of the result

    @property
    def picks(self) -> int:
        return 2 if self.interpolation in ("linear", "midpoint") else 1

    def ranks(self, count: Val, point: Val) -> list[Val]:
        exact = point * (count - 1).to(point.dtype)
        single = {"lower": [lang.floor], "higher": [lang.ceil], "nearest": [lang.round_even]}
        roundings = single.get(self.interpolation, [lang.floor, lang.ceil])
        return [rounded(exact).to(count.dtype) for rounded in roundings]

    def result(self, elements: Sequence[Val], count: Val, point: Val) -> Val:
        if self.picks == 1:
            return cast(elements[0], self.dtype)
        low, high = (cast(element, computed_in(self.dtype)) for element in elements)
        exact = point * (count - 1).to(point.dtype)
        share = exact - lang.floor(exact) if self.interpolation == "linear" else exact.like(0.5)
        weight = share.to(low.dtype)
        is_near = weight < 0.5  # stepping from the nearer end makes both ends exact
        step = lang.select(is_near, weight, weight - 1)
        start = lang.select(lang.splat(is_near, low.lanes), low, high)
        stepped = lang.fma(step, high - low, start)
        return cast(_past_finite_gaps(stepped, low, high, share, exact), self.dtype)


@dataclass(frozen=True)
class SteppedQuantile(Quantile):
    """The arithmetic of pandas' groups and windows, which always steps up from the lower pick."""

    def result(self, elements: Sequence[Val], count: Val, point: Val) -> Val:
        low, *higher = (cast(element, self.dtype) for element in elements)
        if not higher:
            return low
        exact = point * (count - 1).to(point.dtype)
        share = exact - lang.floor(exact)
        if self.interpolation == "midpoint":
            return midpoint(low, higher[0])
        return _past_finite_gaps(low + (higher[0] - low) * share, low, higher[0], share, exact)


@dataclass(frozen=True)
class MeanOfMiddles(Rule):
    """NumPy's median."""

    dtype: DType  # of the result, which is an integer only for times

    @property
    def picks(self) -> int:
        return 2

    def ranks(self, count: Val, point: Val) -> list[Val]:
        return [(count - 1) >> 1, count >> 1]

    def result(self, elements: Sequence[Val], count: Val, point: Val) -> Val:
        if self.dtype.is_integer:
            return _mean_of_ticks(*elements)
        low, high = (cast(element, computed_in(self.dtype)) for element in elements)
        total = low + 0.0  # NumPy's sums start from +0
        is_odd = lang.splat(count & 1 != 0, low.lanes)
        return cast(lang.select(is_odd, total, midpoint(total, high)), self.dtype)


# NumPy's methods. The continuous ones have Hyndman and Fan's (alpha, beta).
PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
DISCRETE_METHODS = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")
METHODS = ("linear", "midpoint", "averaged_inverted_cdf", *PLOTTING_POSITIONS, *DISCRETE_METHODS)


@dataclass(frozen=True)
class NumpyQuantile(Rule):
    """NumPy's arithmetic, rounding for rounding, in which q's dtype is that of the ranks."""

    method: str
    dtype: DType  # of the result. Of integers, only times are interpolated.
    in_float16: bool = False  # q was one, and comes as a float64

    @property
    def picks(self) -> int:
        return 1 if self.method in DISCRETE_METHODS else 2

    def _as_q(self, x: Val, count: Val) -> Val:
        """Round a step as q's dtype does. Where NumPy's count overflows float16, nothing is."""
        if not self.in_float16:
            return x
        fits = lang.splat(count <= int(float16.largest_finite), x.lanes)
        return lang.select(fits, _rounded(x, float16).to(x.dtype), x)

    def _place(self, count: Val, q: Val) -> Val:
        """The rank as a float. A discrete method's is whole."""
        as_q = partial(self._as_q, count=count)
        scaled, spread = (as_q(as_q(n.to(q.dtype)) * q) for n in (count, count - 1))
        match self.method:
            case "linear":
                return spread
            case "lower":
                return lang.floor(spread)
            case "higher":
                return lang.ceil(spread)
            case "nearest":
                return lang.round_even(spread)
            case "midpoint":
                return 0.5 * as_q(lang.floor(spread) + lang.ceil(spread))
            case "averaged_inverted_cdf":
                return as_q(scaled - 1)
            case "inverted_cdf":
                return lang.ceil(as_q(scaled - 1))
            case "closest_observation":  # a tie goes to the odd rank
                place = as_q(as_q(scaled - 1) - 0.5)
                is_even = lang.floor(place * 0.5) * 2 == place
                return lang.select(is_even, as_q(place + 1), lang.ceil(place))
        alpha, beta = PLOTTING_POSITIONS[self.method]
        start, slope = (as_q(scaled.like(x)) for x in (alpha, 1 - alpha - beta))
        return as_q(as_q(scaled + as_q(start + as_q(q * slope))) - 1)

    def ranks(self, count: Val, point: Val) -> list[Val]:
        rank = lang.floor(self._place(count, point)).to(count.dtype)
        return [rank, rank + 1][: self.picks]

    def result(self, elements: Sequence[Val], count: Val, point: Val) -> Val:
        if self.picks == 1:
            return cast(elements[0], self.dtype)
        place = self._place(count, point)
        weight = place - lang.floor(place)
        if self.method == "averaged_inverted_cdf":
            weight = lang.select(weight == 0, weight.like(0.5), 1)
        is_near = weight < 0.5
        step = lang.select(is_near, weight, -self._as_q(1 - weight, count))
        if self.dtype.is_integer:
            start = lang.select(lang.splat(is_near, elements[0].lanes), *elements)
            return start + cast(cast(_gap(*elements), float64) * cast(step, float64), self.dtype)
        step = _rounded(step, self.dtype)
        low, high = (_rounded(element, self.dtype) for element in elements)
        start = lang.select(lang.splat(is_near, low.lanes), low, high)
        gap = _rounded(_gap(*elements), self.dtype)
        stepped = start + _rounded(gap * step, self.dtype)
        if elements[0].dtype.is_floating_point:
            stepped = _past_finite_gaps(stepped, low, high, weight, place)
        return cast(stepped, self.dtype)


def _is_finite(x: Val) -> Val:
    return abs(x) < math.inf


def midpoint(low: Val, high: Val) -> Val:
    """The mean of two floats, also where their sum overflows."""
    total = low + high
    return lang.select(_is_finite(total), total * 0.5, low * 0.5 + high * 0.5)


def _mean_of_ticks(low: Val, high: Val) -> Val:
    """It is rounded towards zero, and does not overflow."""
    below = (low & high) + ((low ^ high) >> 1)
    return lang.select(below < 0, below + ((low ^ high) & 1), below)


def _past_finite_gaps(stepped: Val, low: Val, high: Val, weight: Val, place: Val) -> Val:
    """A step along `high - low` fails where that is not finite. A weighted mean then stands in.

    An infinite end decides, unless its weight is no more than the rounding of the rank, `place`.
    """
    share = weight.to(low.dtype)
    mean = lang.select(
        _is_finite(low) & _is_finite(high), low * (1 - share) + high * share, low + high
    )
    rounding = lang.lesser(abs(place) * (2 * float(np.finfo(place.dtype.dtype).eps)), 2**-10)
    for end, others_weight in ((low, weight), (high, 1 - weight)):
        mean = lang.select(lang.splat(others_weight <= rounding, low.lanes), end, mean)
    return lang.select(_is_finite(stepped), stepped, mean)


def _gap(low: Val, high: Val) -> Val:
    """`high - low`. Read as unsigned, a difference of integers is right where NumPy's wraps."""
    if low.dtype.is_integer:
        return (high - low).unsigned_bits()
    working = computed_in(low.dtype)
    return cast(cast(high, working) - cast(low, working), low.dtype)


def _rounded(x: Val, dtype: DType) -> Val:
    """`x` rounded once to `dtype`, in the type that arithmetic on that runs in."""
    if x.dtype is float64 and dtype.is_half:
        x = _sticky(x)
    return cast(cast(x, dtype), computed_in(dtype))


def _sticky(x: Val) -> Val:
    """Cut a float64 to float32's precision, keeping in the last bit whether anything was lost."""
    bits, lost = x.signed_bits(), (1 << 29) - 1
    return lang.select(bits & lost == 0, bits, bits & ~lost | lost + 1).bitcast(float64)
