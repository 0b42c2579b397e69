"""Brings what users hold in as NumPy arrays that kernels can read."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, ScalarOverflowError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType
from lanewise.runtime.buffers import Array
from lanewise.tensor import dlpack


def is_array(item: Any) -> bool:
    kind = type(item)
    return any(hasattr(kind, protocol) for protocol in ("__dlpack__", "__array__"))


def readable(array: Array) -> Array:
    """The array if kernels can address it, and otherwise a copy that refuses writes."""
    dtype = array.dtype
    if dtype in dtypes.FROM_NUMPY or dtypes.as_dtype(dtype).dtype == dtype:
        size = dtype.itemsize
        if array.flags.forc or not any(stride % size for stride in array.strides):
            return array
    copy = array.astype(dtypes.as_dtype(dtype).dtype)
    copy.flags.writeable = False
    return copy


def _refuse_masked(item: Any) -> None:
    if "numpy.ma" in sys.modules and isinstance(item, np.ma.MaskedArray):  # slow to import
        raise DTypeError(
            "a MaskedArray cannot be used, since its mask would be ignored; "
            "pass `array.filled(value)`"
        )


def shared_array(source: Any) -> Array:
    """An array on the memory of an ndarray, a DLPack producer or any other array-like."""
    _refuse_masked(source)
    if isinstance(source, np.ndarray):
        return readable(source.view(np.ndarray))
    if hasattr(source, "__dlpack__"):
        return readable(dlpack.to_array(source))
    array = np.asanyarray(source)
    _refuse_masked(array)
    return readable(array.view(np.ndarray))


def literal_array(data: Any, dtype: DType | None) -> Array:
    """An array for nested lists or a number. Python floats become float32, as in PyTorch."""
    holds_arrays = False
    pending = [data]
    while pending:
        item = pending.pop()
        kinds = set(map(type, item)) if isinstance(item, list | tuple) else set()
        if not kinds <= {bool, int, float}:
            pending += item
        _refuse_masked(item)
        holds_arrays |= (is_array(item) and not isinstance(item, int | float)) or isinstance(
            item, np.generic
        )
    try:
        array = np.array(data)
        if array.dtype.kind in "fO" and dtype is not None and dtype.is_integer:
            array = np.array(data, dtype.dtype)  # exact for large integers, and checks the range
    except OverflowError as error:
        raise ScalarOverflowError(str(error)) from None
    except ValueError as error:
        raise ShapeError(str(error)) from None
    if dtype is None:
        dtype = dtypes.as_dtype(array.dtype)
        dtype = dtypes.float32 if dtype is dtypes.float64 and not holds_arrays else dtype
    dtypes.as_dtype(array.dtype)
    if (
        dtype.is_integer
        and array.size
        and not dtype.lowest <= int(array.min()) <= int(array.max()) <= dtype.highest
    ):
        raise ScalarOverflowError(f"the data does not fit in {dtype}")
    with np.errstate(over="ignore"):
        return array.astype(dtype.dtype, copy=False)
