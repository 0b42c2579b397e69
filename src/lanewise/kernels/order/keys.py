"""Signed integers that order as the elements do: -0 ties with +0, and every NaN comes last.

A key is as wide as its element. A float's keys stop short of `last_key`, so padding sorts after
its NaNs. An integer's largest value has that key itself.
"""

from __future__ import annotations

import numpy as np

from lanewise.ir import lang
from lanewise.ir.dtypes import SIGNED, DType, bool_
from lanewise.ir.lang import Val


def key_dtype(dtype: DType) -> DType:
    return SIGNED[dtype.bits]


def first_key(dtype: DType) -> int:
    """No element's key is lower."""
    return int(key_dtype(dtype).lowest)


def last_key(dtype: DType) -> int:
    """No element's key is higher, so it pads a slice and stands for what is missing."""
    return int(key_dtype(dtype).highest)


def _bits_of(number: float, dtype: DType) -> int:
    return int(np.array(number, dtype.dtype).view(key_dtype(dtype).dtype))


def nan_key(dtype: DType) -> int:
    """The key of every NaN of a float type."""
    return _bits_of(np.nan, dtype)


def missing_key(dtype: DType) -> int:
    """That of the elements that a selection leaves out."""
    return nan_key(dtype) if dtype.is_floating_point else last_key(dtype)


def _mirrored(bits: Val) -> Val:
    """Sign and magnitude as two's complement, or the reverse."""
    if lang.machine().has_mask_registers:  # arithmetic runs on more units than masks do
        sign = bits >> bits.dtype.bits - 1
        return (bits & bits.dtype.highest ^ sign) - sign
    return lang.select(bits < 0, bits.dtype.lowest - bits, bits)


def is_nan(x: Val) -> Val:
    """Which elements are NaN, in any dtype."""
    if x.dtype.is_half:
        return x.signed_bits() & last_key(x.dtype) > _bits_of(np.inf, x.dtype)
    return lang.is_nan(x) if x.dtype.is_floating_point else lang.const(False, bool_, x.lanes)


def encode_numbers(x: Val) -> Val:
    """The keys of elements, and anything for a NaN."""
    if x.dtype is bool_:
        return x.to(key_dtype(bool_))
    if x.dtype.is_floating_point:
        return _mirrored(x.signed_bits())
    return x.signed_bits() ^ first_key(x.dtype) if x.dtype.kind == "uint" else x


def encode(x: Val) -> Val:
    """The keys of elements."""
    key = encode_numbers(x)
    return lang.select(is_nan(x), nan_key(x.dtype), key) if x.dtype.is_floating_point else key


def decode(key: Val, dtype: DType) -> Val:
    """The elements of keys. A zero comes back as +0, and any key above infinity's as a NaN."""
    if dtype is bool_:
        return key != 0
    if dtype.is_floating_point:
        return _mirrored(key).bitcast(dtype)
    return (key ^ first_key(dtype) if dtype.kind == "uint" else key).bitcast(dtype)
