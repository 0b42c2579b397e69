"""A GPU's module, bound to the numbers of one call.

The runner takes the same steps as on the CPU, and returns to Python for each that needs the driver.
Launches are only queued. A run waits after a kernel that can report a fault, so an error is raised
by the call that caused it, and for a size or a condition that comes from data.
"""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from lanewise.errors import ShapeError
from lanewise.runtime import module as sites
from lanewise.runtime.buffers import Array, memory_at
from lanewise.runtime.counters import totals
from lanewise.runtime.device_array import DeviceArray, reach
from lanewise.runtime.executable import Executable
from lanewise.runtime.gpu import devices, fallback
from lanewise.runtime.gpu.deafness import Deafness
from lanewise.runtime.gpu.pool import Allocation
from lanewise.runtime.module import Header, Layout, Place, Site
from lanewise.runtime.plan import Observer, Plan
from lanewise.runtime.run import Run, measured
from lanewise.runtime.watching import watching

MAX_THREADS = 1 << 31  # of one launch; drivers count them, or the groups, in 32 bits
_MAX_LAUNCHES = 1 << 16  # that one step is split into

# OpenCL has no addresses. So a register holds the number of a block, and below it an offset.
_OFFSET_BITS = 44


class _DeviceRun(Run):
    def __init__(self, plan: DevicePlan, arrays: list[Any], after: Observer | None = None) -> None:
        super().__init__(plan.executable, plan.state.copy(), arrays, 0, 1)
        self._device, self._after = plan.device, after
        self._blocks: list[Allocation] = []
        self.deafness = Deafness()
        self._reserved: dict[tuple[bool, int], int] = {}  # which block each register has

    def address_of(self, resident: DeviceArray) -> int:
        self._blocks.append(resident.block)
        return (len(self._blocks) - 1 << _OFFSET_BITS) + resident.offset

    def _memory(self, place: Place) -> tuple[Allocation, int]:
        """The first element of an empty part may lie before its block."""
        address = self.word_at(place)
        number = address + (1 << _OFFSET_BITS - 1) >> _OFFSET_BITS
        return self._blocks[number], address - (number << _OFFSET_BITS)

    def _layout(self, layout: Layout) -> tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...]]:
        strides = tuple(stride * layout.dtype.itemsize for stride in self.sizes(layout.strides))
        return layout.dtype.dtype, self.sizes(layout.shape), strides

    def allocate(self, slot: int, layout: Layout) -> int:
        dtype, shape, strides = self._layout(layout)
        block = self._device.pool.take(reach(shape, strides, dtype.itemsize)[1])
        self.arrays[slot] = DeviceArray(block, 0, dtype, shape, strides)
        return self.address_of(self.arrays[slot])

    def visit(self, owner: Executable, site: Site) -> None:
        start = time.perf_counter()
        if isinstance(site, sites.DeviceLaunch | sites.OnHost) and site.is_deaf:
            self.deafness.begin()
        match site:
            case sites.DevicePoll():
                self.deafness.end()
                return
            case sites.DeviceLaunch():
                if (groups := self.registers[site.groups]) <= 0:
                    return
                self._launch(owner, site, groups)
            case sites.DeviceReserve():
                for register, size in site.blocks:
                    self._reserve(register, self.registers[size])
            case sites.DeviceLoad():
                number = DeviceArray(*self._memory(site.place), site.dtype.dtype, (), ())
                self.registers[site.result] = int(number.download())
            case sites.OnHost():
                if self._after is None:
                    fallback.announce(self._device.name, site.reason)
                buffers = [
                    (DeviceArray(*self._memory(place) + self._layout(layout)), is_written)
                    for place, layout, is_written in site.buffers
                ]
                fallback.run(site.module, self.sizes(site.parameters), buffers)
            case _:
                super().visit(owner, site)
        if self._after is not None:
            self._device.driver.finish()
            self._after(self, owner, site, time.perf_counter() - start)

    def _reserve(self, register: int, size: int) -> None:
        """What the register held before is no longer needed, in a loop or by another size class."""
        key = self.registers[Header.CALLER] == 0, register
        number = self._reserved.setdefault(key, len(self._blocks))
        self._blocks[number : number + 1] = [self._device.pool.take(size)]
        self.registers[register] = number << _OFFSET_BITS

    def _launch(self, owner: Executable, site: sites.DeviceLaunch, groups: int) -> None:
        assert owner.kernels is not None
        kernel, code = owner.module.kernels[site.kernel], owner.kernels[site.kernel]
        driver, size = self._device.driver, kernel.group_size
        if groups * size > MAX_THREADS * _MAX_LAUNCHES:
            raise ShapeError("the tensors have too many elements to loop over")
        words, handles = array("q", [0]), []
        for place, is_address in site.arguments:
            block, number = self._memory(place) if is_address else (None, self.word_at(place))
            handles += [block.handle] if block else []
            words.append(number)
        status = site.status and self._memory(site.status)[0].handle
        if site.status:
            driver.clear_word(status)
        totals.launches += self._after is None
        for first in range(0, groups, MAX_THREADS // size):
            words[0], count = first, min(groups - first, MAX_THREADS // size)
            if kernel.has_words_in_memory:
                stored = self._device.upload(np.frombuffer(words, np.int64)).block
                driver.launch(code.handle, count, size, [*handles, stored.handle], None)
            else:
                driver.launch(code.handle, count, size, handles, words)
        if site.status:
            reported = np.empty(4, np.uint8)
            driver.download(status, 0, reported)
            if fault := int(reported.view(np.int32)[0]):
                raise self.error(site.faults[~fault])


class DevicePlan(Plan):
    """Inputs may be host arrays, which are copied in each call, and back if they are written.

    So are the outputs whose positions are in `to_host`.
    """

    __slots__ = ("_to_host", "device")

    def __init__(
        self,
        executable: Executable,
        numbers: Sequence[int | float],
        state: Array | None,
        to_host: Collection[int],
    ) -> None:
        self.device, self._to_host = devices.get(executable.device), to_host
        for position, layout in enumerate(executable.module.outputs):
            if position not in to_host:
                self.device.require(layout.dtype.dtype)
        super().__init__(executable, numbers, state)

    def _allocator(
        self, position: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
    ) -> Callable[[], Any]:
        steps = tuple(stride * dtype.itemsize for stride in strides)
        size, pool = reach(shape, steps, dtype.itemsize)[1], self.device.pool
        return lambda: DeviceArray(pool.take(size), 0, dtype, shape, steps)

    def run(self, arrays: list[Any], derived: Sequence[Any] = ()) -> list[int] | None:
        first = len(arrays)
        with self.device.using():
            arrays += [allocate() for allocate in self.allocators]
            sizes = self._launch(arrays, derived)
            for position in self._to_host:
                arrays[first + position] = arrays[first + position].download()
        return sizes

    def launch(
        self,
        arrays: list[Any],
        max_threads: int = 1,
        lender: str | None = None,
        derived: Sequence[Any] = (),
        cleared: Sequence[int] = (),
    ) -> list[int] | None:
        with self.device.using():
            return self._launch(arrays, derived)

    def _launch(self, arrays: list[Any], derived: Sequence[Any]) -> list[int] | None:
        if self.state is None:
            return None
        if (watcher := watching.get()) is not None:
            watcher.note_run(self, [*arrays, *derived], 1)
        return self._complete(_DeviceRun(self, arrays), [*arrays, *derived])

    def step_through(self, arrays: list[Any], max_threads: int, after: Observer) -> None:
        with self.device.using():
            self._complete(_DeviceRun(self, arrays, after), arrays.copy())

    def _complete(self, run: _DeviceRun, given: list[Any]) -> list[int] | None:
        module, resident = self.executable.module, given.copy()
        addresses = [0] * len(given)
        for slot in module.used:
            if type(given[slot]) is not DeviceArray:
                resident[slot] = self.device.upload(given[slot])
            addresses[slot] = run.address_of(resident[slot])
        try:
            run.complete([*map(memory_at, addresses)])
        finally:  # a loop that fails leaves its earlier rounds
            staged = [slot for slot in module.written if resident[slot] is not given[slot]]
            with run.deafness.ending(begins=bool(staged)):
                for slot, copy in [(slot, resident[slot].download()) for slot in staged]:
                    given[slot][...] = copy
        return measured(module, run.state)
