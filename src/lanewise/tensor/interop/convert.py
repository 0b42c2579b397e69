"""Brings what users hold in as NumPy arrays that kernels can read."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.errors import DTypeError, NamingError, ScalarOverflowError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType
from lanewise.runtime.buffers import Array
from lanewise.tensor.interop import dlpack
from lanewise.tensor.names import checked
from lanewise.tracing.tensor_base import Names, TensorBase

_NUMBERS = {bool, int, float}


def _refuse_masked(item: Any) -> None:
    if isinstance(item, np.ndarray) and hasattr(type(item), "mask"):  # NumPy's own, or Astropy's
        raise DTypeError(
            f"a masked array ({type(item).__name__}) cannot be used, since its mask would be "
            "ignored; pass `array.filled(value)`"
        )


def _through_dlpack(source: Any) -> Any:
    kind, number = dlpack.device_of(source)
    if kind != dlpack.CUDA:
        return dlpack.to_array(source)
    from lanewise.tensor.interop import dlpack_cuda  # only a process with a GPU pays for it

    return dlpack_cuda.to_array(source, number)


def shared_array(source: Any) -> Array:
    """A plain array on the memory of an ndarray, a DLPack producer or any other array-like.

    For memory on a GPU, it is the `DeviceArray` that stands in for one.
    """
    if hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray):
        shared: Array = _through_dlpack(source)
        return shared
    given = np.asanyarray(source)
    _refuse_masked(given)
    array: Array = given.view(np.ndarray)
    if given is not source and not isinstance(given.base, memoryview):
        array.flags.writeable = False  # `__array__` may have made a copy, which would lose writes
    return array


def names_of(source: Any, rank: int) -> Names:
    """The names that an array-like has of its own: those of xarray's `dims` that are strings."""
    dims = getattr(source, "dims", None) if hasattr(type(source), "dims") else None
    if not isinstance(dims, tuple):
        return (None,) * rank
    return checked([dim or None if isinstance(dim, str) else None for dim in dims], rank)


def python_number(scalar: np.generic) -> Any:
    dtypes.as_dtype(scalar.dtype)  # a date, for one, would come out as an integer
    return scalar.item()


def _leaf_types(data: Any) -> set[type]:
    found: set[type] = set()
    pending: list[Any] = [[data]]
    while pending:
        row = pending.pop()
        if (kinds := set(map(type, row))) <= _NUMBERS:
            found |= kinds
            continue
        for item in row:
            _refuse_masked(item)
            if isinstance(item, TensorBase) and any(item._signature[3]):
                raise NamingError(
                    "a list of named tensors would lose its names; use lanewise.stack"
                )
            if isinstance(item, list | tuple | range):
                pending.append(item)
            else:
                found.add(item.__class__)
    return found


def literal_array(data: Any, dtype: DType | None) -> Array:
    """An array for nested lists or a number. Python floats become float32, as in PyTorch."""
    try:
        array = np.array(data)
    except ValueError as error:
        raise ShapeError(str(error)) from None
    kinds = _leaf_types(data)
    if kinds <= _NUMBERS and array.dtype.kind in "fO":
        dtype = dtype or (dtypes.float32 if float in kinds or not kinds else dtypes.int64)
        try:  # large integers would not survive a trip through float64
            array = np.array(data, np.float64 if dtype.is_floating_point else dtype.dtype)
        except (OverflowError, ValueError):
            raise ScalarOverflowError(f"the data does not fit in {dtype}") from None
    found = dtypes.as_dtype(array.dtype)
    dtype = dtype or found
    if dtype.is_integer and array.size:
        low, high = array.min().item(), array.max().item()
        if not dtype.lowest - 1 < low <= high < dtype.highest + 1:
            raise ScalarOverflowError(f"the data does not fit in {dtype}")
    with np.errstate(over="ignore"):
        return array.astype(dtype.dtype, copy=False)
