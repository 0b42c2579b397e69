"""Mixed layouts: transposes operands that lie across the lanes, a tile at a time."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import UNSIGNED
from lanewise.ir.lang import CACHE_LINE, Pointer, Val
from lanewise.kernels.loops.body import Element, Expr, postorder
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point

_MAX_TILES = 4  # their memory should stay in the first-level cache
_MAX_BLOCK = 8  # its side. A tile with a shorter one goes element by element.


def crossing(exprs: Sequence[Expr], nest: Nest, lanes_along: Axis, other: Axis) -> list[Element]:
    """The elements read that are contiguous along `other`, and scattered along the lanes."""

    def crosses(element: Element) -> bool:
        index = nest.spell(element.index)
        step = sizes.coefficient(index, other.variable)
        lane_step = sizes.coefficient(index, lanes_along.variable)
        if step is None or lane_step is None or element.conditions or element.lookups:
            return False
        return sizes.identical(step, 1) and not (isinstance(lane_step, int) and abs(lane_step) <= 1)

    return [e for e in postorder(exprs) if isinstance(e, Element) and crosses(e)][:_MAX_TILES]


def transpose(rows: list[Val]) -> list[Val]:
    """Transpose a square by swapping ever larger blocks, each time with a shuffle per row."""
    count, size = len(rows), 1
    while size < count:
        low = [lane - size + count if lane & size else lane for lane in range(count)]
        high = [lane + count if lane & size else lane + size for lane in range(count)]
        rows = [
            lang.shuffle(rows[row & ~size], high if row & size else low, rows[row | size])
            for row in range(count)
        ]
        size *= 2
    return rows


class TransposedTile:
    """Local copies of some elements: `height` positions of `down`, by `width` of `across`.

    They are read from memory with lanes running down, and from the tile with lanes running across.
    """

    def __init__(
        self, elements: list[Element], down: Axis, height: int, across: Axis, width: int
    ) -> None:
        self.down, self.height, self.across, self.width = down, height, across, width
        room = height * width
        self._copies = {element: lang.local(element.dtype, room) for element in elements}

    def fill(self, point: Point, top: Val, left: Val, next_left: Val | None = None) -> None:
        """`point` has placed every axis but these two. The next tile's elements start on their way.

        That is the one below, unless `next_left` is further to the right.
        """
        size = point.frame.size
        rows = lang.lesser(size(self.down.extent) - top, self.height)
        columns = lang.lesser(size(self.across.extent) - left, self.width)
        corner = point.at(self.down, top).at(self.across, left)
        next_left = left if next_left is None else next_left
        next_top = top + lang.select(next_left > left, 0, self.height)
        upcoming = point.at(self.down, next_top).at(self.across, next_left)
        for element, copy in self._copies.items():
            pitch = sizes.coefficient(point.nest.spell(element.index), self.across.variable)
            assert pitch is not None
            places = corner.address(element), upcoming.address(element), copy
            self._turn(places, corner.evaluate(pitch), rows, columns)

    def _turn(self, places: Sequence[Pointer], pitch: Val, rows: Val, columns: Val) -> None:
        """The last blocks overlap those before them, so that none needs a mask."""
        bits = UNSIGNED[8 * places[0].dtype.itemsize]
        source, upcoming, copy = (pointer.cast(bits) for pointer in places)
        depth = min(lang.BYTE_SHUFFLE // bits.itemsize, _MAX_BLOCK)
        lanes, line = min(lang.machine().lanes(bits), _MAX_BLOCK), CACHE_LINE // bits.itemsize
        with lang.when((rows >= depth) & (columns >= lanes)):
            with lang.loop(0, columns, lanes, brief=True) as wanted:
                column = lang.lesser(wanted, columns - lanes)
                with lang.loop(column, column + lanes, brief=True) as ahead:
                    with lang.loop(0, rows, line, brief=True) as row:
                        (upcoming + ahead * pitch + row).prefetch(level=2)
                with lang.loop(0, rows, depth, brief=True) as wanted:
                    row = lang.lesser(wanted, rows - depth)
                    block = lang.load_transposed(source + column * pitch + row, pitch, lanes, depth)
                    for n, vector in enumerate(block):
                        (copy + (row * self.width + column) + n * self.width).store(vector)
        with lang.otherwise(), lang.loop(0, columns, brief=True) as column:
            with lang.loop(0, rows, brief=True) as row:
                copy[row * self.width + column] = source[column * pitch + row]

    def supply(self, point: Point, row: Val, column: lang.Operand) -> Point:
        """Make `point` take the elements from this place in the tile."""
        for element, copy in self._copies.items():
            point.known[element] = (copy + row * self.width + column).load(point.lanes)
        return point
