"""A program bound to the sizes of one call, so that calling it again costs almost no Python."""

from __future__ import annotations

import math
import struct
from array import array as packed
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lanewise.errors import CompilerBugError, LanewiseError, ShapeError
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Evaluator
from lanewise.runtime import borrowing, buffers, interrupts, records, threads
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals
from lanewise.runtime.program import Buffer, Launch, Program
from lanewise.runtime.records import ALIGNMENT, FAULT_BITS, Step
from lanewise.runtime.runner import runner
from lanewise.runtime.watching import watching

# All in estimated cycles.
_CHUNK = 12_000  # claiming a chunk costs about 200, and a late thread holds up one at most
_LONG_CHUNK, _ENOUGH_CHUNKS = 400_000, 256  # long chunks keep the prefetchers running
_WORTH_SHARING = 36_000
_WORTH_RELEASING_GIL = 10_000


def _aligned(size: int) -> int:
    return (size + ALIGNMENT - 1) & -ALIGNMENT


def word(number: int | float) -> int:
    if isinstance(number, float):
        return int(struct.unpack("q", struct.pack("d", number))[0])
    return (number + 2**63) % 2**64 - 2**63


class Plan:
    __slots__ = (
        "_allocators",
        "_arena_bytes",
        "_evaluate",
        "_launches",
        "_program",
        "_run",
        "_scratch_bytes",
        "_shared_scratch_bytes",
        "_shares",
        "_words",
    )

    def __init__(self, program: Program, evaluate: Evaluator) -> None:
        self._program, self._evaluate = program, evaluate  # the program keeps its code mapped
        self._allocators = [
            buffers.allocator(
                tuple(map(evaluate, shape)), tuple(map(evaluate, strides)), buffer.dtype.dtype
            )
            for buffer, (shape, strides) in program.outputs.items()
        ]
        given = len(program.inputs) - len(program.derived)
        arrays = [*program.inputs[:given], *program.outputs, *program.inputs[given:]]
        places = {buffer: (slot, 0) for slot, buffer in enumerate(arrays)}
        self._arena_bytes = 0
        for region in program.regions:
            places.update(dict.fromkeys(region, (Step.IN_ARENA, self._arena_bytes)))
            self._arena_bytes += _aligned(max(map(self._bytes, region)))

        self._launches: list[Launch] = []
        self._scratch_bytes = self._shared_scratch_bytes = 0
        self._shares = False
        steps: list[int] = []
        total = 0
        for launch, code in zip(program.launches, program.code):
            items, cycles = evaluate(launch.items), max(evaluate(launch.cycles), 1)
            if items > 0:
                total += items * cycles
                self._launches.append(launch)
                steps += [code.address, *self._schedule(launch, items, cycles)]
                for argument in launch.arguments:
                    if isinstance(argument, Buffer):
                        slot, start = places[argument.whole]
                        offset = evaluate(argument.within[1]) if argument.within else 0
                        steps += (slot, start + offset * argument.dtype.itemsize)
                    else:
                        steps += (Step.NUMBER, word(evaluate(argument)))

        if total >= 2**63:  # only a broadcast gets here, and its counters would wrap
            raise ShapeError("the tensors have too many elements to loop over")
        has_arena = self._arena_bytes or self._scratch_bytes
        interpreter = interrupts.interpreter_address() if steps else 0
        header = [interpreter, total >= _WORTH_RELEASING_GIL, len(arrays) if has_arena else -1]
        self._words = packed(
            "q", [*header, self._arena_bytes, len(self._launches), *steps]
        ).tobytes()
        self._run = runner() if steps else None

    def _bytes(self, buffer: Buffer) -> int:
        return int(math.prod(map(self._evaluate, buffer.shape))) * buffer.dtype.itemsize

    def _schedule(self, launch: Launch, items: int, cycles: int) -> list[int]:
        """The fields of a `Step` after the kernel's address."""
        if len(launch.arguments) > records.MAX_ARGUMENTS:
            raise CompilerBugError(f"{launch.kernel.name} has too many arguments")
        scratch = _aligned(self._evaluate(launch.scratch_bytes))
        self._scratch_bytes = max(self._scratch_bytes, scratch)
        grain = items
        if items > 1 and items * cycles >= _WORTH_SHARING:
            grain = max(_CHUNK // cycles, min(items // _ENOUGH_CHUNKS, _LONG_CHUNK // cycles), 1)
            self._shares = True
            self._shared_scratch_bytes = max(self._shared_scratch_bytes, scratch)
        return [items, grain, launch.commits, scratch, len(launch.arguments)]

    def run(self, arrays: list[Array], derived: Sequence[Array] = ()) -> None:
        """Run on the inputs in `arrays`, and append the outputs to it."""
        for allocate in self._allocators:
            arrays.append(allocate())
        self.launch([*arrays, *derived] if derived else arrays)

    def launch(
        self, arrays: list[Any], max_threads: int = threads.MAX_THREADS, lender: str | None = None
    ) -> None:
        """Run on the inputs, outputs and derived values: arrays, or `runner.memory_at` them.

        `lender` is the path of a library whose OpenMP threads may be spinning.
        """
        if self._run is None:
            return
        if (watcher := watching.get()) is not None:
            watcher.note_run(self._program, self._evaluate, arrays, max_threads)
        pool, count = 0, 1
        if self._shares and max_threads > 1:
            pool, count = borrowing.ready(lender) if lender else threads.ready()
            count = count if count < max_threads else max_threads
        if self._arena_bytes or self._scratch_bytes:
            scratch = max(self._scratch_bytes, self._shared_scratch_bytes * count)
            arena = np.empty(self._arena_bytes + scratch + ALIGNMENT, np.uint8)
            status = self._run(self._words, (*arrays, arena), pool, count)
        else:
            status = self._run(self._words, tuple(arrays), pool, count)
        totals.launches += len(self._launches)
        if status:
            step, code = divmod(status, 1 << FAULT_BITS)
            raise self._error(self._launches[step].faults[code - 1])

    def one_by_one(self, arrays: list[Any], max_threads: int) -> dict[Launch, Callable[[], int]]:
        """For each launch, a function that runs it alone and returns its status. For timing."""
        pool, count = threads.ready() if self._shares and max_threads > 1 else (0, 1)
        count = min(count, max_threads)
        scratch = max(self._scratch_bytes, self._shared_scratch_bytes * count)
        memory = (*arrays, np.empty(self._arena_bytes + scratch + ALIGNMENT, np.uint8))
        words, start = packed("q", self._words), records.Plan.WORDS
        words[records.Plan.STEPS] = 1
        steps: dict[Launch, Callable[[], int]] = {}
        for launch in self._launches:
            end = start + Step.WORDS + 2 * len(launch.arguments)
            alone = words[: records.Plan.WORDS] + words[start:end]
            steps[launch], start = partial(runner(), alone.tobytes(), memory, pool, count), end
        return steps

    def _error(self, fault: Check) -> LanewiseError:
        return fault.error(fault.message % tuple(map(self._evaluate, fault.numbers)))
