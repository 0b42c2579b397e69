"""Finds the distinct labels of an array, in order, and each label's place among them: its code."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from operator import add, eq, or_
from typing import Any

import numpy as np

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import bool_, int32, int64, uint8
from lanewise.numpy.missing import Answer, Data, Statistic, is_masked
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Translation, operator
from lanewise.runtime.buffers import Array
from lanewise.tensor.api.functions import arange
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.tensor_base import active_trace

NO_GROUP = -1
_SHORT_ROW = 12


def of_numbers(a: Data) -> tuple[Answer, Tensor]:
    shape, dtype = a.values.shape, a.values.dtype
    a = a.map(lambda x: x.rename(None).reshape(-1))
    x, where = a.values.to(uint8 if dtype is bool_ else dtype), a.counted(skip_nan=True)
    if x.numel() == 0:
        return Answer(a.values.clone()), x.new_zeros(shape, dtype=int32)
    where = x.new_ones(x.shape, dtype=bool_) if where is None else where
    if dtype.is_floating_point:
        lowest, span = x.new_zeros(()), 0
    elif dtype.bits <= 16:
        lowest, span = x.new_full((), x.dtype.lowest), 1 << x.dtype.bits
    else:
        lowest, measured = operator("label_range")(x, where)
        span = as_size(measured, "the range of the labels", is_count=True)
    codes, distinct, count = operator("enumerate_labels")(x, where, lowest, span)
    keys = distinct[: as_size(count, "the number of groups", is_count=True)]
    return Answer(keys.to(dtype).clone()), codes.reshape(shape)


def _across(combine: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> Tensor:
    """Sum each row. Short ones are spelled out, so that lanes run along the columns."""
    is_short = rows.shape[1] <= _SHORT_ROW
    return functools.reduce(combine, rows.unbind(1)) if is_short else rows.sum(1, dtype=rows.dtype)


def _of_rows(words: Tensor, factors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Codes by a hash of each row, a row with each code, and whether no hashes collided."""
    wide = words.to(int64)
    hashes, codes = of_numbers(Data(_across(add, (wide ^ wide >> 32) * factors)))
    examples = hashes.values.scatter(0, codes.to(int64), arange(words.shape[0]))
    differs = words.index_select(0, examples).index_select(0, codes) != words
    return codes, examples, ~_across(or_, differs).any()


_OF_NUMBERS = Statistic(of_numbers, "groupby", Gives.ELEMENTS)
_OF_ROWS = Translation(_of_rows, "groupby")


def _of_strings(labels: Array) -> tuple[Array, Array]:
    unit = f"u{math.gcd(labels.itemsize, 8)}"
    words = np.ascontiguousarray(labels).view(unit).reshape(len(labels), -1)
    factors = np.random.default_rng(0).integers(1 << 62, size=words.shape[1]) * 2 + 1
    codes, examples, is_exact = (x.numpy() for x in _OF_ROWS.on_tensors(words, factors))
    return (labels[examples], codes) if is_exact else _of_objects(labels)


def _of_objects(labels: Array) -> tuple[Array, Array]:
    """Only CPython can hash these. Its own loops do, so no bytecode runs for each."""
    items, firsts = labels.tolist(), dict[Any, int]()
    places = np.fromiter(map(firsts.setdefault, items, itertools.count()), np.int64, len(items))
    examples, codes = _OF_NUMBERS(places)
    return labels[examples], codes


def _are_labels(distinct: Array) -> Array:
    """None is not, and nor is what does not equal itself."""
    if distinct.dtype.kind in "SU":
        return np.ones(len(distinct), np.bool_)
    items = distinct.tolist()
    equal_themselves = map({True}.__contains__, map(eq, items, items))
    are_none = map(isinstance, items, itertools.repeat(type(None)))
    return np.fromiter(equal_themselves, np.bool_) & ~np.fromiter(are_none, np.bool_)


def _of_others(labels: Array, nodata: Any) -> tuple[Array, Array]:
    flat = np.ma.getdata(labels, subok=False).reshape(-1)
    if is_masked(labels):
        counted = ~np.ma.getmaskarray(labels)
        keys, own = _of_others(flat[counted.reshape(-1)], nodata)
        codes = np.full(labels.shape, NO_GROUP, np.int32)
        codes[counted] = own
        return keys, codes
    is_text = flat.dtype.kind in "SU" and flat.nbytes > 0
    try:
        distinct, codes = _of_strings(flat) if is_text else _of_objects(flat)
        (kept,) = np.nonzero(_are_labels(distinct))
        kept = kept if nodata is None else kept[distinct[kept] != nodata]
        order = kept[np.argsort(distinct[kept])]
    except TypeError as error:
        raise DTypeError(f"groupby: the labels cannot be put in order: {error}") from error
    places = np.full(len(distinct), NO_GROUP, np.int32)
    places[order] = np.arange(len(order))
    return distinct[order], places.take(codes).reshape(labels.shape)


def _as_array(labels: Any) -> Array:
    """NumPy would make floats of pandas' integers with gaps, which merges large ones."""
    column = getattr(labels, "array", labels)
    if len(getattr(column, "categories", ())):
        return np.ma.MaskedArray(np.asarray(column.categories)[column.codes], column.codes < 0)
    dtype = getattr(getattr(column, "dtype", None), "numpy_dtype", None)
    if dtype is not None and dtype.kind in "iu":
        return np.ma.MaskedArray(column.to_numpy(dtype, na_value=0), column.isna())
    return np.asarray(labels)


def keys_and_codes(labels: Any, nodata: Any = None) -> tuple[Any, Any]:
    """A label that is NaN, NaT, None, masked or `nodata` has the code `NO_GROUP`."""
    if active_trace.get() is None and not isinstance(labels, Tensor):
        is_foreign = not isinstance(getattr(labels, "dtype", None), np.dtype)
        if is_foreign and not hasattr(labels, "__dlpack__"):  # a list, or a column of pandas
            labels = _as_array(labels)
        if getattr(labels.dtype, "kind", "f") in "OSTU":
            return _of_others(np.asanyarray(labels), nodata)
    keys, codes = _OF_NUMBERS(labels, nodata=nodata)
    return keys, codes
