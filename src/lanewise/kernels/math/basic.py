"""Arithmetic, comparisons and extremes."""

from __future__ import annotations

import math
from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, int32
from lanewise.ir.lang import Val


def add(a: Val, b: Val) -> Val:
    return a | b if a.dtype is bool_ else a + b


def subtract(a: Val, b: Val) -> Val:
    return a - b


def multiply(a: Val, b: Val) -> Val:
    return a & b if a.dtype is bool_ else a * b


def add_scaled(a: Val, b: Val, scale: Val) -> Val:
    """a + b * scale, rounded once, as PyTorch's `alpha` is."""
    return lang.fma(b, scale, a) if a.dtype.is_floating_point else add(a, multiply(b, scale))


def divide(a: Val, b: Val) -> Val:
    return a / b


def negate(x: Val) -> Val:
    return -x


def absolute(x: Val) -> Val:
    return abs(x)


def equal(a: Val, b: Val) -> Val:
    return a == b


def not_equal(a: Val, b: Val) -> Val:
    return a != b


def less(a: Val, b: Val) -> Val:
    return a < b


def less_equal(a: Val, b: Val) -> Val:
    return a <= b


def greater(a: Val, b: Val) -> Val:
    return a > b


def greater_equal(a: Val, b: Val) -> Val:
    return a >= b


def compare_mixed(a: Val, b: Val, comparison: Callable[[Val, Val], Val]) -> Val:
    """Compare an int64 with a uint64, either way round. No type holds them both."""
    negative = (a if a.dtype.kind == "int" else b) < 0
    low, high = lang.const(0), lang.const(1)
    if_negative = comparison(low, high) if a.dtype.kind == "int" else comparison(high, low)
    return lang.select(negative, if_negative, comparison(a.unsigned_bits(), b.unsigned_bits()))


def bit_and(a: Val, b: Val) -> Val:
    return a & b


def bit_or(a: Val, b: Val) -> Val:
    return a | b


def bit_xor(a: Val, b: Val) -> Val:
    return a ^ b


def bit_not(x: Val) -> Val:
    return ~x


def _shifts_out(count: Val) -> Val:
    """PyTorch takes a negative count as a huge one."""
    return count.unsigned_bits() >= count.dtype.bits


def shift_left(x: Val, count: Val) -> Val:
    return lang.select(_shifts_out(count), 0, x << (count & x.dtype.bits - 1))


def shift_right(x: Val, count: Val) -> Val:
    shifted = x >> lang.lesser(count.unsigned_bits(), x.dtype.bits - 1).bitcast(x.dtype)
    return shifted if x.dtype.kind == "int" else lang.select(_shifts_out(count), 0, shifted)


def where(mask: Val, a: Val, b: Val) -> Val:
    return lang.select(mask, a, b)


def _extreme(a: Val, b: Val, largest: bool) -> Val:
    """The larger or smaller of two values that are not NaN, with -0 below +0."""
    if a.dtype is bool_:
        return a | b if largest else a & b
    pick = lang.greater if largest else lang.lesser
    if not a.dtype.is_floating_point:
        return pick(a, b)
    # The two orders agree unless they are zeros, and then the sign bits decide.
    one, other = pick(a, b).signed_bits(), pick(b, a).signed_bits()
    return (one & other if largest else one | other).bitcast(a.dtype)


def extreme(a: Val, b: Val, largest: bool) -> Val:
    """`maximum` or `minimum`: a NaN wins."""
    result = _extreme(a, b, largest)
    if not a.dtype.is_floating_point:
        return result
    return lang.select(lang.is_nan(a) | lang.is_nan(b), float("nan"), result)


def maximum(a: Val, b: Val) -> Val:
    return extreme(a, b, largest=True)


def minimum(a: Val, b: Val) -> Val:
    return extreme(a, b, largest=False)


def extreme_number(a: Val, b: Val, largest: bool) -> Val:
    """`fmax` or `fmin`: a NaN loses."""
    result = _extreme(a, b, largest)
    if not a.dtype.is_floating_point:
        return result
    return lang.select(lang.is_nan(a), b, lang.select(lang.is_nan(b), a, result))


def at_least(x: Val, bound: Val) -> Val:
    return _unless_nan(bound, x | bound if x.dtype is bool_ else lang.greater(bound, x))


def at_most(x: Val, bound: Val) -> Val:
    return _unless_nan(bound, x & bound if x.dtype is bool_ else lang.lesser(bound, x))


def _unless_nan(bound: Val, result: Val) -> Val:
    is_number = bound.constant is not None and not math.isnan(bound.constant)
    if is_number or not bound.dtype.is_floating_point:
        return result
    return lang.select(lang.is_nan(bound), bound, result)


def sign(x: Val) -> Val:
    return lang.select(x > 0, 1, lang.select(x < 0, -1, x.like(0)))


def sign_bit(x: Val) -> Val:
    return x.signed_bits() < 0


def fraction(x: Val) -> Val:
    return x - lang.trunc(x)


def round_scaled(x: Val, scale: Val, divide: bool) -> Val:
    """Round to a multiple of `scale`, or of its inverse, with PyTorch's three steps."""
    return lang.round_even(x / scale) * scale if divide else lang.round_even(x * scale) / scale


def interpolate(start: Val, end: Val, weight: Val) -> Val:
    """From the nearer end, so that a weight of 0 or 1 gives that end exactly."""
    is_near = abs(weight) < 0.5
    step = lang.select(is_near, weight, weight - 1)
    return lang.fma(step, end - start, lang.select(is_near, start, end))


def equal_bin(x: Val, low: Val, high: Val, start: Val, width: Val, scale: Val, last: Val) -> Val:
    """The bin from 0 to `last` whose edges, `k * width + start` in the dtype of `x`, hold it.

    It is -1 outside of `low` to `high`. An estimate is off by at most one, and the edges decide.
    """
    guess = lang.floor((x.to(start.dtype) - start) * scale)
    lower, upper = ((k * width + start).to(x.dtype) for k in (guess, guess + 1))
    found = lang.select(x < lower, guess - 1, lang.select(x >= upper, guess + 1, guess))
    return lang.select((x >= low) & (x <= high), lang.lesser(found, last), -1).to(int32)
