"""An innermost loop that crosses the edges of padding, patches or joined pieces.

Between two edges, all the lanes of every vector are on one side of each. So those vectors need no
masks, and only the few that straddle an edge take the general way. Where that way is slow and
vectors may overlap, none straddles: each stretch between two edges is swept by itself.

The rows of a band mostly share their edges. Each stretch is then found once, and taken in all rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val, Var
from lanewise.kernels.loops.body import Expr, Indexed, Inside, postorder
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.loops.nest import Axis, Nest, edges_of
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import overlapping_sweep, sweep, unrolled_steps

_CHEAP_CYCLES = 160  # above this, masks cost little beside the rest, and a second copy much
_FEW = 8  # a stretch of fewer elements takes less time one by one than with a mask

Step = Callable[[Point, Val, Val | None], None]


class Band(NamedTuple):
    """Neighbouring rows. `each(point)` loops over them."""

    down: Axis | None
    each: Callable[[Point], AbstractContextManager[Point]]

    def shares(self, edges: list[Inside], nest: Nest) -> bool:
        moving = (sizes.variables_of(nest.spell(x)) for edge in edges for x in edge)
        return self.down is None or not any(self.down.variable in each for each in moving)


_ONE_ROW = Band(None, nullcontext)


def _edges(row: Point, along: Axis, exprs: Iterable[Expr]) -> list[Inside]:
    """The conditions and borders whose position rises by one from each lane to the next."""
    found = {}
    for expr in (each for each in postorder(exprs) if isinstance(each, Indexed)):
        for edge in (*expr.conditions, *edges_of(row.nest.spell(expr.index), along.variable)):
            position = row.nest.spell(edge.position)
            step = sizes.coefficient(position, along.variable)
            is_looked_up = not sizes.variables_of(position).isdisjoint(expr.lookups)
            if step is not None and sizes.identical(step, 1) and not is_looked_up:
                found[edge.key] = edge
    return list(found.values())


def sweep_row(
    row: Point,
    along: Axis | None,
    span: tuple[Val, Val],
    lanes: int,
    exprs: Iterable[Expr],
    step: Step,
    cycles: int,
    single: Step | None = None,
    band: Band = _ONE_ROW,
) -> None:
    """Call `step(row, position, mask)` as `sweep` would, to compute `exprs`. The span is brief.

    `single` is the step for one element. Giving it says that vectors may overlap.
    """
    (start, stop), may_overlap = span, single is not None
    if start.constant == 0 and stop.constant is not None and not row.nest.has_borders:
        steps = unrolled_steps(stop.constant, lanes, max(cycles, 1), may_overlap=may_overlap)
        if steps:
            with band.each(row) as line:
                for position, mask in steps:  # whose edges are then constants
                    step(line, position, mask)
            return
    edges = _edges(row, along, exprs) if along and lanes > 1 and cycles <= _CHEAP_CYCLES else []
    if not edges:
        with band.each(row) as line:
            sweep(*span, lanes, partial(step, line), cycles, brief=True, may_overlap=may_overlap)
        return
    assert along is not None
    if not band.shares(edges, row.nest):
        with band.each(row) as line:
            sweep_row(line, along, span, lanes, exprs, step, cycles, single)
        return
    done = Var(start)
    if single and (row.nest.has_borders or not lang.machine().has_mask_registers):
        with lang.forever(brief=True):
            first = done.value
            room, between = _up_to_an_edge(row, along, edges, first, stop)
            done.value = last = first + room
            with lang.when(room < min(lanes, _FEW)):
                with lang.loop(first, last, brief=True) as position, band.each(between) as line:
                    single(line, position, None)
            with lang.otherwise(), band.each(between) as line:
                own = partial(step, line)
                if lanes <= _FEW:
                    overlapping_sweep(first, last, lanes, own, brief=True)
                else:
                    sweep(first, last, lanes, own, cycles, brief=True, may_overlap=True)
            lang.break_if(last >= stop)
        return
    with lang.forever(brief=True):
        first = done.value
        room, between = _up_to_an_edge(row, along, edges, first, stop)
        done.value = last = first + (room & -lanes)
        with lang.when(first < last), band.each(between) as line:
            with lang.loop(first, last, lanes, brief=True) as position:
                step(line, position, None)
        lang.break_if(last >= stop)
        with band.each(row) as line:
            step(line, last, lang.first_lanes(stop - last, lanes))
        done.value += lanes
        lang.break_if(done.value >= stop)


def _up_to_an_edge(
    row: Point, along: Axis, edges: list[Inside], first: Val, stop: Val
) -> tuple[Val, Point]:
    """How many elements come before the next edge, and the row as it is for those."""
    room, sides, here = stop - first, {}, row.at(along, first)
    for edge in edges:
        place, limit = here.evaluate(edge.position), here.evaluate(edge.limit)
        ahead = lang.select(place < 0, -place, limit - place)
        room = lang.select(ahead > 0, lang.lesser(room, ahead), room)
        sides[edge.key] = inside(place, limit)
    return room, row.settled(sides)
