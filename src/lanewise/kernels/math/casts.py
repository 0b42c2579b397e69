"""Conversions between dtypes, with the same result on every machine."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import (
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    int32,
    int64,
    uint16,
    uint32,
)
from lanewise.ir.lang import Val


def cast(x: Val, dtype: DType) -> Val:
    """Half types go through float32, as in PyTorch."""
    if x.dtype is dtype:
        return x
    if x.dtype.is_half:
        return cast(_widen(x), dtype)
    if dtype.is_half:
        return _narrow(x.to(float32), dtype)
    if x.dtype.is_floating_point and dtype.is_integer:
        return _truncate(x, dtype)
    if x.dtype is bool_ and dtype.is_floating_point:
        return lang.select(x, lang.const(1, dtype), 0)
    return x.to(dtype)


def _truncate(x: Val, dtype: DType) -> Val:
    """Out of range, this does what x86 does: the lowest int32 or int64, wrapped to the dtype."""
    wide = int32 if dtype.bits < 32 or dtype is int32 else int64
    limit = 2.0 ** (wide.bits - 1)
    result = lang.select(abs(x) < limit, x.to(wide), wide.lowest).to(dtype)
    if dtype.kind == "uint" and dtype.bits == 64:
        upper_half = (x >= limit) & (x < 2 * limit)
        return lang.select(upper_half, (x - limit).to(wide).to(dtype) + 2**63, result)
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
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return lang.select(lang.is_nan(x), 0x7FC0, rounded).to(uint16).bitcast(bfloat16)
    size = abs(x)
    rebiased = size.unsigned_bits() - (112 << 23)
    normal = lang.lesser((rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13, 0x7C00)
    subnormal = (size + 0.5).unsigned_bits() & 0x7FF  # at 0.5, a float32 steps by 2**-24
    magnitude = lang.select(lang.is_nan(x), 0x7E00, lang.select(size < 2.0**-14, subnormal, normal))
    return (magnitude | bits >> 16 & 0x8000).to(uint16).bitcast(float16)
