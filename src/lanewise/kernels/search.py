"""Finds the places of values in a sorted table."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Search
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import cycles_per_vector
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.task import Task

_LANES = 8  # values whose searches overlap, so that none waits for its own loads
_WINDOW = 4  # entries that are tried first, from the place of the value before
_REACH = 32  # and those that are bisected next
_STRETCH = 1024
_CYCLES_PER_SEARCH = 24


def by_bisection(task: Task) -> list[Launch]:
    """Values that rise slowly, as those of a finer grid do, need no search at all."""
    (table, values), (output,) = task.inputs, task.outputs
    assert output is not None
    or_equal = task.algorithm_as(Search).or_equal
    entry_at, value_at = (task.scope.variable(source.shape[0]) for source in task.inputs)
    exprs = table.at((entry_at,)), values.at((value_at,))
    nest = Nest(exprs)

    with kernel("search", task.machine) as frame:
        origin = Point(frame, nest).prepare(exprs)
        length, count = frame.size(table.shape[0]), frame.size(values.shape[0])

        def is_below(place: Val, value: Val) -> Val:
            entry = origin.at(nest.axis([entry_at]), place).value(exprs[0])
            return entry <= value if or_equal else entry < value

        def bisected(wanted: Val, first: Val, entries: Val) -> Val:
            staged, places = lang.spill(wanted), lang.local(int64, _LANES)
            lows, span = [Var(first) for _ in range(_LANES)], Var(entries)
            with lang.forever():
                lang.break_if(span.value <= 1)
                half = span.value >> 1
                for lane, low in enumerate(lows):
                    # A select would become a branch, which random values mispredict.
                    low.value += half & -is_below(low.value + half - 1, staged[lane]).to(int64)
                span.value -= half
            for lane, low in enumerate(lows):
                places[lane] = low.value + is_below(low.value, staged[lane]).to(int64)
            return places.load(_LANES)

        def nearby(first: Val, wanted: Val) -> Val:
            found = lang.splat(first, _LANES)
            for k in range(_WINDOW):
                is_past = is_below(lang.lesser(first + k, length - 1), wanted)
                found = lang.select(is_past, lang.lesser(first + k + 1, length), found)
            return found

        guess = Var(0)

        def step(position: Val, mask: Val | None) -> None:
            wanted = origin.at(nest.axis([value_at]), position, _LANES, mask).value(exprs[1])
            first, found = guess.value, Var(lang.splat(guess.value, _LANES))
            is_behind = ~is_below(lang.greater(first - 1, 0), wanted) & (first > 0)
            is_ahead = is_below(lang.lesser(first, length - 1), wanted) & (first < length)
            with lang.when(lang.any_lane(is_behind | is_ahead)):
                found.value = nearby(first, wanted)
                with lang.when(lang.any_lane(is_behind | (found.value == first + _WINDOW))):
                    reach = lang.lesser(first + _REACH, length)
                    is_far = lang.any_lane(is_behind | is_below(reach - 1, wanted))
                    low, high = lang.select(is_far, 0, first), lang.select(is_far, length, reach)
                    found.value = bisected(wanted, low, high - low)
                guess.value = lang.lane(found.value, _LANES - 1)
            (frame.pointer(output) + position).store(found.value, mask)

        stop = lang.lesser(frame.end * _STRETCH, count)
        with lang.when(length > 0):
            sweep(frame.begin * _STRETCH, stop, _LANES, step)
        with lang.otherwise(), lang.loop(frame.begin * _STRETCH, stop) as position:
            frame.pointer(output)[position] = 0

    cycles = _CYCLES_PER_SEARCH + cycles_per_vector(exprs[1:])
    each = sizes.minimum(values.shape[0], _STRETCH) * cycles
    return [frame.launch(sizes.ceil_div(values.shape[0], _STRETCH), each)]
