"""DLPack, through NumPy. It refuses bfloat16, so that crosses as uint16 and is relabelled."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lanewise.errors import DeviceError, DTypeError
from lanewise.ir.dtypes import as_dtype, bfloat16
from lanewise.runtime.buffers import Array
from lanewise.runtime.records import c_function

CPU = (1, 0)
CUDA = 2
_DEVICE_TYPES = {"cpu": 1, "cuda": CUDA, "opencl": 4}  # DLDeviceType
_ON_HOST = (1, 3, 11, 13)  # the CPU's own, pinned for CUDA or for ROCm, and managed by CUDA
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
# Where DLTensor.device is in each kind of capsule: the versioned one has a header of 32 bytes.
_LABEL_OFFSET = {b"dltensor": 8, b"dltensor_versioned": 40}

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(c_function("PyCapsule_GetName"))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    c_function("PyCapsule_GetPointer")
)


def device_code(device: str) -> tuple[int, int]:
    kind, _, number = device.partition(":")
    return _DEVICE_TYPES[kind], int(number or 0)


def device_of(source: Any) -> tuple[int, int]:
    """Where a producer's memory is: `CPU` if the host can read it, or else on a CUDA device."""
    try:
        kind, number = source.__dlpack_device__()
    except (AttributeError, ValueError):  # then `__dlpack__` says what is wrong, if anything is
        return CPU
    if kind != CUDA and kind not in _ON_HOST:
        where = getattr(source, "device", f"DLPack's device type {int(kind)}")
        raise DeviceError(
            f"cannot share the memory of a {type(source).__name__} on {where}, only that of the "
            "CPU and of NVIDIA's GPUs; copy it to the CPU first"
        )
    return (CUDA, number) if kind == CUDA else CPU


class _Label(ctypes.Structure):
    """DLTensor, from its device to its dtype's code."""

    _fields_ = (("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8))


def label_of(capsule: Any) -> _Label:
    name = _name(capsule)
    return _Label.from_address(_pointer(capsule, name) + _LABEL_OFFSET[name])


class _Relabelling:
    """A producer whose bfloat16 tensors say that they are uint16, and CUDA's, the host's."""

    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        self.source, self.options, self.is_bfloat16 = source, options, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options | self.options)
        label = label_of(capsule)
        if label.code == _BFLOAT:
            self.is_bfloat16, label.code = True, _UINT
        if "stream" in self.options and label.device[0] == CUDA:
            label.device[:] = CPU
        return capsule


def to_array(source: Any, **options: Any) -> Array:
    """Given a `stream`, the memory is a GPU's, and reading the array would crash."""
    if hasattr(source, "is_neg") and source.is_neg():  # PyTorch's lazy negation is not exported
        raise DTypeError("the tensor has its negative bit set; pass `tensor.resolve_neg()`")
    producer = _Relabelling(source, options)
    try:
        array = np.from_dlpack(producer)
    except (BufferError, RuntimeError) as error:
        kind = f"{type(source).__name__} of dtype {getattr(source, 'dtype', 'unknown')}"
        raise DTypeError(f"cannot take a {kind} through DLPack: {error}") from error
    return array.view(bfloat16.dtype) if producer.is_bfloat16 else array


def needs_copy(array: Array, copy: bool | None) -> bool:
    """PyTorch aborts on negative strides and writes to read-only memory, so those get a copy."""
    is_unsafe = not array.flags.writeable or any(stride < 0 for stride in array.strides)
    if is_unsafe and copy is False:
        raise BufferError("a read-only or reversed tensor can only be exported as a copy")
    return is_unsafe or bool(copy)


def to_capsule(array: Array, copy: bool | None, **options: Any) -> Any:
    if needs_copy(array, copy):
        array = array.copy(order="K")
    is_bfloat16 = as_dtype(array.dtype) is bfloat16
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    if is_bfloat16:
        label_of(capsule).code = _BFLOAT
    return capsule
