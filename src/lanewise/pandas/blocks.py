"""Turns pandas' arrays into `Data`, and results into pandas' arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lanewise.errors import ArgumentError
from lanewise.numpy.missing import NOT_A_TIME, Data
from lanewise.pandas import private
from lanewise.pandas.private import Block
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals

INTERPOLATIONS = ("linear", "midpoint", "lower", "higher", "nearest")
DISCRETE = INTERPOLATIONS[2:]


class LeftToPandas(Exception):
    """The call is left to pandas, which may raise its own error."""


def decline_if(condition: Any) -> None:
    if condition:
        raise LeftToPandas


def or_by_pandas(method: Callable[..., Any]) -> Callable[..., Any]:
    """A declined call goes to the method of the same name of `self._source`, and is counted."""

    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except (LeftToPandas, ArgumentError):
            pass
        result = getattr(self._source, method.__name__)(*args, **kwargs)
        totals.fallbacks += 1
        return result

    return call


def require_flags(*flags: Any) -> None:
    decline_if(not all(isinstance(flag, bool | np.bool_) for flag in flags))


def points(q: Any, interpolation: Any) -> Array:
    """`q`, with its own number of dims."""
    given = np.asarray(q)
    decline_if(given.dtype.kind not in "iuf" or given.ndim > 1 or not given.size)
    decline_if(interpolation not in INTERPOLATIONS or not ((given >= 0) & (given <= 1)).all())
    return given.astype(np.float64)


def is_nullable(block: Block) -> bool:
    arrays = pd.arrays
    return isinstance(block, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray)


def is_time(block: Block) -> bool:
    return isinstance(block, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray)


def is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def data_of(block: Block) -> Data:
    """Dim 0 runs along the columns. Times are ticks, which pandas computes with as numbers."""
    values: Any
    mask: Any = None
    if is_nullable(block):
        values, mask = private.numbers_and_mask(block)
    elif is_time(block):
        values, mask = block.view(np.int64), block.isna()
    else:
        decline_if(type(block) is not np.ndarray or not is_real(block.dtype))
        values = block
    if values.ndim == 2 and len(values) == 1:
        values, mask = values[0], None if mask is None else mask[0]
    values = values.T
    return Data(values, mask.T if mask is not None and mask.any() else None)


def nullable(values: Array, missing: Array) -> Block:
    kinds = {"f": pd.arrays.FloatingArray, "b": pd.arrays.BooleanArray}
    return kinds.get(values.dtype.kind, pd.arrays.IntegerArray)(values, missing)


def shaped_like(block: Block, result: Array) -> Array:
    """`result` has the columns of `data_of` last, and their elements in all dims before."""
    is_several = block.ndim == 2 and len(block) > 1
    rows = np.moveaxis(result, -1, 0) if is_several else result
    return rows.reshape(*block.shape[:-1], result.size // (len(block) if is_several else 1))


def like(block: Block, result: Array, dtype: Any = None) -> Block:
    """An array of the same family. `result` has NaN for what is missing, and is cast to `dtype`."""
    result = shaped_like(block, result)
    if not is_time(block) and not is_nullable(block):
        with np.errstate(invalid="ignore"):  # pandas too makes integers of empty groups
            return result.astype(dtype or result.dtype, copy=False)
    missing = np.isnan(result)
    numbers = np.where(missing, 0, result)
    if is_time(block):
        return private.times_like(block, np.where(missing, NOT_A_TIME, numbers.astype(np.int64)))
    return nullable(numbers.astype(dtype or result.dtype, copy=False), missing)
