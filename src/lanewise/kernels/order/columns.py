"""Sorts many short slices at once, a lane each, so that no step needs a shuffle or a branch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.lang import Operand, Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.order import networks
from lanewise.kernels.order.slices import Elements, Row, rows_are_adjacent
from lanewise.kernels.order.tiles import transpose

# Turns elements, and their positions, into a vector for each plane.
Encoder: TypeAlias = Callable[[Elements, Val], Sequence[Val]]
# Writes a vector of each plane: one position of all the rows, or several of one under a mask.
Writer: TypeAlias = Callable[[Row, Sequence[Val], Val, Val | None], None]

TINY = 4  # a slice up to this long is not worth a vector of its own
_WHOLE_NETWORKS = (TINY, 8, 12)  # longer slices are sorted in blocks
_ROWS_AHEAD = 64  # the processor cannot foresee the order in which tiles are read
_BLOCK = 8  # two blocks fit the registers


def is_one_network(length: Size) -> bool:
    return length <= _WHOLE_NETWORKS[-1]


def cycles(length: Size) -> Size:
    """A rough cost of one vector of slices."""
    return 40 + 20 * length


@contextmanager
def in_groups(row: Row, lanes: int) -> Iterator[Row]:
    """Loop over the same rows, fewer at a time."""
    with lang.loop(0, lang.lesser(row.remaining, row.lanes), lanes) as first:
        yield row.shifted(first, lanes)


@contextmanager
def _covering(count: Val, lanes: int) -> Iterator[tuple[Val, Val]]:
    """Loop over (start, mask) of vectors. The last two may overlap, since a mask can be slow."""
    with lang.loop(0, count, lanes, brief=True) as start:
        yield lang.greater(lang.lesser(start, count - lanes), 0), lang.first_lanes(count, lanes)


def _lexicographic(a: Sequence[Val], b: Sequence[Val]) -> tuple[list[Val], list[Val]]:
    if len(a) == 1:
        low, high = networks.min_max(a[0], b[0])
        return [low], [high]
    swap = (b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    return (
        [lang.select(swap, y, x) for x, y in zip(a, b)],
        [lang.select(swap, x, y) for x, y in zip(a, b)],
    )


class Columns:
    """Scratch memory that holds, in each of its planes, a vector for each position of the rows."""

    def __init__(self, row: Row, dtype: DType, planes: int) -> None:
        self.row, self.dtype, self.lanes = row, dtype, row.lanes
        length = row.slices.length
        self.length = row.frame.size(length)
        whole = next((size for size in _WHOLE_NETWORKS if length <= size), None)
        self._is_one_block, self._block = whole is not None, whole or _BLOCK
        self._planes = planes
        positions = (whole or length) + max(lang.BYTE_SHUFFLE, self.lanes)  # and a tile's surplus
        self._memory = row.frame.scratch(dtype, positions * planes * self.lanes)

    def _at(self, position: Operand, plane: int) -> Pointer:
        vector = lang.as_value(position) * (self._planes * self.lanes)
        return self._memory + vector + plane * self.lanes

    def read(self, position: Operand) -> list[Val]:
        return [self._at(position, plane).load(self.lanes) for plane in range(self._planes)]

    def gather(self, positions: Val) -> Val:
        """From the first plane, each lane's own position."""
        lanes = lang.iota(self.lanes, positions.dtype)
        return self._memory.gather(positions * (self._planes * self.lanes) + lanes)

    def _write(self, position: Operand, vectors: Sequence[Val]) -> None:
        for plane, vector in enumerate(vectors):
            self._at(position, plane).store(lang.splat(vector, self.lanes))

    def _transposes(self, positions: Size) -> bool:
        """Whether to go through memory along each row, rather than across them."""
        slices = self.row.slices
        lined_up = len(slices.lines) == 1 and not rows_are_adjacent(slices.task)
        return lined_up and positions > TINY

    def load(self, encode: Encoder) -> None:
        """Fill the planes from the rows, and pad them with the highest number."""
        if self._transposes(self.row.slices.length):
            self._load_by_tiles(encode)
        else:
            self._load_across(encode)
        padding = [lang.const(self.dtype.highest, self.dtype)] * self._planes
        for extra in range((_WHOLE_NETWORKS[0] if self._is_one_block else _BLOCK) - 1):
            self._write(self.length + extra, padding)

    def _load_across(self, encode: Encoder) -> None:
        row, slices = self.row, self.row.slices

        def step(position: Val, elements: Elements, _: Val | None) -> None:
            if len(slices.lines) == 1 and rows_are_adjacent(slices.task):
                row.shifted(2 * self.lanes).prefetch(position, self.lanes)
            self._write(position, encode(elements, position))

        self.row.scan(step)

    def _load_by_tiles(self, encode: Encoder) -> None:
        """Read along each row, and transpose."""
        row, width = self.row, lang.BYTE_SHUFFLE // self.dtype.itemsize
        pitch = max(width, min(self.lanes, 16) if self._is_one_block else self.lanes)
        tiles = [lang.local(self.dtype, pitch * self.lanes) for _ in range(self._planes)]
        with _covering(self.length, pitch) as (start, mask):
            with lang.loop(0, lang.lesser(row.remaining, self.lanes)) as lane:
                row.shifted(lane + _ROWS_AHEAD).prefetch(start, pitch)
                elements = row.shifted(lane).load(start, pitch, mask)
                for tile, vector in zip(tiles, encode(elements, start + lang.iota(pitch))):
                    (tile + lane * pitch).store(vector)
            with lang.loop(0, lang.lesser(self.length - start, pitch), width, brief=True) as offset:
                planes = [lang.load_transposed(tile + offset, pitch, self.lanes) for tile in tiles]
                for position, vectors in enumerate(zip(*planes)):
                    self._write(start + offset + position, vectors)

    def sort_into(self, target: Columns) -> None:
        """Sort by as many planes as `target` has, one or two. It may be this object."""
        block = self._block

        def read(source: Columns, first: Val) -> list[list[Val]]:
            return [source.read(first + i)[: target._planes] for i in range(block)]

        def write(first: Val, items: Sequence[Sequence[Val]]) -> None:
            for i, vectors in enumerate(items):
                target._write(first + i, vectors)

        def merge(low: Val, high: Val) -> None:
            merged = networks.merge(read(target, low), read(target, high), _lexicographic)
            write(low, merged[:block])
            write(high, merged[block:])

        with lang.loop(0, self.length, block, brief=True) as first:
            write(first, networks.sort(read(self, first), _lexicographic))
        if not self._is_one_block:
            blocks = self.row.frame.size(sizes.ceil_div(self.row.slices.length, block))
            with networks.each_comparator(blocks) as (low, high):
                merge(low * block, high * block)

    def unload(self, count: Size, write: Writer, widest: int) -> None:
        """Write the first `count` positions, at most `widest` of a row at a time."""
        row, lanes, total = self.row, self.lanes, self.row.frame.size(count)
        if not self._transposes(count):
            with lang.loop(0, total, brief=True) as position:
                write(row, self.read(position), position, None)
            return
        tiles = [lang.local(self.dtype, lanes * lanes) for _ in range(self._planes)]
        rows, step = lang.lesser(row.remaining, lanes), min(lanes, widest)
        with lang.loop(0, total, lanes, brief=True) as first:
            start = lang.greater(lang.lesser(first, total - step), 0)
            for plane, tile in enumerate(tiles):
                transpose(self._at(start, plane), self._planes * lanes, tile, lanes, rows)
            with _covering(lang.lesser(total - start, lanes), step) as (offset, mask):
                with lang.loop(0, rows) as lane:
                    vectors = [(tile + offset + lane * lanes).load(step) for tile in tiles]
                    write(row.shifted(lane), vectors, start + offset, mask)
