"""The GPU schedule of a body whose stores may meet in one element.

They arrive in the CPU's order, so repeated indices give the CPU's result, bit for bit. A team takes
one store for each member at a time. Of those that meet, the first member does them all, in order.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Var
from lanewise.kernels.gpu.frame import kernel
from lanewise.kernels.gpu.teams import Seat, Teams
from lanewise.kernels.loops.body import Body, Element
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.scatter import uncombined
from lanewise.runtime.program import Launch

_WIDEST_TEAM = 64  # each member looks at the stores of all the others
_NOWHERE = int(int64.lowest)


def schedule(body: Body, machine: Machine) -> list[Launch]:
    (effect,), nest = body.effects, Nest(body.exprs)
    target, (patch, combine) = effect.target, uncombined(effect.value)
    assert isinstance(target, Element)
    is_ordered = frozenset(body.ordered).__contains__
    along = nest.axis(body.ordered)
    outer = nest.axes([v for v in body.variables if not is_ordered(v)])
    rows, across = [axis.extent for axis in outer], not is_ordered(body.variables[-1])
    teams = Teams(machine, rows, along.extent, across=across, widest=_WIDEST_TEAM, may_cut=False)

    with kernel("scatter", machine) as frame:
        seat, memory = Seat(frame, teams), frame.pointer(target.buffer)
        row = Point(frame, nest).at_each(outer, seat.coordinates)
        with lang.loop(0, seat.end, seat.size) as first:
            turn = first + seat.member
            point = row.at(along, turn).where(seat.has_row & (turn < seat.end))
            offset, is_valid = point.locate(target)
            own = lang.select(is_valid, offset, _NOWHERE), point.value(patch)
            seat.post(own)
            lang.barrier()
            leader = Var(seat.member)
            with lang.loop(0, seat.member) as member:
                leader.value = lang.select(
                    seat.read(own, member)[0] == offset, member, leader.value
                )
            with lang.when(is_valid & (leader.value == seat.member)):
                result = Var(combine(memory[offset], own[1]) if combine else own[1])
                with lang.loop(seat.member + 1, seat.size) as member:
                    place, value = seat.read(own, member)
                    with lang.when(place == offset):
                        result.value = combine(result.value, value) if combine else value
                memory[offset] = result.value
            lang.barrier()

    return [frame.launch(teams.groups)]
