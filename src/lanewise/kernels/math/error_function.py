"""The error function and its relatives."""

from __future__ import annotations

import math

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.coefficients import (
    ERF,
    ERF_TAIL,
    ERFC,
    ERFINV,
    ERFINV_TAIL,
    LN2,
    NORMAL_TAIL,
    SQRT_PI,
)
from lanewise.kernels.math.exponential import Exponent, exp2_factors, remainder, slope
from lanewise.kernels.math.floats import by_width, polynomial, repair, split
from lanewise.kernels.math.logarithm import log
from lanewise.kernels.math.pairs import exact_product


def erf(x: Val) -> Val:
    size = lang.lesser(by_width(x, 4, 6), abs(x))
    fraction, power = exp2_factors(polynomial(size - 1, ERF_TAIL))
    near = fma(size, polynomial(size * size, ERF), size)
    return lang.copysign(select(size >= 1, fma(-fraction, power, 1), near), x)


def erfc(x: Val) -> Val:
    """exp(u P - x**2) / d. What x**2 and 1 / d round off goes into the exponent."""
    size = lang.lesser(by_width(x, 10.1, 27.3), abs(x))
    square, divisor = exact_product(size, size), fma(size, 1.75, 1)
    inverse = 1 / divisor
    lost = fma(-inverse, fma(size, 1.75, 1 - divisor), fma(-inverse, divisor, 1))
    u = size / (size + 2)
    small = fma(u, polynomial(u - 0.5, ERFC), lost - square.low)
    n = Exponent.nearest(small - square.high, float(1 / LN2), biases=2)
    r = remainder(-square.high, n, small)
    tail = n.scale(fma(inverse * r, slope(r), inverse))
    return select(x < 0, 2 - tail, tail)


def erfinv(x: Val) -> Val:
    size = abs(x)
    w = -log(fma(-x, x, 1))
    start, start_low = split(SQRT_PI / 2, x)
    central = fma(size, start, size * fma(w, polynomial(w - 3, ERFINV), start_low))

    def tail() -> list[Val]:
        root = lang.sqrt(w)
        return [root + polynomial(lang.lesser(root - 4, by_width(x, 0, 2.01)), ERFINV_TAIL)]

    return lang.copysign(repair(w > 6.25, [central], tail)[0], x)


def normal_cdf(x: Val) -> Val:
    """In float32 this is as cheap as gelu needs: the far tail has three digits, and ends at -13."""
    if x.dtype.bits == 64:
        return 0.5 * erfc(x * -math.sqrt(0.5))
    size = lang.lesser(13, abs(x))
    fraction, power = exp2_factors(fma(size, polynomial(size, NORMAL_TAIL), -1))
    tail = fraction * power
    return select(x < 0, tail, 1 - tail)
