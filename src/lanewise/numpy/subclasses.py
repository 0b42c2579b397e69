"""Gives a result the type of the array that it came from, as NumPy does.

An order statistic has the unit of its elements, so quantities keep theirs.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from lanewise.runtime.buffers import Array
from lanewise.tensor.interop import meaning


class Gives(enum.Enum):
    """What a function's result is, which decides its type in the original."""

    MEAN = enum.auto()  # made by a ufunc, so the subclass decides
    BLEND = enum.auto()  # the same, but a single one is a scalar
    ELEMENTS = enum.auto()  # in a copy of the array
    POSITIONS = enum.auto()  # the same, with no unit
    PLAIN = enum.auto()  # SciPy and Bottleneck keep no subclass
    NUMBERS = enum.auto()  # the same, with no unit


def without_unit(a: Any) -> Any:
    """A mask stays, to be refused."""
    if meaning.unit_of(a) is None:
        return a
    if not isinstance(a, np.ndarray):
        return getattr(a, "magnitude", a)
    return a if hasattr(type(a), "mask") else np.asarray(a)


def like(a: Any, result: Any, gives: Gives) -> Any:
    """`result` is a plain array or a NumPy scalar, computed from `a`."""
    if gives is Gives.NUMBERS:
        return result
    if (unit := meaning.unit_of(a)) is not None:
        if gives is Gives.POSITIONS:
            return result
        return _in_copy(a, result) if isinstance(a, np.ndarray) else type(a)(result, unit)
    if not isinstance(a, np.ndarray) or gives is Gives.PLAIN:
        return result
    if gives in (Gives.ELEMENTS, Gives.POSITIONS):
        return _in_copy(a, result)
    if gives is Gives.BLEND and not result.ndim:
        return result
    wrapped = a.__array_wrap__(np.asarray(result))
    return result if type(wrapped) is np.ndarray else wrapped


def _in_copy(a: Array, result: Any) -> Any:
    """A view of the type of `a`, whose `__array_finalize__` sees `a`."""
    return np.ndarray.__array_wrap__(a, np.asarray(result))
