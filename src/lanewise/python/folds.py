"""`sum`, `min`, `max`, `any` and `all`.

A generator's loop cannot be compiled while it hands out items. So these take over its frame, and
read its code with their own step in place of each `yield`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import CodeType
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.graph import Value
from lanewise.python import branches, iteration, numbers, operations
from lanewise.python.bytecode import Action, Instruction, decode
from lanewise.python.executor import NULL, Frame
from lanewise.python.listing import Listing
from lanewise.python.objects import Closure, Stream
from lanewise.tracing.symbolic import Symbolic, unwrap, wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_NOTHING = object()  # the extreme of no items


def _each(iterable: Any) -> Iterator[Any]:
    return (item for item in iterable)


@functools.lru_cache(maxsize=256)
def _folded(code: CodeType, identity: int, until: bool | None) -> Listing:
    """Two more variables hold a function and its result so far.

    With `until`, the first item whose truth is that becomes the result instead.
    """
    original = Listing(code)
    combine, total, end = len(original.names), len(original.names) + 1, original.end
    finish: tuple[Action, ...] = ("load", total), ("leave",)
    step: tuple[Action, ...] = (("jump_if", until),)
    if until is None:
        operands = ("load", total), ("swap", 2), ("load", combine), ("swap", 3), ("swap", 2)
        step = *operands, ("apply", operator.call, 3), ("store", total)
    instructions = decode(code)
    for position, each in enumerate(instructions):
        if each.name == "YIELD_VALUE":
            each.actions, each.target = step, None if until is None else end
            instructions[position + 1].actions = (("push", None),)  # what is sent back
        elif each.target == end:
            each.actions, each.target = finish, end + 1
    early = Instruction((("push", until), ("leave",)), None, code.co_firstlineno, end + 1, False)
    return Listing(code, [*instructions, early], ("<combine>", "<total>"))


def _generator(reader: Reader, items: Any, *, stops_early: bool) -> Frame | None:
    """A frame that would yield the items, if they may be worth a loop. Nothing else can run it."""
    if iteration.is_indexable(items):
        items = reader.enter(
            Closure(_each.__code__, globals()), [iteration.iterator(reader, items)], {}
        )
    if type(items) is not Stream or items.frame is None or items.frame.next != 0:
        return None
    if stops_early and items.frame.listing.code.co_name != "<genexpr>":  # it may clean up
        return None
    reader.ownership.require_own(items)
    frame, items.frame, items.iterator = items.frame, None, iteration.spent()
    return frame


def _run(reader: Reader, frame: Frame, combine: Any, total: Any, until: bool | None = None) -> Any:
    listing = _folded(frame.listing.code, id(frame.listing.code), until)
    frame = replace(frame, listing=listing, slots=[*frame.slots, combine, total])
    return reader.run_in(frame).stack.pop()


def sum_(reader: Reader, iterable: Any, /, start: Any = 0) -> Any:
    items, start = iteration.sequence(reader, iterable), reader.open(start)
    if isinstance(start, str | bytes):
        raise TypeError("sum() can't sum strings")
    if frame := _generator(reader, items, stops_early=False):
        return _run(reader, frame, operator.add, start)
    terms = [*map(reader.open, iteration.items(reader, items))]
    if all(type(term) in (int, float, bool) for term in (start, *terms)):
        return sum(terms, start)  # which compensates for rounding
    return functools.reduce(functools.partial(reader.operate, operator.add), terms, start)


class Better:
    """Called as `min` or `max` of two items, of which the first may be none."""

    def __init__(self, beats: Callable[..., Any], key: Any) -> None:
        self._beats, self._key = beats, key

    def of(self, reader: Reader, best: Any, other: Any) -> Any:
        best, other = reader.open(best), reader.open(other)
        if best is _NOTHING:
            return other
        pair = [best, other]
        if self._key is not None:
            pair = [reader.call_function(self._key, x) for x in pair]
        elif _are_late_sizes(pair):
            extreme = sizes.minimum if self._beats is operator.lt else sizes.maximum
            return wrap(extreme(*map(unwrap, pair)))
        wins = operations.truth(reader, reader.operate(self._beats, *pair[::-1]))
        if isinstance(wins, Value):
            return branches.select(reader, wins, other, best)
        return other if wins else best


def _are_late_sizes(items: list[Any]) -> bool:
    are_sizes = all(type(x) in (int, Symbolic) and numbers.kind_of(x) is int for x in items)
    return are_sizes and any(map(numbers.is_late, items))


def extreme(beats: Any, reader: Reader, *args: Any, key: Any = None, default: Any = NULL) -> Any:
    if len(args) != 1 and default is not NULL:
        raise TypeError("a default needs one iterable")
    better = Better(beats, reader.open(key))
    items = iteration.sequence(reader, args[0]) if len(args) == 1 else args
    if frame := _generator(reader, items, stops_early=False):
        best = _run(reader, frame, better, _NOTHING)
    else:
        best = functools.reduce(
            functools.partial(better.of, reader), iteration.each(reader, items), _NOTHING
        )
    if best is _NOTHING and default is NULL:
        raise ValueError("the iterable is empty")
    return default if best is _NOTHING else best


def until(wanted: bool, reader: Reader, iterable: Any) -> Any:
    """`any` and `all`."""
    items, found = iteration.sequence(reader, iterable), None
    if frame := _generator(reader, items, stops_early=True):
        return _run(reader, frame, None, not wanted, wanted)
    for each in iteration.each(reader, items):
        truth = operations.truth(reader, each)
        if isinstance(truth, Value):
            if type(items) is Stream:
                raise UnsupportedError("where it stops depends on data")
            found = truth if found is None else found | truth if wanted else found & truth
        elif truth is wanted:
            return wanted
    return not wanted if found is None else numbers.holding(found, bool)
