"""Gives an input the dtype that a program takes, where that loses nothing.

Integers are judged by their values, since their dtype is often an accident of the platform or the
tokeniser. Floats are judged by their dtype, or a program would take test data and refuse real data.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import DTypeError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType

if TYPE_CHECKING:
    from lanewise.ops.value import Value


def from_python(item: Any) -> Any:
    """Python's integers and bools, alone or in nested lists, as an array. All else as it is."""
    if isinstance(item, int | list | tuple):
        with contextlib.suppress(ValueError):  # the lists are ragged
            if (array := np.asarray(item)).dtype.kind in "biu":
                return array
    return item


def on_host(name: str, x: Any, wanted: DType) -> Any:
    """`in_graph` for an ndarray, so that the program need not be traced for another dtype."""
    if type(x) is not np.ndarray or x.dtype is wanted.dtype:
        return x
    if (bounds := _bounds(given := dtypes.as_dtype(x.dtype), wanted)) is None:
        return x
    if any(beyond(x, bound).any() for beyond, bound in bounds):
        raise DTypeError(_refusal(name, given, wanted))
    return x.astype(wanted.dtype)


def in_graph(name: str, x: Value, wanted: DType) -> Value:
    """`x` in the dtype `wanted`, or else as it is, for the program's interface to refuse."""
    from lanewise.ops import primitives

    if x.dtype is wanted or (bounds := _bounds(x.dtype, wanted)) is None:
        return x
    for beyond, bound in bounds:
        message = _refusal(name, x.dtype, wanted).replace("%", "%%")
        primitives.fail_if(beyond(x, bound), DTypeError, message)
    return primitives.cast(x, wanted)


def _bounds(given: DType, wanted: DType) -> list[tuple[Callable[[Any, int], Any], int]] | None:
    """The comparisons that find a value which would be lost. None if the dtype is refused."""
    if given.is_floating_point:
        return [] if wanted.is_floating_point and wanted.itemsize > given.itemsize else None
    (low, high), (lowest, highest) = _exact_integers(wanted), _exact_integers(given)
    return [(operator.lt, low)] * (lowest < low) + [(operator.gt, high)] * (highest > high)


def _refusal(name: str, given: DType, wanted: DType) -> str:
    low, high = _exact_integers(wanted)
    return f"{name} must have dtype {wanted}, not {given}, or else values from {low} to {high}"


def _exact_integers(dtype: DType) -> tuple[int, int]:
    """The longest run of integers that a dtype holds."""
    if dtype.is_floating_point:
        end = 2 ** (8 if dtype is dtypes.bfloat16 else int(np.finfo(dtype.dtype).nmant) + 1)
        return -end, end
    if dtype is dtypes.bool_:
        return 0, 1
    return int(np.iinfo(dtype.dtype).min), int(np.iinfo(dtype.dtype).max)
