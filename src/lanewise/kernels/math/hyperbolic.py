"""Hyperbolic functions and their inverses."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math import logarithm
from lanewise.kernels.math.coefficients import LN2, SINH, TANH
from lanewise.kernels.math.exponential import exp2_normal, exp_in_reach, reach
from lanewise.kernels.math.floats import NAN, format_of, odd_polynomial
from lanewise.kernels.math.pairs import exact_product, ordered_sum


def _half_exp(size: Val) -> Val:
    """exp(size) / 2, which is still finite a little past where exp overflows."""
    return exp_in_reach(lang.lesser(reach(size), size), doublings=-1)


def sinh(x: Val) -> Val:
    size = abs(x)
    half = _half_exp(size)
    return lang.copysign(select(size < 1, odd_polynomial(size, SINH), half - 0.25 / half), x)


def cosh(x: Val) -> Val:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Val) -> Val:
    size = abs(x)
    far = 1 - 2 / (1 + exp2_normal(lang.lesser(size, 20), float(2 / LN2)))
    return lang.copysign(select(size >= 0.625, far, odd_polynomial(size, TANH)), x)


def _root_of_precision(x: Val) -> float:
    """Beyond this x**2 + 1 is x**2, and below its inverse it is 1."""
    return 2.0 ** (format_of(x).fraction_bits // 2 + 2)


def _log_with_root(x: Val, one: int) -> Val:
    """log(x + sqrt(x**2 + one)), with what each step rounds off carried into the logarithm."""
    square = exact_product(x, x) + x.like(one)
    root = lang.sqrt(square.rounded())
    excess = fma(-root, root, square.high) + square.low  # 2 * root times what the root lacks
    total = ordered_sum(root, x) if one > 0 else ordered_sum(x, root)
    lost = fma(excess, 0.5, total.low * root) / (root * total.high)
    is_huge = x > _root_of_precision(x)
    k, f = logarithm.reduce(select(is_huge, x, total.high))
    return logarithm.assemble(select(is_huge, k + 1, k), f, select(is_huge | (root == 0), 0, lost))


def _unless_tiny(x: Val, size: Val) -> Val:
    """An odd function of slope 1 at 0, given its size."""
    return select(abs(x) < 1 / _root_of_precision(x), x, lang.copysign(size, x))


def asinh(x: Val) -> Val:
    return _unless_tiny(x, _log_with_root(abs(x), 1))


def acosh(x: Val) -> Val:
    return select(x < 1, NAN, _log_with_root(x, -1))


def atanh(x: Val) -> Val:
    one = x.like(1)
    doubled = logarithm.log_ratio(ordered_sum(one, abs(x)), ordered_sum(one, -abs(x)))
    return _unless_tiny(x, 0.5 * doubled)
