"""Conversions between dtypes, with the same result on every machine."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import (
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
    uint16,
    uint32,
    uint64,
)
from lanewise.ir.lang import Val

_TWO_52_BITS = 0x4330_0000_0000_0000


def cast(x: Val, dtype: DType) -> Val:
    """Half types go through float32, as in PyTorch."""
    if x.dtype is dtype:
        return x
    if x.dtype.is_half:
        return cast(_widen(x), dtype)
    if dtype.is_half:
        return _narrow(cast(x, float32), dtype)
    if x.dtype.is_floating_point and dtype.is_integer:
        if not _lacks_instruction(dtype, x.lanes) or dtype is uint64:
            return _truncate(x, dtype)
        return _through_int32(x, dtype, abs(x) < 2.0**31, _truncate)
    if x.dtype is bool_ and dtype.is_floating_point:
        return lang.select(x, lang.const(1, dtype), 0)
    if x.dtype.is_integer and dtype.is_floating_point and _lacks_instruction(x.dtype, x.lanes):
        if dtype is float64 or x.dtype is uint64:
            return _long_to_float(x, dtype)
        return _through_int32(x, dtype, (x + 2**31).unsigned_bits() >> 32 == 0, _long_to_float)
    return x.to(dtype)


def _lacks_instruction(integer: DType, lanes: int) -> bool:
    """Before AVX-512, x86 converts 64-bit integers to and from floats one lane at a time."""
    return integer.bits == 64 and lanes > 1 and not lang.machine().has_mask_registers


def _through_int32(x: Val, dtype: DType, fits: Val, convert: Callable[[Val, DType], Val]) -> Val:
    """`convert`, unless all the numbers are small, as most are."""
    result = lang.Var(x.to(int32).to(dtype))
    with lang.when(~lang.all_lanes(fits), rare=True):
        result.value = convert(x, dtype)
    return result.value


def small_to_float(x: Val) -> Val:
    """An unsigned integer below 2**52 as a float64."""
    return (x.to(uint64) | _TWO_52_BITS).bitcast(float64) - 2.0**52


def float_to_small(x: Val) -> Val:
    """The inverse of `small_to_float`."""
    return (x + 2.0**52).unsigned_bits() ^ _TWO_52_BITS


def _long_to_float(x: Val, dtype: DType) -> Val:
    """Each half converts exactly, and their sum rounds."""
    bits, offset = x.unsigned_bits(), -int(x.dtype.lowest)
    if dtype is float32:  # round to odd where float64 would round too, so that only one counts
        is_exact = bits + min(offset, 2**52) >> 53 == 0
        bits = lang.select(is_exact, bits, (bits | (bits & 0x7FF) + 0x7FF) & ~0x7FF)
    high = small_to_float((bits ^ offset) >> 32) - offset / 2**32
    return lang.fma(high, 2.0**32, small_to_float(bits & 0xFFFF_FFFF)).to(dtype)


def _to_integer(x: Val, dtype: DType) -> Val:
    """Toward zero, into int32 or int64. Out of range, the result is arbitrary."""
    if not _lacks_instruction(dtype, x.lanes):
        return x.to(dtype)
    whole = lang.trunc(x).to(float64)
    high = lang.floor(whole * 2.0**-32)
    low = float_to_small(lang.fma(high, -(2.0**32), whole))
    return (float_to_small(high + 2.0**32) << 32 | low).to(dtype)


def _truncate(x: Val, dtype: DType) -> Val:
    """Out of range, this does what x86 does: the lowest int32 or int64, wrapped to the dtype."""
    wide = int32 if dtype.bits < 32 or dtype is int32 else int64
    limit = 2.0 ** (wide.bits - 1)
    result = lang.select(abs(x) < limit, _to_integer(x, wide), wide.lowest).to(dtype)
    if dtype.kind == "uint" and dtype.bits == 64:
        upper_half = (x >= limit) & (x < 2 * limit)
        return lang.select(upper_half, _to_integer(x - limit, wide).to(dtype) + 2**63, result)
    return result


def _widen(x: Val) -> Val:
    if x.dtype is float16 and lang.machine().has_float16:
        return x.to(float32)
    bits = x.unsigned_bits().to(uint32)
    if x.dtype is bfloat16:
        return (bits << 16).bitcast(float32)
    magnitude = ((bits & 0x7FFF) << 13).bitcast(float32) * 2.0**112  # exact for subnormals too
    special = lang.select(bits & 0x7C00 == 0x7C00, bits.like(0x7F80_0000), 0)
    return (magnitude.unsigned_bits() | special | (bits & 0x8000) << 16).bitcast(float32)


def _narrow(x: Val, dtype: DType) -> Val:
    """Round a float32 to the nearest half, with ties to even."""
    if dtype is float16 and lang.machine().has_float16:
        return x.to(float16)
    bits = x.unsigned_bits()
    if dtype is bfloat16:
        rounded = lang.select(lang.is_nan(x), 0x7FC0_0000, bits + 0x7FFF + (bits >> 16 & 1))
        return (rounded >> 16).to(uint16).bitcast(bfloat16)
    size = abs(x)
    rebiased = size.unsigned_bits() - (112 << 23)
    normal = lang.lesser((rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13, 0x7C00)
    subnormal = (size + 0.5).unsigned_bits() & 0x7FF  # at 0.5, a float32 steps by 2**-24
    magnitude = lang.select(lang.is_nan(x), 0x7E00, lang.select(size < 2.0**-14, subnormal, normal))
    return (magnitude | bits >> 16 & 0x8000).to(uint16).bitcast(float16)


def pair(low: Val, high: Val) -> Val:
    """Two bfloat16 in the bits of one float32, as they would lie side by side in memory."""
    return (low.unsigned_bits().to(uint32) | high.unsigned_bits().to(uint32) << 16).bitcast(float32)
