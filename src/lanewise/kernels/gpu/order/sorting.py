"""Sorting and top-k. For the first few of a long row, only those are sorted."""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order import merges, radix
from lanewise.kernels.gpu.order.rows import batches, counter_dtype, in_parts, lined_up, row_at
from lanewise.kernels.gpu.order.tiles import Unsorted
from lanewise.kernels.gpu.order.words import StoredWords, Word, WordFormat, precedes
from lanewise.kernels.gpu.teams import TeamSeat
from lanewise.kernels.order.slices import Elements, Slices
from lanewise.kernels.order.sorting.words import is_partial, key_of, wanted_count, write
from lanewise.kernels.task import Task

SPARSE = 4  # elements for each that is wanted; with fewer, sorting them all is as fast


def _word(task: Task, format: WordFormat, elements: Elements, position: Val) -> Word:
    return format.word(key_of(task, elements.values), position)


def sort(task: Task) -> list[Launch]:
    slices, wanted = Slices(task), wanted_count(task)
    if wanted == 0:
        return []
    rows, launches = Unsorted.of(slices, partial(_word, task)), list[Launch]()
    if not rows.fits_a_tile and is_partial(task) and SPARSE * wanted <= slices.length:
        rows, launches = _first_few(task, rows.format)

    def deliver(frame: GroupFrame, number: Val, rank: Val, word: Word) -> None:
        row, format = row_at(frame, slices, number), rows.format
        write(row, format.key(word), format.position(word), rank, None)

    return launches + merges.sort(rows, wanted, deliver)


def _first_few(task: Task, format: WordFormat) -> tuple[Unsorted, list[Launch]]:
    """Find the last word that is wanted, and collect those up to it in any order."""
    task, copy = lined_up(task)
    slices, wanted = Slices(task), wanted_count(task)
    count = slices.items()
    last, chosen = StoredWords(format, count, 1), StoredWords(format, count, wanted)
    taken = temporary(counter_dtype(slices.length), count)

    def note(found: radix.FoundPositions) -> None:
        row, (position,) = found.row, found.positions
        last.row(row.frame, found.number)[0] = _word(task, format, row.load(position), position)
        row.frame.pointer(taken)[found.number] = 0

    query = radix.Query(
        slices,
        key_of=lambda elements: key_of(task, elements.values),
        ranks=lambda frame, slot, valid: [frame.size(wanted - 1)],
    )
    teams = in_parts(slices)
    with kernel("collect", task.machine) as frame:
        seat = TeamSeat(frame, teams)
        row, limit = slices.row(frame, seat.coordinates[:-1]), last.row(frame, seat.row)[0]
        with batches(frame, row, seat.begin, seat.end) as batch:
            for position, elements, is_inside in batch:
                word = _word(task, format, elements, position)
                with lang.when(is_inside & ~precedes(limit, word)):
                    place = (frame.pointer(taken) + seat.row).atomic("add", 1).to(int64)
                    chosen.row(frame, seat.row)[lang.lesser(place, frame.size(wanted - 1))] = word

    rows = Unsorted(task.machine, format, count, wanted, lambda f, row, i: chosen.row(f, row)[i])
    return rows, [*copy, *radix.find(query, note), frame.launch(teams.groups * teams.parts)]
