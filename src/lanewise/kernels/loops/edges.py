"""An innermost loop that crosses the edges of padding, patches or joined pieces.

Between two edges, all the lanes of every vector are on one side of each. So those vectors need no
masks, and only the few that straddle an edge take the general way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val, Var
from lanewise.kernels.loops.body import Expr, Indexed, Inside, postorder
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.loops.nest import Axis
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep

_CHEAP_CYCLES = 160  # above this, masks cost little beside the rest, and a second copy much


def _edges(row: Point, along: Axis, exprs: Iterable[Expr]) -> list[Inside]:
    """The conditions whose position rises by one from each lane to the next."""
    found = {}
    for expr in postorder(exprs):
        for condition in expr.conditions if isinstance(expr, Indexed) else ():
            position = row.nest.spell(condition.position)
            step = sizes.coefficient(position, along.variable)
            is_looked_up = not sizes.variables_of(position).isdisjoint(expr.lookups)  # type: ignore[attr-defined]
            if step is not None and sizes.identical(step, 1) and not is_looked_up:
                found[condition.key] = condition
    return list(found.values())


def sweep_row(
    row: Point,
    along: Axis | None,
    span: tuple[Val, Val],
    lanes: int,
    exprs: Iterable[Expr],
    step: Callable[[Point, Val, Val | None], None],
    cycles: int,
) -> None:
    """Call `step(row, position, mask)` for the same vectors as `sweep`, to compute `exprs`."""
    start, stop = span
    edges = _edges(row, along, exprs) if along and lanes > 1 and cycles <= _CHEAP_CYCLES else []
    if not edges:
        return sweep(start, stop, lanes, lambda position, mask: step(row, position, mask), cycles)
    done = Var(start)
    with lang.forever():
        first = done.value
        room = Var(stop - first)
        with lang.when(room.value >= lanes):
            sides, here = {}, row.at(along, first)
            for edge in edges:
                place, limit = here.evaluate(edge.position), here.evaluate(edge.limit)
                ahead = lang.select(place < 0, -place, limit - place)
                room.value = lang.select(ahead > 0, lang.lesser(room.value, ahead), room.value)
                sides[edge.key] = inside(place, limit)
            done.value = first + (room.value & -lanes)
            with lang.loop(first, done.value, lanes) as position:
                step(row.settled(sides), position, None)
        lang.break_if(done.value >= stop)
        step(row, done.value, lang.first_lanes(stop - done.value, lanes))
        done.value += lanes
