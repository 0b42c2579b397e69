"""The activation functions that are more than a composition of other functions."""

from __future__ import annotations

import math

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.error_function import normal_cdf
from lanewise.kernels.math.exponential import exp, exp_of_negated
from lanewise.kernels.math.floats import format_of
from lanewise.kernels.math.logarithm import log1p_of_fraction

GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _share(x: Val, top: Val, e: Val, lost: Val | None = None) -> Val:
    """x * top / (1 + e) for e <= 1, corrected for what the product and the sum round off.

    `lost` is what `top` and `e` have both lost to rounding.
    """
    inverse = 1 / (1 + e)
    estimate = x * top * inverse
    excess = fma(estimate, e, fma(-x, top, estimate))
    if lost is not None:
        excess = fma(estimate - x, lost, excess)
    return fma(-lang.lesser(excess, format_of(x).largest), inverse, estimate)  # not inf - inf


def _gated(x: Val, gate: Val) -> Val:
    """x * sigmoid(gate), with an exponential that cannot overflow."""
    e = exp_of_negated(abs(gate))
    return _share(x, select(gate < 0, e, 1), e)


def sigmoid(x: Val) -> Val:
    e = exp_of_negated(abs(x))
    top, inverse = select(x < 0, e, 1), 1 / (1 + e)
    estimate = top * inverse
    return fma(fma(-estimate, e, top - estimate), inverse, estimate)


def softplus(x: Val) -> Val:
    return lang.greater(0, x) + log1p_of_fraction(exp_of_negated(abs(x)))


def log_sigmoid(x: Val) -> Val:
    return -softplus(-x)


def silu(x: Val) -> Val:
    return _gated(x, x)


def gelu(x: Val) -> Val:
    return x * normal_cdf(x)


def gelu_tanh(x: Val) -> Val:
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel."""
    return _gated(x, x * fma(x * x, 2 * GELU_SCALE * GELU_CUBIC, 2 * GELU_SCALE))


def mish(x: Val) -> Val:
    """tanh(log(1 + e)) is w / (1 + w) with w = e + e**2 / 2."""
    e = exp(lang.lesser(20, x))
    w = fma(e * 0.5, e, e)
    lost = select(w < 1, fma(e * 0.5, e, e - w), 0)
    return _share(x, lang.lesser(1, w), lang.lesser(w, 1 / w), lost)
