"""Windows of moderate width along one dim: each lane keeps a window of its own in order.

A step takes the oldest element out and puts the newest in, by one branch-free pass over the
window. The lanes hold neighbouring lines or, if there are too few of those, segments of one line.
"""

from __future__ import annotations

import math

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Shape, Size, ceil_div
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops import body
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.statistics import STATISTICS, RankStatistic, counts
from lanewise.kernels.windows.tiles import even_part
from lanewise.kernels.windows.window import border_key, counts_at, dims_in_order, window_of

_UNROLL = 4
_MIN_SEGMENT = 500
_WINDOWS_PER_SEGMENT = 8  # each segment first has to fill its window


def _replace(ordered: Pointer, slots: Val, old: Val, new: Val) -> None:
    """In each lane of an ascending list of vectors, which the last key follows."""
    lanes = new.lanes
    before, following = Var(new.like(new.dtype.lowest)), Var(ordered.load(lanes))
    with lang.loop(0, slots * lanes, _UNROLL * lanes, brief=True) as first:
        below, current = before.value, following.value
        for offset in range(0, _UNROLL * lanes, lanes):
            above = (ordered + first + (offset + lanes)).load(lanes)
            kept = lang.select(current < old, current, above)
            (ordered + first + offset).store(lang.greater(below, lang.lesser(kept, new)))
            below, current = kept, above
        before.value, following.value = below, current


def _pick(statistic: RankStatistic, ordered: Pointer, count: Val) -> list[Val]:
    """The keys that the statistic needs. Without NaNs all lanes agree on where those are."""
    lanes, first = count.lanes, lang.lane(count, 0)
    found = [Var((ordered + rank * lanes).load(lanes)) for rank in statistic.ranks(first)]
    ranks = statistic.ranks(count)
    if ranks[0].lanes > 1:
        with lang.when(lang.any_lane(count != first)):
            for key, rank in zip(found, ranks):
                key.value = ordered.gather(rank * lanes + lang.iota(lanes, int32))
    return [key.value for key in found]


def sorted_lanes(task: Task) -> list[Launch]:
    source, output, window, scope = task.inputs[0], task.outputs[0], window_of(task), task.scope
    assert output is not None
    (dim,), (width,), (before,) = window.dims, window.extents, window.before
    dtype, length, lanes = source.dtype, output.shape[dim], task.machine.lanes(source.dtype)
    index = tuple(scope.variable(size) for size in source.shape)
    others = [index[d] for d in dims_in_order(task) if d != dim]
    nest = Nest([source.at(index), body.element(output, index), *counts_at(task, index)])
    batch = nest.axes(others)
    across_lines = bool(batch) and 2 * batch[-1].extent >= min(2 * lanes, 16)

    longest = sizes.maximum(_WINDOWS_PER_SEGMENT * width, _MIN_SEGMENT)
    if across_lines:
        span = even_part(length, longest)
    else:  # odd, so that the lanes do not compete for one set of the cache
        span = ceil_div(even_part(length, longest * lanes), 2 * lanes) * 2 + 1
    segment, step = scope.variable(ceil_div(length, span)), scope.variable(span + width - 1)

    def moved(position: Size) -> Shape:
        return (*index[:dim], position, *index[dim + 1 :])

    border = "replicate" if window.border == "constant" else window.border
    entering = segment * span + step - before
    folded = scope.function(border, (entering, source.shape[dim]), 0, math.inf)
    element = source.at(moved(folded))
    finished = moved(segment * span + step - (width - 1))
    target, given = body.element(output, finished), counts_at(task, finished)
    segments, steps = nest.axis([segment]), nest.axis([step])
    *outer, laned = [segments, *batch] if across_lines else [*batch, segments]
    grid = [*(axis.extent for axis in outer), ceil_div(laned.extent, lanes)]

    with kernel(str(task.algorithm), task.machine) as frame:
        size, key = frame.size, keys.key_dtype(dtype)
        statistic = STATISTICS[type(task.algorithm)](task, frame)
        fill = border_key(task, frame)
        vacant = lang.const(keys.last_key(dtype), key, lanes)
        ordered, history = (frame.scratch(key, (width + _UNROLL) * lanes) for _ in range(2))
        origin = Point(frame, nest).prepare([element])
        with frame.walk(grid, frame.begin, frame.end) as (*positions, group):
            mask = lang.first_lanes(size(laned.extent) - group * lanes, lanes)
            lines = origin.at_each(outer, positions)
            first = (positions[0] if across_lines else group * lanes) * size(span)
            starts = first if across_lines else first + lang.iota(lanes) * size(span)
            with lang.loop(0, size(width + _UNROLL)) as slot:
                (ordered + slot * lanes).store(vacant)
                (history + slot * lanes).store(vacant)
            count, oldest = Var(lang.const(0, int32, lanes)), Var(0)
            outputs = lang.lesser(size(span), size(length) - first)
            with lang.loop(0, outputs + size(width - 1)) as now:
                point = lines.at(steps, now)
                new = keys.encode(point.at(laned, group * lanes, lanes, mask).value(element))
                if window.border == "constant":
                    new = lang.select(
                        inside(starts + (now - size(before)), size(length)), new, fill
                    )
                old = (history + oldest.value * lanes).load(lanes)
                (history + oldest.value * lanes).store(new)
                oldest.value = lang.select(oldest.value == size(width - 1), 0, oldest.value + 1)
                _replace(ordered, lang.lesser(now + 1, size(width)), old, new)
                if dtype.is_floating_point:
                    count.value += counts(new, dtype) - counts(old, dtype)
                with lang.when(now >= size(width - 1)):
                    exists = mask if across_lines else starts + now < size(length + width - 1)
                    point = point.at(laned, group * lanes, lanes, exists)
                    counted = point.value(given[0]).to(int32) if given else count.value
                    point.store(
                        target, statistic.value(counted, _pick(statistic, ordered, counted))
                    )

    return [frame.launch(sizes.product(grid), (span + width) * (width + 6 * lanes))]
