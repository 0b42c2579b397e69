"""Joining arrays, and splitting one into views."""

from __future__ import annotations

import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.numpy.functions.arguments import (
    dtype_or,
    flat,
    in_order,
    integer,
    integers,
    is_listed,
    larger,
    refuse_if,
    require_at_least,
    sliced,
    smaller,
    with_rank,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.functions.shapes import with_depth
from lanewise.numpy.promotion import converted, result_type
from lanewise.numpy.translation import Axis, flattened, operator, position
from lanewise.tensor.tensor import Tensor

_MOST_SECTIONS = 64  # each is a part of the program


def _alike(arrays: Sequence[Tensor], dtype: Any) -> list[Tensor]:
    refuse_if(not arrays, "needs at least one array")
    refuse_if(len({array.ndim for array in arrays}) > 1, "the arrays differ in their ranks")
    dtype = dtype_or(dtype, result_type(*arrays))
    is_safe = all(np.can_cast(x.dtype.dtype, dtype.dtype, "same_kind") for x in arrays)
    refuse_if(not is_safe, f"the arrays cannot be cast to {dtype}")
    return [converted(array, dtype) for array in arrays]


@translates(np.concatenate, out=True, tensors=True)
def concatenate(arrays: Sequence[Tensor], /, axis: Axis | None = 0, *, dtype: Any = None) -> Tensor:
    pieces = _alike([flat(x) for x in arrays] if axis is None else arrays, dtype)
    result: Tensor = operator("cat")(pieces, position(0 if axis is None else axis, pieces[0]))
    return result


@translates(np.stack, out=True, tensors=True)
def _(arrays: Sequence[Tensor], axis: int = 0, *, dtype: Any = None) -> Any:
    pieces = _alike(arrays, dtype)
    return operator("stack")(pieces, position(axis, pieces[0], pieces[0].ndim + 1))


@translates(np.hstack)
def _(tup: Sequence[Tensor], *, dtype: Any = None) -> Tensor:
    return concatenate(
        [with_rank(x, 1) for x in tup], int(any(x.ndim > 1 for x in tup)), dtype=dtype
    )


@translates(np.vstack)
def _(tup: Sequence[Tensor], *, dtype: Any = None) -> Tensor:
    return concatenate([with_rank(x, 2) for x in tup], 0, dtype=dtype)


@translates(np.dstack)
def _(tup: Sequence[Tensor]) -> Tensor:
    return concatenate([with_depth(x) for x in tup], 2)


@translates(np.column_stack)
def _(tup: Sequence[Tensor]) -> Tensor:
    return concatenate([x if x.ndim > 1 else flat(x)[:, None] for x in tup], 1)


@translates(np.append)
def _(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


@translates(np.array_split)
def _array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    dim = position(axis, ary)
    if is_listed(indices_or_sections):
        cuts = integers(indices_or_sections)
    else:
        count, size = python.index(integer(indices_or_sections)), ary.shape[dim]
        refuse_if(not 0 < count <= _MOST_SECTIONS, f"{count} sections")
        cuts = [k * (size // count) + smaller(size % count, k) for k in range(1, count)]
    return [sliced(ary, dim, start, stop) for start, stop in zip([None, *cuts], [*cuts, None])]


@translates(np.split)
def _split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    dim, cuts = position(axis, ary), indices_or_sections
    if not is_listed(cuts):
        count, size = python.index(integer(cuts)), ary.shape[dim]
        refuse_if(not 0 < count <= _MOST_SECTIONS or size % count, f"{count} equal sections")
        return [ary.narrow(dim, k * (size // count), size // count) for k in range(count)]
    return _array_split(ary, cuts, dim)


@translates(np.hsplit)
def _(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return _split(ary, indices_or_sections, int(ary.ndim > 1))


@translates(np.vsplit)
def _(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    refuse_if(ary.ndim < 2, "needs at least 2 dims")
    return _split(ary, indices_or_sections, 0)


@translates(np.delete)
def _(arr: Tensor, obj: Any, axis: int | None = None) -> Tensor:
    source, dim = flattened(arr, axis)
    index, size = integer(obj), source.shape[dim]
    require_at_least(smaller(size - 1 - index, size + index), 0, "the index is out of range")
    place = index % larger(size, 1)
    rest = source.narrow(dim, 0, place), source.narrow(dim, place + 1, size - place - 1)
    return in_order(concatenate(rest, dim), "A", source)
