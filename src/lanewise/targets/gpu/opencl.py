"""OpenCL 1.2 and later, through PyOpenCL."""

from __future__ import annotations

import functools
import itertools
import warnings
from array import array
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import pyopencl as cl

from lanewise.errors import CompilerBugError, DeviceError, OutOfMemoryError
from lanewise.targets.gpu import dialects, driver, requirements
from lanewise.targets.gpu.driver import Bytes

_NO_DRIVER = (
    "no OpenCL driver is installed; install your GPU's, such as intel-opencl-icd or "
    "rocm-opencl-icd, or pocl-opencl-icd to run on the CPU"
)
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)
_LONG_ATOMICS = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}

# OpenCL hides addresses. These stand in for them, above all that a process can map.
_FIRST_ADDRESS, _ADDRESSES_PER_BUFFER = 1 << 62, 1 << 38
_unused_addresses: list[int] = []
_new_addresses = itertools.count(_FIRST_ADDRESS, _ADDRESSES_PER_BUFFER)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        kind = OutOfMemoryError if error.code in _OUT_OF_MEMORY else DeviceError
        raise kind(f"OpenCL: {error}") from error


def _listed(query: Any) -> list[Any]:
    """OpenCL reports an empty list as an error."""
    try:
        return list(query())
    except cl.Error:
        return []


@functools.cache
def _devices() -> list[Any]:
    """GPUs first, and among them those with memory of their own."""
    found = [x for platform in _listed(cl.get_platforms) for x in _listed(platform.get_devices)]
    usable = [x for x in found if x.available and x.compiler_available]
    return sorted(usable, key=lambda x: (not x.type & cl.device_type.GPU, x.host_unified_memory))


def hardware() -> list[str]:
    if not _devices():
        raise DeviceError(_NO_DRIVER)
    return [f"{device.name.strip()} ({device.platform.name})" for device in _devices()]


class Driver(driver.Driver):
    dialect = dialects.OPENCL

    def __init__(self, number: int) -> None:
        device = self._device = _devices()[number]
        extensions, single = set(device.extensions.split()), device.single_fp_config
        self.hardware = hardware()[number]
        if device.profile != "FULL_PROFILE" and "cles_khr_int64" not in extensions:
            raise DeviceError(f"{self.hardware} has no 64-bit integers")
        has = {
            requirements.FLOAT64: "cl_khr_fp64" in extensions,
            requirements.LONG_ATOMICS: extensions >= _LONG_ATOMICS,
            requirements.EXACT_DIVISION: single & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT,
        }
        self.machine = driver.machine(
            "opencl",
            min(device.max_work_group_size, device.max_work_item_sizes[0]),
            device.local_mem_size,
            device.max_parameter_size,
            frozenset(feature for feature, present in has.items() if not present),
        )
        self._options = ["-w"]
        if has[requirements.EXACT_DIVISION]:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self.version = (
            f"{self.hardware} {device.platform.version} {device.driver_version} {self._options}"
        )
        self.memory_bytes = device.global_mem_size
        self.largest_allocation = min(device.max_mem_alloc_size, _ADDRESSES_PER_BUFFER)
        self.keeps_subnormals = bool(single & cl.device_fp_config.DENORM)
        self._addresses: dict[int, int] = {}
        with _translated():
            self._context = cl.Context([device])
            self._queue = cl.CommandQueue(self._context)

    def current(self) -> AbstractContextManager[Any]:
        return _translated()

    def allocate(self, size: int) -> tuple[Any, int]:
        with _translated():
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            self.clear_word(buffer)  # a driver may put off allocating until the first use
        address = _unused_addresses.pop() if _unused_addresses else next(_new_addresses)
        return buffer, self._addresses.setdefault(buffer.int_ptr, address)

    def free(self, handle: Any) -> None:
        _unused_addresses.append(self._addresses.pop(handle.int_ptr))
        handle.release()

    def upload(self, handle: Any, offset: int, source: Bytes) -> None:
        cl.enqueue_copy(self._queue, handle, source, dst_offset=offset)

    def download(self, handle: Any, offset: int, target: Bytes) -> None:
        cl.enqueue_copy(self._queue, target, handle, src_offset=offset)

    def copy(self, target: Any, source: Any, source_offset: int, size: int) -> None:
        cl.enqueue_copy(self._queue, target, source, byte_count=size, src_offset=source_offset)

    def clear_word(self, handle: Any) -> None:
        cl.enqueue_fill_buffer(self._queue, handle, np.int32(0), 0, 4)

    def compile(self, source: str, name: str) -> tuple[Any, bytes]:
        try:
            program = self._built(cl.Program(self._context, source))
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            raise CompilerBugError(f"{self.hardware} refused a kernel: {error}\n{source}") from None
        return cl.Kernel(program, name), bytes(program.binaries[0])

    def load(self, binary: bytes, name: str) -> Any:
        return cl.Kernel(self._built(cl.Program(self._context, [self._device], [binary])), name)

    def _built(self, program: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options, cache_dir=False)

    def launch(
        self,
        kernel: Any,
        groups: int,
        group_size: int,
        blocks: Sequence[Any],
        words: array[int] | None,
    ) -> None:
        for position, argument in enumerate(blocks if words is None else [*blocks, words]):
            kernel.set_arg(position, argument)
        cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * group_size,), (group_size,))
        self._queue.flush()  # or the driver may hold it back until something waits

    def finish(self) -> None:
        self._queue.finish()
