"""Windows along a vector that each have their own start and end, as those over a span of time do.

The method is that of `sliding`. A tile is as many windows as move only forwards, and stay within
a few times the narrowest of them: in a larger one, a window's ranks would lie far apart.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.vector import Vector
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.ranking import sort_positions
from lanewise.kernels.windows.trackers import RankTracker
from lanewise.kernels.windows.window import window_of

STARTS, ENDS = 4, 5  # among the inputs
_LEAST_TILE = 128
_NARROW_WINDOWS, _MOST_OF_NARROW = 32, 2048  # in a tile, and the elements that those may add
_WIDE_WINDOWS = 3
_LEAST_ITEM = 1 << 14
_CYCLES_PER_WINDOW = 80


class _Outputs(NamedTuple):
    """Those of a tile, which is a single row."""

    memory: Pointer
    columns: Val

    def store(self, row: Val, column: Val, value: Val, mask: Val | None) -> None:
        (self.memory + column).store(value, mask)


def _tile_length(width: Val) -> Val:
    narrow = lang.lesser(_NARROW_WINDOWS * width, _MOST_OF_NARROW)
    return _LEAST_TILE + narrow + _WIDE_WINDOWS * width


def sliding_ranks(task: Task) -> list[Launch]:
    (output,), (length,), dtype = task.outputs, task.inputs[0].shape, task.inputs[0].dtype
    assert output is not None
    (count,), (longest,) = output.shape, window_of(task).extents
    room = sizes.minimum(_LEAST_TILE + _MOST_OF_NARROW + _WIDE_WINDOWS * longest, length)
    each = sizes.maximum(_LEAST_ITEM, 4 * longest)

    with kernel("uneven_windows", task.machine) as frame:
        values, starts, ends = (Vector(task, frame, k) for k in (0, STARTS, ENDS))
        staged = frame.scratch(keys.key_dtype(dtype), room + 1 + values.lanes)
        labels, lefts, rights = (frame.scratch(int32, room + 1) for _ in range(3))
        tracker = RankTracker(task, frame, room + 1, room + 1)

        def bounds(number: Val) -> tuple[Val, Val]:
            start = lang.lesser(lang.greater(starts.load(number), 0), frame.size(length))
            limit = lang.lesser(start + frame.size(longest), frame.size(length))
            return start, lang.greater(lang.lesser(ends.load(number), limit), start)

        def gather_tile(first: Val, last: Val) -> tuple[Val, Val, Val]:
            """List windows from the first on. Return their number, and where and how long it is."""
            origin, reach = bounds(first)
            taken, narrowest = Var(0), Var(reach - origin)
            left, right = Var(origin), Var(reach)
            with lang.loop(0, lang.lesser(last - first, frame.size(room + 1))) as k:
                start, end = bounds(first + k)
                narrowest.value = lang.lesser(narrowest.value, end - start)
                is_back = (start < left.value) | (end < right.value)
                lang.break_if(is_back | (end - origin > _tile_length(narrowest.value)))
                lefts[k], rights[k] = (start - origin).to(int32), (end - origin).to(int32)
                taken.value, left.value, right.value = k + 1, start, end
            return taken.value, origin, right.value - origin

        done = Var(frame.begin * frame.size(each))
        last = lang.lesser(frame.end * frame.size(each), frame.size(count))
        with lang.forever():
            lang.break_if(done.value >= last)
            taken, origin, size = gather_tile(done.value, last)
            outputs: Any = _Outputs(frame.pointer(output) + done.value, taken)

            def stage(position: Val, mask: Val | None) -> None:
                loaded = values.load(origin + position, values.lanes, mask)
                (staged + position).store(keys.encode(loaded))

            sweep(lang.const(0), size, values.lanes, stage, values.cycles)
            staged[size] = keys.nan_key(dtype)  # every window has it, so that none is empty
            order = sort_positions(frame, staged, room + 1, size + 1)
            tracker.label(staged, order, size + 1, labels)
            tracker.clear()
            tracker.change(labels[size], 1)
            left, right, row = Var(0), Var(0), lang.const(0)
            with lang.loop(0, taken) as column:
                for edge, goal, by in (right, rights[column], 1), (left, lefts[column], -1):
                    with lang.loop(edge.value, goal, brief=True) as position:
                        tracker.change(labels[position], by)
                    edge.value = goal.to(edge.value.dtype)
                tracker.record(outputs, row, column)
            tracker.end_row(outputs, row)
            done.value += taken

    return [
        frame.launch(sizes.ceil_div(count, each), sizes.minimum(each, count) * _CYCLES_PER_WINDOW)
    ]
