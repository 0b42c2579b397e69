"""Powers, and the hypotenuse."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var, fma, select
from lanewise.kernels.math.exponential import exp_in_reach, saturated
from lanewise.kernels.math.floats import INF, NAN, flip_sign, format_of, repair
from lanewise.kernels.math.logarithm import log_pair


def power(x: Val, y: Val) -> Val:
    if x.dtype.is_integer:
        return _integer_power(x, y)
    exponent = log_pair(abs(x)) * y
    bounded = saturated(exponent.high)
    size = exp_in_reach(bounded, select(bounded == exponent.high, exponent.low, 0))
    is_plain = (x > 0) & (x < INF) & (abs(y) < INF)
    return repair(~is_plain, [size], lambda: [_special_power(x, y, size)])[0]


def _special_power(x: Val, y: Val, size: Val) -> Val:
    """C's cases, given |x|**y for finite operands."""
    base = abs(x)
    is_limit = (base == 0) | (base == INF) | (abs(y) == INF)
    size = select(is_limit, select((base > 1) ^ (y > 0), 0, x.like(INF)), size)
    is_whole = lang.trunc(y) == y
    is_odd = is_whole & (lang.trunc(y * 0.5) != y * 0.5) & (abs(y) >= 1)
    result = select(is_odd, flip_sign(size, x), size)
    is_undefined = lang.is_nan(x) | lang.is_nan(y) | ((x < 0) & ~is_limit & ~is_whole)
    is_one = (y == 0) | (x == 1) | ((base == 1) & (abs(y) == INF))
    return select(is_one, 1, select(is_undefined, NAN, result))


def _integer_power(x: Val, y: Val) -> Val:
    """By squaring, wrapping. A negative exponent gives 1 / x**-y rounded toward zero."""
    result, factor, left = Var(x.like(1)), Var(x), Var(abs(y).unsigned_bits())
    with lang.forever(brief=True):
        result.value = select(left.value & 1 != 0, result.value * factor.value, result.value)
        left.value >>= 1
        lang.break_if(~lang.any_lane(left.value != 0))
        factor.value *= factor.value
    return select((y < 0) & (abs(x) != 1), 0, result.value)


def square(x: Val) -> Val:
    return x * x


def cube(x: Val) -> Val:
    return x * x * x


def inverse(x: Val) -> Val:
    return 1 / x


def inverse_sqrt(x: Val) -> Val:
    return 1 / lang.sqrt(x)


def inverse_square(x: Val) -> Val:
    return 1 / (x * x)


def hypot(a: Val, b: Val) -> Val:
    """Scaling by a power of two keeps the squares in range."""
    bias = format_of(a).bias
    limit, step = 2.0 ** (bias // 3), 2.0 ** (3 * bias // 4)
    large, small = lang.greater(abs(a), abs(b)), lang.lesser(abs(b), abs(a))

    def factor(if_huge: float) -> Val:
        return select(large > limit, if_huge, select(large < 1 / limit, 1 / if_huge, a.like(1)))

    x, y = large * factor(1 / step), small * factor(1 / step)
    result = lang.sqrt(fma(x, x, y * y)) * factor(step)
    return select((large == INF) | (small == INF), INF, result)
