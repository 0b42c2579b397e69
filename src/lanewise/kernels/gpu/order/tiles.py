"""Sorts a tile of words in shared memory, which holds several rows or one.

Each thread sorts a run in its registers, by a network. For a short row that is all. Otherwise the
runs are merged in pairs until one is left. In each round a thread bisects for where its share of
the result begins in the two lists ("merge path"), so all do the same work whatever the data is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order.rows import SHARED_BYTES, bisect, row_at
from lanewise.kernels.gpu.order.words import (
    Word,
    WordFormat,
    WordPointer,
    choose,
    in_order,
    precedes,
)
from lanewise.kernels.order import networks
from lanewise.kernels.order.slices import Elements, Slices, rows_are_adjacent

# Runs are odd, so that neighbouring threads' begin in different banks.
RUN = 9
WHOLE_ROW_RUNS = (5, 17, 33)
_BYTES_PER_THREAD = 4  # that a kernel may share besides its tile


@dataclass(frozen=True)
class Unsorted:
    """Rows of words."""

    machine: Machine
    format: WordFormat
    count: Size
    length: Size
    read: Callable[[GroupFrame, Val, Val], Word]  # by the row's number and a position
    across: bool = False  # whether it is rows that are neighbours in memory

    @staticmethod
    def of(slices: Slices, word_of: Callable[[WordFormat, Elements, Val], Word]) -> Unsorted:
        task, format = slices.task, WordFormat(slices.dtype, slices.length)

        def read(frame: GroupFrame, number: Val, position: Val) -> Word:
            return word_of(format, row_at(frame, slices, number).load(position), position)

        across = rows_are_adjacent(task)
        return Unsorted(task.machine, format, slices.items(), slices.length, read, across)

    def threads(self, run: int = RUN) -> int:
        """The size of a tile's group."""
        room = min(self.machine.shared_bytes, SHARED_BYTES)
        fitting = room // (run * self.format.bytes + _BYTES_PER_THREAD)
        return min(self.machine.group_size, 1 << fitting.bit_length() - 1)

    @property
    def fits_a_tile(self) -> bool:
        return self.length <= RUN * self.threads()


def merge_path(a: WordPointer, a_count: Val, b: WordPointer, b_count: Val, taken: Val) -> Val:
    """How many of the first `taken` of two sorted lists' words are from the first list."""
    low, high = lang.greater(taken - b_count, 0), lang.lesser(taken, a_count)
    return bisect(low, high, lambda i: precedes(b[taken - 1 - i], a[i]))


class SharedTile:
    """Places in it are int32. All of the group's threads must come to each method."""

    def __init__(self, frame: GroupFrame, format: WordFormat, run: int = RUN) -> None:
        self.frame, self.run, self.size = frame, run, run * frame.group_size
        self.words = WordPointer([lang.shared(dtype, self.size) for dtype in format.dtypes])
        self.thread = frame.thread.to(int32)
        self.first = self.thread * run  # of this thread's run

    @contextmanager
    def each_place(self) -> Iterator[Val]:
        """Neighbouring threads take neighbouring places."""
        with lang.loop(0, self.size, self.frame.group_size) as first:
            yield first.to(int32) + self.thread

    def sort(self, members: Size) -> None:
        """Sort each stretch of `members` runs."""
        lang.barrier()
        self._put(networks.sort([self.words[self.first + k] for k in range(self.run)], in_order))
        if sizes.identical(members, 1):
            return
        team = self.frame.size(members).to(int32)
        member = self.thread % team
        start = self.first - member * self.run
        stop = lang.lesser(start + team * self.run, self.size)
        with lang.loop(0, 32 - lang.leading_zeros(team - 1)) as level:
            runs = 1 << level.to(int32)
            begin = start + (member & -2 * runs) * self.run
            middle = lang.lesser(begin + runs * self.run, stop)
            self.merge(begin, middle, lang.lesser(middle + runs * self.run, stop))

    def merge(self, begin: Val, middle: Val, end: Val) -> None:
        """Merge two neighbouring lists, which between them cover this thread's run."""
        words, taken = self.words, self.first - begin
        from_a = merge_path(words + begin, middle - begin, words + middle, end - middle, taken)
        i, j = begin + from_a, middle + taken - from_a
        a, b = (words[lang.lesser(k, self.size - 1)] for k in (i, j))
        merged = []
        for _ in range(self.run):
            takes_b = (i >= middle) | ((j < end) & precedes(b, a))
            merged.append(choose(takes_b, b, a))
            i, j = i + (~takes_b).to(int32), j + takes_b.to(int32)
            following = words[lang.lesser(lang.select(takes_b, j, i), self.size - 1)]
            a, b = choose(takes_b, a, following), choose(takes_b, following, b)
        lang.barrier()
        self._put(merged)

    def _put(self, run: list[Word]) -> None:
        for k, word in enumerate(run):
            self.words[self.first + k] = word
        lang.barrier()


class Batch:
    """As many whole rows as fit a tile, sorted. Each has `members` threads."""

    def __init__(self, frame: GroupFrame, rows: Unsorted, run: int, members: Size) -> None:
        self.frame, self._rows, self.tile = frame, rows, SharedTile(frame, rows.format, run)
        self._capacity = frame.group_size // members
        self.pitch = frame.size(members * run).to(int32)
        self._first = frame.group * frame.size(self._capacity)
        left = frame.size(rows.count) - self._first
        self._count = lang.lesser(left, frame.size(self._capacity)).to(int32)
        self._load()
        self.tile.sort(members)

    def _split(self, item: Val, rows: Val, width: Val) -> tuple[Val, Val]:
        """The row and column of an item, counted in the order of memory."""
        return (item % rows, item // rows) if self._rows.across else (item // width, item % width)

    def _load(self) -> None:
        """There is no branch, so that a thread's loads can all be under way together."""
        frame, rows = self.frame, self._rows
        capacity, length = (frame.size(n).to(int32) for n in (self._capacity, rows.length))
        with self.tile.each_place() as item:
            row, position = self._split(item, capacity, self.pitch)
            number = self._first + lang.lesser(row, self._count - 1).to(int64)
            word = rows.read(frame, number, lang.lesser(position, length - 1).to(int64))
            place = lang.select(position < self.pitch, row * self.pitch + position, item)
            exists = (row < self._count) & (position < length)
            self.tile.words[place] = choose(exists, word, rows.format.padding())

    @contextmanager
    def each(self, width: Val) -> Iterator[tuple[Val, Val, Val]]:
        """Share out `width` results of each row, as (row in the tile, its number, column)."""
        count = self._count.to(width.dtype)
        with lang.loop(self.frame.thread, count * width, self.frame.group_size) as item:
            row, column = self._split(item.to(width.dtype), count, width)
            yield row.to(int32), self._first + row.to(int64), column.to(int64)

    def words_of(self, row: Val) -> WordPointer:
        return self.tile.words + row * self.pitch

    def launch(self) -> Launch:
        return self.frame.launch(sizes.ceil_div(self._rows.count, self._capacity))


@contextmanager
def sorted_batches(name: str, rows: Unsorted) -> Iterator[Batch]:
    """Build a kernel for rows that fit a tile. Call the batch's `launch` after the block."""
    run = next((run for run in sorted((RUN, *WHOLE_ROW_RUNS)) if rows.length <= run), RUN)
    members = sizes.maximum(sizes.ceil_div(rows.length, RUN), 1) if run == RUN else 1
    with kernel(name, rows.machine, rows.threads(run)) as frame:
        yield Batch(frame, rows, run, members)
