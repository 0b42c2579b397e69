"""A module bound to the numbers of one call, so that calling it again costs almost no Python."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import GuardFailed
from lanewise.runtime import borrowing, buffers, interrupts, threads
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals
from lanewise.runtime.executable import Executable
from lanewise.runtime.module import Allocate, Compute, Header, Site
from lanewise.runtime.records import HUGE_PAGES_FROM, State
from lanewise.runtime.run import Run, first_frame, measured, word
from lanewise.runtime.runner import WORTH_SHARING, runner
from lanewise.runtime.watching import watching

# Is told of each site that a run reaches, and of the seconds that the work there took.
Observer: TypeAlias = Callable[[Run, Executable, Site, float], None]

_WORTH_RELEASING_GIL = 10_000  # estimated cycles
_UNTOUCHED_FROM = 1 << 25  # bytes. So many zeros come from the system, and cost nothing until used.
_NOTHING = partial(np.empty, 0)


def bind(
    executable: Executable, numbers: Sequence[int | float], to_host: Collection[int] = ()
) -> Plan | None:
    """None if the module's guards fail. `to_host` are the outputs to bring back from a GPU."""
    try:
        state = _bound_state(executable, numbers) if executable.module.code else None
    except GuardFailed:
        return None
    executable.link()
    if executable.device == "cpu":
        return Plan(executable, numbers, state)
    from lanewise.runtime.gpu.plan import DevicePlan

    return DevicePlan(executable, numbers, state, to_host)


def _bound_state(executable: Executable, numbers: Sequence[int | float]) -> Array:
    """Run the first part of the code. What it leaves is where each call starts."""
    module = executable.module
    frame = first_frame(module)
    start = [0] * (frame + Header.PARAMETERS) + [*map(word, numbers)]
    start[State.INTERPRETER], start[State.BLOCKS] = interrupts.interpreter_address(), module.blocks
    start[State.NEXT], start[State.FRAME], start[frame + Header.ONE] = executable.address, frame, 1
    start[frame + Header.THREADS] = threads.get_num_threads()
    state = np.empty(frame + module.registers + module.cases * Header.CASE_WORDS, np.int64)
    state[: len(start)] = start
    if runner()((state,), 0, 1) < 0:
        Run(executable, state, [], 0, 1).finish()
    words = state.data
    words[State.NEXT] = words[frame + Header.RESUME]
    words[State.ARRAYS] = module.inputs + len(module.outputs) + len(module.derivations)
    words[State.FIRST_ARRAY] = len(start)
    words[State.RELEASES_GIL] = words[frame + Header.CYCLES] >= _WORTH_RELEASING_GIL
    return state[: frame + words[frame + Header.WORDS]].copy()


class Plan:
    __slots__ = (
        "_cleared", "_run",
        "allocators", "executable", "large_outputs", "numbers", "shares", "source", "state",
    )  # fmt: skip

    source: Callable[[], Any]  # gives the graph that the module was compiled from, to explain it

    def __init__(self, executable: Executable, numbers: Sequence[int | float], state: Any) -> None:
        self.executable, self.numbers, self.state = executable, numbers, state
        self.allocators: list[Callable[[], Any]] = []
        self.large_outputs: list[tuple[int, int]] = []  # their positions and bytes
        self._cleared: list[int] = []  # the words that spare `run` a kernel which stores zeros
        if state is None:
            return
        module = executable.module
        read = state.data[first_frame(module) :].__getitem__
        self._run = executable.runner
        self.shares = read(Header.CYCLES) >= WORTH_SHARING
        for position, (dtype, shape, strides) in enumerate(module.outputs):
            if position in module.late_outputs:
                self.allocators.append(_NOTHING)
            else:
                layout = tuple(map(read, shape)), tuple(map(read, strides))
                self.allocators.append(self._allocator(position, *layout, dtype.dtype))

    def _allocator(
        self, position: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
    ) -> Callable[[], Any]:
        module, size = self.executable.module, math.prod(shape) * dtype.itemsize
        self.large_outputs += [(position, size)] * (size >= HUGE_PAGES_FROM)
        zeroed = size >= _UNTOUCHED_FROM and position in module.clearings
        if zeroed:
            self._cleared.append(first_frame(module) + module.clearings[position])
        return buffers.allocator(shape, strides, dtype, zeroed=zeroed)

    @property
    def is_one_native_call(self) -> bool:
        """Whether a run on its inputs and outputs needs nothing more of Python, unless it fails."""
        module = self.executable.module
        if self.state is None or self.executable.device != "cpu":
            return False
        asks = any(isinstance(site, Compute | Allocate) for site in module.sites)
        return not (asks or self._cleared or module.derivations)

    def run(self, arrays: list[Any], derived: Sequence[Any] = ()) -> list[int] | None:
        """Run on the inputs in `arrays`, and append the outputs to it.

        Returns the values of `ir.control.measured`, if there are any.
        """
        for allocate in self.allocators:
            arrays.append(allocate())
        return self.launch(arrays, threads.MAX_THREADS, None, derived, self._cleared)

    def launch(
        self,
        arrays: list[Any],
        max_threads: int = threads.MAX_THREADS,
        lender: str | None = None,
        derived: Sequence[Any] = (),
        cleared: Sequence[int] = (),
    ) -> list[int] | None:
        """Run on the inputs, outputs and derived values: arrays, or `buffers.memory_at` them.

        `lender` is the path of a library whose OpenMP threads may be spinning.
        """
        if self.state is None:
            return None
        if (watcher := watching.get()) is not None:
            watcher.note_run(self, [*arrays, *derived], max_threads)
        pool, count = 0, 1
        if self.shares and max_threads > 1:
            pool, count = borrowing.ready(lender) if lender else threads.ready()
            count = count if count < max_threads else max_threads
        state, module = self.state.copy(), self.executable.module
        if cleared:
            state[cleared] = -1
        try:
            launches = self._run((state, *arrays, *derived), pool, count)
            if launches < 0:
                launches = Run(self.executable, state, arrays, pool, count).finish()
        except BaseException:
            Run(self.executable, state, arrays, pool, count).abandon()
            totals.launches += int(state[State.LAUNCHES])
            raise
        totals.launches += launches
        return measured(module, state) if module.measured else None

    def step_through(self, arrays: list[Any], max_threads: int, after: Observer) -> None:
        """Run as `launch` does, but stop after each kernel."""
        pool, count = threads.ready() if self.shares and max_threads > 1 else (0, 1)
        run = _Paused(self.executable, self.state.copy(), arrays, pool, min(count, max_threads))
        run.after, run.state[State.PAUSES] = after, True
        run.complete(arrays)


class _Paused(Run):
    after: Observer

    def resume(self, memory: tuple[Any, ...], pool: int, threads: int) -> int:
        run, start = self.executable.runner, time.perf_counter()
        launches = run(memory, pool, threads)
        self._seconds = time.perf_counter() - start
        return launches

    def visit(self, owner: Executable, site: Site) -> None:
        super().visit(owner, site)
        self.after(self, owner, site, self._seconds)
