"""Runs a function's instructions on stand-ins, inside a trace."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.graph import Value
from lanewise.numpy.masked import Masked
from lanewise.numpy.traced import Traced
from lanewise.python import attributes, branches, calls, iteration, loops, native, operations
from lanewise.python.appending import Appending
from lanewise.python.effort import Budget, Tally
from lanewise.python.executor import NULL, Executor, Frame
from lanewise.python.listing import listing_of
from lanewise.python.objects import VALUES, Cell, Closure, Lost, Rows, Stream
from lanewise.python.outside import Lookout
from lanewise.python.ownership import Ownership
from lanewise.python.script import Script
from lanewise.python.sharing import Sharing
from lanewise.python.sources import Outside
from lanewise.python.variables import Destinations
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace

Item = TypeVar("Item")

_COROUTINES = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SAMPLE = 3  # the rounds that show what unrolling a loop would cost
_UNOWNED = (*VALUES, Traced, Tensor, Outside)


class _Stop(Exception):
    """The region ends here."""


class Reader(Executor):
    """`package` is that of the jitted function. `frames` go from the outermost in."""

    def __init__(self, script: Script, given: Mapping[Hashable, Any] | None, package: str) -> None:
        self.script, self.package, self.recording = script, package, trace.current()
        self.outside, self.ownership = Lookout(given), Ownership(self.recording.bodies)
        self.sharing, self.tally, self._budget = Sharing(), Tally(), Budget()
        self.frames: list[Frame] = []
        self.appendings: dict[int, Appending] = {}  # of the open loops, by the list's identity
        self.stops: frozenset[int] = frozenset()  # where the current frame is being run to
        self.steps = 0  # the instructions that a region could end before
        self.in_loops = 0
        self.in_native_code = False  # which may hold values that no frame shows
        self.held: list[Any] = []  # by the built-in functions that are under way
        self.in_fork: Frame | None = None  # the frame of the innermost loop or branch
        self.uses_numpy = self.extends_arrays = self.uses_room = False
        self.may_catch = False  # whether any instruction so far has a handler
        self._hidden = 0  # how many callers and bodies keep the region from ending
        self._rounds: dict[tuple[int, int], int] = {}  # that each loop has been unrolled for
        self._entries: dict[CodeType, tuple[Frame, int]] = {}  # the caller, and its step
        self._yielded: list[Any] = []

    # Frames

    def read(self, frames: list[Frame]) -> None:
        """Go on until the outermost frame has returned, or the script says to stop."""
        self.frames = frames
        self.may_catch = any(x.listing.handler_of(x.last) for x in frames[:-1])
        self.recording.invoke = native.invoker(self)
        try:
            while True:
                self.frame = frames[-1]
                self.run(frozenset([self.frame.listing.end]))
                if len(frames) == 1:
                    return
                frames[-2].stack.append(frames.pop().stack.pop())
        except _Stop:
            return

    def run(self, stops: frozenset[int]) -> None:
        """Run the current frame until it is at one of these positions, or at one of several."""
        while not self._yielded:
            frame = self.frame
            if isinstance(frame.next, Destinations):
                if stops.issuperset(frame.next.depths):
                    return
                branches.dispatch(self, stops)
            elif frame.next in stops:
                return
            else:
                self.stops = stops
                self.steps += not self._hidden
                if self.steps == self.script.end and not self._hidden:
                    raise _Stop
                self._budget.spend(frame, self.steps, self.tally)
                if frame.next not in frame.listing.cycles or not self._at_loop():
                    self.step()

    def _at_loop(self) -> bool:
        """Compile the loop that starts here, or else let its next round be read."""
        frame = self.frame
        cycle, place = frame.listing.cycles[frame.next], (id(frame.listing), frame.next)
        is_again = frame.last in cycle.positions and frame.last >= frame.next
        self._rounds[place] = rounds = self._rounds.get(place, -1) + 1 if is_again else 0
        if loops.loop(self, rounds):
            return True
        is_open = not self._hidden
        self._budget.repeat(frame, cycle.positions, self.steps, self.tally, is_open=is_open)
        if rounds == _SAMPLE and (left := loops.rounds_left(self)) is not None:
            self._budget.foresee(frame, self.tally, rounds / (rounds + left))
        return False

    def step(self) -> None:
        frame = self.frame
        instruction = frame.listing.instructions[frame.next]
        if instruction.actions is None:
            raise UnsupportedError(f"{instruction.name} is left to Python")
        if frame.globals.get("__package__") != __package__:
            self.recording.line = self.recording.graph.origin = frame.listing.origin(frame.next)
        self.may_catch |= frame.listing.handler_of(frame.next) is not None
        super().step()

    @contextmanager
    def hiding(self) -> Iterator[None]:
        """For work in the middle of which no region can end."""
        self._hidden += 1
        yield
        self._hidden -= 1

    def enter(self, function: Closure, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        code = function.code
        if code.co_flags & _COROUTINES:
            raise UnsupportedError("it calls a coroutine")
        listing, slots = listing_of(code), calls.parameters(self, function, args, kwargs)
        slots += [NULL] * (len(listing.names) - len(slots) - len(code.co_freevars))
        frame = Frame(listing, function.globals, [*slots, *self.open(function.closure)])
        if code.co_flags & inspect.CO_GENERATOR:
            return self.made(Stream(self._generate(frame), frame))
        if code in self._entries:
            caller, step = self._entries[code]
            self._budget.repeat(caller, frozenset(), step, self.tally, is_open=False)
            return self.run_in(frame).stack.pop()
        self._entries[code] = self.frame, self.steps
        result = self.run_in(frame).stack.pop()
        del self._entries[code]
        return result

    def run_in(self, frame: Frame) -> Frame:
        """Until it returns or yields."""
        outer, stops, line = self.frame, self.stops, self.recording.line
        self.frames.append(frame)
        self.frame = frame
        self.run(frozenset([frame.listing.end]))
        ended = self.frames.pop()
        self.frame, self.stops, self.recording.line = outer, stops, line
        return ended

    def _generate(self, frame: Frame) -> Iterator[Any]:
        while True:
            with self.hiding():
                frame = self.run_in(frame)
            if not self._yielded:
                return
            yield self._yielded.pop()

    # Values

    def open(self, item: Any) -> Any:
        if type(item) in (Lost, Rows):
            raise item.refusal
        if type(item) is Masked:
            raise UnsupportedError("it looks into a masked array")
        return self.outside.open(item)

    def contents(self, item: Any) -> Any:
        return self.outside.contents(self.open(item))

    def made(self, item: Item) -> Item:
        """Take in what an operation has given."""
        if type(item) is np.ndarray:
            raise UnsupportedError("it has no translation")
        if not isinstance(item, _UNOWNED):
            self.ownership.note(item, self.steps)
        return item

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        with self.hiding():
            return self.made(operations.result(self, function, operands))

    def call_function(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.hiding():
            return self._call(function, args, kwargs)

    def _call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self.made(calls.call(self, function, args, kwargs))

    def _items(self, iterable: Any, at_most: int | None) -> list[Any]:
        with self.hiding():
            return iteration.items(self, iterable, at_most)

    # Actions

    def make_function(self) -> None:
        self.push(self.made(Closure(self.open(self.pop()), self.frame.globals)))

    def give_function(self, part: str) -> None:
        item, function = self._take(2)
        setattr(function, part, item)
        self.push(function)

    def start_generator(self) -> None:
        self.push(None)

    def suspend(self) -> None:
        if self.in_fork is self.frame:
            raise UnsupportedError("a generator's items depend on data")
        self._yielded.append(self.pop())
        self.push(None)

    def load_global(self, name: str) -> None:
        self.push(self.outside.global_(self.frame.globals, name))

    def push_globals(self) -> None:
        self.push(self.outside.fixed(self.frame.globals))

    def make_cell(self, slot: int) -> None:
        self.frame.slots[slot] = self.made(Cell(self.frame.slots[slot]))

    def load_cell(self, slot: int) -> None:
        self.push(attributes.contents_of_cell(self, self.frame.slots[slot]))

    def store_cell(self, slot: int) -> None:
        cell, item = self.frame.slots[slot], self.pop()
        if type(cell) is Cell or not self.outside.is_same(
            attributes.contents_of_cell(self, cell), item
        ):
            self.ownership.require_own(cell)
            cell.contents = item

    def special(self, name: str) -> None:
        self.push(attributes.of_context_manager(self, self.pop(), name))

    def jump_if(self, wanted: bool) -> None:
        with self.hiding():
            truth = operations.truth(self, self.pop())
        if isinstance(truth, Value):
            targets = self._target, self.frame.next
            branches.branch(self, truth, targets if wanted else targets[::-1])
        elif truth is wanted:
            self.frame.next = self._target

    def iterate(self) -> None:
        self.push(self.made(iteration.iterator(self, self.pop())))

    def advance(self) -> None:
        stack = self.frame.stack
        with self.hiding():
            found = iteration.advance(self, self.outside.iteration(stack[-1]))
        if found is None:
            stack.pop()
            self.frame.next = self._target
        else:
            stack[-1:] = found
