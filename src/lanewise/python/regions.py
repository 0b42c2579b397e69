"""A stretch of a function from one position on, read, compiled and kept for later calls."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context, ContextVar
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from lanewise.errors import (
    CompilerBugError,
    DTypeError,
    LanewiseError,
    NeedsPython,
    TracingError,
    UnsupportedError,
    WriteError,
)
from lanewise.python.appending import Full
from lanewise.python.executor import NULL, Frame
from lanewise.python.exits import results_of
from lanewise.python.numbers import Overflow
from lanewise.python.objects import Refused
from lanewise.python.reader import Reader
from lanewise.python.script import Room, Script, Stop, TooLong, Unbuildable, Unjoinable
from lanewise.python.sharing import Shared
from lanewise.python.shortcuts import Shortcut, shortcut_to
from lanewise.python.sources import Guards, PythonText
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.bound import Bound, Outcome
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.trace import Closed

_MAX_READINGS = 32  # of one region, that differ in their guards
_MAX_RESTARTS = 40
_MAX_PERIOD = 3
_MAX_ROOM = 1 << 27
_QUIET = frozenset(["ignore", "warn"])
COMPILER_FAULTS = CompilerBugError, AssertionError, AttributeError, LookupError, RecursionError
_ERRSTATE = "np.errstate asks for more than warnings, which only NumPy can give"


class Unread(Exception):
    """No earlier reading of a region serves this call."""


class Declined(Exception):
    """The region has done nothing, and Python must run it.

    It `may_raise` if a check has failed, and `is_lasting` if later calls will fare no better.
    """

    def __init__(self, reason: str, *, may_raise: bool = False, is_lasting: bool = False) -> None:
        super().__init__(reason)
        self.stop, self.is_lasting = Stop(reason, True, may_raise), is_lasting


_task: ContextVar[Callable[..., Any] | None] = ContextVar("task", default=None)


class _Trace(CallTrace):
    def measure(self, symbol: Any) -> int | None:
        """In a body no example is truer than another."""
        place = self.late_sizes.measurements.get(symbol)
        return None if place is None or place.bodies else super().measure(symbol)


def _traced(*leaves: Any) -> Any:
    task = _task.get()
    assert task is not None
    return task(leaves)


class _Reading(Compiled):
    """`read(values)` gives the arguments of `call_scanned`, or None if a guard fails."""

    def __init__(self, name: str, guards: Guards, code: PythonText) -> None:
        super().__init__(_traced, name, Tensor, is_operator=False)
        self._guards, self.key, self.read = guards, code.key, code.function()
        self.uses_numpy = self.extends_arrays = False
        self.bindings = 0  # the calls whose sizes and numbers were new
        self.owns_errors = False  # whether a failed check is the very error that Python would raise

    def shortcut(self, values: Sequence[Any]) -> Shortcut | None:
        scanned = self.read(values)
        if scanned is None or (call := self._calls.get(scanned[1])) is None:
            return None
        return shortcut_to(call, scanned[1], self._guards, [_errstate] * self.uses_numpy)

    def trace(self, arguments: Any, same_as: tuple[int, ...] = ()) -> Closed[Outcome]:
        if _task.get() is None:
            raise Unread
        return super().trace(arguments, same_as)

    def _bind(self, *call: Any) -> Bound:
        self.bindings += 1
        return super()._bind(*call)

    def _new_trace(self) -> CallTrace:
        return _Trace(self._name)

    def _fall_back(self, reason: str, args: Any, kwargs: Any) -> NoReturn:
        raise Declined(reason, is_lasting=True)


def _errstate_variable() -> ContextVar[Any]:
    """NumPy keeps `np.errstate` in one, which is ten times as fast to read as `np.geterr`."""
    context = Context()
    context.run(np.seterr)
    return next(iter(context))


_errstate = _errstate_variable().get


@functools.lru_cache(maxsize=16)
def _raises_for_floats(errstate: object) -> bool:
    """`errstate` must be the current one."""
    return not _QUIET.issuperset(np.geterr().values())


def values_in(frames: Sequence[Frame]) -> list[Any]:
    return [x for frame in frames for x in (*frame.slots, *frame.stack)]


def place_of(frames: Sequence[Frame]) -> Hashable:
    """Equal for frames that differ only in their values."""
    positions = [(x.listing, id(x.globals), x.next, x.last, len(x.stack)) for x in frames]
    return *positions, *[value is NULL for value in values_in(frames)]


def _blank(frame: Frame) -> Frame:
    """It shows which places are empty, and keeps no value alive."""
    slots, stack = ([x if x is NULL else None for x in part] for part in (frame.slots, frame.stack))
    return replace(frame, slots=slots, stack=stack)


class Region:
    """`frames` show where it starts. `package` is that of the jitted function."""

    def __init__(self, frames: Sequence[Frame], name: str, package: str) -> None:
        self._name, self._package = name, package
        self._frames = [*map(_blank, frames)]
        self._room = Room()
        self.readings: tuple[_Reading, ...] = ()
        self.extends_arrays = False  # whether it gives one a method that only `Tensor` has

    @property
    def bindings(self) -> int:
        return sum(reading.bindings for reading in self.readings)

    def replay(self, values: Sequence[Any]) -> Any:
        """The results of its compiled code, or None if that has yet to be made for such values."""
        for reading in self.readings:
            if (scanned := reading.read(values)) is not None:
                if reading.uses_numpy and _raises_for_floats(_errstate()):
                    raise Declined(_ERRSTATE)
                args, key, arrays, tensors = scanned
                try:
                    return reading.call_scanned(args, key, arrays, tensors, {})
                except (Unread, DTypeError):  # an array's dtype may be none that compiles
                    continue
                except Full:
                    self._grow()
                    return self.replay(values)
                except LanewiseError as error:
                    raise _declined(reading, error) from None
        return None

    def shortcut(self, values: Sequence[Any]) -> Shortcut | None:
        return next(filter(None, (reading.shortcut(values) for reading in self.readings)), None)

    def run(self, values: Sequence[Any]) -> Any:
        """Read it for these values, compile it and run it."""
        script = Script(self._room)
        reader = self._explore(values, script)
        reading, keys = self._reading_for(reader), list(reader.outside.guards.leaves)
        if reading.uses_numpy and _raises_for_floats(_errstate()):
            raise Declined(_ERRSTATE)
        if (scanned := reading.read(values)) is None:
            raise Declined("what it reads changes by itself")

        def task(stand_ins: Sequence[Any]) -> Any:
            try:
                return self._read(values, Reader(script, dict(zip(keys, stand_ins)), self._package))
            except Exception as error:  # as when two arrays turn out to be one
                raise NeedsPython(str(error)) from error

        token, (args, key, arrays, tensors) = _task.set(task), scanned
        try:
            return reading.call_scanned(args, key, arrays, tensors, {})
        except Full:
            self._grow()
            return self.replay(values) or self.run(values)
        except LanewiseError as error:
            raise _declined(reading, error) from None
        except COMPILER_FAULTS as error:
            raise Declined(f"the compiler has failed: {error!r}", is_lasting=True) from None
        finally:
            _task.reset(token)

    def _grow(self) -> None:
        if self._room.elements >= _MAX_ROOM:
            self._room.elements = Room.elements
            raise Declined("a list grows too long", is_lasting=True)
        self._room.elements *= 8

    def _reading_for(self, reader: Reader) -> _Reading:
        code = reader.outside.guards.finish()
        reading = next((x for x in self.readings if x.key == code.key), None)
        if reading is None:
            reading = _Reading(self._name, reader.outside.guards, code)
            self.readings = (reading, *self.readings[: _MAX_READINGS - 1])
        reading.uses_numpy |= reader.uses_numpy
        reading.extends_arrays |= reader.extends_arrays
        self.extends_arrays |= reader.extends_arrays
        is_all_tensors = reader.tally.tensors > 0 and not (reader.uses_numpy or reader.may_catch)
        reading.owns_errors = (
            is_all_tensors or reader.extends_arrays or bool(reader.recording.stored)
        )
        return reading

    def _read(self, values: Sequence[Any], reader: Reader) -> tuple[Any, ...]:
        frames, places = [frame.copy() for frame in self._frames], itertools.count()
        for part in (part for frame in frames for part in (frame.slots, frame.stack)):
            part[:] = [
                NULL if x is NULL else reader.outside.at(values[place], "values[{}]", place)
                for x, place in zip(part, places)
            ]
        try:
            reader.read(frames)
            if reader.recording.stored and reader.uses_room:
                raise UnsupportedError("a loop writes in place, so it cannot be run again")
            return results_of(reader)
        finally:
            reader.outside.release()

    def _explore(self, values: Sequence[Any], script: Script) -> Reader:
        """Read it again and again, until the script is one that it can be read to an end by."""
        readers: list[Reader] = []

        def read() -> None:
            readers[:] = [Reader(script, None, self._package)]
            self._read(values, readers[0])

        for _ in range(_MAX_RESTARTS):
            recording = _Trace(self._name)
            scope = recording.graph.scope
            nominal, scope.measure = scope.measure, recording.measure
            try:
                trace.trace(recording, read)
            except Full:  # in the work so far, which has run to tell a size
                self._grow()
            except Exception as error:
                _learn(script, readers[0], error)
            else:
                return readers[0]
            finally:
                scope.measure = nominal  # or a cycle would keep the call's arrays
        raise Declined("it is too intricate to read", is_lasting=True)


def _learn(script: Script, reader: Reader, error: Exception) -> None:
    """Change the script so that the next reading does not meet this error."""
    if isinstance(error, Refused) and error.construct not in script.refused:
        _learn_of_construct(script, error)
        return
    end, reason = reader.steps, str(error) or type(error).__name__
    stop = Stop(reason, is_fork=isinstance(error, Unjoinable))
    if isinstance(error, Unbuildable):
        end, stop = reader.ownership.birth_of(error.item).step, Stop((script.stop or stop).reason)
    elif isinstance(error, TooLong):
        end, stop = error.step, Stop(script.last_refusal, hands_over=not error.by_rounds)
    elif not isinstance(error, UnsupportedError | Refused):
        stop = replace(stop, may_raise=True)
    if script.end is not None and end >= script.end:
        if script.end == 1:
            raise Declined(stop.reason, is_lasting=True)
        end, stop = 1, replace(stop, hands_over=True)
    script.end, script.stop = end, stop


def _learn_of_construct(script: Script, error: Refused) -> None:
    construct = error.construct
    if isinstance(error.__cause__, UnboundLocalError) and construct not in script.peeled:
        script.peeled.add(construct)  # the first round may bind what later ones read
    elif isinstance(error, Shared) and 0 < script.periods.get(construct, 0) < _MAX_PERIOD:
        script.periods[construct] += 1  # buffers that rotate may then be back in place
    elif isinstance(error, Shared) and _is_while(construct) and construct not in script.peeled:
        script.peeled.add(construct)  # it may be only the first round that shares an array
    else:
        script.refused[construct] = str(error)
        if isinstance(error.__cause__ or error, Shared | Unjoinable):
            script.forks.add(construct)


def _is_while(construct: Any) -> bool:
    listing, position, kind = construct
    return bool(kind == "loop" and listing.instructions[position].name != "FOR_ITER")


def _declined(reading: _Reading, error: LanewiseError) -> Exception:
    is_limit = isinstance(error, WriteError | TracingError | UnsupportedError | Overflow)
    is_final = reading.extends_arrays and isinstance(error, WriteError)  # NumPy lacks the method
    if is_final or (reading.owns_errors and not is_limit):
        return error
    return Declined(str(error), may_raise=True, is_lasting=not isinstance(error, WriteError))
