"""Carries out, on the real objects, an instruction that could not be compiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from lanewise.python.machine import Frame, Machine

# These are left to CPython, with the rest of their frame. Reading rarely fails at them.
_LEFT = frozenset(
    ["make_function", "give_function", "load_global", "make_cell", "load_cell", "start_generator",
     "suspend"]
)  # fmt: skip


def can_carry_out(actions: Sequence[tuple[Any, ...]] | None) -> bool:
    return actions is not None and _LEFT.isdisjoint(action[0] for action in actions)


class Direct(Machine):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def step(self) -> None:
        """It ends where CPython could take over."""
        super().step()
        frame = self.frame
        while not frame.has_returned and frame.listing.instructions[frame.next].offset is None:
            super().step()

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return function(*operands)

    def _call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def _items(self, iterable: Any, at_most: int | None) -> list[Any]:
        return list(itertools.islice(iterable, at_most))

    def store_cell(self, slot: int) -> None:
        self.frame.slots[slot].cell_contents = self.pop()

    def jump_if(self, wanted: bool) -> None:
        if bool(self.pop()) is wanted:
            self.frame.next = self._target

    def iterate(self) -> None:
        """An iterator that others can see is wrapped, or a region would take it for its own."""
        iterable = self.pop()
        iterator = iter(iterable)
        self.push(itertools.chain(iterator) if iterator is iterable else iterator)

    def advance(self) -> None:
        for item in itertools.islice(self.frame.stack[-1], 1):
            return self.push(item)
        self.pop()
        self.frame.next = self._target
        return None

    def special(self, name: str) -> None:
        item = self.pop()
        if not hasattr(type(item), name):
            kind = type(item).__name__
            raise TypeError(f"{kind!r} object does not support the context manager protocol")
        self.push(getattr(item, name))
