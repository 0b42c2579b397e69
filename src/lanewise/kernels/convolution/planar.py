"""Convolution from planes to planes, PyTorch's default layout. Lanes run along pixels.

An item takes a part of one group's planes, and first copies what it reads: with its padding, and
split into a plane for each phase of the stride. Each term of a sum is then a plain vector at a
fixed distance from its pixel. So a tile can run on from row to row, and short rows fill the lanes.
What it computes between the rows is dropped.

The weights are the left operand, and are read where they lie.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import PlanarConvolution
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import CACHE_LINE, Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div, identical
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.math import casts
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along
from lanewise.kernels.matmul.tile import DEPTH, LONGEST, Tile, Totals
from lanewise.kernels.task import Task

_COPIED_BYTES = 256 << 10  # of an item, which stay in the second-level cache
_SUMS = 4096  # of a tile's rows over an item, which stay in the first
_MIN_PIXELS, _MAX_PIXELS = 384, 2048  # of an item
_MIN_WIDTH, _MIN_HEIGHT = 128, 8  # if planes are cut. Smaller parts would be mostly border.


class _Part(NamedTuple):
    """Some patches along one dim."""

    first: Val
    length: Val


class _Copies:
    """What an item reads, as `planes` of rows that are `pitch` apart."""

    def __init__(self, frame: Frame, task: Task, height: Size, width: Size, tile: Tile) -> None:
        self._frame, self._how, self._tile = frame, task.algorithm_as(PlanarConvolution), tile
        self._size, how = task.inputs[0].shape[2:], self._how
        self._channels = task.inputs[0].shape[1] // task.inputs[1].shape[0]
        line = CACHE_LINE // tile.dtype.itemsize  # an odd number of them spreads the cache's sets
        room = (height + how.borders[0]) * (width + how.borders[1]) + tile.lanes
        plane = (ceil_div(room, line) // 2 * 2 + 1) * line
        count = self._channels * sizes.product(how.phases)
        self.planes = frame.scratch(tile.dtype, count * plane + tile.width)
        self.pitch, self._plane = frame.passed(width + how.borders[1]), frame.passed(plane)

    def list_terms(self, length: Size) -> Pointer:
        """How far each term of a sum lies from its pixel's place in the first plane."""
        how, size = self._how, self._frame.passed
        table, end, taps = (
            self._frame.scratch(int64, length),
            Var(0),
            size(sizes.product(how.kernel)),
        )
        with lang.loop(0, size(how.kernel[0])) as row, lang.loop(0, size(how.kernel[1])) as column:
            y, x = (tap * size(apart) for tap, apart in zip((row, column), how.dilation))
            down, across = map(size, how.stride)
            phase = y % down * size(how.phases[1]) + x % across
            place = phase * self._plane + y // down * self.pitch + x // across
            with lang.loop(0, size(self._channels)) as channel:
                planes = channel * size(sizes.product(how.phases))
                table[channel * taps + end.value] = place + planes * self._plane
            end.value += 1
        return table

    def fill(self, image: Stored, sample: Val, group: Val, rows: _Part, columns: _Part) -> None:
        how, size, lanes = self._how, self._frame.passed, self._tile.lanes
        channels, stride = size(self._channels), operator.index(how.stride[1])
        step = operator.index(image.strides[3]) if _is_close(image.strides[3]) else None
        phases = [lang.const(1) if identical(n, 1) else size(n) for n in how.phases]
        height, width, zero = (
            size(self._size[0]),
            size(self._size[1]),
            lang.const(0, self._tile.dtype, lanes),
        )
        with lang.loop(0, channels) as channel, lang.loop(0, phases[1]) as across:
            source = image.matrix(self._frame, {0: sample, 1: group * channels + channel})
            source = source if step is None else source._replace(across=lang.const(step))
            left = columns.first * stride + across - size(how.padding[1])
            start, stop = (
                lang.lesser((lang.greater(edge - left, 0) + stride - 1) // stride, self.pitch)
                for edge in (0, width)
            )
            with (
                lang.loop(0, rows.length + size(how.borders[0])) as row,
                lang.loop(0, phases[0]) as down,  # last, so that memory is read in order
            ):
                y = (rows.first + row) * size(how.stride[0]) + down - size(how.padding[0])
                end = lang.select((y >= 0) & (y < height), stop, start)
                number = (channel * phases[0] + down) * phases[1] + across
                line = self.planes + number * self._plane + row * self.pitch
                with lang.loop(0, start, lanes, brief=True) as x:
                    (line + x).store(zero)
                first = source.at(y, left + start * stride)
                _copy(line + start, first, end - start, source.across * stride, lanes)
                with lang.loop(end, self.pitch, lanes, brief=True) as x:
                    (line + x).store(zero)


def _is_close(stride: Size) -> bool:
    """Whether a plane's pixels can be picked from whole vectors, as interleaved colours can."""
    return 0 < stride <= lang.MAX_FIELDS


def _copy(target: Pointer, source: Pointer, count: Val, stride: Val, lanes: int) -> None:
    """It may write on to the end of a vector. The last overlaps, since masks can be slow."""
    with lang.when(count >= lanes), lang.loop(0, count, lanes, brief=True) as position:
        x = lang.lesser(position, count - lanes)
        (target + x).store(
            casts.cast((source + x * stride).load(lanes, None, stride), target.dtype)
        )
    with lang.when((count > 0) & (count < lanes)):
        if lanes > 4 and not lang.machine().has_mask_registers:
            return _copy(target, source, count, stride, lanes // 2)
        if stride.constant == 2:
            both = source.load(2 * lanes, lang.first_lanes(2 * count - 1, 2 * lanes))
            vector = lang.shuffle(both, range(0, 2 * lanes, 2))
        else:
            vector = source.load(lanes, lang.first_lanes(count, lanes), stride)
        target.store(casts.cast(vector, target.dtype))


@functools.cache
def _products(machine: Machine, tile: Tile, fetches: tuple[tuple[DType, int], ...]) -> Function:
    """A row of tiles. A function of its own has every register to itself.

    Meanwhile it fetches from some places, each so many elements for a pixel.
    """
    with lang.function("products", machine) as function:
        sums, pitch = lang.pointer_argument(tile.dtype), lang.argument()
        planes, pixels = lang.pointer_argument(tile.dtype), lang.argument()
        terms, length = lang.pointer_argument(int64), lang.argument()
        weights = [lang.pointer_argument(tile.dtype) for _ in range(tile.rows)]
        places = [lang.pointer_argument(dtype) for dtype, _ in fetches]
        run = lang.select(length > LONGEST, DEPTH, LONGEST)
        with lang.loop(0, length, run) as k, lang.loop(0, pixels, tile.width, brief=True) as pixel:
            for place, (_, count) in zip(places, fetches):
                (place + pixel * count).prefetch_all(tile.width * count, level=2)
            totals, depth = Totals(tile, tile.rows), lang.lesser(length - k, run)
            totals.add_products([row + k for row in weights], 1, planes + pixel, terms + k, depth)
            totals.store(sums + pixel, pitch, k > 0)
    return function


def _fetches(
    frame: Frame, task: Task, image: Stored, corner: dict[int, Val], rows: list[Val], pixel: Val
) -> list[tuple[Pointer, int]]:
    """The results' lines and, if a group is one plane, what follows this item's part of it."""
    assert task.epilogue is not None
    how, (x, weight) = task.algorithm_as(PlanarConvolution), task.inputs
    if math.prod(how.spread) > 1:
        return []
    targets = (task.epilogue.destination(frame, row, pixel) for row in rows)
    found = [(target, 1) for target in targets if target is not None]
    if identical(x.shape[1], weight.shape[0]) and isinstance(n := sizes.product(how.stride), int):
        found += [(image.start(frame, corner), n)] * (n <= 4)
    return found


def _interleave(target: Pointer, rows: list[Pointer], count: Val, lanes: int) -> None:
    """Deal out `count` elements of each row in turn."""
    with lang.loop(0, count, lanes, brief=True) as x:
        (target + x * len(rows)).store_fields([(row + x).load(lanes) for row in rows], None)


def _even(total: Size, most: Size) -> Size:
    return ceil_div(total, ceil_div(total, most))


def _part_size(task: Task, rows: int) -> tuple[Size, Size]:
    """The patches of an item, down and across, for tiles of so many rows."""
    how, (x, weight) = task.algorithm_as(PlanarConvolution), task.inputs
    (height, width), lanes = how.counts, task.machine.lanes(x.dtype)
    planes = x.shape[1] // weight.shape[0] * sizes.product(how.phases)
    fitting = min(_SUMS // (rows * math.prod(how.spread)), _MAX_PIXELS)
    pixels = sizes.minimum(_COPIED_BYTES // (planes * x.dtype.itemsize), fitting)
    pixels = sizes.maximum(pixels, _MIN_PIXELS)
    most = sizes.maximum(pixels // sizes.minimum(height, _MIN_HEIGHT), _MIN_WIDTH)
    across = sizes.minimum(ceil_div(_even(width, most), lanes) * lanes, width)
    return _even(height, sizes.maximum(pixels // across, 1)), across


def _vectors(task: Task, dtype: DType, rows: int, pixels: Size) -> int:
    """Of a tile: those that leave least over. No result depends on them."""
    most, lanes = min((task.machine.registers - 1) // (rows + 1), 8), task.machine.lanes(dtype)
    return min(
        range(most, most // 2, -1),
        key=lambda n: ceil_div(sizes.hint(pixels), n * lanes) * (max(rows * n, 8) + 1),
    )


def _finish(
    frame: Frame,
    task: Task,
    sums: Matrix,
    pitch: Val,
    row: Val,
    part: tuple[_Part, _Part],
    room: Size,
) -> None:
    """Give the epilogue a part of one plane. `sums` has a row for each phase of the spread."""
    assert task.epilogue is not None
    how, dtype, size = task.algorithm_as(PlanarConvolution), sums.start.dtype, frame.passed
    (high, wide), lanes = how.spread, lang.machine().lanes(dtype)
    if wide > 1:
        joined = Matrix.dense(frame.scratch(dtype, high * wide * room), size(wide * room))
        with lang.loop(0, high) as phase:
            phases = [sums.at(phase * wide + n, 0) for n in range(wide)]
            _interleave(joined.at(phase, 0), phases, part[0].length * pitch, lanes)
        sums, pitch = joined, pitch * wide
    spans = []
    for (first, length), factor, crop, end in zip(part, how.spread, how.crop, how.size):
        origin = first * factor - (size(crop) if factor > 1 else 0)
        start = lang.greater(origin, 0)
        spans.append(
            (start, lang.lesser(origin + length * factor, size(end)) - start, start - origin)
        )
    (top, height, above), (left, width, before) = spans
    lines, whole = frame.scratch(dtype, high * wide * room), size(how.size[1])

    def line(y: Val) -> Pointer:
        return sums.at((y + above) % high, (y + above) // high * pitch + before)

    closes_up = (width == whole) & (width < _MIN_WIDTH)  # so that only the last row has a tail
    with lang.when(closes_up), lang.loop(0, height, brief=True) as y:
        with lang.loop(0, width, lanes, brief=True) as x:
            (lines + y * width + x).store((line(y) + x).load(lanes))
    together = lang.select(closes_up, lang.greater(height, 1), 1)
    with lang.loop(0, height, together, brief=True) as y:
        row_start = lang.select(closes_up, lines.address(), line(y).address())
        corner, extent = (row, (top + y) * whole + left), (lang.const(1), together * width)
        task.epilogue.run(
            frame, lang.pointer_to(row_start, dtype), lang.MAX_MASK_LANES, corner, extent
        )


def by_planes(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    how, dtype = task.algorithm_as(PlanarConvolution), task.inputs[0].dtype
    if _is_close(task.inputs[0].strides[3]):
        image = stored(task.inputs[0], task, launches, narrow=True)
    else:
        image = stored_along(3, task.inputs[0], task, launches)
    weights = stored_along(3, task.inputs[1], task, launches)
    groups, phases, outputs, length = task.inputs[1].shape
    rows = min(range(1, 7), key=lambda n: ceil_div(sizes.hint(outputs), n) * (2 * n + 1))
    height, width = _part_size(task, rows)
    pixels = (height - 1) * (width + how.borders[1]) + width
    tile = Tile(dtype, rows, _vectors(task, dtype, rows, pixels), task.machine.lanes(dtype))
    room = ceil_div(pixels + how.borders[1] + tile.width, tile.lanes) * tile.lanes
    grid = task.inputs[0].shape[0], groups, *map(ceil_div, how.counts, (height, width))

    with kernel("planar convolution", task.machine) as frame, frame.passing_literals():
        copies, size = _Copies(frame, task, height, width, tile), frame.passed
        terms, all_k, all_outputs = copies.list_terms(length), size(length), size(outputs)
        sums = Matrix.dense(frame.scratch(dtype, phases * rows * room), size(room))
        with frame.walk(grid, frame.begin, frame.end) as (sample, group, *place):
            down, across = (
                _Part(n * size(most), lang.lesser(size(count) - n * size(most), size(most)))
                for n, most, count in zip(place, (height, width), how.counts)
            )
            copies.fill(image, sample, group, down, across)
            onward = {0: sample, 1: group, 2: (down.first + down.length) * size(how.stride[0])}
            first_row = (sample * size(groups) + group) * all_outputs
            with lang.loop(0, all_outputs, rows) as top:
                results = [first_row + top + n for n in range(rows)]
                pixel = down.first * size(how.size[1]) + across.first
                fetches = _fetches(frame, task, image, onward, results, pixel)
                routine = _products(task.machine, tile, tuple((x.dtype, n) for x, n in fetches))
                with lang.loop(0, math.prod(how.spread)) as phase:
                    a = weights.matrix(frame, {0: group, 1: phase}).corner(top, 0)
                    places = *a.rows(rows, all_outputs - top), *(x for x, _ in fetches)
                    end = (down.length - 1) * copies.pitch + across.length
                    own = sums.at(phase * rows, 0)
                    lang.invoke(routine, own, sums.down, copies.planes, end, terms, all_k, *places)
                with lang.loop(0, lang.lesser(all_outputs - top, rows), brief=True) as n:
                    row = first_row + top + n
                    planes = Matrix.dense(sums.at(n, 0), sums.down * rows)
                    _finish(frame, task, planes, copies.pitch, row, (down, across), room)

    cycles = ceil_div(pixels, tile.lanes) * phases * outputs * (length + 24) // 2
    return [*launches, frame.launch(sizes.product(grid), cycles)]
