"""Mixed layouts: transposes operands that lie across the lanes, a tile at a time."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val
from lanewise.kernels.loops.body import Element, Expr, postorder
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point

_MAX_TILES = 4  # their memory should stay in the first-level cache
_MAX_BLOCK = 16  # vectors transposed at once, all in registers
_LINES_AHEAD = 32  # each lies in a page of its own, where the hardware does not prefetch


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

    def fill(self, point: Point, top: Val, left: Val) -> None:
        """`point` has placed every axis but these two."""
        size = point.frame.size
        rows = lang.lesser(size(self.down.extent) - top, self.height)
        columns = lang.lesser(size(self.across.extent) - left, self.width)
        for element, copy in self._copies.items():
            block = min(lang.machine().lanes(element.dtype), _MAX_BLOCK, self.width)
            # Going through a strip of local memory gives the squares constant addresses.
            strip = lang.local(element.dtype, block * self.height)
            with lang.loop(0, columns, block) as column:
                with lang.loop(0, lang.lesser(columns - column, block)) as k:
                    line = point.at(self.across, left + column + k)
                    ahead = point.at(self.across, left + column + k + _LINES_AHEAD)
                    with lang.loop(0, rows, block) as row:
                        ahead.at(self.down, top + row, block).prefetch([element], level=2)
                        mask = lang.first_lanes(rows - row, block)
                        vector = line.at(self.down, top + row, block, mask).value(element)
                        (strip + k * self.height + row).store(vector)
                with lang.loop(0, rows, block) as row:
                    square = [(strip + row + n * self.height).load(block) for n in range(block)]
                    for n, vector in enumerate(transpose(square)):
                        (copy + (row * self.width + column) + n * self.width).store(vector)

    def supply(self, point: Point, row: Val, column: lang.Operand) -> Point:
        """Make `point` take the elements from this place in the tile."""
        for element, copy in self._copies.items():
            point.known[element] = (copy + row * self.width + column).load(point.lanes)
        return point
