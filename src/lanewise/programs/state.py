"""The tensors that a program keeps from one call to the next, and a session's memory for them."""

from __future__ import annotations

import contextlib
import math
import mmap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import FormatError, OutOfMemoryError
from lanewise.ir.dtypes import DType
from lanewise.programs import limits
from lanewise.programs.fields import checked, field, named
from lanewise.programs.interface import SavedType
from lanewise.runtime.buffers import Array
from lanewise.runtime.records import ALIGNMENT

# Bytes between tensors, so that a cache's layers do not all reach a new page in the same call.
_STAGGER = 5 * ALIGNMENT


class Variable(NamedTuple):
    """One tensor of the state."""

    dtype: DType
    shape: tuple[int, ...]
    initial: Array | None  # None stands for zeros

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def variables_of(graph: dict[str, Any], weights: dict[str, Array]) -> dict[str, Variable]:
    entries = checked(graph.get("state", {}), dict, "'state'")
    if len(entries) > limits.VARIABLES:
        raise FormatError(
            f"its state has {len(entries)} tensors, and the limit is {limits.VARIABLES}"
        )
    return {name: _variable(name, entry, weights) for name, entry in entries.items()}


def _variable(name: str, entry: Any, weights: dict[str, Array]) -> Variable:
    dtype, sizes = SavedType.of(entry)
    shape = tuple(checked(size, int, "a size of the state") for size in sizes)
    limits.check_shape(shape)
    if (source := field(entry, "initial", object)) is None:
        return Variable(dtype, shape, None)
    initial = named(weights, source, "weight")
    if (initial.dtype, initial.shape) != (dtype.dtype, shape):
        raise FormatError(f"the state {name!r} starts as a weight of another type")
    return Variable(dtype, shape, initial)


def allocate(variables: Mapping[str, Variable]) -> list[Array]:
    """Each with its initial contents. Zeros take no time and no memory until they are written."""
    rooms = [-(-x.nbytes // ALIGNMENT) * ALIGNMENT + _STAGGER for x in variables.values()]
    memory, start, arrays = _zeroed(sum(rooms)), 0, []
    for variable, room in zip(variables.values(), rooms):
        array: Array = np.ndarray(variable.shape, variable.dtype.dtype, memory, start)
        if variable.initial is not None:
            array[...] = variable.initial
        arrays.append(array)
        start += room
    return arrays


def _zeroed(size: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise OutOfMemoryError(f"the state takes {size} bytes: {error}") from None
    # Clearing a huge page would stall the call that reaches it.
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory
