"""Cuts a window task into tiles, and copies all that a tile's windows cover into scratch, as keys.

The kernels proper then see no strides, borders, dtypes or fused operators, and may read whole
vectors anywhere. A tile's outputs are some rows of some columns:

- Columns run along the line, which is the fastest dim. A few interleaved channels after the
  window's last dim may be part of it, so that lanes stay full on a colour image.
- Rows run along the last of the window's other dims, if it has any.
- The window's remaining dims add planes to the scratch, and no outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import bool_, int32
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops import body
from lanewise.kernels.loops.indexing import fold_back, inside
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.window import border_key, counts_at, dims_in_order, mask_of, window_of

MAX_CHANNELS = 16


class Reach(NamedTuple):
    """An axis, and the window's part of it."""

    axis: Axis
    length: Size
    outputs: Size
    extent: Size = 1
    before: Size = 0


def even_part(length: Size, limit: Size, multiple: int = 1) -> Size:
    """The size of the fewest equal parts of at most `limit` that cover `length`, rounded up."""
    length = sizes.maximum(length, 1)
    part = ceil_div(length, ceil_div(length, limit))
    return sizes.maximum(ceil_div(part, multiple), 1) * multiple


def cover(start: Val, stop: Val, lanes: int, step: Callable[[Val, Val], None]) -> None:
    """Call `step(position, mask)` on vectors that cover a range. The last two may overlap.

    So only a range shorter than a vector needs its mask, which is slow on most machines.
    """
    mask, last = lang.first_lanes(stop - start, lanes), lang.greater(stop - lanes, start)
    with lang.loop(start, stop, lanes) as position:
        step(lang.lesser(position, last), mask)


def _folded_once(border: str, position: Val, length: Val) -> Val:
    if border == "circular":
        early, late = position + length, position - length
    else:
        early = -int(border == "symmetric") - position
        late = 2 * length - (2 if border == "reflect" else 1) - position
    return lang.select(position < 0, early, lang.select(position < length, position, late))


class Tiling:
    """Unless it is for lanes, the line is the window's last dim even if that is not the fastest."""

    def __init__(
        self, task: Task, *, for_lanes: bool, encode: Callable[[Val], Val] = keys.encode
    ) -> None:
        source, output, window = task.inputs[0], task.outputs[0], window_of(task)
        assert output is not None
        self.task, self.window, self.dtype, self.encode = task, window, source.dtype, encode
        index = tuple(task.scope.variable(size) for size in source.shape)
        self.source, self.target = source.at(index), body.element(output, index)
        self.counts = counts_at(task, index)
        self.nest = Nest([self.source, self.target, *self.counts])
        reaches = [
            Reach(self.nest.axis([index[dim]]), source.shape[dim], output.shape[dim], *own)
            for dim, *own in zip(window.dims, window.extents, window.before)
        ]
        order = dims_in_order(task)
        cut = order.index(window.dims[-1])
        leading = self.nest.axes([index[dim] for dim in order[:cut] if dim not in window.dims])
        trailing = [index[dim] for dim in order[cut + 1 :]]
        channels = sizes.product(map(body.extent, trailing))
        self.channels: Size = 1
        self.is_interleaved = for_lanes and bool(trailing) and channels <= MAX_CHANNELS
        if self.is_interleaved:
            self.channels, self.batch = channels, leading
            self.line = reaches.pop()._replace(axis=self.nest.axis([index[order[cut]], *trailing]))
        elif for_lanes and trailing:
            *self.batch, fastest = leading + self.nest.axes(trailing)
            self.line = Reach(fastest, fastest.extent, fastest.extent)
        else:
            self.batch, self.line = leading + self.nest.axes(trailing), reaches.pop()
        only = self.nest.axis([task.scope.variable(1)])
        self.across = reaches.pop() if reaches else Reach(only, 1, 1)
        self.rows, self.columns = self.across.outputs, self.line.outputs * self.channels
        self.deep = reaches
        self.planes = sizes.product(reach.extent for reach in self.deep)
        self.margin = (self.line.extent - 1) * self.channels

    def numbered(self, plane_pitch: Size) -> Size:
        """How many elements a staged tile has, for a kernel that numbers them in int32."""
        if (count := self.planes * plane_pitch) >= 1 << 31:
            extents = sizes.show(self.window.extents)
            raise UnsupportedError(f"{self.task.algorithm}: a window of {extents} is too large")
        return count

    def grid(self, rows: Size, columns: Size) -> list[Size]:
        return [
            *(reach.outputs for reach in self.deep),
            ceil_div(self.rows, rows),
            ceil_div(self.columns, columns),
        ]

    def items(self, rows: Size, columns: Size) -> Size:
        return sizes.product([*(axis.extent for axis in self.batch), *self.grid(rows, columns)])

    @contextmanager
    def walk(self, frame: Frame, rows: Size, columns: Size) -> Iterator[ImageTile]:
        """Loop over the kernel's items, each of which is a tile of at most this many outputs."""
        fill = border_key(self.task, frame, self.encode)
        origin, count = Point(frame, self.nest).prepare([self.source]), len(self.batch)
        grid = [*(axis.extent for axis in self.batch), *self.grid(rows, columns)]
        with frame.walk(grid, frame.begin, frame.end) as positions:
            point = origin.at_each(self.batch, positions)
            yield ImageTile(
                self, point, positions[count:], frame.size(rows), frame.size(columns), fill
            )


class ImageTile:
    def __init__(
        self, tiling: Tiling, point: Point, place: list[Val], rows: Val, columns: Val, fill: Val
    ) -> None:
        self._tiling, self._point, self._fill, self._size = tiling, point, fill, point.frame.size
        *self._depths, row, column = place
        self._top, self._left, self._width = row * rows, column * columns, columns
        # Of outputs. The last tile along each axis may have fewer than the others.
        self.rows = lang.lesser(rows, self._size(tiling.rows) - self._top)
        self.columns = lang.lesser(columns, self._size(tiling.columns) - self._left)

    def stage(self, scratch: Pointer, height: Val, pitch: Val, plane_pitch: Val) -> None:
        """Write the keys of `height` rows of each plane, from the first window's corner on."""
        tiling, size = self._tiling, self._size
        reaches, corner = [*tiling.deep, tiling.across], [*self._depths, self._top]
        extents = [reach.extent for reach in tiling.deep]
        with self._point.frame.walk(extents, lang.const(0), size(tiling.planes)) as depths:
            plane = lang.const(0)
            for depth, extent in zip(depths, extents):
                plane = plane * size(extent) + depth
            with lang.loop(0, height) as row:
                point, exists = self._point, lang.const(True, bool_)
                for reach, first, offset in zip(reaches, corner, [*depths, row]):
                    position, length = first + offset - size(reach.before), size(reach.length)
                    position, is_element = self._resolve(position, length)
                    point, exists = point.at(reach.axis, position), exists & is_element
                self._stage_line(scratch + (plane * plane_pitch + row * pitch), point, exists)

    def _resolve(self, position: Val, length: Val) -> tuple[Val, Val]:
        """Where to read for a position that may be past an edge, and whether that counts."""
        border = self._tiling.window.border
        if border == "constant":
            return fold_back("replicate", position, length), inside(position, length)
        if border != "replicate":  # folding once takes no division, and is nearly always enough
            position = _folded_once(border, position, length)
        return fold_back(border, position, length), lang.const(True, bool_)

    def _stage_line(self, scratch: Pointer, point: Point, exists: Val) -> None:
        tiling, size = self._tiling, self._size
        axis, channels = tiling.line.axis, size(tiling.channels)
        first = self._left - size(tiling.line.before) * channels
        stop = first + self._width + size(tiling.margin)
        line, lanes = scratch + -first, lang.machine().lanes(scratch.dtype)

        # An array that comes padded has its border inside it, where vectors would load slowly.
        inset = size(ceil_div(tiling.line.length - tiling.line.outputs, 2)) * channels
        low = lang.lesser(lang.greater(first, inset), stop)
        high = lang.greater(lang.lesser(stop, size(axis.extent) - inset), low)
        high = lang.select(high - low < lanes, low, high)  # so that no vector needs a mask
        with lang.loop(low, high, lanes) as start:
            position = lang.lesser(start, high - lanes)
            found = tiling.encode(point.at(axis, position, lanes).value(tiling.source))
            (line + position).store(lang.select(exists, found, self._fill))
        with lang.loop(first, low + stop - high) as count:
            position = lang.select(count < low, count, count - low + high)
            pixel, channel = position, lang.const(0)
            if tiling.is_interleaved:
                pixel = lang.select(position < 0, position - channels + 1, position) // channels
                channel = position - pixel * channels
            pixel, is_element = self._resolve(pixel, size(tiling.line.length))
            found = tiling.encode(point.at(axis, pixel * channels + channel).value(tiling.source))
            line[position] = lang.select(exists & is_element, found, self._fill)

    def _output(self, row: Val, column: Val, lanes: int, mask: Val | None) -> Point:
        tiling = self._tiling
        point = self._point.at_each([reach.axis for reach in tiling.deep], self._depths)
        point = point.at(tiling.across.axis, self._top + row)
        return point.at(tiling.line.axis, self._left + column, lanes, mask)

    def store(self, row: Val, column: Val, value: Val, mask: Val | None = None) -> None:
        """Write consecutive outputs of one of the tile's rows."""
        self._output(row, column, value.lanes, mask).store(self._tiling.target, value)

    def counts(self, row: Val, column: Val, lanes: int = 1, mask: Val | None = None) -> Val:
        """How many elements count in the windows of consecutive outputs, if the task says so."""
        (counts,) = self._tiling.counts
        return self._output(row, column, lanes, mask).value(counts)


class Runs:
    """The window's stretches along the line, by where they start and stop in a staged tile."""

    def __init__(self, tiling: Tiling, frame: Frame, pitch: Size, plane_pitch: Size) -> None:
        size, height, width = frame.size, tiling.across.extent, tiling.line.extent
        self.count: Size = tiling.planes * height
        if tiling.window.footprint is not None:
            mask = mask_of(tiling.window, tiling.planes, height, width)
            edges = np.argwhere(np.diff(mask, prepend=False, append=False))
            self.count = len(edges) // 2
        self._edges = frame.scratch(int32, 2 * self.count)
        with lang.loop(0, size(2 * self.count)) as edge:
            if tiling.window.footprint is None:
                plane, row = (edge >> 1) // size(height), (edge >> 1) % size(height)
                column = (edge & 1) * size(width)
            else:
                listed = lang.table(edges.ravel().tolist(), edge.dtype) + 3 * edge
                plane, row, column = listed[0], listed[1], listed[2]
            start = plane * size(plane_pitch) + row * size(pitch)
            self._edges[edge] = (start + column * size(tiling.channels)).to(int32)
        self._edge_count = size(2 * self.count)

    def each(self, visit: Callable[[Val, Val], None]) -> None:
        with lang.loop(0, self._edge_count, 2, brief=True) as edge:
            visit(self._edges[edge], self._edges[edge + 1])
