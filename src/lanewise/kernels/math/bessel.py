"""The modified Bessel functions of the first kind. They overflow where `exp` does."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.coefficients import I0, I0_TAIL, I1, I1_TAIL
from lanewise.kernels.math.exponential import exp
from lanewise.kernels.math.floats import Coefficients, polynomial

_TAIL = 8  # where the asymptotic form takes over


def _either(size: Val, near: Val, tail: Coefficients) -> Val:
    far = exp(size) * (polynomial(2 * _TAIL / size - 1, tail) / lang.sqrt(size))
    return select(size <= _TAIL, near, far)


def i0(x: Val) -> Val:
    return _either(abs(x), fma(x * x, polynomial(x * x, I0), 1), I0_TAIL)


def i1(x: Val) -> Val:
    return lang.copysign(_either(abs(x), x * fma(x * x, polynomial(x * x, I1), 0.5), I1_TAIL), x)
