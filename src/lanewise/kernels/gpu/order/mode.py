"""The mode: the longest run of a row that is sorted in a tile, or else the fullest of its tally."""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.gpu.order import tally
from lanewise.kernels.gpu.order.rows import bisect, row_at
from lanewise.kernels.gpu.order.tiles import Batch, Unsorted, sorted_batches
from lanewise.kernels.gpu.order.words import Word, WordFormat
from lanewise.kernels.order import keys
from lanewise.kernels.order.mode.elements import COUNT, INDEX, VALUE, counted
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.task import Task

_PLACE_BITS = 15  # hold any place in a tile


def _word(task: Task, format: WordFormat, elements: Elements, position: Val) -> Word:
    key, counts = keys.encode(elements.values), counted(task, elements)
    key = key if counts is None else lang.select(counts, key, keys.last_key(key.dtype))
    return format.word(key, position, counts)


def _report(row: Row, position: Val, count: Val) -> None:
    position = lang.select(count > 0, position, 0)
    row.store(VALUE, row.load(position).values)
    row.store(INDEX, position)
    row.store(COUNT, count)


def _best_of_thread(batch: Batch, format: WordFormat, row: Val) -> Val:
    """The highest score in this thread's run: how many of a key there are so far, above a place.

    The places count down, so of equally frequent keys the lowest wins, at its last position.
    """
    words, first = batch.tile.words, batch.tile.first
    previous = format.key(words[first])
    count = first - bisect(row * batch.pitch, first, lambda i: format.key(words[i]) >= previous)
    best = lang.const(0, int32)
    for place in (first + k for k in range(batch.tile.run)):
        word = words[place]
        count, previous = lang.select(format.key(word) == previous, count, 0) + 1, format.key(word)
        score = count << _PLACE_BITS | _counting_down(place)
        best = lang.greater(best, lang.select(format.counts(word), score, 0))
    return best


def _counting_down(place: Val) -> Val:
    return ~place & (1 << _PLACE_BITS) - 1


def mode(task: Task) -> list[Launch]:
    slices = Slices(task)
    rows = Unsorted.of(slices, partial(_word, task))
    if not rows.fits_a_tile:
        return tally.find_modes(slices, _report)
    with sorted_batches("mode_in_tiles", rows) as batch:
        frame, tile = batch.frame, batch.tile
        scores, own = lang.shared(int32, frame.group_size), tile.first // batch.pitch
        scores[frame.thread] = _counting_down(tile.thread.like(0))
        lang.barrier()
        (scores + own).atomic("max", _best_of_thread(batch, rows.format, own))
        lang.barrier()
        with batch.each(lang.const(1, int32)) as (row, number, _):
            position = rows.format.position(tile.words[_counting_down(scores[row])])
            _report(row_at(frame, slices, number), position, (scores[row] >> _PLACE_BITS).to(int64))
    return [batch.launch()]
