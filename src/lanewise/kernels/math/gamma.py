"""The logarithm of the gamma function, and its derivatives."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var, fma, select
from lanewise.kernels.math.coefficients import (
    DIGAMMA,
    DIGAMMA_ROOT,
    DIGAMMA_TAIL,
    EULER,
    LGAMMA,
    LN_2PI,
    PI,
    SINC,
    STIRLING,
)
from lanewise.kernels.math.floats import INF, format_of, horner, polynomial, repair, split
from lanewise.kernels.math.logarithm import log, log_pair
from lanewise.kernels.math.pairs import (
    Pair,
    exact_product,
    ordered_sum,
    pair_polynomial,
    select_pair,
)
from lanewise.kernels.math.trigonometric import cot_pi

_ASYMPTOTIC = 8  # series in 1 / x take over about here


def _is_reflected(x: Val) -> Val:
    """Negative, and far enough from 0 that the pole there is not all that counts."""
    return x < -(2.0 ** (-format_of(x).fraction_bits - 4))


def _log_of(x: Pair) -> Pair:
    return log_pair(x.high).nudged(x.low / x.high)


def _lgamma_positive(x: Val) -> Pair:
    """Stirling's series, or a polynomial about 2 and the logarithm of the factors up to x."""
    n = lang.round_even(x)
    is_large = n >= _ASYMPTOTIC
    factors = Pair.of(x.like(1))
    for step in range(1, _ASYMPTOTIC - 2):
        factors *= select(n >= step + 2, x - step, 1)
    factors = select_pair(n == 0, ordered_sum(x.like(1), x) * x, factors)
    logarithm = _log_of(select_pair(is_large | (n == 1), Pair.of(x), factors))
    near_two = pair_polynomial(x - n, [1 - EULER, PI**2 / 12 - Fraction(1, 2)], LGAMMA) * (x - n)
    inverse = 1 / x
    series = Pair.constant((LN_2PI - 1) / 2, x) + inverse * polynomial(inverse * inverse, STIRLING)
    leading = (logarithm + x.like(-1)) * ordered_sum(x, x.like(-0.5))
    shift = select_pair(n < 2, -logarithm, logarithm)
    return select_pair(is_large, leading, shift) + select_pair(is_large, series, near_two)


def lgamma(x: Val) -> Val:
    size = abs(x)
    positive = _lgamma_positive(size)

    def reflected() -> list[Val]:
        t = abs(size - lang.round_even(size))
        sinc = pair_polynomial(exact_product(t, t), [Fraction(1), -(PI**2) / 6, PI**4 / 120], SINC)
        return [-(_log_of(sinc * t * size) + positive).rounded()]

    (result,) = repair(_is_reflected(x), [positive.rounded()], reflected)
    return select(lang.is_nan(result) & (x == x), INF, result)  # poles and overflow


def digamma(x: Val) -> Val:
    """For a negative x, this finds digamma(1 - x) and reflects that."""
    size, is_negative = abs(x), _is_reflected(x)
    whole = lang.floor(size)
    fraction, steps = size - whole, select(is_negative, whole, whole - 1)
    root, root_low = split(DIGAMMA_ROOT - 1, x)
    distance = fraction - root - root_low
    near = fma(distance, polynomial(fraction - 0.5, DIGAMMA), distance)
    climb = select(steps < 0, -1 / x, 0)
    for step in reversed(range(1, _ASYMPTOTIC)):
        climb += select(steps >= step, 1 / (fraction + step), 0)
    z = 1 / (x * x)
    far = log(size) + fma(z, polynomial(z, DIGAMMA_TAIL), -0.5 / x)
    result = select(size < _ASYMPTOTIC, near + climb, far)
    return repair(is_negative, [result], lambda: [fma(cot_pi(size), math.pi, result)])[0]


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return -Fraction(earlier) / (n + 1) if n else Fraction(1)


def _cot_derivative(order: int) -> list[int]:
    """A derivative of cot as a polynomial in cot, since cot' = -1 - cot**2."""
    terms = [0, 1]
    for _ in range(order):
        slopes = [power * term for power, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes])]
    return terms


def polygamma(x: Val, order: int) -> Val:
    """A derivative of digamma: some terms of its series, and Euler-Maclaurin for the rest."""
    start, count = select(x < 0, 1 - x, x), 12 + order

    def raised(base: Val, exponent: int) -> Val:
        return functools.reduce(lambda total, _: total * base, range(exponent - 1), base)

    weights = [
        _bernoulli(k) * Fraction(math.factorial(k + order - 1), math.factorial(k))
        for k in range(2, 18, 2)
    ]
    inverse = 1 / (start + count)
    series = horner(inverse * inverse, [math.factorial(order - 1), *map(float, weights)])
    total = Var(fma(inverse, math.factorial(order) / 2, series) * raised(inverse, order))
    offset = Var(x.like(count))
    with lang.loop(0, count, brief=True):
        offset.value -= 1
        term = raised(1 / (start + offset.value), order + 1)
        total.value = fma(term, math.factorial(order), total.value)
    size = total.value

    def reflected() -> list[Val]:
        pole = horner(cot_pi(x), _cot_derivative(order)) * -(math.pi ** (order + 1))
        at_pole = INF if order % 2 else -INF
        return [select(x == lang.floor(x), at_pole, pole - size)]

    return repair(x < 0, [size if order % 2 else -size], reflected)[0]
