"""Products of small integers that add up their neighbours. See `Machine.byte_dot`."""

from __future__ import annotations

from lanewise.ir.dtypes import SIGNED, uint8
from lanewise.ir.kernel import Type
from lanewise.ir.lang.builder import current, machine
from lanewise.ir.lang.values import Val


def dot_bytes(x: Val, y: Val, total: Val) -> Val:
    """Add the four products of bytes that lie in each int32 lane of a register.

    `y` is int8. `x` is uint8 where `byte_dot` is "mixed", and int8 where it is "signed".
    """
    return current().pure(Val, "dot_bytes", total.type, x, y, total)


def multiply_pairs(x: Val, y: Val) -> Val:
    """The sum of the products of each two neighbours, at twice the width, which it must fit.

    `x` and `y` are registers of int16, or else of uint8 and of int8.
    """
    wide, bits = SIGNED[2 * x.dtype.bits], x.dtype.bits
    if machine().byte_dot == "pairs":
        return current().pure(Val, "multiply_pairs", Type(wide, x.lanes // 2), x, y)
    a, b = x.bitcast(wide), y.bitcast(wide)
    low, high = (a & 255, a >> 8 & 255) if x.dtype is uint8 else (a << bits >> bits, a >> bits)
    return low * (b << bits >> bits) + high * (b >> bits)
