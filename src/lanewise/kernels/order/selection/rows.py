"""Selection from slices of any length, one at a time, from a copy of their keys."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.request import FoundElement, MatchFinder, Request, point_count
from lanewise.kernels.order.slices import Elements, Row, rows_are_adjacent
from lanewise.kernels.order.tiles import read_ahead, transpose
from lanewise.kernels.task import Task

_CYCLES_PER_POINT = 500
_CYCLES_PER_VECTOR = 8
_POSITIONS_AHEAD = 24
_STRETCH = 128  # positions that are transposed together; a byte can count them
LONGEST_TOGETHER = 1 << 20  # a vector of longer slices would take each thread over 64 MB


class KeyedRows:
    """Brings each row's keys into scratch, side by side and padded."""

    def __init__(self, request: Request) -> None:
        self.request, slices, lanes = request, request.slices, request.lanes
        together = rows_are_adjacent(request.task) and 4 * slices.grid()[-1] >= lanes
        self.rows = lanes if together and slices.length <= LONGEST_TOGETHER else 1  # of one item
        # An odd number of cache lines, so that the rows of an item fall into different sets.
        line = 64 // request.key_dtype.itemsize
        self._pitch = (sizes.ceil_div(slices.length + quickselect.SLACK, 2 * line) * 2 + 1) * line

    @contextmanager
    def walk(self, frame: Frame) -> Iterator[tuple[Row, Pointer, Val]]:
        """Loop over the kernel's rows, with their keys and how many of those are valid."""
        slices = self.request.slices
        memory = frame.scratch(self.request.key_dtype, self._pitch * self.rows)
        with slices.walk(frame, self.rows) as rows:
            if self.rows == 1:
                valid = self._copy(rows, memory)
                quickselect.pad(memory, frame.size(slices.length))
                yield rows, memory, valid
                return
            counts = lang.spill(self._turn(rows, memory))
            with lang.loop(0, lang.lesser(rows.remaining, self.rows)) as number:
                keys = memory + number * frame.size(self._pitch)
                quickselect.pad(keys, frame.size(slices.length))
                yield rows.shifted(number), keys, counts[number]

    def _copy(self, row: Row, keys: Pointer) -> Val:
        request, valid = self.request, Var(0)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            read_ahead(row, position, request.lanes)
            (keys + position).store(request.key_of(elements))
            valid.value += lang.count_lanes(request.is_valid(elements, mask))

        row.scan(step, request.lanes)
        return valid.value

    def _turn(self, rows: Row, memory: Pointer) -> Val:
        """Load across the rows, and transpose a stretch of positions at a time."""
        request, frame, lanes = self.request, rows.frame, self.rows
        length = frame.size(request.slices.length)
        staged = frame.scratch(request.key_dtype, _STRETCH * lanes)
        valid = Var(lang.const(0, int64, lanes))
        with lang.loop(0, length, _STRETCH) as start:
            stop = lang.lesser(start + _STRETCH, length)
            recent = Var(lang.const(0, request.key_dtype, lanes))

            def step(position: Val, elements: Elements, mask: Val | None) -> None:
                if len(request.slices.lines) == 1:
                    rows.prefetch(position + _POSITIONS_AHEAD, lanes + 1)
                (staged + (position - start) * lanes).store(request.key_of(elements))
                recent.value += request.is_valid(elements).to(request.key_dtype)

            rows.scan(step, span=(start, stop))
            valid.value += recent.value.unsigned_bits().to(int64)
            with lang.loop(0, stop - start, lanes) as first:
                target = memory + (start + first)
                transpose(staged + first * lanes, lanes, target, frame.size(self._pitch), lanes)
        return valid.value

    def launch(self, frame: Frame, cycles_per_vector: sizes.Size, cycles: sizes.Size) -> Launch:
        slices = self.request.slices
        vectors = sizes.ceil_div(slices.length, self.request.lanes)
        per_row = vectors * (slices.load_cycles + cycles_per_vector) + cycles
        return frame.launch(slices.items(self.rows), per_row * self.rows)


def _locate(request: Request, row: Row, keys: Pointer, key: Val, skip: Val) -> Val:
    if request.is_reordered:
        return request.locate(row, key, skip)
    length = row.frame.size(request.slices.length)
    search, lanes = MatchFinder(skip), quickselect.padded_lanes(keys.dtype)
    with quickselect.vectors(keys, length, lanes) as (position, vector):
        search.step(position, vector == key)
        lang.break_if(search.skip.value < 0)
    if request.is_ambiguous:
        with lang.when(key == request.missing_key, rare=True):
            search.position.value = request.locate(row, key, skip)
    return search.position.value


def select_rows(task: Task) -> list[Launch]:
    request = Request(task, any_order=True)
    keyed, dtype = KeyedRows(request), request.key_dtype
    with kernel("select_rows", task.machine) as frame:
        length = frame.size(request.slices.length)
        work = frame.scratch(dtype, quickselect.work_size(dtype, request.slices.length))
        with keyed.walk(frame) as (row, keys, valid), request.each_point(frame) as (slot, point):
            first, *second = ranks = request.ranks_in_row(frame, valid, point)
            found = [quickselect.select(keys, length, first, work)]
            found += [quickselect.following(keys, length, found[0], rank) for rank in second]
            picks = [
                FoundElement(key, partial(_locate, request, row, keys, key, rank - below))
                for (key, below), rank in zip(found, ranks)
            ]
            count = request.count(frame, valid)
            request.store(row, slot, point, count, picks, partial(request.element_at, row))
    points = point_count(task)
    return [keyed.launch(frame, points * _CYCLES_PER_VECTOR, points * _CYCLES_PER_POINT)]
