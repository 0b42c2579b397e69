"""Turns stand-ins into the operands of tensor operators, and results into stand-ins."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import DType, as_dtype
from lanewise.numpy.promotion import array_of, is_weak
from lanewise.numpy.traced import Traced, stand_in
from lanewise.ops.value import Value
from lanewise.tensor.control.numbers import TracedNumber
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.tensor_base import traced


class NumpyValue(Traced):
    """What stands for an array or a NumPy scalar."""

    __slots__ = ("is_read_only", "selection")

    def __init__(self, tensor: Tensor, kind: type) -> None:
        super().__init__(tensor, kind)
        self.is_read_only = kind is not np.ndarray
        self.selection: Selection | None = None


@dataclass(frozen=True)
class Selection:
    """Says that an array equals `source[mask]`, so that most uses of it need no compaction.

    The mask covers the first dims of the source. Nobody writes to either.
    """

    source: Tensor
    mask: Tensor
    contents: Value  # what the array held when this was true


def selection_of(item: Any) -> Selection | None:
    found = item.selection if isinstance(item, NumpyValue) else None
    return found if found and found.contents is item.tensor._alias.read() else None


def note_selection(array: NumpyValue, source: Tensor, mask: Tensor) -> None:
    array.selection = Selection(source, mask, array.tensor._alias.read())


def is_array(item: Any) -> bool:
    return isinstance(item, NumpyValue) and item.kind is np.ndarray


def as_number(tensor: Tensor) -> Tensor:
    return traced(TracedNumber, tensor._alias)


def unveiled(item: Any) -> Any:
    """A stand-in as its tensor, which for a Python number is weak. An `IntEnum` is not weak."""
    if isinstance(item, enum.IntEnum | enum.IntFlag):
        return np.int64(item)
    if not isinstance(item, Traced):
        return item
    return item.tensor if isinstance(item, NumpyValue) else as_number(item.tensor)


def for_tensors(arguments: Any) -> Any:
    """Nested arguments as `Tensor`'s own functions see them, to which a scalar is a number."""

    def convert(item: Any) -> Any:
        if not isinstance(item, NumpyValue) or is_array(item):
            return unveiled(item)
        return as_number(item.tensor.to(type(item.kind(0).item())))

    return tree.map_leaves(convert, arguments)


def leaves_of(arguments: Any) -> list[Any]:
    leaves: list[Any] = []
    tree.flatten(arguments, leaves)
    return leaves


def is_tensor(item: Any) -> bool:
    return isinstance(item, Tensor) and not isinstance(item, TracedNumber)


def tensor_of(item: Any, dtype: DType | None = None) -> Tensor:
    """`np.asarray(item, dtype)`."""
    if type(item) is np.ndarray and not item.ndim:  # a scalar that NumPy's own operator wrapped
        item = item[()]
    item = tree.map_leaves(unveiled, item) if isinstance(item, list | tuple) else unveiled(item)
    return array_of(item, dtype)


def operand_of(item: Any) -> Any:
    """A tensor, or a weak number."""
    operand = unveiled(item)
    return operand if type(operand) is Tensor or is_weak(operand) else tensor_of(operand)


def dtype_from(spec: Any) -> DType:
    if spec is not None and not isinstance(spec, DType) and not np.dtype(spec).isnative:
        raise UnsupportedError(f"dtype {np.dtype(spec)} is not in the machine's byte order")
    return as_dtype(spec)


def as_array(tensor: Tensor, *, is_read_only: bool = False) -> Any:
    """A new array object on the tensor's memory."""
    alias = trace.current().alias_of(tensor)
    alias = alias.renamed((None,) * tensor.ndim) if any(alias.names) else alias
    array: Any = stand_in(traced(Tensor, alias), np.ndarray)
    array.is_read_only = is_read_only
    return array


def as_scalar(tensor: Tensor) -> Any:
    """The element that a 0-d tensor holds now."""
    recording = trace.current()
    copy = recording.fresh(recording.alias_of(tensor).read(), ())
    return stand_in(traced(Tensor, copy), tensor.dtype.dtype.type)


def as_result(tensor: Tensor) -> Any:
    return as_array(tensor) if tensor.ndim else as_scalar(tensor)


def destination(item: Any) -> Tensor:
    """The tensor of an array that is about to be written."""
    if not is_array(item) or item.is_read_only:
        raise UnsupportedError("the destination is no array, or is read-only")
    tensor: Tensor = item.tensor
    return tensor
