"""Sorts rows of any length. Those longer than a tile are sorted tile by tile, and then merged.

Each launch doubles the sorted stretches of all rows. A group finds the words that make up its tile
of the result, and merges them in shared memory. Up to millions of elements, that is fewer launches
than a radix sort takes, and it is the same number for every dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order.tiles import RUN, SharedTile, Unsorted, merge_path, sorted_batches
from lanewise.kernels.gpu.order.words import StoredWords, Word, choose

Deliver: TypeAlias = Callable[[GroupFrame, Val, Val, Word], None]  # a row's number, and a rank


def into(target: StoredWords) -> Deliver:
    def deliver(frame: GroupFrame, number: Val, rank: Val, word: Word) -> None:
        target.row(frame, number)[rank] = word

    return deliver


def sort(rows: Unsorted, wanted: Size, deliver: Deliver) -> list[Launch]:
    """Deliver the first `wanted` words of each row."""
    if not rows.fits_a_tile:
        return _Merges(rows).launches(wanted, deliver)
    with sorted_batches("sort_in_tiles", rows) as batch:
        with batch.each(batch.frame.size(wanted).to(int32)) as (row, number, rank):
            deliver(batch.frame, number, rank, batch.words_of(row)[rank])
    return [batch.launch()]


class _Merges:
    """Rows are padded to whole tiles."""

    def __init__(self, rows: Unsorted) -> None:
        self._rows, self._threads = rows, rows.threads()
        self._size = RUN * self._threads
        self._tiles = sizes.ceil_div(rows.length, self._size)
        self._padded = self._tiles * self._size

    def launches(self, wanted: Size, deliver: Deliver) -> list[Launch]:
        rows, last = self._rows, 0
        while rows.length > self._size << last + 1:
            last += 1
        stores = [StoredWords(rows.format, rows.count, self._padded) for _ in range(2)]
        turns = [
            self._merge(stores[k], self._padded, into(stores[1 - k])) for k in range(min(last, 2))
        ]
        frames = [
            *(turns[k % 2] for k in range(last)),
            self._merge(stores[last % 2], wanted, deliver),
        ]
        groups = rows.count * self._tiles
        merges = [frame.launch(groups, stretch=1 << k) for k, frame in enumerate(frames)]
        return [self._sort_tiles(stores[0]).launch(groups), *merges]

    def _sort_tiles(self, target: StoredWords) -> GroupFrame:
        rows = self._rows
        with kernel("sort_tiles", rows.machine, self._threads) as frame:
            tile, length = SharedTile(frame, rows.format), frame.size(rows.length)
            number, part = frame.unravel(frame.group, [rows.count, self._tiles])
            with tile.each_place() as place:
                position = part * tile.size + place.to(int64)
                word = rows.read(frame, number, lang.lesser(position, length - 1))
                tile.words[place] = choose(position < length, word, rows.format.padding())
            tile.sort(self._threads)
            with tile.each_place() as place:
                (target.row(frame, number) + part * tile.size)[place] = tile.words[place]
        return frame

    def _merge(self, source: StoredWords, wanted: Size, deliver: Deliver) -> GroupFrame:
        """The setting `stretch` is how many tiles are already in order."""
        rows = self._rows
        with kernel("merge", rows.machine, self._threads) as frame:
            tile, cuts = SharedTile(frame, rows.format), lang.shared(int64, 2)
            number, part = frame.unravel(frame.group, [rows.count, self._tiles])
            words, stretch = source.row(frame, number), frame.setting("stretch")
            first, begin = part * tile.size, (part & -2 * stretch) * tile.size
            middle = lang.lesser(begin + stretch * tile.size, frame.size(self._padded))
            end = lang.lesser(middle + stretch * tile.size, frame.size(self._padded))
            with lang.when(frame.thread < 2):
                lists = words + begin, middle - begin, words + middle, end - middle
                cuts[frame.thread] = merge_path(*lists, first - begin + frame.thread * tile.size)
            lang.barrier()
            from_a = (cuts[1] - cuts[0]).to(int32)
            a, b = begin + cuts[0], middle + first - begin - cuts[1]
            with tile.each_place() as place:
                tile.words[place] = words[lang.select(place < from_a, a, b) + place.to(int64)]
            lang.barrier()
            tile.merge(from_a.like(0), from_a, from_a.like(tile.size))
            with tile.each_place() as place:
                rank = first + place.to(int64)
                with lang.when(rank < frame.size(wanted)):
                    deliver(frame, number, rank, tile.words[place])
        return frame
