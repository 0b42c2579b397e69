"""Exponentials. They write x as n ln 2 + r with a small r, so that exp(x) is 2**n exp(r)."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma
from lanewise.kernels.math.coefficients import EXP, EXP2, EXPM1, LN2
from lanewise.kernels.math.floats import bits_of, by_width, clamped, format_of, polynomial, split


class Exponent(NamedTuple):
    """An integer n, as a float and in the lowest bits of a word."""

    value: Val
    word: Val
    offset: int

    @staticmethod
    def nearest(x: Val, factor: float = 1, biases: int = 0, offset: int = 0) -> Exponent:
        """The integer nearest to `x * factor`. The word holds `n + biases * bias + offset`."""
        rounder = format_of(x).rounder + biases * format_of(x).bias + offset
        shifted = x + rounder if factor == 1 else fma(x, factor, rounder)
        return Exponent(shifted - rounder, shifted.unsigned_bits(), offset)

    def power(self) -> Val:
        """With one bias, 2**(n + offset), which must be a normal number."""
        return (self.word << format_of(self.value).fraction_bits).bitcast(self.value.dtype)

    def scale(self, x: Val) -> Val:
        """With two biases, x * 2**(n + offset). Two factors reach past both ends of the range."""
        if lang.can_scale(x):
            return lang.scale(x, self.value + self.offset if self.offset else self.value)
        shift = format_of(x).fraction_bits
        half = self.word >> 1 << shift
        return x * half.bitcast(x.dtype) * ((self.word << shift) - half).bitcast(x.dtype)


def reach(x: Val) -> float:
    """How large an argument `Exponent.scale` can take, which is far past where exp saturates."""
    return by_width(x, 170, 1400)


def saturated(x: Val) -> Val:
    return clamped(x, -reach(x), reach(x))


def remainder(x: Val, n: Exponent, low: Val | None = None) -> Val:
    """x + low - n ln 2. The first step is exact."""
    ln2, ln2_low = split(LN2, x)
    r = fma(n.value, -ln2, x)
    return fma(n.value, -ln2_low, r) if low is None else r + fma(n.value, -ln2_low, low)


def slope(r: Val) -> Val:
    """(exp(r) - 1) / r for a remainder."""
    return fma(polynomial(r, EXP), r, 1)


def exp_in_reach(x: Val, low: Val | None = None, doublings: int = 0) -> Val:
    """exp(x + low) * 2**doublings, for an x within `reach`."""
    n = Exponent.nearest(x, float(1 / LN2), biases=2, offset=doublings)
    r = remainder(x, n, low)
    return n.scale(fma(slope(r), r, 1))


def exp(x: Val) -> Val:
    """Masked scores are common, and Intel's CPUs take a hundred cycles to underflow to zero."""
    vanishes = x < by_width(x, -104, -746)
    return lang.select(
        vanishes, 0, exp_in_reach(lang.select(vanishes, 0, lang.lesser(reach(x), x)))
    )


def exp_up_to_one(x: Val) -> Val:
    """`exp` with the same bits, for an x that is not positive."""
    vanishes, lift = x < by_width(x, -104, -746), 0 if lang.can_scale(x) else format_of(x).bias - 1
    x = lang.select(vanishes, 0, x)
    n = Exponent.nearest(x, float(1 / LN2), biases=1, offset=lift)
    r = remainder(x, n)
    near_one = fma(slope(r), r, 1)
    return lang.select(
        vanishes, 0, near_one * n.power() * 2.0**-lift if lift else n.scale(near_one)
    )


def exp_of_negated(size: Val) -> Val:
    """exp(-size) for a size that is not negative, where one fixed factor reaches the subnormals."""
    x, lift = -lang.lesser(by_width(size, 150, 1200), size), format_of(size).bias - 1
    n = Exponent.nearest(x, float(1 / LN2), biases=1, offset=lift)
    r = remainder(x, n)
    return fma(slope(r), r, 1) * n.power() * 2.0**-lift


def softmax_weight(x: Val) -> Val:
    """exp(x) short of overflow, but 0 where it is not normal: subnormals slow products down."""
    n = Exponent.nearest(x, float(1 / LN2), biases=1)
    weight = _exp2_fraction(fma(x, float(1 / LN2), -n.value)) * n.power()
    return lang.select(x < by_width(x, -87, -708), 0, weight)


def exp2(x: Val) -> Val:
    bounded = clamped(x, -by_width(x, 250, 2040), by_width(x, 250, 2040))
    n = Exponent.nearest(bounded, biases=2)
    return n.scale(_exp2_fraction(bounded - n.value))


def exp2_normal(x: Val, factor: float = 1) -> Val:
    """2**(x * factor) where that is a normal number. Elsewhere, and for NaN, it is arbitrary."""
    n = Exponent.nearest(x, factor)
    fraction = _exp2_fraction(x - n.value if factor == 1 else fma(x, factor, -n.value))
    return (fraction.unsigned_bits() + (n.word << format_of(x).fraction_bits)).bitcast(x.dtype)


def _exp2_fraction(r: Val) -> Val:
    return fma(polynomial(r, EXP2), r, 1)


def expm1(x: Val) -> Val:
    """2**n ((1 - 2**-n) + r + r**2 P(r)), where the first two terms may cancel."""
    ln2, ln2_low = split(LN2, x)
    bounded = clamped(x, by_width(x, -17.5, -37.6), by_width(x, 89, 710))
    n = Exponent.nearest(bounded, float(1 / LN2), biases=1, offset=-1)
    half_power = n.power()  # 2**n can overflow where the result does not
    twice_inverse = (2 * bits_of(1, x) - half_power.unsigned_bits()).bitcast(x.dtype)
    r = fma(n.value, -ln2, bounded)
    start = fma(twice_inverse, -0.5, 1)
    head = start + r
    lost = (start - head + r) + fma(twice_inverse, -0.5, 1 - start)
    square, curve = r * r, polynomial(r, EXPM1)
    # The low part of ln 2 would cost r a rounding, so it scales exp(r) instead.
    lost = fma(n.value * -ln2_low, fma(square, curve, 1 + r), lost)
    total = head + fma(square, curve, lost)
    return lang.copysign((total + total) * half_power, x)
