"""DLPack, through NumPy. It refuses bfloat16, so that crosses as uint16 and is relabelled."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lanewise.errors import DeviceError, DTypeError, LanewiseError
from lanewise.ir.dtypes import as_dtype, bfloat16
from lanewise.runtime.buffers import Array
from lanewise.runtime.records import c_function
from lanewise.tensor.interop import torch_loans

CPU = (1, 0)
CUDA = 2
_DEVICE_TYPES = {"cpu": 1, "cuda": CUDA, "opencl": 4}  # DLDeviceType
_ON_HOST = (1, 3, 11)  # the CPU's own, and pinned for CUDA or for ROCm
_MANAGED = 13  # by CUDA, for both the host and a GPU to use
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
# Where DLTensor.device is in each kind of capsule: the versioned one has a header of 32 bytes.
_LABEL_OFFSET = {b"dltensor": 8, b"dltensor_versioned": 40}
_FLAGS_OFFSET, _IS_COPIED = 24, 2  # in that header

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(c_function("PyCapsule_GetName"))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    c_function("PyCapsule_GetPointer")
)


def device_code(device: str) -> tuple[int, int]:
    kind, _, number = device.partition(":")
    return _DEVICE_TYPES[kind], int(number or 0)


def device_of(source: Any) -> tuple[int, int]:
    """Where a producer's memory is: `CPU`, on a CUDA device, or managed by CUDA."""
    try:
        kind, number = source.__dlpack_device__()
    except (AttributeError, ValueError):  # then `__dlpack__` says what is wrong, if anything is
        return CPU
    if kind not in (CUDA, _MANAGED, *_ON_HOST):
        where = getattr(source, "device", f"DLPack's device type {int(kind)}")
        raise DeviceError(
            f"cannot share the memory of a {type(source).__name__} on {where}, only that of the "
            "CPU and of NVIDIA's GPUs; copy it to the CPU first"
        )
    return CPU if kind in _ON_HOST else (kind, number)


class _Label(ctypes.Structure):
    """DLTensor, from its device to its dtype's code."""

    _fields_ = (("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8))


def label_of(capsule: Any) -> _Label:
    name = _name(capsule)
    return _Label.from_address(_pointer(capsule, name) + _LABEL_OFFSET[name])


def _flags_of(capsule: Any) -> ctypes.c_uint64:
    """A capsule of the old kind has none, and gets ones that nothing reads."""
    if (name := _name(capsule)) == b"dltensor":
        return ctypes.c_uint64()
    return ctypes.c_uint64.from_address(_pointer(capsule, name) + _FLAGS_OFFSET)


def as_copy(capsule: Any) -> Any:
    """Tell the consumer that the memory is its alone."""
    _flags_of(capsule).value |= _IS_COPIED
    return capsule


class _Relabelling:
    """A producer whose bfloat16 tensors say that they are uint16, and CUDA's, the host's."""

    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        self.source, self.options = source, options
        self.is_bfloat16 = self.is_copy = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options | self.options)
        label, self.is_copy = label_of(capsule), bool(_flags_of(capsule).value & _IS_COPIED)
        if label.code == _BFLOAT:
            self.is_bfloat16, label.code = True, _UINT
        if "stream" in self.options and label.device[0] == CUDA:
            label.device[:] = CPU
        return capsule


def to_array(source: Any, **options: Any) -> Array:
    """Given a `stream`, the memory is a GPU's, and reading the array would crash."""
    try:
        lent = torch_loans.secured(source)
        if not options and torch_loans.is_plain_torch(source) and source.itemsize != 2:
            return np.from_dlpack(lent)  # which is no copy, and needs no other label
        producer = _Relabelling(lent, options)
        array = np.from_dlpack(producer)
    except LanewiseError:
        raise
    except (BufferError, RuntimeError, TypeError) as error:
        kind = f"{type(source).__name__} of dtype {getattr(source, 'dtype', 'unknown')}"
        raise DTypeError(f"cannot take a {kind} through DLPack: {error}") from error
    if producer.is_copy:
        array.flags.writeable = False  # a write would not reach the producer
    return array.view(bfloat16.dtype) if producer.is_bfloat16 else array


def needs_copy(array: Array, copy: bool | None) -> bool:
    """PyTorch aborts on negative strides and writes to read-only memory, so those get a copy."""
    is_unsafe = not array.flags.writeable or any(stride < 0 for stride in array.strides)
    if is_unsafe and copy is False:
        raise BufferError("a read-only or reversed tensor can only be exported as a copy")
    return is_unsafe or bool(copy)


def to_capsule(array: Array, copy: bool | None, **options: Any) -> Any:
    if is_copy := needs_copy(array, copy):
        array = array.copy(order="K")
    is_bfloat16 = as_dtype(array.dtype) is bfloat16
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    if is_bfloat16:
        label_of(capsule).code = _BFLOAT
    return as_copy(capsule) if is_copy else capsule
