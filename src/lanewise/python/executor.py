"""Carries out instructions on a frame. What the values in it mean is left to a subclass."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lanewise.python.listing import Listing


class _Null:
    def __repr__(self) -> str:
        return "NULL"


NULL: Any = _Null()  # an unbound variable, or an empty place on the stack


@dataclass(eq=False, slots=True)
class Frame:
    listing: Listing
    globals: dict[str, Any]
    slots: list[Any]
    stack: list[Any] = field(default_factory=list)
    next: Any = 0  # the position of the next instruction, or after a branch `Destinations`
    last: int = 0  # and of the one that is under way, or has just ended

    def copy(self) -> Frame:
        return replace(self, slots=self.slots.copy(), stack=self.stack.copy())

    @property
    def has_returned(self) -> bool:
        return bool(self.next == self.listing.end)


class Executor(ABC):
    """Each public method but `step` and `operate` is an action of `bytecode`."""

    frame: Frame

    def step(self) -> None:
        frame = self.frame
        instruction = frame.listing.instructions[frame.next]
        assert instruction.actions is not None
        frame.last = frame.next
        frame.next = frame.next + 1 if instruction.falls_through else instruction.target
        for name, *arguments in instruction.actions:
            getattr(self, name)(*arguments)

    @abstractmethod
    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Of one of Python's own operations."""

    @abstractmethod
    def _call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _items(self, iterable: Any, at_most: int | None) -> list[Any]: ...

    @property
    def _target(self) -> int:
        target = self.frame.listing.instructions[self.frame.last].target
        assert target is not None
        return target

    def _take(self, count: int) -> list[Any]:
        stack = self.frame.stack
        taken = stack[len(stack) - count :]
        del stack[len(stack) - count :]
        return taken

    def push(self, item: Any) -> None:
        self.frame.stack.append(item)

    def pop(self) -> Any:
        return self.frame.stack.pop()

    def null(self) -> None:
        self.push(NULL)

    def copy(self, depth: int) -> None:
        self.push(self.frame.stack[-depth])

    def swap(self, depth: int) -> None:
        stack = self.frame.stack
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def load(self, slot: int) -> None:
        if self.frame.slots[slot] is NULL:
            raise UnboundLocalError(
                f"cannot access local variable {self.frame.listing.names[slot]!r} where it is not "
                "associated with a value"
            )
        self.set_aside(slot)

    def set_aside(self, slot: int) -> None:
        self.push(self.frame.slots[slot])

    def store(self, slot: int) -> None:
        self.frame.slots[slot] = self.pop()

    def push_globals(self) -> None:
        self.push(self.frame.globals)

    def apply(self, function: Callable[..., Any], count: int) -> None:
        self.push(self.operate(function, *self._take(count)))

    def store_item(self) -> None:
        item, container, key = self._take(3)
        self.operate(operator.setitem, container, key, item)

    def grow(self, function: Callable[..., Any], count: int, depth: int) -> None:
        operands = self._take(count)
        self.operate(function, self.frame.stack[-depth], *operands)

    def load_attribute(self, name: str) -> None:
        self.push(self.operate(getattr, self.pop(), name))

    def unpack(self, before: int, after: int | None) -> None:
        items = self._items(self.pop(), before + 1 if after is None else None)
        if len(items) < before + (after or 0):
            least = f"at least {before + after}" if after is not None else before
            raise ValueError(f"not enough values to unpack (expected {least}, got {len(items)})")
        if after is None and len(items) > before:
            raise ValueError(f"too many values to unpack (expected {before})")
        if after is not None:
            rest = slice(before, len(items) - after)
            items[rest] = [self.operate(list, tuple(items[rest]))]
        self.frame.stack += reversed(items)

    def call(self, count: int, names: tuple[str, ...] | None) -> None:
        names = self.pop() if names is None else names
        function, *args = (item for item in self._take(count + 2) if item is not NULL)
        first = len(args) - len(names)
        self.push(self._call(function, args[:first], dict(zip(names, args[first:]))))

    def call_spread(self) -> None:
        *callee, args, kwargs = self._take(4)
        (function,) = (item for item in callee if item is not NULL)
        keywords = {} if kwargs is NULL else self.operate(dict, kwargs)
        self.push(self._call(function, self._items(args, None), keywords))

    def leave(self) -> None:
        """The result stays on the stack, alone."""
        del self.frame.stack[:-1]

    @abstractmethod
    def jump_if(self, wanted: bool) -> None: ...

    @abstractmethod
    def iterate(self) -> None: ...

    @abstractmethod
    def advance(self) -> None: ...

    @abstractmethod
    def special(self, name: str) -> None:
        """Load a method from an object's type."""
