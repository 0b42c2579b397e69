"""The error function and its relatives."""

from __future__ import annotations

import math

from lanewise.ir import lang
from lanewise.ir.lang import Val, fma, select
from lanewise.kernels.math.coefficients import (
    ERF,
    ERF_TAIL,
    ERFC,
    ERFCX,
    ERFINV,
    ERFINV_TAIL,
    LN2,
    NDTRI_TAIL,
    NORMAL_STEP,
    NORMAL_TAIL,
    SQRT_PI,
)
from lanewise.kernels.math.exponential import Exponent, exp2_normal, exp_in_reach, remainder, slope
from lanewise.kernels.math.floats import by_width, horner, polynomial, repair, split
from lanewise.kernels.math.logarithm import log
from lanewise.kernels.math.pairs import exact_product


def erf(x: Val) -> Val:
    size = lang.lesser(by_width(x, 4, 6), abs(x))
    far = 1 - exp2_normal(polynomial(size - 1, ERF_TAIL))
    near = fma(size, polynomial(size * size, ERF), size)
    return lang.copysign(select(size >= 1, far, near), x)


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


def erfcx(x: Val) -> Val:
    size = abs(x)
    bounded = lang.lesser(by_width(x, 1e9, 1e18), size)  # from where the ratio rounds to 1
    tail = fma(polynomial((bounded - 3) / (bounded + 3), ERFCX), 0.5, 0.5) / (size + 0.5)
    reach = lang.lesser(by_width(x, 10, 27), size)
    square = exact_product(reach, reach)
    return select(x < 0, exp_in_reach(square.high, square.low, doublings=1) - tail, tail)


def ndtri(p: Val) -> Val:
    """sqrt(2) erfinv(2 p - 1), but a small p is not rounded away."""
    x, w = fma(p, 2, -1), -log(4 * p * (1 - p))
    central = x * math.sqrt(2) * fma(w, polynomial(w - 3, ERFINV), float(SQRT_PI / 2))

    def tail() -> list[Val]:
        root = lang.sqrt(w)
        factor = polynomial(lang.lesser(log(root) - 2, by_width(p, 0.32, 1.31)), NDTRI_TAIL)
        return [lang.copysign(root * factor, x)]

    return repair(w > 6.25, [central], tail)[0]


def erfinv(x: Val) -> Val:
    size = abs(x)
    w = -log(fma(-x, x, 1))
    start, start_low = split(SQRT_PI / 2, x)
    central = fma(size, fma(w, polynomial(w - 3, ERFINV), start_low), size * start)

    def tail() -> list[Val]:
        root = lang.sqrt(w)
        return [root + polynomial(lang.lesser(root - 4, by_width(x, 0, 2.01)), ERFINV_TAIL)]

    return lang.copysign(repair(w > 6.25, [central], tail)[0], x)


def normal_cdf(x: Val) -> Val:
    """For gelu. In float32 it is 0 from -5.6875 down, where it is below 7e-9, and a NaN is lost."""
    if x.dtype.bits == 64:
        return 0.5 * erfc(x * -math.sqrt(0.5))
    last = len(NORMAL_TAIL[0]) - 1
    size = lang.lesser(abs(x), last * NORMAL_STEP)
    piece = Exponent.nearest(size, 1 / NORMAL_STEP)
    terms = [lang.permute(lang.vector(term, x.dtype), piece.word & last) for term in NORMAL_TAIL]
    tail = horner(fma(piece.value, -NORMAL_STEP, size), terms)
    return select(x < 0, tail, 1 - tail)
