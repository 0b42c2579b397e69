"""Where a region's own objects were made, which decides what may change them."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lanewise.errors import UnsupportedError
from lanewise.python.executor import NULL
from lanewise.python.objects import Cell, Lost, fields_of, parts_of
from lanewise.python.sources import Outside
from lanewise.tracing.bodies import Body


class _Birth(NamedTuple):
    item: Any  # which keeps its identity taken
    step: int
    depth: int  # of bodies


_AT_THE_START = _Birth(None, 1, 0)


@dataclass(unsafe_hash=True)
class Member:
    """An item of a list or a dict, or a field of an instance. It can be a loop's variable."""

    owner: Any = field(compare=False)
    key: Any
    identity: int = field(init=False)

    def __post_init__(self) -> None:
        self.identity = id(self.owner)

    @property
    def item(self) -> Any:
        if type(self.owner) is list:
            return self.owner[self.key]
        return (self.owner if type(self.owner) is dict else fields_of(self.owner)).get(
            self.key, NULL
        )

    @item.setter
    def item(self, item: Any) -> None:
        is_container = type(self.owner) in (list, dict)
        store: Any = operator.setitem if is_container else object.__setattr__
        store(self.owner, self.key, item)


class Ownership:
    """`bodies` are those that are open. `cells` has the ones that each body may assign to.

    `replaced` has, for each body that takes members as variables, what those held before it.
    """

    def __init__(self, bodies: list[Body]) -> None:
        self._bodies, self._births = bodies, dict[int, _Birth]()
        self.cells: dict[Body, list[Cell]] = {}
        self.replaced: dict[Body, dict[Member, Any]] = {}

    def note(self, item: Any, step: int) -> None:
        if id(item) not in self._births:
            self._births[id(item)] = _Birth(item, step, len(self._bodies))
            for part in parts_of(item):
                if isinstance(part, list | dict | set | tuple):
                    self.note(part, step)

    def birth_of(self, item: Any) -> _Birth:
        return self._births.get(id(item), _AT_THE_START)

    def is_own(self, item: Any) -> bool:
        """Whether the innermost body has made it."""
        return self.birth_of(item).depth >= len(self._bodies)

    def require_own(self, item: Any) -> None:
        """An object may change only if no other round, branch or call can see it."""
        if type(item) is Outside:
            raise UnsupportedError(f"it changes a {type(item.real).__name__} from outside")
        for body in self._bodies[self.birth_of(item).depth :]:
            if not any(item is cell for cell in self.cells.get(body, ())):
                raise UnsupportedError(f"{body.name} changes a {type(item).__name__}")

    def put(self, member: Member, item: Any) -> None:
        if (old := member.item) is item:
            return  # as after `table[key] += 1` on an array
        around = self._bodies[self.birth_of(member.owner).depth :]
        if id(member.owner) not in self._births or not all(x in self.replaced for x in around):
            self.require_own(member.owner)
        elif around and old is NULL:  # as for a variable, peeling the first round may settle that
            raise UnboundLocalError(f"{around[-1].name} adds to a {type(member.owner).__name__}")
        elif around:
            self.replaced[around[-1]].setdefault(member, old)
        member.item = item

    def require_outer(self, item: Any) -> None:
        """It must hold nothing that a body has made, now that the body has ended."""
        if type(item) not in (Outside, Lost) and self.birth_of(item).depth > len(self._bodies):
            raise UnsupportedError(f"a {type(item).__name__} leaves a loop or a branch")
