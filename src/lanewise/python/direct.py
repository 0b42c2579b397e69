"""Carries out, on the real objects, an instruction that could not be compiled."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, TracebackType
from typing import Any

from lanewise.python.executor import Executor, Frame

# These are left to CPython, with the rest of their frame. Reading rarely fails at them.
_LEFT = frozenset(["make_function", "give_function", "make_cell", "start_generator", "suspend"])
_CALL = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


@functools.lru_cache(maxsize=1024)
def _caller_at(file: str, name: str, line: int) -> CodeType:
    """Warnings and logging name their caller, which must seem to be the user's line."""
    return _CALL.replace(co_filename=file, co_name=name, co_qualname=name, co_firstlineno=line)


def can_carry_out(actions: Sequence[tuple[Any, ...]] | None) -> bool:
    return actions is not None and _LEFT.isdisjoint(action[0] for action in actions)


def beyond(traceback: TracebackType | None) -> TracebackType | None:
    """Without the frames that have only stood in for the user's."""
    while traceback is not None:
        frame = traceback.tb_frame
        if frame.f_code.co_varnames == _CALL.co_varnames:
            return traceback.tb_next
        if frame.f_globals.get("__package__") != __package__:
            break
        traceback = traceback.tb_next
    return traceback


class Direct(Executor):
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
        listing, position = self.frame.listing, self.frame.last
        place = listing.code.co_filename, listing.code.co_name, listing.instructions[position].line
        return FunctionType(_caller_at(*place), self.frame.globals)(function, args, kwargs)

    def _items(self, iterable: Any, at_most: int | None) -> list[Any]:
        return list(itertools.islice(iterable, at_most))

    def load_global(self, name: str) -> None:
        scope = self.frame.globals if name in self.frame.globals else vars(builtins)
        if name not in scope:
            raise NameError(f"name {name!r} is not defined", name=name)
        self.push(scope[name])

    def load_cell(self, slot: int) -> None:
        try:
            return self.push(self.frame.slots[slot].cell_contents)
        except ValueError:
            name, code = self.frame.listing.names[slot], self.frame.listing.code
        error = NameError if name in code.co_freevars else UnboundLocalError
        raise error(f"cannot access variable {name!r} where it is not associated with a value")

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
