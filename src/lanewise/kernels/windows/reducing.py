"""The minimum, maximum or sum of each window, in passes of whole vectors over a tile.

Down a box's rows, this is van Herk's method. The rows are cut into blocks of the window's height,
so that a window is the end of one block and the start of the next: three steps for any height.
Along a row, each pass doubles the stretch that an element stands for.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator

import numpy as np

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import ReduceFilter
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import ceil_div, maximum
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.task import Task
from lanewise.kernels.windows.tiles import ImageTile, Tiling, cover, even_part
from lanewise.kernels.windows.window import mask_of

_TILE_ROWS = 24
_ROW_BYTES = 4096  # of a tile, less its margin
_VECTORS_TOGETHER = 4  # that share the reading of a footprint's list


class _Reduction:
    """A minimum is the maximum of keys in reverse order, so that a NaN wins in both."""

    def __init__(self, task: Task) -> None:
        self._name, self._dtype = task.algorithm_as(ReduceFilter).reduction, task.inputs[0].dtype
        self.key = keys.key_dtype(self._dtype)
        self.lanes = task.machine.lanes(self.key)
        self.neutral = 0 if self._name == "sum" else keys.first_key(self._dtype)
        self.combine: Callable[[Val, Val], Val] = (
            operator.add if self._name == "sum" else lang.greater
        )

    def encode(self, x: Val) -> Val:
        if self._name != "min":
            return keys.encode(x)
        if not self._dtype.is_floating_point:
            return ~keys.encode(x)
        return keys.encode((x.signed_bits() ^ self.key.lowest).bitcast(self._dtype))

    def decode(self, key: Val) -> Val:
        if self._name == "min" and self._dtype.is_floating_point:
            key = lang.select(key == keys.nan_key(self._dtype), key, -key)
        elif self._name == "min":
            key = ~key
        return keys.decode(key, self._dtype)

    def merge(self, target: Pointer, count: Val, *sources: Pointer) -> None:
        """Combine `count` keys of each source, and the rest of a vector. The target may be one."""
        with lang.loop(0, count, self.lanes) as i:
            vectors = [(source + i).load(self.lanes) for source in sources]
            (target + i).store(functools.reduce(self.combine, vectors))

    def store_row(self, tile: ImageTile, row: Val, line: Pointer) -> None:
        def step(column: Val, mask: Val) -> None:
            tile.store(row, column, self.decode((line + column).load(self.lanes)), mask)

        cover(lang.const(0), tile.columns, self.lanes, step)


def _along_row(
    reduction: _Reduction, line: Pointer, spare: Pointer, length: Val, width: Val, spacing: Val
) -> Pointer:
    """The reductions of `width` keys that lie `spacing` apart, by the bits of `width`."""
    known, bits = Var(line.address()), 63 - lang.leading_zeros(width)
    with lang.loop(0, bits, brief=True) as done:
        stretch, doubled = width >> bits - done, width >> bits - done - 1
        halves = [lang.pointer_to(known.value, line.dtype) + k * stretch * spacing for k in (0, 1)]
        count = length - (doubled - 1) * spacing
        with lang.when(doubled & 1 == 0):
            reduction.merge(spare, count, *halves)
        with lang.otherwise():
            reduction.merge(spare, count, *halves, line + (doubled - 1) * spacing)
        known.value = spare.address()
    return lang.pointer_to(known.value, line.dtype)


def over_box(task: Task) -> list[Launch]:
    reduction = _Reduction(task)
    tiling = Tiling(task, for_lanes=True, encode=reduction.encode)
    key, lanes, height = reduction.key, reduction.lanes, tiling.across.extent
    rows = even_part(tiling.rows, maximum(_TILE_ROWS, 4 * height))
    columns = even_part(tiling.columns, _ROW_BYTES // key.itemsize + 4 * tiling.margin, lanes)
    pitch = (ceil_div(columns + tiling.margin, lanes) + 1) * lanes
    plane_pitch = (rows + height - 1) * pitch

    with kernel(str(task.algorithm), task.machine) as frame:
        size, staged = frame.size, frame.scratch(key, tiling.planes * plane_pitch)
        start, spare = frame.scratch(key, pitch), frame.scratch(key, pitch)
        with tiling.walk(frame, rows, columns) as tile:
            staged_rows, length = tile.rows + size(height - 1), tile.columns + size(tiling.margin)
            tile.stage(staged, staged_rows, size(pitch), size(plane_pitch))
            with lang.loop(1, size(tiling.planes)) as plane:
                deeper = staged + plane * size(plane_pitch)
                reduction.merge(staged, staged_rows * size(pitch), staged, deeper)

            def line(row: Val) -> Pointer:
                return staged + row * size(pitch)

            with lang.loop(0, tile.rows, size(height)) as first:
                stop = first + size(height)
                with lang.loop(1, size(height)) as back:  # each row becomes its block's end
                    own = line(stop - 1 - back)
                    reduction.merge(own, length, own, line(stop - back))
                quicksort.fill(start, size(pitch), lang.const(reduction.neutral, key))
                with lang.loop(first, lang.lesser(stop, tile.rows)) as row:
                    with lang.when(row > first):  # `start` is that of the next block
                        last = line(row + size(height - 1))
                        with lang.loop(0, length, lanes) as i:
                            known = reduction.combine(*((x + i).load(lanes) for x in (start, last)))
                            (start + i).store(known)
                            own = line(row) + i
                            own.store(reduction.combine(own.load(lanes), known))
                    width, spacing = size(tiling.line.extent), size(tiling.channels)
                    done = _along_row(reduction, line(row), spare, length, width, spacing)
                    reduction.store_row(tile, row, done)

    cycles = (rows + height) * (40 + 16 * (pitch // lanes))
    return [frame.launch(tiling.items(rows, columns), cycles)]


def _pieces(tiling: Tiling) -> Iterator[tuple[int, int, int, int]]:
    """The footprint as stretches of 2**level elements: (level, plane, row, column)."""
    mask = mask_of(tiling.window, tiling.planes, tiling.across.extent, tiling.line.extent)
    edges = np.argwhere(np.diff(mask, prepend=False, append=False)).tolist()
    for (plane, row, start), (*_, stop) in zip(edges[::2], edges[1::2]):
        while start < stop:
            level = (stop - start).bit_length() - 1
            yield level, plane, row, start
            start += 1 << level


def over_footprint(task: Task) -> list[Launch]:
    """Each level doubles the stretches in place, and the outputs take in its pieces."""
    reduction = _Reduction(task)
    tiling = Tiling(task, for_lanes=True, encode=reduction.encode)
    key, height, lanes = reduction.key, tiling.across.extent, _VECTORS_TOGETHER * reduction.lanes
    pieces = np.array(sorted(_pieces(tiling)))
    levels = pieces[-1, 0].item() + 1
    firsts = np.searchsorted(pieces[:, 0], range(levels + 1)).tolist()
    rows = even_part(tiling.rows, maximum(_TILE_ROWS, 2 * height))
    columns = even_part(tiling.columns, _ROW_BYTES // 4 // key.itemsize + tiling.margin, lanes)
    pitch = columns + ceil_div(tiling.margin, reduction.lanes) * reduction.lanes
    plane_pitch = (rows + height - 1) * pitch

    with kernel(str(task.algorithm), task.machine) as frame:
        size, staged = frame.size, frame.scratch(key, tiling.planes * plane_pitch + lanes)
        totals, offsets = frame.scratch(key, rows * columns), frame.scratch(int64, len(pieces))
        with lang.loop(0, len(pieces)) as piece:
            listed = lang.table(pieces[:, 1:].ravel().tolist(), int64) + 3 * piece
            line = listed[0] * size(plane_pitch) + listed[1] * size(pitch)
            offsets[piece] = line + listed[2] * size(tiling.channels)
        with tiling.walk(frame, rows, columns) as tile:
            tile.stage(staged, tile.rows + size(height - 1), size(pitch), size(plane_pitch))
            with lang.loop(0, levels) as level:
                with lang.when(level > 0):
                    half = size(tiling.channels) << level - 1
                    count = size(tiling.planes * plane_pitch) - half
                    reduction.merge(staged, count, staged, staged + half)
                bounds = lang.table(firsts, int64) + level
                with lang.loop(0, tile.rows) as row, lang.loop(0, tile.columns, lanes) as column:
                    own, corner = totals + row * size(columns), staged + row * size(pitch)
                    total = Var(
                        lang.select(level > 0, (own + column).load(lanes), reduction.neutral)
                    )
                    with lang.loop(bounds[0], bounds[1], brief=True) as piece:
                        found = (corner + column + offsets[piece]).load(lanes)
                        total.value = reduction.combine(total.value, found)
                    (own + column).store(total.value)
            with lang.loop(0, tile.rows) as row:
                reduction.store_row(tile, row, totals + row * size(columns))

    vectors = sizes.product([tiling.planes, plane_pitch // reduction.lanes])
    return [frame.launch(tiling.items(rows, columns), vectors * (8 + 4 * levels + len(pieces)))]
