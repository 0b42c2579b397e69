"""Elements by rank: a radix search for a few of a long row, and otherwise a sort."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order import merges, radix
from lanewise.kernels.gpu.order.rows import bisect, lined_up, row_at
from lanewise.kernels.gpu.order.tiles import Unsorted, sorted_batches
from lanewise.kernels.gpu.order.words import StoredWords, Word, WordFormat, WordPointer
from lanewise.kernels.order.selection.request import FoundElement, Request, point_count
from lanewise.kernels.order.slices import Elements, Row
from lanewise.kernels.task import Task

# A search's passes each have a fixed cost, which is about that of sorting this many per thread.
SORTED_PER_THREAD = 2
SEARCHES_PER_TILE, SEARCHES_PER_MERGE = 2, 8  # that cost as much as each kind of sort


def _counts_valid(request: Request) -> bool:
    return request.skips or request.propagates


def _word(request: Request, format: WordFormat, elements: Elements, position: Val) -> Word:
    counts = request.is_valid(elements) if _counts_valid(request) else None
    return format.word(request.key_of(elements), position, counts)


def select(task: Task) -> list[Launch]:
    request = Request(task)
    rows = Unsorted.of(request.slices, partial(_word, request))
    if rows.length > SORTED_PER_THREAD * task.machine.group_size:
        affordable = SEARCHES_PER_TILE if rows.fits_a_tile else SEARCHES_PER_MERGE
        if point_count(task) * request.rule.picks <= affordable:
            task, copy = lined_up(task)
            return copy + _by_searching(Request(task))
    return _in_tiles(request, rows) if rows.fits_a_tile else _by_merging(request, rows)


def _report(
    request: Request, row: Row, slot: Val, valid: Val, found: Sequence[tuple[Val, Val]]
) -> None:
    """`found` has the key and position of each pick."""
    picks = [FoundElement(key, partial(lang.as_value, position)) for key, position in found]
    point, count = request.point(row.frame, slot), request.count(row.frame, valid)
    request.store(row, slot, point, count, picks, partial(request.element_at, row))


def _by_searching(request: Request) -> list[Launch]:
    def ranks(frame: GroupFrame, slot: Val, valid: Val) -> list[Val]:
        return request.ranks_in_row(frame, valid, request.point(frame, slot))

    def deliver(found: radix.FoundPositions) -> None:
        picks = [(request.key_of(found.row.load(i)), i) for i in found.positions]
        _report(request, found.row, found.slot, found.valid, picks)

    query = radix.Query(
        request.slices,
        request.key_of,
        ranks,
        slots=point_count(request.task),
        picks=request.rule.picks,
        is_valid=request.is_valid if _counts_valid(request) else None,
        ranks_invalid=not request.is_ambiguous,
    )
    return radix.find(query, deliver)


def _pick(request: Request, format: WordFormat, row: Row, words: WordPointer, slot: Val) -> None:
    """Write one result of a row whose words are sorted."""
    frame = row.frame
    valid = frame.size(request.slices.length)
    if _counts_valid(request):
        valid = bisect(lang.const(0), valid, lambda i: ~format.counts(words[i]))
    picked = [words[i] for i in request.ranks_in_row(frame, valid, request.point(frame, slot))]
    _report(request, row, slot, valid, [(format.key(x), format.position(x)) for x in picked])


def _in_tiles(request: Request, rows: Unsorted) -> list[Launch]:
    with sorted_batches("select_in_tiles", rows) as batch:
        with batch.each(batch.frame.size(point_count(request.task))) as (own, number, slot):
            row = row_at(batch.frame, request.slices, number)
            _pick(request, rows.format, row, batch.words_of(own), slot)
    return [batch.launch()]


def _by_merging(request: Request, rows: Unsorted) -> list[Launch]:
    ordered, grid = (
        StoredWords(rows.format, rows.count, rows.length),
        [rows.count, point_count(request.task)],
    )
    with kernel("pick", rows.machine) as frame:
        item = frame.group * frame.group_size + frame.thread
        with lang.when(item < frame.size(sizes.product(grid))):
            number, slot = frame.unravel(item, grid)
            row = row_at(frame, request.slices, number)
            _pick(request, rows.format, row, ordered.row(frame, number), slot)
    groups = sizes.ceil_div(sizes.product(grid), frame.group_size)
    return [*merges.sort(rows, rows.length, merges.into(ordered)), frame.launch(groups)]
