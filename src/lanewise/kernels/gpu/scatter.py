"""The GPU schedules of a body whose stores may meet in one element.

All give what storing in the CPU's order gives, bit for bit, so no float is ever added atomically.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32, int64, uint32, uint64
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.scope import compute_size
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.teams import Teams, TeamSeat
from lanewise.kernels.loops.body import Body, Element
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.scatter import apply_combine, uncombined
from lanewise.kernels.math import basic
from lanewise.targets.gpu.requirements import LONG_ATOMICS

_WIDEST_TEAM = 64  # each member looks at the stores of all the others
_NOWHERE = int(int64.lowest)
_LONG = 2048  # stores in a row, from which three launches take less time than one team


def _suits_claims(length: int, count: int, span: int) -> int:
    """Claims take four bytes for each element of the target, however few are written."""
    return int(_LONG <= length < 2**32 and span <= max(16 * count, 1 << 24))


@dataclass
class _PendingStore:
    offset: Val
    is_valid: Val
    value: Val
    turn: Val  # its place in the order of those that it may meet


class _ScatterLoop:
    def __init__(self, body: Body, machine: Machine) -> None:
        (effect,), is_ordered = body.effects, frozenset(body.ordered).__contains__
        assert isinstance(effect.target, Element)
        self.machine, self.nest, self.target = machine, Nest(body.exprs), effect.target
        self.patch, self.combine = uncombined(effect.value)
        self.along = self.nest.axis(body.ordered)
        self.outer = self.nest.axes([v for v in body.variables if not is_ordered(v)])
        self.rows, self.across = [x.extent for x in self.outer], not is_ordered(body.variables[-1])
        self.count = sizes.product(self.rows) * self.along.extent

    def launches(self) -> list[Launch]:
        if self.combine is None:
            return self.by_claims()
        wide = () if LONG_ATOMICS in self.machine.lacks else (int64, uint64)
        if self.combine is basic.add and self.target.dtype in (int32, uint32, *wide):
            frame = self.in_parallel("scatter_add", self.add)
            return [frame.launch(sizes.ceil_div(self.count, self.machine.group_size))]
        return [self.in_order(1)]

    def store_at(self, row: Point, turn: Val, exists: Val) -> _PendingStore:
        point = row.at(self.along, turn).where(exists)
        return _PendingStore(*point.locate(self.target), point.value(self.patch), turn)

    def in_parallel(
        self, name: str, act: Callable[[GroupFrame, _PendingStore], None]
    ) -> GroupFrame:
        """A kernel with a thread for each store."""
        place = 0 if self.across else len(self.rows)
        extents = [*self.rows[:place], self.along.extent, *self.rows[place:]]
        with kernel(name, self.machine) as frame:
            number = frame.group * frame.group_size + frame.thread
            coordinates = frame.unravel(number, extents)
            turn = coordinates.pop(place)
            row = Point(frame, self.nest).at_each(self.outer, coordinates)
            store = self.store_at(row, turn, number < frame.size(self.count))
            with lang.when(store.is_valid):
                act(frame, store)
        return frame

    def add(self, frame: GroupFrame, store: _PendingStore) -> None:
        (frame.pointer(self.target.buffer) + store.offset).atomic("add", store.value)

    def by_claims(self) -> list[Launch]:
        """Each store clears a word for its element, then raises it to its turn. The last stays."""
        buffer = self.target.buffer
        steps = [(size - 1) * stride for size, stride in zip(buffer.shape, buffer.strides)]
        before = sum(sizes.positive(-step) for step in steps)
        span = sum(map(sizes.positive, steps)) + before + 1
        is_used = compute_size(_suits_claims, self.along.extent, self.count, span)
        claims = temporary(uint32, span * is_used)

        def act(frame: GroupFrame, store: _PendingStore) -> None:
            claim = frame.pointer(claims) + frame.size(before) + store.offset
            phase, turn = frame.setting("phase"), store.turn.to(uint32)
            with lang.when(phase == 0):
                claim.atomic("exchange", 0)
            with lang.when(phase == 1):
                claim.atomic("max", turn)
            with lang.when(phase == 2), lang.when(claim[0] == turn):
                frame.pointer(buffer)[store.offset] = store.value

        frame = self.in_parallel("scatter_last", act)
        groups = sizes.ceil_div(self.count, self.machine.group_size) * is_used
        return [*(frame.launch(groups, phase=k) for k in range(3)), self.in_order(1 - is_used)]

    def in_order(self, is_used: Size) -> Launch:
        """A team takes a store for each member. Of those that meet, the first does them all."""
        teams = Teams(
            self.machine, self.rows, self.along.extent,
            across=self.across, widest=_WIDEST_TEAM, may_cut=False,
        )  # fmt: skip
        with kernel("scatter", self.machine) as frame:
            seat, memory = TeamSeat(frame, teams), frame.pointer(self.target.buffer)
            row = Point(frame, self.nest).at_each(self.outer, seat.coordinates)
            with lang.loop(0, seat.end, seat.size) as first:
                turn = first + seat.member
                store = self.store_at(row, turn, seat.has_row & (turn < seat.end))
                own = lang.select(store.is_valid, store.offset, _NOWHERE), store.value
                seat.post(own)
                lang.barrier()
                leads = Var(store.is_valid)
                with lang.loop(0, seat.member) as member:
                    leads.value &= seat.read(own, member)[0] != store.offset
                with lang.when(leads.value):
                    result = Var(memory[store.offset])
                    with lang.loop(seat.member, seat.size) as member:
                        offset, value = seat.read(own, member)
                        with lang.when(offset == store.offset):
                            result.value = self.combined(result.value, value)
                    memory[store.offset] = result.value
                lang.barrier()
        return frame.launch(teams.groups * is_used)

    def combined(self, old: Val, new: Val) -> Val:
        return new if self.combine is None else apply_combine(old, new, self.combine)


def schedule(body: Body, machine: Machine) -> list[Launch]:
    return _ScatterLoop(body, machine).launches()
