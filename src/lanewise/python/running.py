"""Runs one call of a jitted function: region by region, with Python's own work between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.python.direct import Direct, beyond, can_carry_out
from lanewise.python.executor import NULL, Frame
from lanewise.python.listing import READ_THE_FRAME, listing_of
from lanewise.python.regions import Declined, Region, place_of, values_in
from lanewise.python.resume import resume
from lanewise.python.script import Stop
from lanewise.runtime.counters import totals
from lanewise.runtime.watching import watching

_OVERHEAD = 25_000  # nanoseconds, to enter a region and to leave it
_PATIENCE = 40 * _OVERHEAD  # that regions may lose in one call, before Python runs the rest
_BINDING = 3  # times that, to bind its code to new sizes and numbers
_MAX_NEW_READINGS = 4  # of one region in one call
_MAX_REGIONS = 512


def start(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The first region begins here, so that it guards the function and binds its arguments."""
    return function(*args, **kwargs)


def first_frames(*values: Any) -> list[Frame]:
    return [Frame(listing_of(start.__code__), globals(), [*values])]


def fall_back(name: str, stop: Stop, origin: str, run: Callable[[], Any], *, strict: bool) -> Any:
    if strict:
        if stop.may_raise:
            run()  # the function's own error says more
        place = f"{origin}: " if origin else ""
        raise UnsupportedError(f"{place}{name} cannot be compiled: {stop.reason}")
    totals.fallbacks += 1
    if (watcher := watching.get()) is None:
        return run()
    return watcher.fall_back(f"{name} ({stop.reason})", origin, run, is_pure=False)


class Invocation:
    """`balance` is the time that its regions have saved so far, roughly."""

    def __init__(
        self, regions: dict[Hashable, Region], name: str, package: str, strict: bool, thrifty: bool
    ) -> None:
        self._regions, self._name, self._package = regions, name, package
        self._strict, self._thrifty = strict, thrifty
        self._new_readings: dict[Region, int] = {}
        self._forks: set[Hashable] = set()
        self._visited: set[Region] = set()
        self.balance, self.first_reason = 0, ""
        self.may_raise = False  # whether the latest region ended at what looks like a mistake

    def finish(self, frames: list[Frame], results: Any) -> Any:
        """Go on from the end of a region, which has left these frames."""
        while True:
            self.balance += results[1] // 2 - _OVERHEAD
            if results[0].stop is None:
                return frames
            self.may_raise = results[0].stop.may_raise
            self._carry_out(frames, results[0].stop)
            if len(frames) == 1 and frames[0].has_returned:
                return frames[0].stack.pop()
            try:
                frames, results = self._advance(frames)
                continue
            except Declined as declined:
                stop, raised = declined.stop, []
            except BaseException as error:  # an interrupt, say, which the frames' handlers must see
                stop, raised = None, [error]
            if stop is None:
                frames[-1].last = frames[-1].next
                _unwind(frames, 1, raised)
            else:
                self._hand_over(frames, stop)
            return frames[0].stack.pop()

    def _advance(self, frames: list[Frame]) -> tuple[Any, Any]:
        """What the next region leaves, with its exit and its work."""
        if self._thrifty and self.balance < -_PATIENCE:
            raise Declined("its regions are too small to pay")
        if self._thrifty and len({frame.listing for frame in frames}) < len(frames):
            self.balance = -_PATIENCE
            raise Declined("each level of its recursion would need regions of its own")
        results = self._run_region(frames, values := values_in(frames))
        made = results[0].build(values, results)
        frames.clear()  # which the callers still hold
        return made, results[:2]

    def _run_region(self, frames: list[Frame], values: list[Any]) -> Any:
        region = self._regions.get(place := place_of(frames))
        if region is None:
            if len(self._regions) >= _MAX_REGIONS:
                self._regions.clear()
            region = self._regions[place] = Region(frames, self._name, self._package)
        bindings = region.bindings
        if (results := region.replay(values)) is not None:
            if region in self._visited:  # a loop's rounds may never repeat their numbers
                self.balance -= _BINDING * _OVERHEAD * (region.bindings - bindings)
            self._visited.add(region)
            return results
        self._new_readings[region] = count = self._new_readings.get(region, 0) + 1
        if count > _MAX_NEW_READINGS and self._thrifty:
            self.balance = -_PATIENCE
            raise Declined("its rounds all differ")
        return region.run(values)

    def _is_new(self, frames: list[Frame]) -> bool:
        """Whether the call forks here for the first time. If not, Python is running a loop."""
        place = tuple((frame.listing, frame.next) for frame in frames)
        is_new = place not in self._forks
        self._forks.add(place)
        return is_new

    def _hand_over(self, frames: list[Frame], stop: Stop) -> None:
        frame = frames[-1]
        origin = frame.listing.origin(min(frame.next, frame.listing.end - 1))
        name, run = f"the rest of {frame.listing.code.co_name}", partial(_unwind, frames, 1)
        fall_back(name, stop, origin, run, strict=self._strict)

    def _carry_out(self, frames: list[Frame], stop: Stop) -> None:
        """Do the instruction that a region stopped at, or if need be the rest of its frame."""
        frame = frames[-1]
        actions, name = frame.listing.instructions[frame.next].actions, _subject(frame)
        is_first = frame.listing.code is start.__code__
        origin = "" if is_first else frame.listing.origin(frame.next)
        self.first_reason = self.first_reason or f"{name}: {stop.reason}"
        if stop.is_fork and name == "if" and not stop.hands_over and self._is_new(frames):
            _step(frames)  # Python only picks the next region, so this is no fallback
            return
        if frame.listing.must_raise(frame.next):
            stop = Stop("it raises", hands_over=True, may_raise=True)
        if stop.hands_over or not can_carry_out(actions) or name in READ_THE_FRAME:
            name = self._name if is_first else f"the rest of {frame.listing.code.co_name}"
            run = partial(_unwind, frames, len(frames))
        else:
            run = partial(_step, frames)
        fall_back(name, stop, origin, run, strict=self._strict)


def _step(frames: list[Frame]) -> None:
    try:
        return Direct(frames[-1]).step()
    except BaseException as error:
        raised = [error.with_traceback(beyond(error.__traceback__))]
    _unwind(frames, len(frames), raised)


def _unwind(frames: list[Frame], depth: int, raised: list[BaseException] | None = None) -> None:
    """Have CPython run the frames from the innermost out to number `depth`, and on if one raises.

    The outermost frame stays, and holds the result.
    """
    while True:
        frame, result = frames[-1], NULL
        try:
            if frame.has_returned and raised:
                raise raised.pop()
            if frame.has_returned:
                result = frame.stack.pop()
            else:
                result = resume(frame, raised.pop() if raised else None)
        except BaseException as error:
            if len(frames) == 1:
                raise
            raised = [error]
        if len(frames) == 1:
            frame.stack[:], frame.next = [result], frame.listing.end
            return
        frames.pop()
        if not raised:
            frames[-1].stack.append(result)
            if len(frames) < depth:
                return


def _subject(frame: Frame) -> str:
    """What the next instruction does, in a word."""
    instruction, stack = frame.listing.instructions[frame.next], frame.stack
    for action in instruction.actions or ():
        match action:
            case ("null",):
                stack = [*stack, NULL]
            case "call", count, names:
                return _callee(stack, count + (names is None))
            case ("call_spread",):
                return _callee(stack, 2)
            case "apply", function, _:
                return str(function.__name__.strip("_"))
            case str(name), *arguments if name in _SUBJECTS:
                return _SUBJECTS[name].format(*arguments)
    return str(instruction.name).lower()


def _callee(stack: list[Any], count: int) -> str:
    callee = next(x for x in stack[-count - 2 :] if x is not NULL)
    return str(getattr(callee, "__name__", type(callee).__name__))


_SUBJECTS: dict[str, str] = {
    "load_attribute": ".{}", "store_item": "setitem", "jump_if": "if", "iterate": "for",
    "advance": "for", "special": "with", "unpack": "unpacking", "store_cell": "assignment",
}  # fmt: skip
