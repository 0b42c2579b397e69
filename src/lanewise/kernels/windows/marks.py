"""Notes where each output of a row lies among a tile's ranks, so that vectors finish the search."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, uint32, uint64
from lanewise.ir.lang import Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame

WORD_RANKS = 64


def _nth_set_bit(word: Val, n: Val) -> Val:
    """The position of the set bit that has `n` others below it."""
    low, high = word.to(uint32), (word >> 32).to(uint32)  # twice as many halves fill a vector
    is_low = n < lang.popcount(low)
    word, n = lang.select(is_low, low, high), lang.lesser(n, n - lang.popcount(low))
    position = word.like(0)
    for width in (16, 8, 4, 2, 1):
        lower = lang.popcount((word >> position) & (1 << width) - 1)
        position, n = lang.select(n < lower, position, position + width), lang.lesser(n, n - lower)
    return lang.select(is_low, position, position + 32)


class Marks:
    def __init__(self, frame: Frame, columns: Size) -> None:
        self._words = frame.scratch(uint64, columns + lang.machine().lanes(uint32))
        self._places = frame.scratch(int32, columns)

    def set(self, column: Val, first: Val, word: Val, skipped: Val) -> None:
        """The output follows `skipped` of the members that `word` has a bit for.

        Its bits stand for the ranks from `first` on, which is a multiple of `WORD_RANKS`.
        """
        self._words[column], self._places[column] = word, (first + skipped).to(int32)

    def ranks(self, column: Val, lanes: int) -> Val:
        """Those of consecutive outputs, as int32."""
        word, place = (self._words + column).load(lanes), (self._places + column).load(lanes)
        bit = _nth_set_bit(word, (place & WORD_RANKS - 1).to(uint32))
        return (place & -WORD_RANKS) + bit.to(int32)
