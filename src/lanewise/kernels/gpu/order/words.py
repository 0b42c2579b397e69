"""A word is a key with its position. No two of a row are equal, so any sort of them is stable.

An element that does not count has the top bit of its position set. If its key is the highest, it
then follows all that do, and so does padding.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int32, int64, uint32, uint64
from lanewise.ir.lang import Operand, Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, temporary
from lanewise.kernels.order import keys
from lanewise.kernels.order.sorting.words import pack, unpack

Word: TypeAlias = tuple[Val, ...]  # one integer if both fit, and otherwise one for each
LONGEST_IN_32_BITS = (1 << 31) - 1  # of a row; a longer one has 64-bit positions and counts


class WordFormat:
    """The words for rows of a dtype and a length."""

    def __init__(self, dtype: DType, length: Size) -> None:
        self._key = key = keys.key_dtype(dtype)
        wider = (each for each in (int32, int64) if each.bits > key.bits)
        whole = next((each for each in wider if length <= 1 << each.bits - key.bits - 1), None)
        self.dtypes = (
            (whole,) if whole else (key, uint32 if length <= LONGEST_IN_32_BITS else uint64)
        )
        self.bytes = sum(each.itemsize for each in self.dtypes)
        self._flag = 1 << (whole.bits - key.bits if whole else self.dtypes[-1].bits) - 1

    def word(self, key: Val, position: Val, counts: Val | None = None) -> Word:
        low = position.to(self.dtypes[-1])
        low = low if counts is None else lang.select(counts, low, low | self._flag)
        return (key, low) if len(self.dtypes) > 1 else (pack(key, low, low.dtype),)

    def padding(self) -> Word:
        return tuple(lang.const(each.highest, each) for each in self.dtypes)

    def key(self, word: Word) -> Val:
        return word[0] if len(word) > 1 else unpack(word[0], self._key.bits)[0].to(self._key)

    def position(self, word: Word) -> Val:
        return (word[-1] & self._flag - 1).to(int64)

    def counts(self, word: Word) -> Val:
        return word[-1] & self._flag == 0


def precedes(a: Word, b: Word) -> Val:
    return a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))


def choose(mask: Val, if_true: Word, if_false: Word) -> Word:
    return tuple(lang.select(mask, *pair) for pair in zip(if_true, if_false))


def in_order(a: Word, b: Word) -> tuple[Word, Word]:
    swaps = precedes(b, a)
    return choose(swaps, b, a), choose(swaps, a, b)


class WordPointer:
    """A pointer to words."""

    def __init__(self, planes: Sequence[Pointer]) -> None:
        self._planes = planes

    def __add__(self, offset: Operand) -> WordPointer:
        return WordPointer([plane + offset for plane in self._planes])

    def __getitem__(self, offset: Operand) -> Word:
        return tuple(plane[offset] for plane in self._planes)

    def __setitem__(self, offset: Operand, word: Word) -> None:
        for plane, part in zip(self._planes, word):
            plane[offset] = part


class StoredWords:
    """Rows of words that one launch leaves for another."""

    def __init__(self, format: WordFormat, rows: Size, length: Size) -> None:
        self._buffers = [temporary(dtype, rows, length) for dtype in format.dtypes]
        self._length = length

    def row(self, frame: Frame, number: Val) -> WordPointer:
        return WordPointer([*map(frame.pointer, self._buffers)]) + number * frame.size(self._length)
