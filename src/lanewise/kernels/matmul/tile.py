"""The micro-kernel: a tile of a product, summed in registers.

Each step broadcasts one element from each row of A, read where it lies, and multiplies it by one
line of a sliver of B, whose columns lie side by side.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, bool_, uint8
from lanewise.ir.kernel import Function, Machine, Type
from lanewise.ir.lang import CACHE_LINE, Operand, Pointer, Val, Var
from lanewise.ir.sizes import Size

# Products are summed in runs of this many, and then the runs. That fixes the order of every sum,
# keeps its error small, and lets a sliver stay in the first-level cache.
DEPTH = 128
LONGEST = 160  # a sum that is only a little longer than a run is better left whole


class Tile(NamedTuple):
    dtype: DType
    rows: int
    vectors: int
    lanes: int
    in_pairs: bool = False  # each element of A and B holds two bfloat16.

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def multiply_add(self, x: Val, y: Val, total: Val) -> Val:
        if self.in_pairs:
            return lang.dot_pairs(x, y, total)
        return lang.fma(x, y, total) if self.dtype.is_floating_point else total + x * y


def choose_tile(machine: Machine, dtype: DType, columns: Size) -> Tile:
    """At least eight accumulators hide the latency of two multiply-add units."""
    lanes = machine.lanes(dtype)
    if columns <= lanes:
        return Tile(dtype, 8, 1, lanes)
    is_wide = machine.registers >= 32 and columns > 2 * lanes
    return Tile(dtype, 6, 4 if is_wide else 2, lanes)


class Ahead(NamedTuple):
    """Memory to fetch meanwhile: at each step of a product, `step` bytes further from `start`."""

    start: Pointer
    step: Operand
    is_dense: bool = True  # what lies between the steps is wanted too


class Totals:
    """The first rows and vectors of a tile, in registers. They start at zero."""

    def __init__(self, tile: Tile, rows: int, vectors: int | None = None) -> None:
        self.tile = tile
        zero = lang.const(0, tile.dtype, tile.lanes)
        self._rows = [[Var(zero) for _ in range(vectors or tile.vectors)] for _ in range(rows)]

    def add_products(
        self,
        starts: Sequence[Pointer],
        across: Operand | Pointer,
        sliver: Pointer,
        down: Operand | Pointer,
        depth: Operand,
        aheads: Sequence[Ahead] = (),
    ) -> None:
        """Add `starts[row][k * across] * sliver[k * down + column]` for each k in range(depth).

        Either stride may be a table, whose element k is then the offset.
        """
        lanes = self.tile.lanes
        with lang.loop(0, depth, brief=True) as k:
            line = sliver + (down[k] if isinstance(down, Pointer) else k * down)
            factors = [(line + v * lanes).load(lanes) for v in range(len(self._rows[0]))]
            for ahead in aheads:
                (ahead.start.cast(uint8) + k * ahead.step).prefetch(level=2)
            offset = across[k] if isinstance(across, Pointer) else k * across
            self.add_step((start[offset] for start in starts), factors)

    def add_step(self, column: Iterable[Val], factors: Sequence[Val]) -> None:
        """Add the products of an element for each row, and a vector for each of its vectors."""
        would_spill = (len(self._rows) + 1) * (len(factors) + 1) > lang.machine().registers
        for x, row in zip(column, self._rows):
            for y, total in zip(factors, row):
                added = self.tile.multiply_add(x, y, total.value)
                total.value = lang.in_order(added) if would_spill else added

    def add(self, other: Totals) -> None:
        for total, term in zip(chain(*self._rows), chain(*other._rows)):
            total.value += term.value

    def rows(self) -> list[Val]:
        """Each row as one vector. The tile's width must be a power of two."""
        return [lang.concatenate(*(total.value for total in row)) for row in self._rows]

    def store(self, sums: Pointer, pitch: Operand, adds: Val) -> None:
        """Write the rows `pitch` apart, or if `adds` add them to what is there."""
        lanes = self.tile.lanes
        places = [
            (sums + y * pitch + x * lanes, total)
            for y, row in enumerate(self._rows)
            for x, total in enumerate(row)
        ]
        with lang.when(adds):
            for place, total in places:
                total.value += place.load(lanes)
        for place, total in places:
            place.store(total.value)


def multiply(
    tile: Tile,
    starts: Sequence[Pointer],
    across: Operand | Pointer,
    height: Val,
    sliver: Pointer,
    depth: Operand,
    sums: Pointer,
    adds: Val,
    ahead: Ahead | None = None,
    width: Operand | None = None,
    pitch: Operand | None = None,
) -> None:
    """One run of a tile's first `height` rows and `width` columns. See `Totals`.

    Every one of `starts` must be readable, and `sums` must have room for a whole tile, whose rows
    are `pitch` apart.
    """
    ahead = ahead or Ahead(sliver, 0)
    spacing = across if isinstance(across, Pointer) else lang.as_value(across)
    is_contiguous = isinstance(spacing, Val) and spacing.constant == 1
    routine = _routine(lang.machine(), tile, spacing.type, is_contiguous, ahead.is_dense)
    width, pitch = (tile.width if n is None else n for n in (width, pitch))
    numbers = map(lang.as_value, (height, width, pitch, depth, ahead.step))
    lang.invoke(routine, sliver, sums, ahead.start.cast(uint8), adds, spacing, *numbers, *starts)


@functools.cache
def _routine(
    machine: Machine, tile: Tile, spacing: Type, is_contiguous: bool, is_dense: bool
) -> Function:
    """A function of its own has every register to itself, and is built only once."""
    with lang.function("multiply", machine) as function:
        sliver, sums = (lang.pointer_argument(tile.dtype) for _ in range(2))
        fetched, adds = lang.pointer_argument(uint8), lang.argument(bool_)
        across = lang.pointer_argument(spacing.dtype) if spacing.pointer else lang.argument()
        height, width, pitch, depth, step = (lang.argument() for _ in range(5))
        starts = [lang.pointer_argument(tile.dtype) for _ in range(tile.rows)]

        def serve(rows: int, vectors: int = tile.vectors, streams: int = 1) -> None:
            with lang.when((height <= rows) & (width <= vectors * tile.lanes)):
                totals, part = Totals(tile, rows, vectors), step >> streams.bit_length() - 1
                aheads = [Ahead(fetched + n * DEPTH * part, part) for n in range(streams)]
                stride = 1 if is_contiguous else across
                totals.add_products(starts, stride, sliver, tile.width, depth, aheads)
                totals.store(sums, pitch, adds)
                lang.return_()

        # With few tiles to a sliver, memory is the limit, and it delivers most to several streams.
        if is_dense and tile.width * tile.dtype.itemsize > CACHE_LINE:
            with lang.when(step > CACHE_LINE):
                serve(2, streams=8)
                serve(tile.rows, streams=4)
        if tile.vectors > 1:
            serve(tile.rows, tile.vectors // 2)
        for rows in (2, 4, tile.rows):
            serve(rows)
    return function
