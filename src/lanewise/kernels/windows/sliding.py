"""Wide windows of any shape: a tile is sorted once, and the window slides along its rows.

Sorting replaces each element by a small integer, whatever its dtype. A step then only takes out
the first element of each of the window's runs along the line, and puts in the one after its last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, maximum, minimum
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.ranking import sort_positions
from lanewise.kernels.windows.tiles import ImageTile, Runs, Tiling, even_part
from lanewise.kernels.windows.trackers import ModeTracker, RankTracker

_MAX_TILE_ROWS = 96
_MIN_LINE_TILE = 3000  # of a 1-d window, which has only one row to spread a sort's fixed cost over
_CYCLES_PER_ELEMENT = 30  # to stage and sort it
_CYCLES_PER_RUN = 8


class Tracker(Protocol):
    """The state of a window, whose elements it knows by labels of its own choice."""

    def label(self, staged: Pointer, order: Pointer, count: Val, labels: Pointer) -> None:
        """Start a tile of `count` keys, whose positions `order` lists by ascending key."""

    def clear(self) -> None: ...

    def change(self, label: Val, by: int) -> None:
        """Put an element in (1), or take it out (-1)."""

    def record(self, tile: ImageTile, row: Val, column: Val) -> None:
        """The window is that of this output."""

    def end_row(self, tile: ImageTile, row: Val) -> None: ...


def _slide(task: Task, track: Callable[[Task, Frame, Size, Size], Tracker]) -> list[Launch]:
    tiling = Tiling(task, for_lanes=False)
    height, width = tiling.across.extent, tiling.line.extent
    # A larger tile sorts less of its margin, but leaves the window's ranks further apart.
    rows = even_part(tiling.rows, minimum(2 * height + 16, _MAX_TILE_ROWS))
    least = _MIN_LINE_TILE if len(task.dims) == 1 else 0
    columns = even_part(tiling.columns, maximum(3 * width + 48, least))
    pitch = columns + width - 1
    plane_pitch = (rows + height - 1) * pitch
    capacity = tiling.numbered(plane_pitch)

    with kernel(str(task.algorithm), task.machine) as frame:
        size, runs = frame.size, Runs(tiling, frame, pitch, plane_pitch)
        staged = frame.scratch(keys.key_dtype(tiling.dtype), capacity)
        labels = frame.scratch(int32, capacity)
        tracker = track(task, frame, capacity, columns)
        with tiling.walk(frame, rows, columns) as tile:
            tile.stage(staged, size(rows + height - 1), size(pitch), size(plane_pitch))
            order = sort_positions(frame, staged, capacity)
            tracker.label(staged, order, size(capacity), labels)
            with lang.loop(0, tile.rows) as row:
                corner, column = labels + row * size(pitch), Var(0)

                def fill(start: Val, stop: Val) -> None:
                    with lang.loop(start, stop) as position:
                        tracker.change(corner[position], 1)

                def advance(start: Val, stop: Val) -> None:
                    tracker.change((corner + column.value)[start], -1)
                    tracker.change((corner + column.value)[stop], 1)

                tracker.clear()
                runs.each(fill)
                with lang.forever():
                    tracker.record(tile, row, column.value)
                    lang.break_if(column.value + 1 >= tile.columns)
                    runs.each(advance)
                    column.value += 1
                tracker.end_row(tile, row)

    sliding = rows * sizes.product([pitch, runs.count + 2, _CYCLES_PER_RUN])
    return [frame.launch(tiling.items(rows, columns), capacity * _CYCLES_PER_ELEMENT + sliding)]


def sliding_ranks(task: Task) -> list[Launch]:
    return _slide(task, RankTracker)


def sliding_counts(task: Task) -> list[Launch]:
    return _slide(task, ModeTracker)
