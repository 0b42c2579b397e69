"""Puts the keys of a tile in order, by a radix sort of their positions."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Pointer, Val, Var


def sort_positions(keys: Pointer, count: Val, one: Pointer, other: Pointer) -> Pointer:
    """The positions in range(count) by ascending key, in one of two int32 arrays of that length.

    A digit that all keys share takes no pass, so wide integers with small values are cheap.
    """
    digit_bits = 8 if keys.dtype.bits <= 16 else 11
    starts = lang.local(int32, 1 << digit_bits)
    lowest, varying = Var(keys[0]), Var(keys[0].like(0).unsigned_bits())
    with lang.loop(0, count) as i:
        lowest.value = lang.lesser(lowest.value, keys[i])
        one[i] = i.to(int32)
    base = lowest.value
    with lang.loop(0, count) as i:
        varying.value |= (keys[i] - base).unsigned_bits()

    addresses = Var(one.address()), Var(other.address())
    with lang.forever():
        lang.break_if(varying.value == 0)
        shift = lang.trailing_zeros(varying.value)
        varying.value &= ~(shift.like((1 << digit_bits) - 1) << shift)
        source, target = (lang.pointer_to(address.value, int32) for address in addresses)

        def slot(position: Val) -> Pointer:
            digit = ((keys[position] - base).unsigned_bits() >> shift).to(int64)
            return starts + (digit & (1 << digit_bits) - 1)

        with lang.loop(0, 1 << digit_bits, 16) as digit:
            (starts + digit).store(lang.const(0, int32, 16))
        with lang.loop(0, count) as i:
            slot(i)[0] += 1
        total = Var(lang.const(0, int32))
        with lang.loop(0, 1 << digit_bits) as digit:
            starts[digit], total.value = total.value, total.value + starts[digit]
        with lang.loop(0, count) as i:
            position = source[i]
            start = slot(position)
            place = start[0]
            target[place], start[0] = position, place + 1
        addresses[0].value, addresses[1].value = target.address(), source.address()
    return lang.pointer_to(addresses[0].value, int32)
