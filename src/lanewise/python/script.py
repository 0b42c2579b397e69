"""What earlier readings of a region have found out. A reading has no effects, so it can restart."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from lanewise.errors import UnsupportedError


@dataclass(frozen=True)
class Stop:
    """Why compiled code ends, or never begins, and what Python is to do then."""

    reason: str
    hands_over: bool = False  # whether CPython is to run the rest of the frame
    may_raise: bool = False  # whether the user's program may itself be at fault
    is_fork: bool = False  # whether it is only a branch whose ways cannot be joined again


@dataclass
class Room:
    """What a region sets aside for each list whose length it cannot foresee."""

    elements: int = 1 << 12


@dataclass
class Script:
    """A loop or a branch is known by its code and its position."""

    room: Room
    end: int | None = None  # the number of the step that the region ends before
    stop: Stop | None = None
    refused: dict[Hashable, str] = field(default_factory=dict)  # these run as Python has them
    peeled: set[Hashable] = field(default_factory=set)  # loops whose first round has other types
    periods: dict[Hashable, int] = field(default_factory=dict)  # rounds that are read as one
    forks: set[Hashable] = field(default_factory=set)  # those refused only as `Unjoinable`
    kinds: dict[Hashable, tuple[type, ...]] = field(default_factory=dict)  # of scalars that vary

    @property
    def last_refusal(self) -> str:
        return next(filter(None, reversed(self.refused.values())), "it repeats too often to unroll")


class Unjoinable(UnsupportedError):
    """A variable has no one form for all the ways through a loop or a branch."""


class Unbuildable(Exception):
    """Something that only a region can hold is still in use at its end."""

    def __init__(self, item: object) -> None:
        super().__init__(f"Python goes on to use a {type(item).__name__}")
        self.item = item


class TooLong(Exception):
    """Unrolling has gone on for too long since a step. Python runs it by rounds, or whole."""

    def __init__(self, step: int, *, by_rounds: bool) -> None:
        super().__init__()
        self.step, self.by_rounds = step, by_rounds
