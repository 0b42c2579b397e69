"""NVIDIA's GPUs, through the driver API.

All work goes to the legacy default stream of the device's primary context. PyTorch uses the same
two unless told otherwise, so its memory is valid here and its work is in order with ours.
"""

from __future__ import annotations

import functools
import weakref
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver as cu

from lanewise.errors import DeviceError, OutOfMemoryError
from lanewise.targets.gpu import dialects, driver, nvrtc
from lanewise.targets.gpu.driver import Bytes

STREAM = 1  # CU_STREAM_LEGACY, and also DLPack's number for it
_ARGUMENT_BYTES = 4096


def checked(returned: tuple[Any, ...]) -> Any:
    """The result of a call to the driver. Queued work that failed makes a later call fail."""
    status, *results = returned
    if status:
        is_full = status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (OutOfMemoryError if is_full else DeviceError)(f"CUDA failed with {status.name}")
    return results[0] if results else None


@functools.cache
def _devices() -> list[Any]:
    try:
        started = cu.cuInit(0)
    except RuntimeError as error:  # the bindings load the library on their first call
        raise DeviceError(f"no NVIDIA driver is installed ({error})") from None
    if started[0] == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        raise DeviceError("the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES")
    checked(started)
    return [checked(cu.cuDeviceGet(number)) for number in range(checked(cu.cuDeviceGetCount()))]


def hardware() -> list[str]:
    names = [checked(cu.cuDeviceGetName(256, device)) for device in _devices()]
    return [name.partition(b"\0")[0].decode() for name in names]


class _Kernel:
    """Keeps its module loaded."""

    def __init__(self, function: Any) -> None:
        self.function = function


class Driver(driver.Driver):
    """A handle on memory is its address."""

    dialect = dialects.CUDA

    def __init__(self, number: int) -> None:
        device = _devices()[number]

        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(checked(cu.cuDeviceGetAttribute(key, device)))

        compiler, runs = nvrtc.version(), checked(cu.cuDriverGetVersion()) // 1000
        if runs < compiler[0]:  # within one major version, any driver runs any cubin
            raise DeviceError(
                f"the NVIDIA driver is for CUDA {runs}, and NVRTC for CUDA {compiler[0]}; update "
                f"the driver, or run `pip install 'cuda-bindings[all]=={runs}.*'`"
            )
        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self._target = nvrtc.architecture(10 * major + minor)
        self.hardware, self.version = (
            hardware()[number],
            f"{compiler} {self._target} {nvrtc.OPTIONS}",
        )
        limits = map(attribute, ("MAX_THREADS_PER_BLOCK", "MAX_SHARED_MEMORY_PER_BLOCK"))
        self.machine = driver.machine(
            "cuda", next(limits), next(limits), _ARGUMENT_BYTES, frozenset()
        )
        self.memory_bytes = self.largest_allocation = checked(cu.cuDeviceTotalMem(device))
        self._context = checked(cu.cuDevicePrimaryCtxRetain(device))
        self._stream = cu.CUstream(STREAM)
        self._retired: list[Any] = []  # modules that no program uses, but queued work may

    @contextmanager
    def current(self) -> Iterator[None]:
        """Pushing and popping leaves other libraries the device that they had chosen."""
        checked(cu.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            cu.cuCtxPopCurrent()

    def allocate(self, size: int) -> tuple[Any, int]:
        address = int(checked(cu.cuMemAlloc(size)))
        return address, address

    def free(self, handle: Any) -> None:
        checked(cu.cuMemFree(handle))

    def upload(self, handle: Any, offset: int, source: Bytes) -> None:
        """Unlike the async form, this is done with the source on return even if that is pinned."""
        checked(cu.cuMemcpyHtoD(handle + offset, source.ctypes.data, source.size))

    def download(self, handle: Any, offset: int, target: Bytes) -> None:
        checked(cu.cuMemcpyDtoH(target.ctypes.data, handle + offset, target.size))

    def copy(self, target: Any, source: Any, source_offset: int, size: int) -> None:
        checked(cu.cuMemcpyDtoDAsync(target, source + source_offset, size, self._stream))

    def clear_word(self, handle: Any) -> None:
        checked(cu.cuMemsetD32Async(handle, 0, 1, self._stream))

    def compile(self, source: str, name: str) -> tuple[Any, bytes]:
        binary = nvrtc.compile_source(source, self._target)
        return self.load(binary, name), binary

    def load(self, binary: bytes, name: str) -> Any:
        if retired := [self._retired.pop() for _ in range(len(self._retired))]:
            self.finish()
            for module in retired:
                checked(cu.cuModuleUnload(module))
        module = checked(cu.cuModuleLoadData(binary))
        kernel = _Kernel(checked(cu.cuModuleGetFunction(module, name.encode())))
        weakref.finalize(kernel, self._retired.append, module)
        return kernel

    def launch(
        self,
        kernel: Any,
        groups: int,
        group_size: int,
        blocks: Sequence[Any],
        words: array[int] | None,
    ) -> None:
        """The driver takes a pointer to each argument, and has copied them when it returns."""
        values = array("q", blocks) + (words or array("q"))
        first = values.buffer_info()[0]
        pointers = array("Q", range(first, first + 8 * (len(blocks) + (words is not None)), 8))
        grid = groups, 1, 1, group_size, 1, 1
        table = pointers.buffer_info()[0]
        checked(cu.cuLaunchKernel(kernel.function, *grid, 0, self._stream, table, 0))

    def finish(self) -> None:
        checked(cu.cuStreamSynchronize(self._stream))

    def finish_every_stream(self) -> None:
        checked(cu.cuCtxSynchronize())

    def order(self, first: int, then: int) -> None:
        if (first or STREAM) == (then or STREAM):
            return
        event = checked(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            checked(cu.cuEventRecord(event, cu.CUstream(first)))
            checked(cu.cuStreamWaitEvent(cu.CUstream(then), event, 0))
        finally:
            cu.cuEventDestroy(event)  # the driver keeps it until it has happened
