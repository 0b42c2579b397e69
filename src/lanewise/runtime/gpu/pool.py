"""Keeps a GPU's memory for reuse, since allocating and freeing it both wait for the device.

A block may be handed out again while queued work still uses it. That is safe because all of a
device's work runs in one queue, in order.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from lanewise.errors import OutOfMemoryError

if TYPE_CHECKING:
    from lanewise.runtime.gpu.devices import Device

_SMALLEST = 512
_SIZES_PER_DOUBLING = 8  # so at most an eighth of a block is wasted
_IDLE_SHARE = 4  # blocks that nothing uses hold at most a quarter of the memory


class Allocation:
    """Memory on a device. If it is another library's, `owner` keeps it alive."""

    __slots__ = ("__weakref__", "address", "device", "handle", "owner")

    def __init__(self, device: Device, handle: Any, address: int, owner: Any = None) -> None:
        self.device, self.handle, self.address, self.owner = device, handle, address, owner


class _Pooled(Allocation):
    """Its owner is the list of idle blocks that it returns to."""

    __slots__ = ()

    def __del__(self) -> None:
        self.owner.append((self.handle, self.address))  # any thread may do this, at any time


class Allocator:
    """Its methods are called inside `device.using()`."""

    def __init__(self, device: Device) -> None:
        self._device, self._driver = device, device.driver
        self._idle: defaultdict[int, list[tuple[Any, int]]] = defaultdict(list)  # by size
        self.held = 0  # bytes, idle or not

    @property
    def idle(self) -> int:
        return sum(size * len(blocks) for size, blocks in self._idle.items())

    def check(self, size: int) -> None:
        if size > (largest := self._driver.largest_allocation):
            raise self._refusal(size, f"no one tensor may take over {_amount(largest)}")

    def take(self, size: int) -> Allocation:
        self.check(size)
        step = max((1 << size.bit_length()) // (2 * _SIZES_PER_DOUBLING), _SMALLEST)
        size = min(max(-(-size // step), 1) * step, self._driver.largest_allocation)
        idle = self._idle[size]
        handle, address = idle.pop() if idle else self._allocate(size)
        return _Pooled(self._device, handle, address, idle)

    def release(self) -> None:
        """Give the idle blocks back to the driver."""
        idle = [(size, len(blocks)) for size, blocks in self._idle.items()]
        self._driver.finish()
        for size, count in idle:
            for _ in range(count):
                self.held -= size
                self._driver.free(self._idle[size].pop()[0])

    def _allocate(self, size: int) -> tuple[Any, int]:
        if self.idle > self._driver.memory_bytes // _IDLE_SHARE:
            self.release()
        if (memory := self._try(size)) is None:
            gc.collect()  # tensors in cycles
            self.release()
            if (memory := self._try(size)) is None:
                total = _amount(self._driver.memory_bytes)
                raise self._refusal(size, f"tensors hold {_amount(self.held)} of its {total}")
        self.held += size
        return memory

    def _try(self, size: int) -> tuple[Any, int] | None:
        """Some drivers promise more memory than they have, so the total is checked here."""
        try:
            fits = self.held + size <= self._driver.memory_bytes
            return self._driver.allocate(size) if fits else None
        except OutOfMemoryError:
            return None

    def _refusal(self, size: int, reason: str) -> OutOfMemoryError:
        where = f"{self._device.name} ({self._driver.hardware})"
        return OutOfMemoryError(f"out of memory: {where} has no room for {_amount(size)}; {reason}")


def _amount(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
