"""Correctly rounded float32 division and square root from integers.

OpenCL allows both an error of several ULP, and some devices take that allowance.
"""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import float32, int32, int64
from lanewise.ir.lang import Val, select
from lanewise.ir.lang.builder import current
from lanewise.kernels.math.floats import INF, NAN


def _is_ordinary(x: Val) -> Val:
    return (x != 0) & (abs(x) < INF)


def _unpacked(x: Val) -> tuple[Val, Val]:
    """A significand with bit 23 set, and a biased exponent. Harmless if x is not ordinary."""
    bits = abs(x).signed_bits()
    shift = lang.greater(lang.leading_zeros(bits) - 8, 0)  # of a subnormal
    return (bits << shift & 0x7F_FFFF | 1 << 23).to(int64), lang.greater(bits >> 23, 1) - shift


def _packed(digits: Val, is_inexact: Val, exponent: Val) -> Val:
    """Rounds 26 bits, of which the highest is set and has the biased `exponent`."""
    digits = digits.to(int32) | is_inexact.to(int32)
    normal = lang.lesser(lang.greater(exponent, 1), 255)
    shift = 2 + lang.lesser(lang.greater(1 - exponent, 0), 25)
    kept = digits >> shift
    goes_up = digits - (kept << shift) + (kept & 1) > 1 << shift - 1
    bits = ((normal - 1 << 23) + kept + goes_up.to(int32)).unsigned_bits()
    return lang.lesser(bits, 0x7F80_0000).bitcast(float32)


def divide(a: Val, b: Val) -> Val:
    (top, high), (bottom, low) = _unpacked(a), _unpacked(b)
    is_less = top < bottom
    top <<= 25 + is_less.to(int64)
    digits = top // bottom
    size = _packed(digits, digits * bottom != top, high - low + 127 - is_less.to(int32))
    inverse = lang.copysign(select(b == 0, INF, select(abs(b) == INF, 0, b)), b)
    product = a * inverse  # the quotient if either is 0, infinite or NaN, and always of its sign
    return select(_is_ordinary(a) & _is_ordinary(b), lang.copysign(size, product), product)


def sqrt(x: Val) -> Val:
    significand, exponent = _unpacked(x)
    square = significand << 28 - (exponent & 1).to(int64)
    guess = current().pure(Val, "sqrt", x.type, square.to(float32)).to(int64)  # the device's own
    root = guess + square // guess >> 1
    root -= (root * root > square).to(int64)
    size = _packed(root, root * root != square, exponent + 127 >> 1)
    return select(x < 0, NAN, select(_is_ordinary(x), size, x))


SUBSTITUTES: dict[str, Callable[..., Val]] = {"div": divide, "sqrt": sqrt}
