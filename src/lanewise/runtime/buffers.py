"""Host memory. NumPy owns it; these functions allocate it and look at it."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import ShapeError
from lanewise.ir import dtypes
from lanewise.runtime import recycling
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.records import ALIGNMENT, HUGE_PAGES_FROM, c_function

Array: TypeAlias = np.ndarray[Any, Any]

# NumPy aligns to 16 bytes, so every 64-byte store would straddle two cache lines. Avoiding that
# costs nearly two microseconds, which pays from about here.
_ALIGN_FROM_BYTES = 1 << 19
MAX_BYTES = 1 << 62
MAX_DIMS = 64  # NumPy's
ARRAY_DATA = object.__basicsize__ // 8  # the word of an array that holds its address


def address_of(array: object) -> int:
    if type(array) is DeviceArray:
        return array.address
    return ctypes.c_size_t.from_address(id(array) + 8 * ARRAY_DATA).value


# Stands in for an array whose memory another library owns: ctypes keeps its address in that place.
memory_at: Callable[[int], object] = (ctypes.c_char * 0).from_address


def allocator(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any], *, zeroed: bool = False
) -> Callable[[], Array]:
    """A function that makes an array with these dense strides. Only a large one can be `zeroed`."""
    size = math.prod(shape) * dtype.itemsize
    if size >= MAX_BYTES:
        raise ShapeError(f"a tensor of shape {shape} is too large to address")
    steps = [stride for stride, extent in zip(strides, shape) if extent != 1]
    in_c_order = not size or steps == sorted(steps, reverse=True)
    byte_strides = None if in_c_order else tuple(stride * dtype.itemsize for stride in strides)
    if size < _ALIGN_FROM_BYTES:
        if in_c_order:
            return functools.partial(np.empty, shape, dtype)
        return lambda: np.ndarray(shape, dtype, strides=byte_strides)

    take: Callable[[int], Array] = functools.partial(np.zeros if zeroed else np.empty, dtype="u1")
    if size >= HUGE_PAGES_FROM and not zeroed:
        take = recycling.Recycler().take

    def allocate() -> Array:
        memory = take(size + ALIGNMENT)
        return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT, byte_strides)

    return allocate


def prefer_huge_pages(address: int, size: int) -> None:
    """For fresh memory from another library's allocator. NumPy's asks for them itself."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _advise()((address | mmap.PAGESIZE - 1) + 1, size - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)


@functools.cache
def _advise() -> Callable[[int, int, int], int]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(c_function("madvise"))


class _Window:
    """Describes part of an array's memory to NumPy, and keeps that memory alive."""

    __slots__ = ("__array_interface__", "owner")
    __array_interface__: dict[str, Any]
    owner: Array


def owner_of(array: Array) -> Array:
    """The first array that was made on this one's memory."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray | _Window):
        owner = owner.base.owner if isinstance(owner.base, _Window) else owner.base
    return owner  # type: ignore[no-any-return]


def view(array: Array, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
    """A view, with strides and offset in bytes from `array`'s first element. Nothing is checked."""
    window = _Window()
    window.owner = owner_of(array)  # so that a view of a view of a view forms no chain
    window.__array_interface__ = {
        "version": 3,
        "data": (address_of(array) + offset, not array.flags.writeable),
        "shape": shape,
        "strides": strides,
        "typestr": array.dtype.str,
    }
    result = np.asarray(window)
    return result if result.dtype is array.dtype else result.view(array.dtype)  # bfloat16


def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays share an element. Where that is too hard to decide, they do."""
    try:
        return bool(np.shares_memory(a, b, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _span(array: Array | DeviceArray) -> tuple[int, int]:
    if isinstance(array, DeviceArray):
        start = array.block.address + array.span[0]
        return start, start + array.span[1]
    if array.flags.forc:
        start = address_of(array)
        return start, start + array.nbytes
    return np.lib.array_utils.byte_bounds(array)


def neighbours(arrays: Sequence[Array], slots: Sequence[int]) -> list[int]:
    """Those of `slots` whose array's range of addresses meets another's. Only they can overlap."""
    found: set[int] = set()
    reach, furthest = 0, -1
    for (start, end), slot in sorted([(_span(arrays[slot]), slot) for slot in slots]):
        if start < reach:
            found.update((slot, furthest))
        if end > reach:
            reach, furthest = end, slot
    return sorted(found)


def overlaps_itself(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether two indices of a layout may name one element, as in a broadcast or a window."""
    reach = 0
    for stride, size in sorted((abs(t), n) for t, n in zip(strides, shape) if n > 1):
        if stride <= reach:
            return 0 not in shape
        reach += stride * (size - 1)
    return False


def readable(array: Array) -> Array:
    """The array if kernels can address it, and otherwise a copy that refuses writes."""
    dtype = array.dtype
    if array.device != "cpu":
        return array
    if dtype in dtypes.FROM_NUMPY or dtypes.as_dtype(dtype).dtype == dtype:
        size = dtype.itemsize
        if array.flags.forc or not any(stride % size for stride in array.strides):
            return array
    copy = array.astype(dtypes.as_dtype(dtype).dtype)
    copy.flags.writeable = False
    return copy
