"""The GPU schedule of a body with reductions. A team passes over each row once per level.

If rows are cut into parts, the kernel is launched once per level, and each launch combines the
partial results of those before it.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import Reducer, State
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.teams import STEPS_PER_BLOCK, Running, Teams, TeamSeat
from lanewise.kernels.loops.accumulator import Accumulator
from lanewise.kernels.loops.body import Body
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.passes import Pass, plan_passes
from lanewise.kernels.loops.point import Point


class Partials:
    """A reducer's state for each part of each row, kept from one launch to the next."""

    def __init__(self, frame: GroupFrame, teams: Teams, seat: TeamSeat, reducer: Reducer) -> None:
        count = teams.row_count * teams.parts * teams.is_cut
        memory = [frame.pointer(temporary(part.dtype, count)) for part in reducer.identity()]
        self._rows = [each + seat.row * frame.size(teams.parts) for each in memory]
        self._seat, self._reducer = seat, reducer

    def save(self, state: State) -> None:
        with lang.when(self._seat.has_row & (self._seat.member == 0)):
            for row, value in zip(self._rows, state):
                row[self._seat.part] = value

    def add_to(self, total: Running, parts: lang.Val) -> None:
        """Add this member's share of the first `parts`."""
        with lang.loop(self._seat.member, parts, self._seat.size) as part:
            total.state = self._reducer.combine(total.state, tuple(row[part] for row in self._rows))


def schedule(body: Body, machine: Machine) -> list[Launch]:
    nest, passes = Nest(body.exprs), plan_passes(body)
    outer = nest.axes([v for v in body.variables if v not in body.reduced])
    inner = nest.axes([v for v in body.variables if v in body.reduced])
    rows, length = [axis.extent for axis in outer], sizes.product(axis.extent for axis in inner)
    teams = Teams(machine, rows, length, across=body.variables[-1] not in body.reduced)

    with kernel("reduction", machine) as frame:
        seat = TeamSeat(frame, teams)
        row = Point(frame, nest).at_each(outer, seat.coordinates)
        for level, work in enumerate(passes):
            _emit_level(frame, teams, seat, row, inner, level, work)

    return [
        frame.launch(
            teams.groups * (teams.parts if work.values else 1) * (teams.is_cut if level else 1),
            level=level,
        )
        for level, work in enumerate(passes)
    ]


def _emit_level(
    frame: GroupFrame,
    teams: Teams,
    seat: TeamSeat,
    row: Point,
    inner: list[Axis],
    level: int,
    work: Pass,
) -> None:
    is_cut, launched_for = frame.size(teams.is_cut) != 0, frame.setting("level")
    totals = [Running(each.reducer.identity()) for each in work.reductions]
    with lang.when(seat.has_row & (~is_cut | (launched_for == level))):
        if work.row_effects:
            with lang.when((seat.part == 0) & (seat.member == 0)):
                row.at(None, 0).perform(work.row_effects)
        if work.values:
            for total, state in zip(totals, _emit_pass(frame, seat, row.at(None, 0), inner, work)):
                total.state = state
    for reduction, total in zip(work.reductions, totals):
        partials = Partials(frame, teams, seat, reduction.reducer)
        with lang.when(seat.has_row & is_cut & (launched_for > level)):
            partials.add_to(total, frame.size(teams.parts))
        state = seat.total(reduction.reducer, total.state)
        with lang.when(is_cut & (launched_for == level)):
            partials.save(state)
        outputs = reduction.reducer.leave(state)
        row.known.update((r, outputs[r.position]) for r in work.results if r.args[0] is reduction)


def _emit_pass(
    frame: GroupFrame, seat: TeamSeat, row: Point, inner: list[Axis], work: Pass
) -> list[State]:
    """One pass over this member's elements of its part. Returns the totals of the reductions."""
    row.prepare(work.values)
    accumulators = [Accumulator(reduction.reducer, 1) for reduction in work.reductions]
    first = seat.begin + seat.member
    steps = seat.end - first + seat.size - 1 >> seat.bits
    with lang.loop(0, steps, STEPS_PER_BLOCK) as block:
        with lang.loop(block, lang.lesser(block + STEPS_PER_BLOCK, steps)) as step:
            place = frame.unravel(first + step * seat.size, [axis.extent for axis in inner])
            point = row.at_each(inner, place)
            point.known.update((expr, point.value(at)) for expr, at in work.recalls.items())
            for reduction, accumulator in zip(work.reductions, accumulators):
                accumulator.add(reduction.reducer.enter(*map(point.value, reduction.args)))
            point.perform(work.effects)
        with lang.when(block + STEPS_PER_BLOCK < steps):
            for accumulator in accumulators:
                accumulator.end_block()
    return [accumulator.total(1) for accumulator in accumulators]
