"""What the math functions share: float formats, polynomials, and the repair of rare lanes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lanewise.ir import lang
from lanewise.ir.dtypes import DType
from lanewise.ir.lang import Operand, Val, Var, fma

INF, NAN = float("inf"), float("nan")

Coefficients = Mapping[int, Sequence[float]]  # by float width, from the constant term up


class Format(NamedTuple):
    fraction_bits: int
    bias: int
    smallest_normal: float
    largest: float

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits


@functools.cache
def _format(dtype: DType) -> Format:
    info = np.finfo(dtype.dtype)
    return Format(int(info.nmant), int(info.maxexp) - 1, float(info.tiny), float(info.max))


def format_of(x: Val) -> Format:
    return _format(x.dtype)


def by_width(x: Val, single: float, double: float) -> float:
    return single if x.dtype.bits == 32 else double


def bits_of(number: float, like: Val) -> int:
    return int(np.array(number, like.dtype.dtype).view(f"uint{like.dtype.bits}"))


def split(number: Fraction, like: Val, parts: int = 2) -> list[float]:
    """Floats that add up to a number, each the nearest to what the earlier ones leave."""
    terms = []
    for _ in range(parts):
        terms.append(float(like.dtype.dtype.type(float(number))))
        number -= Fraction(terms[-1])
    return terms


def clamped(x: Val, low: float, high: float) -> Val:
    """A NaN stays one."""
    return lang.lesser(high, lang.greater(low, x))


def flip_sign(x: Val, by: Val) -> Val:
    """Negate `x` where the highest bit of `by` is set."""
    sign = by.unsigned_bits() & 1 << x.dtype.bits - 1
    return (x.unsigned_bits() ^ sign).bitcast(x.dtype)


_SERIAL_TERMS = 3


def polynomial(x: Val, table: Coefficients) -> Val:
    """Horner's rule. A long polynomial pairs up its high terms, which halves the wait for it."""
    terms: list[Operand] = list(table[x.dtype.bits])
    if len(terms) > 2 * _SERIAL_TERMS:
        high = terms[_SERIAL_TERMS:]
        pairs = [fma(odd, x, even) for even, odd in zip(high[::2], high[1::2])]
        terms[_SERIAL_TERMS:] = [horner(x * x, [*pairs, *high[2 * len(pairs) :]])]
    return horner(x, terms)


def horner(x: Val, terms: Sequence[Operand]) -> Val:
    total = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total


def odd_polynomial(x: Val, table: Coefficients) -> Val:
    """x + x**3 P(x**2)."""
    return fma(x * (x * x), polynomial(x * x, table), x)


def repair(rare: Val, usual: Sequence[Val], instead: Callable[[], Sequence[Val]]) -> list[Val]:
    """Replace the rare lanes of some values, at the cost of one test if there are none.

    The other lanes keep their bits, so no result depends on what shares its vector.
    """
    results = [Var(value) for value in usual]
    with lang.when(lang.any_lane(rare), rare=True):
        for result, value, replacement in zip(results, usual, instead(), strict=True):
            result.value = lang.select(rare, replacement, value)
    return [result.value for result in results]
