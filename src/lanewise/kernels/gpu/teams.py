"""Shares rows out among work-groups, and lets the threads of one row combine what they hold.

A team is the threads that work on one row: a power of two of them, from one to a whole group.
Too few rows to fill a device are cut into parts, with a team each. The host works both numbers out
from the sizes alone, so one kernel serves every size, and results are the same in every run.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.reducers import Reducer, State
from lanewise.ir.scope import compute_size
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.gpu.frame import GroupFrame, bits_for

ENOUGH_GROUPS = 1024  # for the largest GPUs to hide their latency
STEPS_PER_BLOCK = 32  # elements that a thread adds one after another; part of the error bound
_NEIGHBOURS = 32  # threads whose accesses the hardware merges
_ELEMENTS_PER_THREAD = 4  # at least, so that combining is not all that a team does
_STEPS_PER_PART = 16  # at least


def _team_bits(group: int, widest: int, across: bool, rows: int, length: int) -> int:
    limits = [group, widest, -(-length // _ELEMENTS_PER_THREAD)]
    fills_device = ENOUGH_GROUPS * group // max(rows, 1)
    if across:  # neighbouring threads should have neighbouring rows
        limits += [max(group // _NEIGHBOURS, group >> bits_for(rows)), fills_device]
    else:
        limits += [max(_NEIGHBOURS, length // _STEPS_PER_PART, fills_device)]
    return bits_for(min(limits))


def _power_of_two(bits: int) -> int:
    return 1 << bits


class Teams:
    """With `across`, it is rows that lie next to each other in memory, and not their elements."""

    def __init__(
        self,
        machine: Machine,
        rows: Sequence[Size],
        length: Size,
        *,
        across: bool,
        widest: int | None = None,
        may_cut: bool = True,
        steps_per_part: int = _STEPS_PER_PART,
    ) -> None:
        self.rows, self.row_count = rows, sizes.product(rows)
        self.length, self.across = length, across
        group = machine.group_size
        choose = partial(_team_bits, group, widest or group, across)
        self.bits = compute_size(choose, self.row_count, length)
        self.size = sizes.maximum(compute_size(_power_of_two, self.bits), 1)
        self.groups = ceil_div(self.row_count * self.size, group)  # for one part
        self.parts: Size = 1
        if may_cut:
            wanted = ENOUGH_GROUPS // sizes.maximum(self.groups, 1)
            affordable = length // (self.size * steps_per_part)
            most = sizes.minimum(affordable, self.size * STEPS_PER_BLOCK)
            self.parts = sizes.maximum(sizes.minimum(wanted, most), 1)
        self.is_cut = sizes.minimum(self.parts - 1, 1)
        self.part_length = ceil_div(ceil_div(length, self.parts), self.size) * self.size


class TeamSeat:
    """One thread's place. The groups of part 0 come first."""

    def __init__(self, frame: GroupFrame, teams: Teams) -> None:
        self._frame, self.bits = frame, frame.size(teams.bits)
        self.size, thread = 1 << self.bits, frame.thread
        row_bits = bits_for(frame.group_size) - self.bits
        if teams.across:
            self.spacing = 1 << row_bits  # from one member's thread to the next's
            team, self.member = thread & self.spacing - 1, thread >> row_bits
        else:
            self.spacing = lang.const(1)
            team, self.member = thread >> self.bits, thread & self.size - 1
        self.part, group = frame.unravel(frame.group, [teams.parts, teams.groups])
        self.row = (group << row_bits) + team
        self.has_row = self.row < frame.size(teams.row_count)
        self.coordinates = frame.unravel(self.row, teams.rows)
        self.begin = self.part * frame.size(teams.part_length)
        self.end = lang.lesser(self.begin + frame.size(teams.part_length), frame.size(teams.length))
        self._boards: dict[tuple[int, DType], Pointer] = {}

    def post(self, state: State) -> None:
        """Put values where the team can `read` them, after a barrier."""
        for position, value in enumerate(state):
            if (position, value.dtype) not in self._boards:
                self._boards[position, value.dtype] = lang.shared(
                    value.dtype, self._frame.group_size
                )
            self._boards[position, value.dtype][self._frame.thread] = value

    def read(self, like: State, member: lang.Operand) -> State:
        """What a member has posted, in the dtypes of `like`."""
        thread = self._frame.thread + (member - self.member) * self.spacing
        return tuple(self._boards[k, value.dtype][thread] for k, value in enumerate(like))

    def total(self, reducer: Reducer, state: State) -> State:
        """The team's states, combined pairwise. All of the group's threads must come here."""
        self.post(state)
        lang.barrier()
        with lang.loop(0, self.bits) as step:
            distance = self.size >> step + 1
            with lang.when(self.member < distance):
                own, other = (self.read(state, self.member + k) for k in (0, distance))
                self.post(reducer.combine(own, other))
            lang.barrier()
        result = self.read(state, 0)
        lang.barrier()
        return result

    def prefix(self, reducer: Reducer, state: State) -> tuple[State, State]:
        """The states of the earlier members combined, and those of all. As `total` otherwise."""
        self.post(state)
        lang.barrier()
        with lang.loop(0, self.bits) as step:
            source = self.member - (1 << step)
            merged = reducer.combine(
                self._read_or(reducer, state, source), self.read(state, self.member)
            )
            lang.barrier()
            self.post(merged)
            lang.barrier()
        result = self._read_or(reducer, state, self.member - 1), self.read(state, self.size - 1)
        lang.barrier()
        return result

    def _read_or(self, reducer: Reducer, like: State, member: Val) -> State:
        """The identity, for a member before the first."""
        found = self.read(like, lang.greater(member, 0))
        return tuple(lang.select(member < 0, *pair) for pair in zip(reducer.identity(), found))


class Running:
    """A reducer's state in registers."""

    def __init__(self, state: State) -> None:
        self._parts = [Var(part) for part in state]

    @property
    def state(self) -> State:
        return tuple(part.value for part in self._parts)

    @state.setter
    def state(self, state: State) -> None:
        for part, value in zip(self._parts, state):
            part.value = value
