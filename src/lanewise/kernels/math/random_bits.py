"""Random bits as a pure function of a key and a counter, so that any lane can make any element.

This is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
easy as 1, 2, 3"). It only adds, rotates and xors, which every vector unit can do.
"""

from __future__ import annotations

from lanewise.ir.dtypes import uint32, uint64
from lanewise.ir.lang import Val

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def threefry(key: Val, counter: Val) -> Val:
    """All three are uint64, with the first 32-bit word in the low half."""
    keys = [key.to(uint32), (key >> 32).to(uint32)]
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    a, b = counter.to(uint32) + keys[0], (counter >> 32).to(uint32) + keys[1]
    for group in range(1, 6):
        for amount in _ROTATIONS[1 - group % 2]:
            a += b
            b = (b << amount | b >> 32 - amount) ^ a
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return a.to(uint64) | b.to(uint64) << 32


def scaled(high: Val, low: Val, span: Val) -> Val:
    """A 128-bit fraction times `span`, rounded down: below `span`, with a bias under 2**-64."""
    middle = high * span
    carries = middle + _high_product(low, span) < middle
    return _high_product(high, span) + carries.to(uint64)


def _high_product(a: Val, b: Val) -> Val:
    """The upper half of the product of two uint64."""
    (a1, a0), (b1, b0) = ((x >> 32, x & 0xFFFF_FFFF) for x in (a, b))
    first = a1 * b0 + (a0 * b0 >> 32)
    second = a0 * b1 + (first & 0xFFFF_FFFF)
    return a1 * b1 + (first >> 32) + (second >> 32)
