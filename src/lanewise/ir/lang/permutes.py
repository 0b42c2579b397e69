"""Builds any run-time permutation of lanes from those that the machine has."""

from __future__ import annotations

from lanewise.ir.dtypes import UNSIGNED
from lanewise.ir.kernel import Type
from lanewise.ir.lang.builder import current, machine
from lanewise.ir.lang.lanes import concatenate, halves, shuffle
from lanewise.ir.lang.values import Val, select, vector

BYTE_SHUFFLE = 16  # a table this small can be permuted bytewise wherever anything can


def by_instruction(x: Val, positions: Val) -> Val:
    """`permute` for unsigned vectors of one dtype, on a machine with `permute_bytes`."""
    register, size = machine().lanes(x.dtype), x.dtype.itemsize
    if positions.lanes > register:
        return concatenate(*(by_instruction(x, half) for half in halves(positions)))
    unit = unit_of(x.lanes, size)
    if unit > size:
        wide = UNSIGNED[8 * unit]
        return by_instruction(x.to(wide), positions.to(wide)).to(x.dtype)
    if x.lanes > register * (2 if machine().has_mask_registers else 1):
        low, high = (by_instruction(half, positions & (half.lanes - 1)) for half in halves(x))
        return select(positions & x.lanes // 2 == 0, low, high)
    if unit < size:
        part, parts = UNSIGNED[8 * unit], size // unit
        firsts = (positions << parts.bit_length() - 1).bitcast(part)
        spread = shuffle(firsts, [lane - lane % parts for lane in range(firsts.lanes)])
        steps = vector([lane % parts for lane in range(firsts.lanes)], part)
        return by_instruction(x.bitcast(part), spread + steps).bitcast(x.dtype)
    if size == 1 and x.lanes <= BYTE_SHUFFLE:
        x, wanted = _repeated(x, BYTE_SHUFFLE), _repeated(positions, BYTE_SHUFFLE)
    else:
        x, wanted = _repeated(x, register), _repeated(positions, register)
    moved = current().pure(Val, "permute", Type(x.dtype, wanted.lanes), x, wanted)
    return shuffle(moved, range(positions.lanes))


def unit_of(lanes: int, size: int) -> int:
    """The width of the pieces that an instruction moves, for `lanes` elements of `size` bytes."""
    narrowest = machine().permute_bytes
    assert narrowest is not None
    if size < narrowest and lanes * size <= BYTE_SHUFFLE:
        return 1
    return max(size, narrowest) if machine().has_mask_registers else narrowest


def _repeated(x: Val, lanes: int) -> Val:
    """`x`, over and over until it has at least `lanes` lanes."""
    return shuffle(x, [lane % x.lanes for lane in range(max(lanes, x.lanes))])
