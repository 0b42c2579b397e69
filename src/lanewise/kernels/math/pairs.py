"""Arithmetic at about twice a float's precision, on the unevaluated sum of two floats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.floats import Coefficients, polynomial, split


@dataclass(frozen=True, eq=False)
class Pair:
    """high + low. Nothing here handles overflow: it turns `low` into NaN."""

    high: Val
    low: Val

    @staticmethod
    def constant(number: Fraction, like: Val) -> Pair:
        return Pair(*map(like.like, split(number, like)))

    @staticmethod
    def of(x: Val) -> Pair:
        return Pair(x, x.like(0))

    def rounded(self) -> Val:
        return self.high + self.low

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Val) -> Pair:
        if isinstance(other, Val):
            return exact_sum(self.high, other).nudged(self.low)
        return exact_sum(self.high, other.high).nudged(self.low + other.low)

    def plus_smaller(self, other: Pair) -> Pair:
        """A cheaper sum, for when `self` is zero or at least as large as `other`."""
        return ordered_sum(self.high, other.high).nudged(self.low + other.low)

    def __mul__(self, other: Pair | Val) -> Pair:
        factor = other if isinstance(other, Val) else other.high
        product = exact_product(self.high, factor)
        low = fma(self.low, factor, product.low)
        return Pair(product.high, low if isinstance(other, Val) else fma(self.high, other.low, low))

    def nudged(self, tiny: Val) -> Pair:
        return Pair(self.high, self.low + tiny)


def exact_sum(a: Val, b: Val) -> Pair:
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def ordered_sum(larger: Val, smaller: Val) -> Pair:
    """Exact if `larger` is a multiple of the last place of `smaller`, as any larger number is."""
    total = larger + smaller
    return Pair(total, larger - total + smaller)


def exact_product(a: Val, b: Val) -> Pair:
    product = a * b
    return Pair(product, fma(a, b, -product))


def select_pair(mask: Val, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(select(mask, if_true.high, if_false.high), select(mask, if_true.low, if_false.low))


def pair_polynomial(x: Pair | Val, leading: Sequence[Fraction], rest: Coefficients) -> Pair:
    """A polynomial of falling terms, whose `leading` ones are kept at twice the precision."""
    point = x if isinstance(x, Val) else x.high
    last, tail = Pair.constant(leading[-1], point), polynomial(point, rest)
    high = fma(point, tail, last.high)
    total = Pair(high, fma(point, tail, last.high - high) + last.low)
    for coefficient in reversed(leading[:-1]):
        total = Pair.constant(coefficient, point).plus_smaller(total * x)
    return total
