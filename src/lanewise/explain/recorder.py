"""Watches one call, and notes and times all that it runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from lanewise.errors import GuardFailed, LanewiseError
from lanewise.explain import state
from lanewise.explain.anatomy import Part
from lanewise.explain.code import KernelCode
from lanewise.explain.dissection import Dissection, Launch, Work
from lanewise.explain.listing import OperatorListing
from lanewise.explain.sources import calling_line, line_at
from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Operation, Step
from lanewise.explain.timing import Stopwatch
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Evaluator
from lanewise.runtime import threads
from lanewise.runtime.buffers import Array, address_of
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.plan import Plan
from lanewise.runtime.watching import watched_by

_AFTER_PROGRAM = "it starts another program, and Python runs in between"
_AFTER_FALLBACK = "a fallback runs before it"
_AFTER_BREAK = "the graph breaks before it"
_COMMITS = "it writes to the caller's memory, which waits until nothing else can fail"
_UNRELATED = "it reads no earlier kernel's result, and none loops over the same sizes"


class Recorder:
    """A `Watcher`. Closing `undo` puts back what the call has changed."""

    def __init__(self, undo: ExitStack) -> None:
        self.steps: list[Step] = []
        self.threads = 1
        self._undo = undo
        self._preserved: set[Any] = set()
        self._results = state.ReturnedMemory()
        self._stopwatch = Stopwatch()
        self._dissections: dict[Any, Dissection] = {}
        self._kernels: dict[tuple[Dissection, str], dict[Part, Kernel]] = {}
        self._count = 0
        self._seconds: dict[Any, dict[Launch, float]] = {}
        self._codes: dict[Any, KernelCode] = {}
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

    def note_run(self, plan: Plan, arrays: list[Any], max_threads: int) -> None:
        if plan.source not in self._dissections:
            self._dissections[plan.source] = Dissection(plan)
        dissection = self._dissections[plan.source]
        schedule, evaluate = dissection.schedule, dissection.evaluator(plan)
        memory = dict(zip(schedule.arrays, arrays))
        written = [schedule.inputs[slot] for slot in plan.executable.module.written]
        for array in map(memory.get, written):
            if isinstance(array, np.ndarray | DeviceArray):  # a door guards the addresses it gives
                self.preserve_array(array)
        restorers = [state.saved(state.memory_of(memory[b], b, evaluate)) for b in written]

        def undone(measure: Callable[..., Any], *arguments: Any) -> Any:
            """Every run starts from the same inputs, and so does the real one that follows."""
            try:
                return measure(plan, arrays, *arguments)
            finally:
                for restore in restorers:
                    restore()

        try:
            work = undone(dissection.survey, evaluate)
        except (LanewiseError, GuardFailed):  # the real run will say why
            return
        key = plan, *((part, each.runs) for part, each in work.items())
        if key not in self._seconds:
            timed = partial(undone, dissection.timed, max_threads)
            self._seconds[key] = self._stopwatch.medians(timed)
        self.threads = max(self.threads, min(max_threads, threads.get_num_threads()))
        writers = {buffer: self._results.writers_of(memory[buffer]) for buffer in schedule.inputs}
        kernels = self._add_run(dissection, work, evaluate, writers)
        for launch, seconds in self._seconds[key].items():
            kernel, code = kernels[launch[0]], dissection.code_of(launch, self._codes)
            kernel.launches[code] = kernel.launches.get(code, 0) + seconds
            if why := dissection.launches_of(launch).fallback:
                kernel.device, kernel.fallback = "cpu", f"{dissection.device} {why}"
        for buffer in schedule.outputs:
            self._results.add(memory[buffer], writers.get(buffer, []))
        self._boundary = _AFTER_PROGRAM

    def _add_run(
        self,
        dissection: Dissection,
        work: dict[Part, Work],
        evaluate: Evaluator,
        writers: dict[Buffer, list[int]],
    ) -> dict[Part, Kernel]:
        """`writers` has the numbers of the kernels that wrote each buffer, and is added to."""
        caller, parts = calling_line(), list(work)
        kernels = self._kernels.setdefault((dissection, caller), {})
        operations = {}
        if not all(part in kernels for part in parts):
            listing = OperatorListing(dissection.graph, evaluate, caller)
            operations = {part: listing.operations(part) for part in parts}
        for part, done in work.items():
            if part not in kernels:
                reason = self._boundary if part is parts[0] else _reason_for(part)
                reads = sorted({number for b in done.read for number in writers.get(b, ())})
                kernels[part] = self._new_kernel(dissection.device, operations[part], reason, reads)
            kernel = kernels[part]
            kernel.calls += done.runs
            kernel.bytes_read += done.total(done.read)
            kernel.bytes_written += done.total(done.written)
            for buffer in done.written:
                writers.setdefault(buffer, []).append(kernel.number)
        return kernels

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
                seconds = self._stopwatch.median(run)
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
    is_final = part.group.visibility is Visibility.FINAL
    return _COMMITS if is_final else part.group.refusal or _UNRELATED
