"""Watches one call, and notes and times all that it runs."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from lanewise.explain import state
from lanewise.explain.anatomy import Listing, Part, parts_of
from lanewise.explain.code import Code
from lanewise.explain.sources import line_at
from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Step
from lanewise.explain.timing import median_seconds
from lanewise.ir.scope import Evaluator
from lanewise.runtime import buffers, threads
from lanewise.runtime.buffers import Array
from lanewise.runtime.plan import Plan
from lanewise.runtime.program import Buffer, Launch, Program
from lanewise.runtime.runner import address_of
from lanewise.tensor.apply import user_line

_NEW_PROGRAM = "it starts another program, and Python runs in between"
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
        self._results: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        self._parts = cache(parts_of)
        self._kernels: dict[tuple[Program, str], dict[Part, Kernel]] = {}
        self._count = 0
        self._seconds: dict[Evaluator, dict[Launch, float]] = {}
        self._codes: dict[Any, Code] = {}
        self._others: dict[tuple[str, str], Any] = {}

    def preserve(self, key: Any, save: Callable[[], Callable[[], None]]) -> None:
        if key not in self._preserved:
            self._preserved.add(key)
            self._undo.callback(save())

    def preserve_array(self, array: Array) -> None:
        """What the call itself has made stays as it is: it may be a table kept for later."""
        if array.size and id(buffers.owner_of(array)) not in self._results:
            key = address_of(array), array.itemsize, array.shape, array.strides
            self.preserve(key, partial(state.saved, array))

    def note_run(
        self, program: Program, evaluate: Evaluator, arrays: list[Any], max_threads: int
    ) -> None:
        parts, inputs = self._parts(program), dict(zip(program.inputs, arrays))
        written = {b: inputs[b] for part in parts for b in part.written(evaluate) if b in inputs}
        for array in written.values():
            if isinstance(array, np.ndarray):  # a door that gives addresses guards them itself
                self.preserve_array(array)
        for array in arrays[len(inputs) :]:
            if isinstance(array, np.ndarray):
                self._results[id(buffers.owner_of(array))] = buffers.owner_of(array)
        if evaluate not in self._seconds:
            steps = Plan(program, evaluate).one_by_one(arrays, max_threads)
            try:
                self._seconds[evaluate] = _time(steps, written, evaluate)
            except _Fault:
                return
        self.threads = max(self.threads, min(max_threads, threads.get_num_threads()))
        self._add_run(program, evaluate, self._seconds[evaluate])

    def _add_run(self, program: Program, evaluate: Evaluator, seconds: dict[Launch, float]) -> None:
        parts = [p for p in self._parts(program) if any(x in seconds for x in p.launches)]
        caller = user_line()
        kernels = self._kernels.setdefault((program, caller), {})
        if not all(part in kernels for part in parts):
            self._add_kernels(kernels, parts, Listing(program, parts, evaluate, caller), evaluate)
        libraries = dict(zip(program.launches, program.code))
        for part in parts:
            kernel = kernels[part]
            kernel.calls += 1
            kernel.bytes_read += sum(part.read(evaluate).values())
            kernel.bytes_written += sum(part.written(evaluate).values())
            for launch in filter(seconds.__contains__, part.launches):
                code = self._codes.setdefault(libraries[launch], Code(launch.kernel))
                kernel.launches[code] = kernel.launches.get(code, 0) + seconds[launch]

    def _add_kernels(
        self, kernels: dict[Part, Kernel], parts: list[Part], listing: Listing, evaluate: Evaluator
    ) -> None:
        writers: dict[Buffer, list[int]] = {}
        for part in parts:
            operations = listing.operations(part)
            if part not in kernels:
                reason = part.purpose.refusal or _UNRELATED
                if part.launches[0].commits:
                    reason = _COMMITS
                if part is parts[0]:
                    reason = _NEW_PROGRAM if self._count else ""
                reads = {number for b in part.read(evaluate) for number in writers.get(b, ())}
                self._count += 1
                kernels[part] = Kernel(self._count, "cpu", operations, reason, sorted(reads))
                self.steps.append(kernels[part])
            for buffer in part.written(evaluate):
                writers.setdefault(buffer, []).append(kernels[part].number)

    def fall_back(self, name: str, origin: str, run: Callable[[], Any], *, is_pure: bool) -> Any:
        fallback = self._once(Fallback, name, origin)
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        fallback.seconds += median_seconds([run])[0] if is_pure else seconds
        fallback.calls += 1
        return result

    def note_break(self, reason: str, origin: str) -> None:
        self._once(GraphBreak, reason, origin)

    def _once(self, kind: type[Fallback | GraphBreak], what: str, origin: str) -> Any:
        if (what, origin) not in self._others:
            self._others[what, origin] = step = kind(what, line_at(origin))
            self.steps.append(step)
        return self._others[what, origin]


def _time(
    steps: dict[Launch, Callable[[], int]], written: dict[Buffer, Any], evaluate: Evaluator
) -> dict[Launch, float]:
    """Every round starts from the same inputs, and so does the real run that follows."""
    restorers = [state.saved(state.memory_of(x, b, evaluate)) for b, x in written.items()]

    def reset() -> None:
        for restore in restorers:
            restore()

    return dict(zip(steps, median_seconds([partial(_checked, s) for s in steps.values()], reset)))
