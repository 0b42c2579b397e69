"""Brings the keys of a few rows at a time into scratch, each row side by side and padded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.request import Request
from lanewise.kernels.order.slices import Elements, Row, rows_are_adjacent
from lanewise.kernels.order.tiles import read_ahead, transpose

_POSITIONS_AHEAD = 24
_STRETCH = 128  # positions that are transposed together; a byte can count them
LONGEST_TOGETHER = 1 << 20  # a vector of longer slices would take each thread over 64 MB


class Batch(NamedTuple):
    """Neighbouring rows, as keys."""

    first: Row
    size: Val
    memory: Pointer
    pitch: Val
    valid: Pointer  # how many of each row's keys are, as int64

    def keys(self, number: Val) -> Pointer:
        return self.memory + number * self.pitch

    def prefetch_next(self, number: Val, position: Val, count: int) -> None:
        """Start to fetch a part of the next batch, during a pass that reads only scratch."""
        if self.first.lanes == 1 and len(self.first.slices.lines) == 1:
            self.first.shifted(self.size + number).prefetch(position, count)


class KeyedRows:
    """Rows that lie side by side come a vector's worth at a time, and others `most` at a time."""

    def __init__(self, request: Request, most: Size = 1) -> None:
        self.request, slices, lanes = request, request.slices, request.lanes
        together = rows_are_adjacent(request.task) and 4 * slices.grid()[-1] >= lanes
        self._turns = together and slices.length <= LONGEST_TOGETHER
        self.rows = lanes if self._turns else most  # of one item
        # An odd number of cache lines, so that the rows of an item fall into different sets.
        line = 64 // request.key_dtype.itemsize
        self._pitch = (sizes.ceil_div(slices.length + quickselect.SLACK, 2 * line) * 2 + 1) * line

    @contextmanager
    def batches(self, frame: Frame) -> Iterator[Batch]:
        """Loop over the kernel's items."""
        slices, lanes, rows = self.request.slices, self.request.lanes, frame.size(self.rows)
        memory = frame.scratch(self.request.key_dtype, self._pitch * self.rows)
        valid = lang.spill(lang.const(0, int64, lanes))
        with frame.walk(slices.grid(self.rows), frame.begin, frame.end) as (*outer, item):
            first = slices.row(frame, [*outer, item * rows], lanes if self._turns else 1)
            size = rows if sizes.identical(self.rows, 1) else lang.lesser(first.remaining, rows)
            batch = Batch(first, size, memory, frame.size(self._pitch), valid)
            if self._turns:
                valid.store(self._turn(first, memory))
            with lang.loop(0, size) as number:
                if not self._turns:
                    valid[number] = self._copy(first.shifted(number), batch.keys(number))
                quickselect.pad(batch.keys(number), frame.size(slices.length))
            yield batch

    @contextmanager
    def walk(self, frame: Frame) -> Iterator[tuple[Row, Pointer, Val]]:
        """Loop over the kernel's rows, with their keys and how many of those are valid."""
        with self.batches(frame) as batch, lang.loop(0, batch.size) as number:
            yield batch.first.shifted(number), batch.keys(number), batch.valid[number]

    def _copy(self, row: Row, keys: Pointer) -> Val:
        request = self.request
        valid = quickselect.Counter(request.key_dtype, request.lanes)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            read_ahead(row, position, request.lanes)
            (keys + position).store(request.key_of(elements))
            valid.add(request.is_valid(elements, mask))

        row.scan(step, request.lanes)
        return valid.value

    def _turn(self, rows: Row, memory: Pointer) -> Val:
        """Load across the rows, and transpose a stretch of positions at a time."""
        request, frame, lanes = self.request, rows.frame, rows.lanes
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

    def launch(self, frame: Frame, cycles_per_vector: Size, cycles: Size) -> Launch:
        slices = self.request.slices
        vectors = sizes.ceil_div(slices.length, self.request.lanes)
        per_row = vectors * (slices.load_cycles + cycles_per_vector) + cycles
        return frame.launch(slices.items(self.rows), per_row * self.rows)
