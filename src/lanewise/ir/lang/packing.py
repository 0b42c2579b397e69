"""Moves lanes by amounts that are known only at run time. Lane counts are powers of two."""

from __future__ import annotations

import functools

from lanewise.ir.dtypes import UNSIGNED, bool_, int32, int64, uint8
from lanewise.ir.lang.builder import current, machine
from lanewise.ir.lang.lanes import (
    MAX_MASK_LANES,
    count_bits,
    count_lanes,
    halves,
    mask_bits,
    shuffle,
)
from lanewise.ir.lang.memory import Pointer, local, spill, table
from lanewise.ir.lang.permutes import BYTE_SHUFFLE, by_instruction, unit_of
from lanewise.ir.lang.values import Val, const

_TABLE_LANES = 8  # a permutation for each mask: 256 of them fit the first-level cache


def permute(x: Val, positions: Val) -> Val:
    """Lane i of the result is lane `positions[i]` of `x`, which must exist.

    The two may differ in lane count, so `x` can be a small look-up table. Positions as wide as
    the elements cost least.
    """
    if x.dtype is bool_:
        return permute(x.to(uint8), positions) != 0
    if positions.lanes == 1 and x.op == "const" and x.constant is None:
        return table(x.attr, x.dtype)[positions]
    if machine().permute_bytes is None or 1 in (x.lanes, positions.lanes):
        return spill(x).gather(positions.to(int32))
    bits = x.unsigned_bits()
    return by_instruction(bits, positions.to(bits.dtype)).bitcast(x.dtype)


def _has_compress(x: Val) -> bool:
    narrowest = machine().compress_bytes
    return narrowest is not None and x.dtype.itemsize >= narrowest


def _step_lanes(x: Val) -> int:
    """How many of the lanes of `x` one step of `compress` handles."""
    register = machine().lanes(x.dtype)
    return min(x.lanes, register if _has_compress(x) else min(register, _TABLE_LANES))


@functools.cache
def _partitions(lanes: int, parts: int) -> tuple[int, ...]:
    """For each mask, the lanes that are on and then the rest, as `parts` positions each."""
    return tuple(
        lane * parts + part
        for mask in range(1 << lanes)
        for lane in sorted(range(lanes), key=lambda lane: not mask >> lane & 1)
        for part in range(parts)
    )


def _by_table(x: Val, bits: Val) -> Val:
    """`partition`, for one step's lanes and their mask's bits."""
    if x.dtype is bool_:
        return _by_table(x.to(uint8), bits) != 0
    if x.lanes == 1:
        return x
    size = x.dtype.itemsize
    unit = size if machine().permute_bytes is None else min(unit_of(x.lanes, size), size)
    pieces = x.bitcast(UNSIGNED[8 * unit])
    orders = table(_partitions(x.lanes, size // unit), uint8)
    order = (orders + bits.to(int64) * pieces.lanes).load(pieces.lanes)
    return permute(pieces, order).bitcast(x.dtype)


def partition(x: Val, mask: Val) -> Val:
    """The lanes whose mask is on, then the others, each in their order."""
    if x.lanes <= min(_step_lanes(x), _TABLE_LANES):
        return _by_table(x, mask_bits(mask))
    staged = local(x.dtype, 2 * x.lanes)
    append(staged + append(staged, x, mask), x, ~mask)
    return staged.load(x.lanes)


def compress(x: Val, mask: Val) -> Val:
    """The lanes whose mask is on, in order, and then anything."""
    if x.dtype is bool_:
        return compress(x.to(uint8), mask) != 0
    if x.lanes > _step_lanes(x):
        staged = local(x.dtype, x.lanes)
        append(staged, x, mask)
        return staged.load(x.lanes)
    if _has_compress(x) and x.lanes * x.dtype.itemsize >= BYTE_SHUFFLE:
        bits = x.unsigned_bits()
        return current().pure(Val, "compress", bits.type, bits, mask).bitcast(x.dtype)
    return partition(x, mask)


def append(target: Pointer, x: Val, mask: Val) -> Val:
    """Write the lanes whose mask is on side by side, and return how many they are.

    There must be room for all the lanes of `x`: what follows the chosen ones is overwritten.
    """
    if x.lanes <= (step := _step_lanes(x)):
        target.store(compress(x, mask))
        return count_lanes(mask)
    if _has_compress(x) or x.lanes > MAX_MASK_LANES:
        (low, high), (low_mask, high_mask) = halves(x), halves(mask)
        count = append(target, low, low_mask)
        return count + append(target + count, high, high_mask)
    count = const(0)
    for first in range(0, x.lanes, step):
        bits = mask_bits(mask) >> first & (1 << step) - 1  # far cheaper than a part of the mask
        (target + count).store(_by_table(shuffle(x, range(first, first + step)), bits))
        count += count_bits(bits, step)
    return count
