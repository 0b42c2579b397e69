"""DLPack for CUDA's memory, in stream order.

NumPy makes and consumes these capsules too, believing them the host's. It touches no element.

The protocol orders the borrower's work after the lender's. It does not order the reverse, when the
memory goes back and is reused at once. So unless both sides use one stream, returning it waits.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lanewise.errors import DeviceError, DTypeError
from lanewise.ir.dtypes import as_dtype
from lanewise.runtime import gpu
from lanewise.runtime.buffers import address_of
from lanewise.runtime.device_array import DeviceArray, array_at
from lanewise.runtime.gpu.devices import Device
from lanewise.runtime.gpu.pool import Allocation
from lanewise.tensor.interop import dlpack

_NO_ORDER, _LEGACY_STREAM = -1, 1  # as DLPack numbers streams; all of our work goes to the second


class _Loan:
    """Keeps memory alive, and after its own end for as long as `wait(driver)` takes."""

    def __init__(self, device: Device, owner: Any, wait: Callable[[Any], None]) -> None:
        weakref.finalize(self, _settle, device, wait, owner).atexit = False


def _settle(device: Device, wait: Callable[[Any], None], owner: Any) -> None:
    with suppress(DeviceError), device.using() as driver:  # a failed device reports itself later
        wait(driver)


def _shares_our_stream(source: Any) -> bool:
    """DLPack has no way to ask a producer, so this knows only of PyTorch."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return False
    return not torch.cuda.current_stream(source.device).cuda_stream


def to_array(source: Any, number: int) -> DeviceArray:
    """A producer's memory on the GPU with this number."""
    device = gpu.get(gpu.canonical(f"cuda:{number}"))
    outline = dlpack.to_array(source, stream=_LEGACY_STREAM)
    as_dtype(outline.dtype)  # refuses complex numbers
    address = address_of(outline)
    if address % outline.itemsize:
        raise DTypeError(f"a GPU cannot read {outline.dtype} elements that are not aligned")
    owner: Any = outline
    if not _shares_our_stream(source):
        owner = _Loan(device, outline, lambda driver: driver.finish())
    layout = outline.dtype, outline.shape, outline.strides
    return DeviceArray(
        Allocation(device, address, address, owner), 0, *layout, outline.flags.writeable
    )


def to_capsule(array: DeviceArray, stream: Any, max_version: Any) -> Any:
    """For a consumer that works in `stream`. `dlpack.needs_copy` must be false."""
    stream = _LEGACY_STREAM if stream is None else stream
    if type(stream) is not int or not (0 < stream < 1 << 64 or stream == _NO_ORDER):
        raise BufferError(f"stream must be None, -1, 1, 2 or a stream's address, not {stream!r}")
    device, owner = array.block.device, None
    if stream != _LEGACY_STREAM:  # by the time that it is waited for, it may have been destroyed
        owner = _Loan(device, array, lambda driver: driver.finish_every_stream())
    if stream not in (_LEGACY_STREAM, _NO_ORDER):
        with device.using() as driver:
            driver.order(_LEGACY_STREAM, stream)
    outline = array_at(array.address, array.shape, array.strides, array, owner).view(array.dtype)
    capsule = dlpack.to_capsule(outline, False, max_version=max_version)
    dlpack.label_of(capsule).device[:] = dlpack.device_code(device.name)
    return capsule
