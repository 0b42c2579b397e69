"""Exact quotients and remainders.

No function here traps. An integer zero divisor gives an arbitrary result, and the operators
check for it separately.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import float32, float64, int32, int64, uint32
from lanewise.ir.lang import Val, Var
from lanewise.kernels.math.casts import float_to_small, small_to_float
from lanewise.kernels.math.floats import format_of


def _small_quotient(a: Val, b: Val) -> Val:
    return float_to_small(lang.floor(small_to_float(a) / small_to_float(b)))


def _integer_quotient(a: Val, b: Val) -> Val:
    """a / b toward zero. A float division is exact here when the float holds both operands."""
    dtype = a.dtype
    if b.constant not in (None, 0, -1):
        return a // b  # becomes a multiplication
    if lang.machine().is_gpu:  # it has one lane, and its float64 is slow or missing
        negates = (b == -1) & (dtype.kind == "int")
        return lang.select(negates, -a, a // lang.select(negates | (b == 0), 1, b))
    if dtype.bits <= 16:
        return (a.to(int32).to(float32) / b.to(int32).to(float32)).to(int32).to(dtype)
    if dtype is uint32:
        return _small_quotient(a, b).to(dtype)
    if dtype is int32:
        return lang.select(b == -1, -a, (a.to(float64) / b.to(float64)).to(dtype))
    top, bottom = abs(a).unsigned_bits(), lang.greater(abs(b).unsigned_bits(), 1)
    quotient = Var(_small_quotient(top, bottom))
    with lang.when(lang.any_lane((top | bottom) >> 52 != 0), rare=True):
        tops, bottoms = lang.spill(top), lang.spill(bottom)
        with lang.each_lane(a.lanes) as lane:
            tops[lane] = tops[lane] // bottoms[lane]
        quotient.value = tops.load(a.lanes)
    result = quotient.value.to(dtype)
    return lang.select((a ^ b) < 0, -result, result) if dtype is int64 else result


def _reduce_once(a: Val, b: Val, quotient: Val) -> Val:
    """a mod b for a >= 0 and finite b > 0, if `quotient` is their rounded quotient's floor.

    While that is an exact integer it is right or one too large, and the FMA's result is exact.
    """
    rest = lang.fma(-quotient, b, a)
    return lang.select(rest < 0, rest + b, rest)


def _float_fmod(a: Val, b: Val) -> Val:
    fraction_bits, largest = format_of(a).fraction_bits, format_of(a).largest
    top, bottom = abs(a), abs(b)
    quotient = lang.floor(top / bottom)
    rest = Var(_reduce_once(top, lang.lesser(largest, bottom), quotient))
    # A finite dividend with a quotient too long to be exact is cut down by multiples of the
    # divisor. Zero divisors, infinities and NaNs have come out right already.
    too_long = quotient >= 2.0**fraction_bits
    with lang.when(lang.any_lane(too_long), rare=True):
        too_long &= (top <= largest) & (bottom > 0)
        left = Var(lang.select(too_long, top, 0))
        divisor = lang.select(too_long, bottom, 1)
        with lang.forever(brief=True):
            multiple = _multiple_below(left.value, divisor, fraction_bits)
            left.value = _reduce_once(left.value, multiple, lang.floor(left.value / multiple))
            lang.break_if(lang.all_lanes(left.value < divisor))
        rest.value = lang.select(too_long, left.value, rest.value)
    return lang.copysign(rest.value, a)


def _multiple_below(a: Val, b: Val, fraction_bits: int) -> Val:
    """b times a power of two, at least b, such that a / that stays below 2**fraction_bits."""
    step = 2.0 ** (fraction_bits - 2)
    is_subnormal = b.signed_bits() >> fraction_bits == 0
    normal = lang.select(is_subnormal, b * (4 * step), b)
    fraction = normal.signed_bits() & (1 << fraction_bits) - 1
    exponent = (a * (1 / step)).signed_bits() & -(1 << fraction_bits)
    multiple = (exponent | fraction).bitcast(a.dtype)
    # A subnormal `a / step` has no exponent to lend; then one of two fixed scales is enough.
    fallback = lang.select(a < b * (4 * step), b, b * (4 * step))
    return lang.select(exponent == 0, fallback, lang.greater(multiple, b))


def fmod(a: Val, b: Val) -> Val:
    """The remainder with the dividend's sign."""
    return _float_fmod(a, b) if a.dtype.is_floating_point else a - _integer_quotient(a, b) * b


def _opposes(rest: Val, b: Val) -> Val:
    """Whether a remainder is nonzero and of the sign opposite to its divisor's."""
    return (rest != 0) & (rest.signed_bits() ^ b.signed_bits() < 0)


def _is_power_of_two(b: Val) -> bool:
    return (
        b.dtype.is_integer and b.constant is not None and b.constant.bit_count() == 1 <= b.constant
    )


def remainder(a: Val, b: Val) -> Val:
    """The remainder with the divisor's sign. A float zero keeps the dividend's, as in PyTorch."""
    if _is_power_of_two(b):
        return a & b - 1
    rest = fmod(a, b)
    return rest if a.dtype.kind == "uint" else lang.select(_opposes(rest, b), rest + b, rest)


def truncating_divide(a: Val, b: Val) -> Val:
    return lang.trunc(a / b) if a.dtype.is_floating_point else _integer_quotient(a, b)


def floor_divide(a: Val, b: Val) -> Val:
    if _is_power_of_two(b):
        return a >> int(b.constant).bit_length() - 1
    if not a.dtype.is_floating_point:
        quotient = _integer_quotient(a, b)
        if a.dtype.kind == "uint":
            return quotient
        return lang.select(_opposes(a - quotient * b, b), quotient - 1, quotient)
    # The floor of the true quotient. Rounding can only have lifted the quotient past it, to the
    # next integer, and the sign of an FMA's exact remainder tells when.
    ratio = a / b
    quotient = lang.floor(ratio)
    rest = lang.select(quotient == 0, a, lang.fma(-quotient, b, a))
    overshot = _opposes(rest, b) & (abs(quotient) < a.dtype.highest)
    result = lang.select(overshot, quotient - 1, quotient)
    return lang.select((abs(a) == a.dtype.highest) & (b != 0), float("nan"), result)
