"""Brings what users hold in as NumPy arrays that kernels can read."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, NamingError, ScalarOverflowError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType
from lanewise.runtime.buffers import Array
from lanewise.tensor.interop import dlpack, meaning, torch_loans
from lanewise.tensor.names import checked
from lanewise.tracing.tensor_base import Names, is_array, is_foreign_array

_NUMBERS = {bool, int, float}
_MAX_DIMS = 64


def _through_dlpack(source: Any) -> Any:
    """None for an array that is not in one place, as a sharded one is not."""
    torch_loans.refuse_indirect(source)
    try:
        device = dlpack.device_of(source)
    except BufferError as error:
        if hasattr(source, "__array__"):
            return None
        raise DTypeError(f"cannot take a {type(source).__name__} through DLPack: {error}") from None
    if device[0] != dlpack.CUDA:
        # Only a request for the CPU makes a producer finish its queued work on managed memory.
        return dlpack.to_array(source, **{"dl_device": dlpack.CPU} if device != dlpack.CPU else {})
    from lanewise.tensor.interop import dlpack_cuda  # only a process with a GPU pays for it

    return dlpack_cuda.to_array(source, device[1])


def shared_array(source: Any, *, may_copy: bool = True) -> Array:
    """A plain array on the memory of an ndarray, a DLPack producer or any other array-like.

    For memory on a GPU, it is the `DeviceArray` that stands in for one.
    """
    if type(source) is np.ndarray:
        return source.view()
    if torch_loans.is_plain_torch(source) and source.is_cpu:  # spared the slower questions below
        torch_loans.refuse_indirect(source)
        return dlpack.to_array(source)
    meaning.refuse_masks_and_units(source)
    if hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray):
        shared: Array | None = _through_dlpack(source)
        if shared is not None:
            return shared
    try:
        given = np.asanyarray(source, copy=None if may_copy else False)
    except ValueError as error:
        if may_copy:
            raise
        raise ArgumentError(f"this data cannot be used without a copy: {error}") from None
    meaning.refuse_masks_and_units(given)
    array: Array = given.view(np.ndarray)
    if given is not source and not isinstance(given.base, memoryview):
        array.flags.writeable = False  # `__array__` may have made a copy, which would lose writes
    return array


def names_of(source: Any, rank: int) -> Names:
    """The names that an array-like has of its own: those of xarray's `dims` that are strings."""
    if not meaning.has_dims(source):
        return (None,) * rank
    return checked([dim or None if isinstance(dim, str) else None for dim in source.dims], rank)


def python_number(scalar: np.generic) -> Any:
    """NumPy's strings become Python's too."""
    if not isinstance(scalar, str):
        dtypes.as_dtype(scalar.dtype)  # a date, for one, would come out as an integer
    return scalar.item()


def listed_leaves(data: Any) -> tuple[set[type], list[Any]]:
    """The types in nested lists, and the arrays, which must lose nothing by being stacked."""
    kinds: set[type] = set()
    arrays = []
    pending: list[tuple[Any, int]] = [([data], 0)]
    while pending:
        row, depth = pending.pop()
        if depth > _MAX_DIMS:  # a list may hold itself
            raise ShapeError(f"the lists are nested more than {_MAX_DIMS} deep")
        if (own := set(map(type, row))) <= _NUMBERS:
            kinds |= own
            continue
        for item in row:
            if isinstance(item, list | tuple | range):
                pending.append((item, depth + 1))
                continue
            kinds.add(item.__class__)
            if not isinstance(item, np.generic | int | float) and is_array(item):
                arrays.append(item)
    others = [array for array in arrays if is_foreign_array(array)]
    for array in others:
        meaning.refuse_masks_and_units(array)
    meaning.require_same_labels(others, broadcasts=True)
    own_names = {names_of(x, x.ndim) for x in others if meaning.has_dims(x)}
    own_names |= {x.names for x in arrays if not is_foreign_array(x) and all(x.names)}
    if len(own_names) > len(set(map(frozenset, own_names))):
        raise NamingError(
            "the arrays in the list have their dims in different orders; use lanewise.stack"
        )
    return kinds, arrays


def literal_array(data: Any, dtype: DType | None) -> Array:
    """An array for nested lists or a number. Python floats become float32, as in PyTorch."""
    kinds, arrays = listed_leaves(data)
    if any(not is_foreign_array(x) and any(x.names) for x in arrays):
        raise NamingError("a list of named tensors would lose its names; use lanewise.stack")
    try:
        array = np.array(data)
    except ValueError as error:
        raise ShapeError(str(error)) from None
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
