"""`np.mgrid`, `np.ogrid`, `np.r_` and `np.c_`, which are indexed where others are called."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import float64
from lanewise.numpy.function_calls import call_function
from lanewise.numpy.operands import as_array, operand_of
from lanewise.numpy.promotion import converted, result_type

INDEX_TRICKS = tuple(map(type, (np.mgrid, np.ogrid, np.r_, np.c_)))


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    return call_function(function, args, kwargs)


def _parts(span: Any) -> tuple[Any, Any, Any]:
    """An imaginary step is a count."""
    parts = (span.start, span.stop, span.step) if type(span) is slice else [None] * 3
    start, stop, step = (own if x is None else x for x, own in zip(parts, (0, None, 1)))
    numbers = (start, stop) if type(step) is complex else (start, stop, step)
    if not all(x.__class__ in (int, float) for x in numbers):
        raise UnsupportedError("a grid is translated only for slices of Python's numbers")
    return start, stop, step


def _range(span: slice) -> Any:
    start, stop, step = _parts(span)
    if type(step) is complex:
        return _call(np.linspace, start, stop, int(abs(step)))
    return _call(np.arange, start, stop, step)


def _axis(span: slice) -> Any:
    """Unlike a range, it multiplies the step."""
    start, stop, step = _parts(span)
    if type(step) is complex:
        count = int(abs(step))
        step = (stop - start) / (count - 1) if count != 1 else 1.0
    elif all(isinstance(x, int) for x in (start, stop, step)):
        count = -((start - stop) // step)
    else:
        count, step = math.ceil((stop - start) / step), step * 1.0
    if count < 0:
        raise UnsupportedError("a grid's slice leads away from its end")
    return _call(np.arange, count) * step + start


def _grid(key: Any, *, is_sparse: bool) -> Any:
    if type(key) is not tuple:
        return _axis(key) if type(_parts(key)[2]) is complex else _range(key)
    axes = [*map(_axis, key)]
    if any(axis.tensor.dtype is float64 for axis in axes):
        axes = [axis.astype(np.float64) for axis in axes]
    grids = _call(np.meshgrid, *axes, indexing="ij", sparse=is_sparse)
    return tuple(grids) if is_sparse else _call(np.stack, list(grids))


def _joined(key: Any, *, as_columns: bool) -> Any:
    items = [_range(x) if type(x) is slice else x for x in (key if type(key) is tuple else [key])]
    operands = [*map(operand_of, items)]
    dtype = result_type(*operands)
    pieces = [as_array(converted(operand, dtype)) for operand in operands]
    if as_columns:
        pieces = [x if x.ndim > 1 else x.reshape(-1, 1) for x in pieces]
        return _call(np.concatenate, pieces, -1)
    return _call(np.concatenate, [x if x.ndim else x[None] for x in pieces])


def indexed(trick: Any, key: Any) -> Any:
    if trick not in (np.mgrid, np.ogrid, np.r_, np.c_):
        raise UnsupportedError("only NumPy's own instance of this class is translated")
    if trick is np.mgrid or trick is np.ogrid:
        return _grid(key, is_sparse=trick is np.ogrid)
    return _joined(key, as_columns=trick is np.c_)
