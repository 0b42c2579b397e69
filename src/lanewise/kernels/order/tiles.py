"""Copies neighbouring rows into scratch, turned so that each vector holds one position of all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.lang import BYTE_SHUFFLE, Operand, Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import Element
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Elements, Row, Slices, rows_are_adjacent

_STREAMS = 4  # positions read together, and as many prefetched: all may fall into one cache set
_AHEAD_BYTES = 4096
_RUN_BYTES = 4096
_ITEM_BYTES = 3 << 17  # stays in the second-level cache
_FEWEST_ITEMS = 32  # for threads to share


def transpose(
    source: Pointer, source_pitch: Operand, target: Pointer, target_pitch: Operand, columns: Operand
) -> None:
    """Turn a vector's worth of rows, and their `columns` rounded up to whole `BYTE_SHUFFLE`."""
    lanes = lang.machine().lanes(source.dtype)
    with lang.loop(0, columns, BYTE_SHUFFLE // source.dtype.itemsize, brief=True) as column:
        for offset, vector in enumerate(lang.load_transposed(source + column, source_pitch, lanes)):
            (target + column * target_pitch + offset * target_pitch).store(vector)


def read_ahead(row: Row, position: Val, lanes: int) -> None:
    """Prefetch for a pass along a row. The hardware does not follow a stream across pages."""
    if len(row.slices.lines) == 1:
        row.prefetch(position + _AHEAD_BYTES // row.slices.dtype.itemsize, lanes)


def _as_integers(elements: Elements) -> list[Val]:
    """The elements' bits and their mask, at one width."""
    values, present = elements
    integer = keys.key_dtype(values.dtype)
    bits = values.to(integer) if values.dtype.kind == "bool" else values.signed_bits()
    return [bits] if present is None else [bits, present.to(integer)]


class SliceTile:
    """The slices of a vector of rows: `tile[position]`. `capacity` bounds the positions used.

    Where rows lie side by side, an item loads several tiles together. It then reads a long run at
    each position, a few positions at a time, which is what prefetchers can follow.
    """

    def __init__(self, slices: Slices, capacity: Size) -> None:
        self.slices, self._integer = slices, keys.key_dtype(slices.dtype)
        machine = slices.task.machine
        self.lanes = machine.lanes(self._integer)
        step = BYTE_SHUFFLE // self._integer.itemsize
        self._capacity = sizes.ceil_div(capacity, step) * step
        self._size = (self._capacity + 1) * self.lanes  # a vector more, for `_turn` to spill into
        self._is_direct = rows_are_adjacent(slices.task)
        self.per_item: Size = 1
        if self._is_direct and len(slices.lines) == 1:
            fitting = _ITEM_BYTES // (self._size * self._integer.itemsize * len(slices.inputs))
            affordable = sizes.minimum(fitting, slices.items(self.lanes) // _FEWEST_ITEMS)
            longest = sizes.minimum(slices.grid(self.lanes)[-1], _RUN_BYTES // machine.vector_bytes)
            self.per_item = sizes.maximum(sizes.minimum(affordable, longest), 1)
        self._planes: list[Pointer] = []

    @property
    def items(self) -> Size:
        return self.slices.items(self.per_item * self.lanes)

    @contextmanager
    def walk(self, frame: Frame) -> Iterator[Row]:
        """Loop over the kernel's items, and over the tiles of each."""
        slices, lanes, rows = self.slices, self.lanes, self.per_item * self.lanes
        planes = [frame.scratch(self._integer, self._size * self.per_item) for _ in slices.inputs]
        with frame.walk(slices.grid(rows), frame.begin, frame.end) as (*outer, item):
            first = slices.row(frame, [*outer, item * frame.size(rows)], lanes)
            tiles = lang.lesser((first.remaining + lanes - 1) // lanes, frame.size(self.per_item))

            @contextmanager
            def each_tile() -> Iterator[Row]:
                with lang.loop(0, tiles) as number:
                    self._planes = [plane + number * frame.size(self._size) for plane in planes]
                    yield first.shifted(number * lanes, lanes)

            if not self._is_direct:
                self._planes = planes
                (self._turn_in_place if self._is_plain() else self._turn)(first)
                yield first
                return
            with self._each_span(frame) as span, each_tile() as row:
                self._copy(row, span)
            with each_tile() as row:
                yield row

    @contextmanager
    def _each_span(self, frame: Frame) -> Iterator[tuple[Val, Val] | None]:
        if len(self.slices.lines) > 1:  # most likely a window, whose lines are few
            yield None
            return
        length = frame.size(self.slices.length)
        with lang.loop(0, length, _STREAMS) as start:
            yield start, lang.lesser(start + _STREAMS, length)

    def _copy(self, rows: Row, span: tuple[Val, Val] | None) -> None:
        if span is None:
            return rows.scan(lambda position, elements, _: self.__setitem__(position, elements))
        frame, (start, stop) = rows.frame, span
        is_last = stop == frame.size(self.slices.length)  # the next span is the next item's first
        ahead = rows.shifted(lang.select(is_last, frame.size(self.per_item * self.lanes), 0))
        distance = lang.select(is_last, -start, _STREAMS)
        for own in rows.whole_or_masked():
            with lang.loop(start, lang.lesser(stop, start + _STREAMS), brief=True) as position:
                ahead.prefetch(position + distance, self.lanes)
                self[position] = own.load(position)

    def _is_plain(self) -> bool:
        """Whether wide elements lie in a line in memory, so that short loads of them are cheap."""
        (element, *mask), (line, *others) = self.slices.inputs, self.slices.lines
        if mask or others or not isinstance(element, Element) or element.args or element.conditions:
            return False
        step = sizes.coefficient(self.slices.nest.spell(element.index), line.variable)
        is_dense = step is not None and sizes.identical(step, 1)
        size = self._integer.itemsize
        return is_dense and size >= 4 and self.slices.length >= BYTE_SHUFFLE // size

    def _turn_in_place(self, rows: Row) -> None:
        """Transpose straight from the rows. The last loads overlap those before."""
        length, lanes = rows.frame.size(self.slices.length), self.lanes
        width, (plane,) = BYTE_SHUFFLE // self._integer.itemsize, self._planes
        each = [rows.shifted(lang.lesser(k, rows.remaining - 1)) for k in range(lanes)]
        with lang.loop(0, length, width, brief=True) as column:
            ahead = lang.greater(length * lanes, _AHEAD_BYTES // self._integer.itemsize)
            each[0].prefetch(ahead + column * lanes, width * lanes)
            start = lang.lesser(column, length - width)
            loaded = [row.load(start, width).values.signed_bits() for row in each]
            for offset, vector in enumerate(lang.transposed(loaded)):
                (plane + start * lanes + offset * lanes).store(vector)

    def _turn(self, rows: Row) -> None:
        """A row's last vector may spill into the next row's place, which is written after it."""
        frame, length = rows.frame, rows.frame.size(self.slices.length)
        pitch = frame.size(self._capacity)
        staged = [frame.scratch(self._integer, self._size) for _ in self._planes]
        # The fewest lanes that hold a slice, if a vector does.
        lanes = self.lanes
        if isinstance(self._capacity, int):
            lanes = min(lanes, 1 << (self._capacity - 1).bit_length())
        is_one_load = isinstance(self._capacity, int) and self._capacity <= lanes
        with lang.loop(0, lang.lesser(rows.remaining, self.lanes)) as number:
            row = rows.shifted(number)

            def step(position: Val, elements: Elements, mask: Val | None) -> None:
                read_ahead(row, position, lanes)
                for memory, vector in zip(staged, _as_integers(elements)):
                    (memory + number * pitch + position).store(vector)

            if is_one_load and len(self.slices.lines) == 1:
                step(lang.const(0), row.load(0, lanes, lang.first_lanes(length, lanes)), None)
            else:
                row.scan(step, lanes, brief=True)
        for memory, plane in zip(staged, self._planes):
            transpose(memory, pitch, plane, self.lanes, length)

    def __getitem__(self, position: Operand) -> Elements:
        """Lanes without a row hold garbage."""
        bits, *present = ((p + position * self.lanes).load(self.lanes) for p in self._planes)
        dtype = self.slices.dtype
        values = bits != 0 if dtype.kind == "bool" else bits.bitcast(dtype)
        return Elements(values, present[0] != 0 if present else None)

    def __setitem__(self, position: Operand, elements: Elements) -> None:
        for plane, vector in zip(self._planes, _as_integers(elements)):
            (plane + position * self.lanes).store(lang.splat(vector, self.lanes))
