"""Runs a function's instructions on stand-ins, inside a trace."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Size
from lanewise.python import branches, calls, iteration, loops, operations
from lanewise.python.listing import listing_of
from lanewise.python.machine import NULL, Frame, Machine
from lanewise.python.objects import Cell, Closure, Iteration, Lost, Stream, parts_of
from lanewise.python.outside import Lookout
from lanewise.python.script import Script, TooLong
from lanewise.python.sharing import Sharing
from lanewise.python.sources import Outside
from lanewise.python.variables import Choice
from lanewise.tracing import trace
from lanewise.tracing.bodies import Body

# What unrolling loops may cost. Operators on tensors are exempt: their Python is never faster.
_MAX_STEPS = 30_000
_MAX_OPERATIONS = 300
_STEPS_PER_TENSOR_OPERATION = 200

_UNREADABLE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Stop(Exception):
    """The region ends here."""


class Reader(Machine):
    """`package` is that of the jitted function. `frames` go from the outermost in."""

    def __init__(self, script: Script, given: Mapping[Hashable, Any] | None, package: str) -> None:
        self.script, self.package, self.outside = script, package, Lookout(given)
        self.recording, self.sharing = trace.current(), Sharing()
        self.frames: list[Frame] = []
        self.steps = 0  # the instructions that a region could end before
        self.births: dict[int, tuple[Any, int, int]] = {}  # the step and the depth of bodies
        self.cells: dict[Body, list[Cell]] = {}  # that each body may assign to
        self.hidden = 0  # how many callers and bodies keep the region from ending
        self.in_loops = 0
        self.in_native_code = False  # which may hold values that no frame shows
        self.in_fork: Frame | None = None  # the frame of the innermost loop or branch
        self.stops: frozenset[int] = frozenset()
        self.uses_numpy = self.extends_arrays = False
        self.scalar_operations = self.array_operations = self.tensor_operations = 0
        self.work: Size = 0  # the nanoseconds that Python would take, roughly
        self.may_catch = False  # whether any instruction so far has a handler
        self._effort = 0
        self._unrolling: tuple[Frame, frozenset[int], int, int] | None = None
        self._arrivals: dict[tuple[int, int], int] = {}
        self._yielded: list[Any] = []

    # Running

    def read(self, frames: list[Frame]) -> None:
        """Go on until the outermost frame has returned, or the script says to stop."""
        self.frames = frames
        self.recording.invoke = self._invoke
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
            if isinstance(frame.next, Choice):
                if stops.issuperset(frame.next.depths):
                    return
                branches.dispatch(self, stops)
            elif frame.next in stops:
                return
            else:
                self.stops = stops
                self._count()
                if frame.next not in frame.listing.cycles or not self._at_loop():
                    self.step()

    def _count(self) -> None:
        self.spend()
        if not self.hidden:
            self.steps += 1
            if self.steps == self.script.stop:
                raise _Stop
        if self._unrolling is not None:
            frame, positions, step, operations = self._unrolling
            if frame is self.frame and frame.next not in positions:
                self._unrolling = None
            elif self._operations - operations > _MAX_OPERATIONS:
                raise TooLong(step)

    @property
    def _operations(self) -> int:
        return self.scalar_operations + self.array_operations

    def spend(self) -> None:
        self._effort += 1
        if self._effort > _MAX_STEPS + _STEPS_PER_TENSOR_OPERATION * self.tensor_operations:
            raise TooLong(self._unrolling[2] if self._unrolling else self.steps)

    def _at_loop(self) -> bool:
        """Compile the loop that starts here, or else let its next round be read."""
        frame = self.frame
        cycle, place = frame.listing.cycles[frame.next], (id(frame.listing), frame.next)
        is_again = frame.last in cycle.positions and frame.last >= frame.next
        self._arrivals[place] = rounds = self._arrivals.get(place, 0) + 1 if is_again else 0
        if loops.loop(self, rounds):
            return True
        if self._unrolling is None:
            self._unrolling = frame, cycle.positions, self.steps, self._operations
        return False

    def step(self) -> None:
        frame = self.frame
        instruction = frame.listing.instructions[frame.next]
        if instruction.actions is None:
            raise UnsupportedError(f"{instruction.name} is left to Python")
        if len(self.frames) > 1:
            self.recording.line = self.recording.graph.origin = frame.listing.origin(frame.next)
        self.may_catch |= frame.listing.handler_of(frame.next) is not None
        super().step()

    @contextmanager
    def hiding(self) -> Iterator[None]:
        """For work in the middle of which no region can end."""
        self.hidden += 1
        yield
        self.hidden -= 1

    def enter(self, function: Closure, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        code = function.code
        if code.co_flags & _UNREADABLE:
            raise UnsupportedError("it calls a coroutine")
        listing, slots = listing_of(code), calls.bound(self, function, args, kwargs)
        slots += [NULL] * (len(listing.names) - len(slots) - len(code.co_freevars))
        frame = Frame(listing, function.globals, [*slots, *function.closure])
        if code.co_flags & inspect.CO_GENERATOR:
            return self.made(Stream(self._generate(frame)))
        return self._run_in(frame).stack.pop()

    def _run_in(self, frame: Frame) -> Frame:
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
                frame = self._run_in(frame)
            if not self._yielded:
                return
            yield self.outside.open(self._yielded.pop())

    def start_generator(self) -> None:
        self.push(None)

    def suspend(self) -> None:
        if self.frame.listing.code.co_flags & inspect.CO_GENERATOR and self.in_fork is self.frame:
            raise UnsupportedError("a generator's items depend on data")
        self._yielded.append(self.pop())
        self.push(None)

    def callback(self, function: Any) -> Callable[..., Any]:
        """A function that Lanewise's own code can call, as `lw.grad` does."""

        def called(*args: Any, **kwargs: Any) -> Any:
            outer, self.in_native_code = self.in_native_code, True
            found = self.call_function(function, *map(self.admitted, args), **kwargs)
            self.in_native_code = outer
            return calls.for_lanewise(self, found)

        return called

    def _invoke(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.callback(self.outside.at(function, "{}", function))(*args, **kwargs)

    # Values

    def open(self, item: Any) -> Any:
        if type(item) is Lost:
            raise item.refusal
        return self.outside.open(item)

    def contents(self, item: Any) -> Any:
        return self.outside.contents(self.open(item))

    def settled(self, item: Any) -> Any:
        """With nothing unopened at any depth, for native code to read."""
        item = self.contents(item)
        if type(item) is slice:
            return slice(*map(self.settled, parts_of(item)))
        if isinstance(item, tuple | list):
            parts = [*map(self.settled, item)]
            if all(map(operator.is_, parts, item)):
                return item
            return tuple.__new__(type(item), parts) if isinstance(item, tuple) else parts
        if type(item) is dict and any(
            type(x) in (Outside, tuple, list, dict) for x in item.values()
        ):
            return {key: self.settled(part) for key, part in item.items()}
        return item

    def made(self, item: Any) -> Any:
        """Note when an object came to be, with those in it."""
        if id(item) not in self.births:
            self.births[id(item)] = item, self.steps, len(self.recording.bodies)
            for part in parts_of(item):
                if isinstance(part, list | dict | set | tuple):
                    self.made(part)
        return item

    def admitted(self, item: Any) -> Any:
        """What native code has given."""
        if type(item) is np.ndarray:
            raise UnsupportedError("it has no translation")
        return item if calls.is_plain(item) else self.made(item)

    def require_own(self, item: Any) -> None:
        """An object may change only if no other round, branch or call can see it."""
        if type(item) is Outside:
            raise UnsupportedError(f"it changes a {type(item.real).__name__} from outside")
        depth = self.births[id(item)][2] if id(item) in self.births else 0
        for body in self.recording.bodies[depth:]:
            if not any(item is cell for cell in self.cells.get(body, ())):
                raise UnsupportedError(f"{body.name} changes a {type(item).__name__}")

    def require_outer(self, item: Any) -> None:
        """It must hold nothing that a body has made, now that the body has ended."""
        depth = len(self.recording.bodies)
        if type(item) not in (Outside, Lost) and self.births.get(id(item), (0, 0, 0))[2] > depth:
            raise UnsupportedError(f"a {type(item).__name__} leaves a loop or a branch")

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return self._result(function, *operands)

    def call_function(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.hiding():
            return self._call(function, args, kwargs)

    # Actions

    def _result(self, function: Callable[..., Any], *operands: Any) -> Any:
        with self.hiding():
            return self.admitted(operations.result(self, function, operands))

    def _call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self.admitted(calls.call(self, function, args, kwargs))

    def _items(self, iterable: Any, at_most: int | None) -> list[Any]:
        with self.hiding():
            return iteration.items(self, iterable, at_most)

    def _function(self, code: CodeType) -> Any:
        return self.made(Closure(code, self.frame.globals))

    def load_global(self, name: str) -> None:
        self.push(self.outside.global_(self.frame.globals, name))

    def push_globals(self) -> None:
        self.push(self.outside.at(self.frame.globals, "{}", self.frame.globals))

    def make_cell(self, slot: int) -> None:
        self.frame.slots[slot] = self.made(Cell(self.frame.slots[slot]))

    def load_cell(self, slot: int) -> None:
        cell = self.frame.slots[slot]
        item = cell.contents if type(cell) is Cell else self.outside.field(cell, "cell_contents")
        if item is NULL:
            raise NameError(f"{self.frame.listing.names[slot]} is not bound")
        self.push(item)

    def store_cell(self, slot: int) -> None:
        self.require_own(cell := self.frame.slots[slot])
        cell.contents = self.pop()

    def special(self, name: str) -> None:
        self.push(operations.special(self, self.pop(), name))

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
            found = iteration.advance(self, self.iterator())
        if found is None:
            stack.pop()
            self.frame.next = self._target
        else:
            stack[-1:] = found

    def iterator(self) -> Iteration | Stream | Outside:
        """That of the `for` loop which the frame is at."""
        top = self.frame.stack[-1]
        found: Iteration = self.outside.iteration(top) if type(top) is Outside else top
        return found
