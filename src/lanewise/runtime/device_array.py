"""Strided arrays in a GPU's memory."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from lanewise.runtime.buffers import Array
    from lanewise.runtime.gpu.pool import Allocation


def reach(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """How many bytes of an array lie before its first element, and how many it spans."""
    if 0 in shape:
        return 0, 0
    steps = [(size - 1) * stride for size, stride in zip(shape, strides)]
    return -sum(step for step in steps if step < 0), sum(map(abs, steps)) + itemsize


def array_at(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], like: Any, *owners: Any
) -> Array:
    """Opaque elements as wide as those of `like`. The result keeps that alive, and `owners`."""
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{like.itemsize}"}
    interface = {"version": 3, "data": (address, False), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=(like, owners)))


class DeviceArray:
    """Stands where a CPU tensor has its NumPy array, and has what calls use of that."""

    __slots__ = ("__weakref__", "block", "device", "dtype", "flags", "offset", "shape", "strides")

    def __init__(
        self,
        block: Allocation,
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writeable: bool = True,
    ) -> None:
        """`offset` is that of the first element. It and the strides are in bytes."""
        self.block, self.offset, self.device = block, offset, block.device.name
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.flags = SimpleNamespace(writeable=writeable)

    @property
    def address(self) -> int:
        return self.block.address + self.offset

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """Where in the block its lowest byte is, and how many lie from there to its highest."""
        before, size = reach(self.shape, self.strides, self.itemsize)
        return self.offset - before, size

    def window(self, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> DeviceArray:
        """A view, with strides and offset in bytes from the first element. Nothing is checked."""
        start = self.offset + offset
        return DeviceArray(self.block, start, self.dtype, shape, strides, self.flags.writeable)

    def view(self, dtype: np.dtype[Any]) -> DeviceArray:
        """The same bytes as another dtype, by NumPy's rules. A GPU also needs them aligned."""
        shape, strides = self.shape, self.strides
        if dtype.itemsize != self.itemsize:
            outline = self._outline().view(dtype)
            shape, strides = outline.shape, outline.strides
            if self.address % dtype.itemsize:
                raise ValueError(f"the first element is not aligned for {dtype}")
        return DeviceArray(self.block, self.offset, dtype, shape, strides, self.flags.writeable)

    def copy(self, order: str = "K") -> DeviceArray:
        """A copy with the same strides."""
        start, size = self.span
        device = self.block.device
        with device.using() as driver:
            block = device.pool.take(size)
            if size:
                driver.copy(block.handle, self.block.handle, start, size)
        return DeviceArray(block, self.offset - start, self.dtype, self.shape, self.strides)

    def download(self) -> Array:
        """A copy on the host with the same strides. It waits for the device."""
        start, size = self.span
        memory = np.empty(size, np.uint8)
        if size:
            with self.block.device.using() as driver:
                driver.download(self.block.handle, start, memory)
        first = (self.offset - start) * bool(size)
        return np.ndarray(self.shape, self.dtype, memory, first, self.strides if size else None)

    def upload(self, source: Array) -> None:
        """Overwrite all of the span with that of a host array, which has the same strides."""
        start, size = self.span
        if size:
            first = source.__array_interface__["data"][0] - (self.offset - start)
            memory = array_at(first, (size // self.itemsize,), (self.itemsize,), source)
            with self.block.device.using() as driver:
                driver.upload(self.block.handle, start, memory.view(np.uint8))

    def tobytes(self) -> bytes:
        return self.download().tobytes()

    def _outline(self) -> Array:
        """An array at this one's address, for NumPy to reason about. Reading it would crash."""
        return array_at(self.address, self.shape, self.strides, self)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Lets NumPy tell whether arrays overlap, at no cost to those on the host."""
        if function is not np.shares_memory:
            return NotImplemented
        a, b = (x._outline() if type(x) is DeviceArray else x for x in args)
        return np.shares_memory(a, b, **kwargs)
