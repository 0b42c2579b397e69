"""What earlier readings of a region have found out. A reading has no effects, so it can restart."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass
class Script:
    """A loop or a branch is known by its code and its position."""

    stop: int | None = None  # the number of the step that the region ends before
    reason: str = ""  # why that step cannot be compiled
    hands_over: bool = False  # whether CPython is to run the rest of its frame
    may_raise: bool = False  # whether that step looks like a mistake, for Python to report
    refused: dict[Hashable, str] = field(default_factory=dict)  # these run as Python has them
    peeled: set[Hashable] = field(default_factory=set)  # loops whose first round has other types
    kinds: dict[Hashable, tuple[type, ...]] = field(default_factory=dict)  # of scalars that vary


class Unbuildable(Exception):
    """Something that only a region can hold is still in use at its end."""

    def __init__(self, item: object) -> None:
        super().__init__(f"Python goes on to use a {type(item).__name__}")
        self.item = item


class TooLong(Exception):
    """Unrolling a loop has gone on for too long."""
