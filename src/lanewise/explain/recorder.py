"""Watches one call, and notes and times all that it runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from lanewise.explain import state
from lanewise.explain.anatomy import Part, parts_of
from lanewise.explain.code import Code
from lanewise.explain.listing import Listing
from lanewise.explain.sources import calling_line, line_at
from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Operation, Step
from lanewise.explain.timing import Stopwatch
from lanewise.ir.scope import Evaluator
from lanewise.runtime import threads
from lanewise.runtime.buffers import Array
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.gpu import plan_for
from lanewise.runtime.program import Buffer, Launch, Program
from lanewise.runtime.runner import address_of
from lanewise.runtime.watching import watched_by

_AFTER_PROGRAM = "it starts another program, and Python runs in between"
_AFTER_FALLBACK = "a fallback runs before it"
_AFTER_BREAK = "the graph breaks before it"
_COMMITS = "it writes to the caller's memory, which waits until nothing else can fail"
_UNRELATED = "it reads no earlier kernel's result, and none loops over the same sizes"


class _Fault(Exception):
    """A kernel refused its data. The real run will say why."""


def _checked(step: Callable[[], int]) -> None:
    if step():
        raise _Fault


class Recorder:
    """A `Watcher`. Closing `undo` puts back what the call has changed."""

    def __init__(self, undo: ExitStack) -> None:
        self.steps: list[Step] = []
        self.threads = 1
        self._undo = undo
        self._preserved: set[Any] = set()
        self._results = state.Results()
        self._stopwatch = Stopwatch()
        self._parts = cache(parts_of)
        self._kernels: dict[tuple[Program, str], dict[Part, Kernel]] = {}
        self._count = 0
        self._seconds: dict[Evaluator, dict[Launch, float]] = {}
        self._codes: dict[Any, Code] = {}
        self._others: dict[tuple[str, str], Any] = {}
        self._boundary = ""  # what lies between the last program and the next

    def has_made(self, address: int) -> bool:
        return address in self._results.addresses

    def preserve(self, key: Any, save: Callable[[], Callable[[], None]]) -> None:
        if key not in self._preserved:
            self._preserved.add(key)
            self._undo.callback(save())

    def preserve_array(self, array: Array | DeviceArray) -> None:
        """What the call itself has made stays as it is: it may be a table kept for later."""
        if array.size and array not in self._results:
            key = address_of(array), array.itemsize, array.shape, array.strides
            self.preserve(key, partial(state.saved, array))

    def note_run(
        self, program: Program, evaluate: Evaluator, arrays: list[Any], max_threads: int
    ) -> None:
        given = program.inputs[: len(program.inputs) - len(program.derived)]
        inputs, outputs = dict(zip(given, arrays)), dict(zip(program.outputs, arrays[len(given) :]))
        parts = self._parts(program)
        written = {b: inputs[b] for part in parts for b in part.written(evaluate) if b in inputs}
        for array in written.values():
            if isinstance(array, np.ndarray | DeviceArray):  # a door guards the addresses it gives
                self.preserve_array(array)
        if evaluate not in self._seconds:
            steps = plan_for(program, evaluate, range(len(outputs))).one_by_one(arrays, max_threads)
            try:
                self._seconds[evaluate] = self._time(steps, written, evaluate)
            except _Fault:
                return
        self.threads = max(self.threads, min(max_threads, threads.get_num_threads()))
        writers = {buffer: self._results.writers_of(x) for buffer, x in inputs.items()}
        self._add_run(program, evaluate, writers)
        for buffer, array in outputs.items():
            self._results.add(array, writers.get(buffer, []))
        self._boundary = _AFTER_PROGRAM

    def _time(
        self, steps: dict[Launch, Callable[[], int]], written: dict[Buffer, Any], sizes: Evaluator
    ) -> dict[Launch, float]:
        """Every round starts from the same inputs, and so does the real run that follows."""
        restorers = [state.saved(state.memory_of(x, b, sizes)) for b, x in written.items()]

        def reset() -> None:
            for restore in restorers:
                restore()

        checked = [partial(_checked, step) for step in steps.values()]
        return dict(zip(steps, self._stopwatch.median_seconds(checked, reset)))

    def _add_run(
        self, program: Program, evaluate: Evaluator, writers: dict[Buffer, list[int]]
    ) -> None:
        """`writers` has the numbers of the kernels that wrote each buffer, and is added to."""
        seconds, caller = self._seconds[evaluate], calling_line()
        parts = [p for p in self._parts(program) if any(x in seconds for x in p.launches)]
        kernels = self._kernels.setdefault((program, caller), {})
        operations = {}
        if not all(part in kernels for part in parts):
            listing = Listing(program, parts, evaluate, caller)
            operations = {part: listing.operations(part) for part in parts}
        libraries = dict(zip(program.launches, program.code))
        for part in parts:
            read, written = part.read(evaluate), part.written(evaluate)
            if part not in kernels:
                reason = self._boundary if part is parts[0] else _reason_for(part)
                reads = sorted({number for buffer in read for number in writers.get(buffer, ())})
                kernels[part] = new = self._new_kernel(
                    program.device, operations[part], reason, reads
                )
                if why := part.launches[0].fallback:
                    new.device, new.fallback = "cpu", f"{program.device} {why}"
            kernel = kernels[part]
            kernel.calls += 1
            kernel.bytes_read += sum(read.values())
            kernel.bytes_written += sum(written.values())
            for launch in filter(seconds.__contains__, part.launches):
                source = libraries[launch].source if launch.kernel.group_size else None
                code = self._codes.setdefault(libraries[launch], Code(launch.kernel, source))
                kernel.launches[code] = kernel.launches.get(code, 0) + seconds[launch]
            for buffer in written:
                writers.setdefault(buffer, []).append(kernel.number)

    def _new_kernel(
        self, device: str, operations: list[Operation], reason: str, reads: list[int]
    ) -> Kernel:
        self._count += 1
        for operation in operations:
            operation.kernels.append(self._count)
        self.steps.append(kernel := Kernel(self._count, device, operations, reason, reads))
        return kernel

    def fall_back(self, name: str, origin: str, run: Callable[[], Any], *, is_pure: bool) -> Any:
        fallback = self._once(Fallback, name, origin)
        with watched_by(None):  # whatever it calls is part of its own time
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            if is_pure:
                (seconds,) = self._stopwatch.median_seconds([run])
        fallback.seconds += seconds
        fallback.calls += 1
        self._boundary = _AFTER_FALLBACK if self._count else ""
        return result

    def note_break(self, reason: str, origin: str) -> None:
        self._once(GraphBreak, reason, origin)
        self._boundary = _AFTER_BREAK if self._count else ""

    def _once(self, kind: type[Fallback | GraphBreak], what: str, origin: str) -> Any:
        origin = origin or calling_line()
        if (what, origin) not in self._others:
            self._others[what, origin] = step = kind(what, line_at(origin))
            self.steps.append(step)
        return self._others[what, origin]


def _reason_for(part: Part) -> str:
    return _COMMITS if part.launches[0].commits else part.purpose.refusal or _UNRELATED
