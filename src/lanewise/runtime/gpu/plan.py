"""A GPU program bound to the sizes of one call.

Running it queues the launches and returns. It waits only after a kernel that can report a fault,
so an error is raised by the call that caused it, before any of the caller's memory is written.
"""

from __future__ import annotations

import itertools
import math
from array import array
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import ShapeError
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Evaluator
from lanewise.runtime.counters import totals
from lanewise.runtime.device_array import DeviceArray, reach
from lanewise.runtime.gpu import devices
from lanewise.runtime.gpu.devices import Device, Loaded
from lanewise.runtime.gpu.fallback import HostStep
from lanewise.runtime.gpu.pool import Block
from lanewise.runtime.plan import word
from lanewise.runtime.program import Buffer, Launch, Program
from lanewise.runtime.watching import watching
from lanewise.targets.gpu.printer import has_words_in_memory

# Where each buffer is in one call: a block, and the offset of its first element.
Places: TypeAlias = dict[Buffer, tuple[Block, int]]

MAX_THREADS = 1 << 31  # of one launch; drivers count them, or the groups, in 32 bits
_MAX_LAUNCHES = 1 << 16  # that one step is split into


class _Step:
    """One launch, with all of its arguments but the memory."""

    def __init__(self, device: Device, launch: Launch, code: Loaded, evaluate: Evaluator) -> None:
        self.launches, self._device, self._code = [launch], device, code
        self._groups = evaluate(launch.items)
        if self._groups * launch.kernel.group_size > MAX_THREADS * _MAX_LAUNCHES:
            raise ShapeError("the tensors have too many elements to loop over")
        self._has_words_in_memory = has_words_in_memory(launch.kernel, device.machine)
        self._words = array("q", [0])
        self._buffers: list[tuple[int, Buffer]] = []
        for position, argument in enumerate(launch.arguments, 1):
            if isinstance(argument, Buffer):
                self._buffers.append((position, argument.whole))
                start = evaluate(argument.within[1]) if argument.within else 0
                self._words.append(start * argument.dtype.itemsize)
            else:
                self._words.append(word(evaluate(argument)))

    def run(self, places: Places) -> Check | None:
        """Returns the check that failed, if one did."""
        (launch,), driver = self.launches, self._device.driver
        words, handles = self._words[:], []
        for position, buffer in self._buffers:
            block, offset = places[buffer]
            handles.append(block.handle)
            words[position] += offset
        status = launch.status and places[launch.status][0].handle
        if launch.status:
            driver.clear_word(status)
        size = launch.kernel.group_size
        for first in range(0, self._groups, MAX_THREADS // size):
            words[0], groups = first, min(self._groups - first, MAX_THREADS // size)
            if self._has_words_in_memory:
                stored = self._device.upload(np.frombuffer(words, np.int64)).block
                driver.launch(self._code.handle, groups, size, [*handles, stored.handle], None)
            else:
                driver.launch(self._code.handle, groups, size, handles, words)
        if launch.status is None:
            return None
        reported = np.empty(4, np.uint8)
        driver.download(status, 0, reported)
        code = int(reported.view(np.int32)[0])
        return launch.faults[~code] if code else None


class DevicePlan:
    """Inputs may be host arrays, which are copied in each call, and back if they are written.

    So are the outputs whose positions are in `to_host`.
    """

    def __init__(self, program: Program, evaluate: Evaluator, to_host: Collection[int]) -> None:
        device = self._device = devices.get(program.device)
        self._program, self._evaluate, self._to_host = program, evaluate, to_host
        self._outputs = []
        for position, (buffer, (shape, strides)) in enumerate(program.outputs.items()):
            dtype, sizes = buffer.dtype.dtype, tuple(map(evaluate, shape))
            steps = tuple(evaluate(stride) * dtype.itemsize for stride in strides)
            self._outputs.append((reach(sizes, steps, dtype.itemsize)[1], (dtype, sizes, steps)))
            if position not in to_host:
                device.require(dtype)

        self._steps: list[_Step | HostStep] = []
        code = dict(zip(program.launches, program.code))
        launches = [launch for launch in program.launches if evaluate(launch.items) > 0]
        for on_host, run in itertools.groupby(launches, lambda x: x.fallback and x.purpose):
            if on_host:
                self._steps.append(HostStep(device, {x: code[x] for x in run}, evaluate))
            else:
                self._steps += [_Step(device, x, code[x], evaluate) for x in run]
        self._used = {a.whole for x in launches for a in x.arguments if isinstance(a, Buffer)}
        patches = [x.purpose.patch for x in launches if x.commits and x.purpose]
        self._written = {patch[1].whole for patch in patches if patch}
        regions = [[b for b in region if b in self._used] for region in program.regions]
        self._regions = [(max(map(self._bytes, each)), each) for each in regions if each]

    def _bytes(self, buffer: Buffer) -> int:
        return int(math.prod(map(self._evaluate, buffer.shape))) * buffer.dtype.itemsize

    def run(self, arrays: list[Any], derived: Sequence[Any] = ()) -> None:
        """Run on the inputs in `arrays`, and append the outputs to it."""
        with self._device.using():
            take = self._device.pool.take
            outputs = [DeviceArray(take(size), 0, *layout) for size, layout in self._outputs]
            self._launch([*arrays, *outputs, *derived])
            arrays += [x.download() if k in self._to_host else x for k, x in enumerate(outputs)]

    def launch(self, arrays: list[Any]) -> None:
        """Run on the inputs, outputs and derived values."""
        with self._device.using():
            self._launch(arrays)

    def _launch(self, arrays: list[Any]) -> None:
        if (watcher := watching.get()) is not None:
            watcher.note_run(self._program, self._evaluate, arrays, 1)
        places, staged = self._place(arrays)
        for step in self._steps:
            if isinstance(step, HostStep):
                step.announce()
            else:
                totals.launches += 1
            if (fault := step.run(places)) is not None:
                raise fault.error(fault.message % tuple(map(self._evaluate, fault.numbers)))
        for original, copy in [(original, copy.download()) for original, copy in staged]:
            original[...] = copy

    def one_by_one(self, arrays: list[Any], max_threads: int) -> dict[Launch, Callable[[], int]]:
        """As `Plan.one_by_one`. A fallback stands under its first launch."""
        with self._device.using():
            places, _ = self._place(arrays)

        def run(step: _Step | HostStep) -> int:
            with self._device.using() as driver:
                fault = step.run(places)
                driver.finish()
            return fault is not None

        return {step.launches[0]: partial(run, step) for step in self._steps}

    def _place(self, arrays: list[Any]) -> tuple[Places, list[tuple[Any, DeviceArray]]]:
        """Also returns the host arrays that will be written, each with its copy."""
        program, places, staged = self._program, {}, []
        given = len(program.inputs) - len(program.derived)
        buffers = [*program.inputs[:given], *program.outputs, *program.inputs[given:]]
        for buffer, each in zip(buffers, arrays):
            if buffer in self._used:
                resident = each if type(each) is DeviceArray else self._device.upload(each)
                places[buffer] = resident.block, resident.offset
                if resident is not each and buffer in self._written:
                    staged.append((each, resident))
        for size, region in self._regions:
            places.update(dict.fromkeys(region, (self._device.pool.take(size), 0)))
        return places, staged
