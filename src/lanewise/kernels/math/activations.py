"""The activation functions that are more than a composition of other functions."""

from __future__ import annotations

import math

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.error_function import normal_cdf
from lanewise.kernels.math.exponential import exp
from lanewise.kernels.math.logarithm import log1p_of_fraction

GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _odds(x: Val) -> tuple[Val, Val]:
    """`top` and e = exp(-|x|), which cannot overflow, such that sigmoid(x) = top / (1 + e)."""
    e = exp(-abs(x))
    return select(x < 0, e, 1), e


def sigmoid(x: Val) -> Val:
    top, e = _odds(x)
    inverse = 1 / (1 + e)
    quotient = top * inverse
    return fma(fma(-quotient, e, top - quotient), inverse, quotient)


def _gated(x: Val, gate: Val) -> Val:
    top, e = _odds(gate)
    return x * top / (1 + e)


def softplus(x: Val) -> Val:
    return lang.greater(0, x) + log1p_of_fraction(exp(-abs(x)))


def log_sigmoid(x: Val) -> Val:
    return lang.lesser(0, x) - log1p_of_fraction(exp(-abs(x)))


def silu(x: Val) -> Val:
    return _gated(x, x)


def gelu(x: Val) -> Val:
    return x * normal_cdf(x)


def gelu_tanh(x: Val) -> Val:
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel."""
    return _gated(x, x * fma(x * x, 2 * GELU_SCALE * GELU_CUBIC, 2 * GELU_SCALE))


def mish(x: Val) -> Val:
    """tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2)."""
    e = exp(lang.lesser(20, x))
    n = fma(e, e, e + e)
    return x * (n / (n + 2))
