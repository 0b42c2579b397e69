"""A function's instructions, with its loops, where its branches join, and which locals are live."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from lanewise.python.bytecode import IN_PLACE, Instruction, decode

# Functions of these names look at their caller's frame, as numexpr's and pandas' do.
READ_THE_FRAME = frozenset(
    ["locals", "vars", "globals", "dir", "eval", "exec", "evaluate", "query", "super", "breakpoint",
     "_getframe", "currentframe", "set_trace"]
)  # fmt: skip


@dataclass(frozen=True)
class Cycle:
    """A loop: all that can get back to its first instruction. What ends in `break` is outside."""

    positions: frozenset[int]
    exits: frozenset[int]


@dataclass(frozen=True)
class Handler:
    """Catches what the instructions from offset `start` to `end` raise."""

    start: int
    end: int
    target: int
    depth: int
    lasti: bool


@functools.lru_cache(maxsize=1024)
def _listing(identity: int, code: CodeType) -> Listing:
    return Listing(code)


def listing_of(code: CodeType) -> Listing:
    return _listing(id(code), code)  # code from two files can be equal


class Listing:
    """Positions count instructions, and slots the locals, cells and free variables."""

    def __init__(
        self, code: CodeType, instructions: Sequence[Instruction] = (), more: Sequence[str] = ()
    ) -> None:
        """The code may be given other instructions, and more variables."""
        self.code, self.instructions = code, instructions or decode(code)
        self.end = len(self.instructions)
        cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self.names = (*code.co_varnames, *cells, *code.co_freevars, *more)
        self.handlers = [Handler(*entry) for entry in vars(dis.Bytecode(code))["exception_entries"]]
        shared = {*code.co_cellvars, *code.co_freevars}
        self.cells = frozenset(slot for slot, name in enumerate(self.names) if name in shared)
        self._joins: dict[Any, int | None] = {}
        self.must_raise = functools.cache(self._must_raise)

    def origin(self, position: int) -> str:
        return f"{self.code.co_filename}:{self.instructions[position].line}"

    def handler_of(self, position: int) -> Handler | None:
        offset = self.instructions[position].offset
        return next((x for x in self.handlers if offset and x.start <= offset < x.end), None)

    def successors(self, position: int) -> list[int]:
        if position == self.end:
            return []
        each = self.instructions[position]
        return [position + 1] * each.falls_through + ([] if each.target is None else [each.target])

    def landing(self, position: int) -> int:
        """Where instructions that do nothing lead from here. A loop's start is never passed."""
        while position not in self.cycles and position < self.end:
            if self.instructions[position].actions is None or self.instructions[position].actions:
                break
            (position,) = self.successors(position)
        return position

    def reach(self, starts: Iterable[int], stops: Iterable[int] = ()) -> set[int]:
        """The positions that can be got to, without going on from a stop."""
        found, pending, ends = set(starts), list(starts), set(stops)
        while pending:
            if (position := pending.pop()) not in ends:
                pending += (new := set(self.successors(position)) - found)
                found |= new
        return found

    @functools.cached_property
    def cycles(self) -> dict[int, Cycle]:
        """By the position of their first instruction."""
        before: dict[int, list[int]] = {}
        for position in self.reach([0]):
            for successor in self.successors(position):
                before.setdefault(successor, []).append(position)
        cycles = {}
        for first, sources in before.items():
            positions, pending = {first}, [source for source in sources if source >= first]
            is_cycle = bool(pending)
            while pending:
                if (position := pending.pop()) not in positions:
                    positions.add(position)
                    pending += before.get(position, ())
            if is_cycle and 0 not in positions:  # or it has a second way in
                exits = {x for position in positions for x in self.successors(position)} - positions
                cycles[first] = Cycle(frozenset(positions), frozenset(exits))
        return cycles

    def join(self, starts: tuple[int, ...], stops: frozenset[int]) -> int | None:
        """The first position on every way from the starts to the stops, if there is one."""
        if (starts, stops) not in self._joins:
            on_the_way = self._way(starts[0], stops) or self._way(starts[-1], stops)
            self._joins[starts, stops] = next(
                (x for x in on_the_way if not self.reach(starts, {x, *stops}) & stops - {x}), None
            )
        return self._joins[starts, stops]

    def _way(self, start: int, stops: frozenset[int]) -> list[int]:
        ways, seen = [[start]], {start}
        for way in ways:
            if way[-1] in stops:
                return way
            ways += [[*way, x] for x in self.successors(way[-1]) if x not in seen]
            seen.update(self.successors(way[-1]))
        return []

    def _must_raise(self, position: int) -> bool:
        reached = self.reach([position])
        return self.end not in reached and not any(x in self.cycles for x in reached)

    def expects_interrupt(self, position: int) -> bool:
        return "KeyboardInterrupt" in self.code.co_names and self.handler_of(position) is not None

    def assigned(self, positions: Iterable[int], *, augmented: bool = True) -> set[int]:
        """The slots that these instructions store to. `a += b` counts only if `augmented`."""
        slots = set()
        for position in (x for x in positions if x < self.end):
            actions = self.instructions[position].actions or ()
            stores = [action[1] for action in actions if action[0] in ("store", "store_cell")]
            is_left_out = not augmented and _is_in_place(self.instructions[position - 1])
            slots.update(stores[is_left_out:])
        return slots

    @functools.cached_property
    def live(self) -> list[frozenset[int]]:
        """For each position, the slots that may be read before they are next stored to."""
        everything = frozenset(range(len(self.names)))
        if not READ_THE_FRAME.isdisjoint(self.code.co_names):
            return [everything] * (self.end + 1)
        positions = {each.offset: k for k, each in enumerate(self.instructions)}
        handlers = [self.handler_of(position) for position in range(self.end)]
        live, changed = [self.cells] * (self.end + 1), True
        while changed:
            changed = False
            for position in reversed(range(self.end)):
                found = set[int]().union(*(live[x] for x in self.successors(position)))
                _step_back(self.instructions[position], found)
                if (handler := handlers[position]) is not None:
                    found |= live[positions[handler.target]]
                found |= self.cells
                changed, live[position] = changed or found != live[position], frozenset(found)
        return live


def _is_in_place(instruction: Instruction) -> bool:
    return any(
        action[0] == "apply" and action[1] in IN_PLACE for action in instruction.actions or ()
    )


def _step_back(instruction: Instruction, live: set[int]) -> None:
    for name, *arguments in reversed(instruction.actions or ()):
        if name == "store":
            live.discard(arguments[0])
        elif name in ("load", "set_aside"):
            live.add(arguments[0])
