"""DLPack, through NumPy. It refuses bfloat16, so that crosses as uint16 and is relabelled."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import as_dtype, bfloat16
from lanewise.runtime.buffers import Array
from lanewise.runtime.records import c_function

CPU = (1, 0)
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}  # DLDeviceType
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
# Where DLTensor.dtype is in each kind of capsule: the versioned one has a header of 32 bytes.
_DTYPE_OFFSET = {b"dltensor": 20, b"dltensor_versioned": 52}

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(c_function("PyCapsule_GetName"))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    c_function("PyCapsule_GetPointer")
)


def device_code(device: str) -> tuple[int, int]:
    kind, _, number = device.partition(":")
    return _DEVICE_TYPES[kind], int(number or 0)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _name(capsule)
    return ctypes.c_uint8.from_address(_pointer(capsule, name) + _DTYPE_OFFSET[name])


class _Relabelling:
    """A producer whose bfloat16 tensors say that they are uint16."""

    def __init__(self, source: Any) -> None:
        self.source, self.is_bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            self.is_bfloat16, code.value = True, _UINT
        return capsule


def to_array(source: Any) -> Array:
    if hasattr(source, "is_neg") and source.is_neg():  # PyTorch's lazy negation is not exported
        raise DTypeError("the tensor has its negative bit set; pass `tensor.resolve_neg()`")
    producer = _Relabelling(source)
    try:
        array = np.from_dlpack(producer)
    except (BufferError, RuntimeError) as error:
        kind = f"{type(source).__name__} of dtype {getattr(source, 'dtype', 'unknown')}"
        raise DTypeError(f"cannot take a {kind} through DLPack: {error}") from error
    return array.view(bfloat16.dtype) if producer.is_bfloat16 else array


def to_capsule(array: Array, copy: bool | None, **options: Any) -> Any:
    """PyTorch aborts on negative strides and writes to read-only memory, so those get a copy."""
    is_unsafe = not array.flags.writeable or any(stride < 0 for stride in array.strides)
    if is_unsafe and copy is False:
        raise BufferError("a read-only or reversed tensor can only be exported as a copy")
    if is_unsafe or copy:
        array = array.copy(order="K")
    is_bfloat16 = as_dtype(array.dtype) is bfloat16
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    if is_bfloat16:
        _type_code(capsule).value = _BFLOAT
    return capsule
