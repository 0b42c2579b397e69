"""Logarithms. They write x as 2**k (1 + f) with f in [-1/4, 1/2]."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.ir.reducers import Reducer, State
from lanewise.kernels.math.coefficients import LN2, LN10, LOG, LOG_PAIR
from lanewise.kernels.math.exponential import exp_of_negated
from lanewise.kernels.math.floats import INF, NAN, bits_of, format_of, polynomial, repair, split
from lanewise.kernels.math.pairs import Pair, exact_product, exact_sum, pair_polynomial


def _exponent(x: Val) -> tuple[Val, Val]:
    """k for a positive normal x: as a float, and in place in an exponent field."""
    shift, bias, *_ = format_of(x)
    biased = x.unsigned_bits() + (bits_of(1, x) - bits_of(0.75, x)) >> shift
    k = (biased | bits_of(2.0**shift, x)).bitcast(x.dtype) - (2.0**shift + bias)
    return k, (biased << shift) - bits_of(1, x)


def _reduce_normal(x: Val) -> tuple[Val, Val]:
    k, field = _exponent(x)
    return k, (x.unsigned_bits() - field).bitcast(x.dtype) - 1


def _reduce_any(x: Val) -> tuple[Val, Val]:
    """Where the logarithm is not finite, k is the logarithm."""
    shift = format_of(x).fraction_bits
    is_small = x < format_of(x).smallest_normal
    k, f = _reduce_normal(select(is_small, x * 2.0**shift, x))
    k = select(is_small, k - shift, k)
    return select(x > 0, select(x == INF, x, k), select(x == 0, -INF, x.like(NAN))), f


def _outside(x: Val, low: float, high: float) -> Val:
    """Not in [low, high), for positive bounds. NaN is outside."""
    return x.unsigned_bits() - bits_of(low, x) >= bits_of(high, x) - bits_of(low, x)


def reduce(x: Val) -> list[Val]:
    """k and f."""
    is_rare = _outside(x, format_of(x).smallest_normal, INF)
    return repair(is_rare, _reduce_normal(x), lambda: _reduce_any(x))


def _split_down(number: Fraction, like: Val) -> tuple[float, float]:
    """Two positive parts, so that an infinite k times each gives infinities of one sign."""
    steps = 2 ** (format_of(like).fraction_bits + 1 - math.frexp(number)[1])
    high = Fraction(math.floor(number * steps), steps)
    return float(high), float(number - high)


def assemble(k: Val, f: Val, extra: Val | None = None) -> Val:
    """k ln 2 + log(1 + f) + extra, for a tiny `extra`."""
    ln2, ln2_low = _split_down(LN2, f)
    low = k * ln2_low if extra is None else fma(k, ln2_low, extra)
    return fma(k, ln2, f + fma(f * f, polynomial(f, LOG), low))


def log(x: Val) -> Val:
    return assemble(*reduce(x))


def _reduce_one_plus(x: Val) -> tuple[Val, Val]:
    """The rounded 1 + x only chooses k. Then f = x 2**-k + (2**-k - 1) loses nothing."""
    k, field = _exponent(1 + x)
    inverse = (bits_of(1, x) - field).bitcast(x.dtype)
    return k, fma(x, inverse, inverse - 1)


def log1p(x: Val) -> Val:
    smallest = format_of(x).smallest_normal
    is_rare = _outside(1 + x, smallest, 1 / smallest)
    k, f = repair(is_rare, _reduce_one_plus(x), lambda: _reduce_any(1 + x))
    return lang.copysign(assemble(k, f), x)


def log1p_of_fraction(x: Val) -> Val:
    """For x in [0, 1] or NaN."""
    is_large = x > 0.5
    return assemble(select(is_large, 1, x.like(0)), select(is_large, fma(x, 0.5, -0.5), x))


def _in_base(x: Val, ln_base: Fraction) -> Val:
    """The exact terms go in last, so that the powers of the base give integers."""
    k, f = reduce(x)
    scale, scale_low = split(1 / ln_base, x)
    small = fma(f * f * polynomial(f, LOG), scale, f * scale_low)
    if ln_base == LN2:
        return k + fma(f, scale, small)
    step, step_low = _split_down(LN2 / ln_base, x)
    return fma(k, step, fma(f, scale, fma(k, step_low, small)))


def log2(x: Val) -> Val:
    return _in_base(x, LN2)


def log10(x: Val) -> Val:
    return _in_base(x, LN10)


def log_ratio(top: Pair, bottom: Pair) -> Val:
    """log(top / bottom), which stays accurate where the ratio is near 1."""
    ratio = top.high / bottom.high
    lost = fma(-ratio, bottom.low, fma(-ratio, bottom.high, top.high) + top.low) / top.high
    k, f = reduce(ratio)
    return assemble(k, f, select(lang.is_nan(lost), 0, lost))


def log_pair(x: Val) -> Pair:
    """log(x) with ten bits to spare, as 2 atanh(s / 2) for s = f / (1 + f / 2)."""
    k, f = reduce(x)
    inverse = 1 / fma(f, 0.5, 1)
    s = f * inverse
    lost = fma(-s, f * 0.5, f - s) * inverse
    z = exact_product(s, s)
    head = Pair(s, lost * fma(z.high, fma(z.high, 1 / 16, 1 / 4), 1))  # times the slope at s
    fraction = head.plus_smaller(pair_polynomial(z, [Fraction(1, 12)], LOG_PAIR) * (z * s))
    return (Pair.constant(LN2, x) * k).plus_smaller(fraction)


def log_add_exp(a: Val, b: Val) -> Val:
    gap = select(a == b, 0, abs(a - b))  # equal infinities have no difference
    return lang.greater(a, b) + log1p_of_fraction(exp_of_negated(gap))


@dataclass(frozen=True)
class LogSum(Reducer):
    """The logarithm of the sum of the elements' exponentials."""

    def identity(self) -> State:
        return (lang.const(-math.inf, self.dtype),)

    def combine(self, a: State, b: State) -> State:
        return (log_add_exp(a[0], b[0]),)


def logit(x: Val) -> Val:
    return log_ratio(Pair.of(x), exact_sum(x.like(1), -x))
