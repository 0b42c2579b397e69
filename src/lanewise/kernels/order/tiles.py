"""Copies neighbouring rows into scratch, turned so that each vector holds one position of all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Operand, Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Elements, Row, Slices, rows_are_adjacent

SHUFFLE_BYTES = 16  # every machine interleaves within this span in one instruction
_VECTORS_ACROSS_ROWS = 4  # several cache lines from each place that the load visits
_CHEAP_CYCLES = 20


def transposed(rows: Pointer, pitch: Operand, lanes: int) -> list[Val]:
    """The first `SHUFFLE_BYTES` of `lanes` rows, as a vector for each position."""
    width = SHUFFLE_BYTES // rows.dtype.itemsize
    half = width // 2
    vectors = [
        lang.concatenate(*((rows + row * pitch).load(width) for row in range(first, lanes, width)))
        for first in range(width)
    ]
    zipped = [i - i % width + i % width // 2 + i % 2 * lanes for i in range(lanes)]
    for _ in range(width.bit_length() - 1):
        vectors = [
            lang.shuffle(a, [source + offset for source in zipped], b)
            for a, b in zip(vectors[:half], vectors[half:])
            for offset in (0, half)
        ]
    return vectors


def transpose(
    source: Pointer, source_pitch: Operand, target: Pointer, target_pitch: Operand, columns: Operand
) -> None:
    """Turn a vector's worth of rows, and their `columns` rounded up to whole `SHUFFLE_BYTES`."""
    lanes = lang.machine().lanes(source.dtype)
    with lang.loop(0, columns, SHUFFLE_BYTES // source.dtype.itemsize) as column:
        for offset, vector in enumerate(transposed(source + column, source_pitch, lanes)):
            (target + column * target_pitch + offset * target_pitch).store(vector)


def _as_integers(elements: Elements) -> list[Val]:
    """The elements' bits and their mask, at one width."""
    values, present = elements
    integer = keys.key_dtype(values.dtype)
    bits = values.to(integer) if values.dtype.kind == "bool" else values.signed_bits()
    return [bits] if present is None else [bits, present.to(integer)]


class Tile:
    """The slices of a vector of rows: `tile[position]`. `capacity` bounds the positions used."""

    def __init__(self, slices: Slices, capacity: Size) -> None:
        self.slices, self._integer = slices, keys.key_dtype(slices.dtype)
        self.lanes = slices.task.machine.lanes(self._integer)
        self._is_direct = rows_are_adjacent(slices.task)
        self.rows = self.lanes  # of one item
        if self._is_direct and slices.load_cycles < _CHEAP_CYCLES:
            self.rows = min(_VECTORS_ACROSS_ROWS * self.lanes, lang.MAX_MASK_LANES)
        step = SHUFFLE_BYTES // self._integer.itemsize
        self._capacity = sizes.ceil_div(capacity, step) * step
        self._planes: list[Pointer] = []

    @contextmanager
    def walk(self, frame: Frame) -> Iterator[Row]:
        """Loop over the kernel's `slices.items(self.rows)`, loading a vector of rows at a time."""
        planes = [
            frame.scratch(self._integer, self._capacity * self.rows) for _ in self.slices.inputs
        ]
        with self.slices.walk(frame, self.rows) as rows:
            (self._copy if self._is_direct else self._turn)(rows, planes)
            if self.rows == self.lanes:
                self._planes = planes
                yield rows
            else:
                with lang.loop(0, lang.lesser(rows.remaining, self.rows), self.lanes) as first:
                    self._planes = [plane + first for plane in planes]
                    yield rows.shifted(first, self.lanes)

    def _copy(self, rows: Row, planes: list[Pointer]) -> None:
        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            for plane, vector in zip(planes, _as_integers(elements)):
                (plane + position * self.rows).store(vector)

        rows.scan(step)

    def _turn(self, rows: Row, planes: list[Pointer]) -> None:
        """A row's last vector may spill into the next row's place, which is written after it."""
        frame = rows.frame
        pitch, room = frame.size(self._capacity), (self._capacity + 1) * self.lanes
        staged = [frame.scratch(self._integer, room) for _ in planes]
        with lang.loop(0, lang.lesser(rows.remaining, self.lanes)) as number:

            def step(position: Val, elements: Elements, mask: Val | None) -> None:
                for memory, vector in zip(staged, _as_integers(elements)):
                    (memory + number * pitch + position).store(vector)

            row = rows.shifted(number)
            lanes = min(
                self.lanes, 1 << (int(min(sizes.bounds(self._capacity)[1], 64)) - 1).bit_length()
            )
            if (
                isinstance(self._capacity, int)
                and self._capacity <= lanes
                and len(self.slices.lines) == 1
            ):
                mask = lang.first_lanes(frame.size(self.slices.length), lanes)
                step(lang.const(0), row.load(0, lanes, mask), mask)
            else:
                row.scan(step, lanes)
        for memory, plane in zip(staged, planes):
            transpose(memory, pitch, plane, self.rows, frame.size(self.slices.length))

    def __getitem__(self, position: Operand) -> Elements:
        """Lanes without a row hold garbage."""
        bits, *present = ((p + position * self.rows).load(self.lanes) for p in self._planes)
        dtype = self.slices.dtype
        values = bits != 0 if dtype.kind == "bool" else bits.bitcast(dtype)
        return Elements(values, present[0] != 0 if present else None)

    def __setitem__(self, position: Operand, elements: Elements) -> None:
        for plane, vector in zip(self._planes, _as_integers(elements)):
            (plane + position * self.rows).store(lang.splat(vector, self.lanes))
