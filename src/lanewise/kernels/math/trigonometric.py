"""Trigonometric functions and their inverses."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var, fma, select
from lanewise.kernels.math.coefficients import ASIN, ATAN, COS, PI, SIN, TAN, TWO_OVER_PI
from lanewise.kernels.math.exponential import Exponent
from lanewise.kernels.math.floats import by_width, flip_sign, format_of, polynomial, repair, split
from lanewise.kernels.math.pairs import Pair, exact_product, exact_sum, ordered_sum


class Angle(NamedTuple):
    """quadrant * pi / 2 + high + low. Only the quadrant's two lowest bits count."""

    quadrant: Val
    high: Val
    low: Val

    def turned(self) -> Angle:
        return self._replace(quadrant=self.quadrant + 1)


def _reduce(size: Val) -> Angle:
    """Subtract multiples of pi / 2, taken in three parts."""
    first, second, third = split(PI / 2, size, 3)
    n = Exponent.nearest(size, float(2 / PI))
    step = exact_product(n.value, size.like(-second))
    r = ordered_sum(fma(n.value, -first, size), step.high).nudged(fma(n.value, -third, step.low))
    is_huge = size >= by_width(size, 2.0**17, 2.0**40)
    return Angle(*repair(is_huge, [n.word, r.high, r.low], lambda: _reduce_huge(size)))


def _reduce_huge(size: Val) -> Angle:
    """Multiply by 2 / pi a digit at a time, exactly, and set whole quadrants aside as they come."""
    digits, radix = TWO_OVER_PI[size.dtype.bits], 2.0 ** (size.dtype.bits // 2)
    negligible = 2.0 ** (-2 * format_of(size).fraction_bits - 12) / radix
    scaled = Var(size)
    state = [Var(size.like(0)) for _ in range(3)]
    with lang.loop(0, len(digits)) as position:
        scaled.value *= 1 / radix
        matters = scaled.value > negligible
        lang.break_if(~lang.any_lane(matters))
        quadrants, total = state[0].value, Pair(state[1].value, state[2].value)
        term = exact_product(scaled.value, size.like(lang.table(digits, size.dtype)[position]))
        for part in (term.high, term.low):
            whole = lang.round_even(part)
            quadrants += fma(lang.floor(whole * 0.25), -4, whole)
            total += part - whole
        whole = lang.round_even(total.high)
        total = exact_sum(total.high - whole, total.low)
        for cell, value in zip(state, (quadrants + whole, total.high, total.low)):
            cell.value = select(matters, value, cell.value)
    r = Pair(state[1].value, state[2].value) * Pair.constant(PI / 2, size)
    r = ordered_sum(r.high, r.low)
    return Angle(Exponent.nearest(state[0].value).word, r.high, r.low)


def _sine(angle: Angle) -> Val:
    quadrant, r, low = angle
    z = r * r
    sine, cosine = r + fma(r * z, polynomial(z, SIN), low), fma(z, polynomial(z, COS), 1)
    return flip_sign(select(quadrant & 1 == 0, sine, cosine), quadrant << r.dtype.bits - 2)


def _tangent(angle: Angle) -> Val:
    quadrant, r, low = angle
    z = r * r
    t = ordered_sum(r, fma(r * z, polynomial(z, TAN), fma(low, z, low)))
    inverse = -1 / t.high
    inverse = fma(inverse, fma(inverse, t.low, fma(inverse, t.high, 1)), inverse)
    return select(quadrant & 1 == 0, t.high, inverse)


def sin(x: Val) -> Val:
    return flip_sign(_sine(_reduce(abs(x))), x)


def cos(x: Val) -> Val:
    return _sine(_reduce(abs(x)).turned())


def tan(x: Val) -> Val:
    return flip_sign(_tangent(_reduce(abs(x))), x)


def cot_pi(x: Val) -> Val:
    """cot(pi x), which is NaN at the integers."""
    quadrants = 2 * (x - lang.round_even(x))
    n = Exponent.nearest(quadrants)
    r = Pair.constant(PI / 2, x) * (quadrants - n.value)
    return -_tangent(Angle(n.word, r.high, r.low).turned())


def _past_quadrants(quadrants: Val, t: Val, curve: Val) -> Val:
    """quadrants * pi / 2 + t + t * curve."""
    right, right_low = split(PI / 2, t)
    return fma(quadrants, right, t + fma(t, curve, quadrants * right_low))


def _arcsine(x: Val) -> tuple[Val, Val, Val]:
    """Above 1/2, asin(|x|) is pi / 2 - 2 asin(sqrt(z)) with z = (1 - |x|) / 2.

    Returns where that applies, and t and c such that t + t c is the remaining term's size.
    """
    is_far = abs(x) > 0.5
    z = select(is_far, fma(abs(x), -0.5, 0.5), x * x)
    return is_far, select(is_far, 2 * lang.sqrt(z), abs(x)), z * polynomial(z, ASIN)


def asin(x: Val) -> Val:
    is_far, t, curve = _arcsine(x)
    size = _past_quadrants(select(is_far, 1, x.like(0)), select(is_far, -t, t), curve)
    return lang.copysign(size, x)


def acos(x: Val) -> Val:
    is_far, t, curve = _arcsine(x)
    quadrants = select(is_far, select(x < 0, 2, x.like(0)), 1)
    return _past_quadrants(quadrants, flip_sign(select(is_far, t, -t), x), curve)


def _arctangent(quadrants: Val, ratio: Val) -> Val:
    z = ratio * ratio
    return _past_quadrants(quadrants, ratio, z * polynomial(z, ATAN))


def atan(x: Val) -> Val:
    is_steep = abs(x) > 1
    size = _arctangent(select(is_steep, 1, x.like(0)), select(is_steep, -1 / abs(x), abs(x)))
    return lang.copysign(size, x)


def atan2(y: Val, x: Val) -> Val:
    rise, run = abs(y), abs(x)
    is_steep, is_left = rise > run, x.signed_bits() < 0
    ratio = select(is_steep, run, rise) / select(is_steep, rise, run)
    ratio = select(rise == run, select(run == 0, 0, x.like(1)), ratio)  # 0 / 0 and inf / inf
    quadrants = select(is_steep, 1, select(is_left, 2, x.like(0)))
    return lang.copysign(_arctangent(quadrants, select(is_steep ^ is_left, -ratio, ratio)), y)
