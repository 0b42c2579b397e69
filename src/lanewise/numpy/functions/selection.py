"""Taking elements by index or by mask, and finding their indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lanewise.ir.dtypes import bool_, int64, uint64
from lanewise.numpy.functions.arguments import (
    Target,
    assigned,
    counting,
    flat,
    larger,
    lengths,
    refuse_if,
    require,
    require_at_least,
    select,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.translation import Operand, flattened, operator, position
from lanewise.tensor.tensor import Tensor


def _index(indices: Tensor) -> Tensor:
    refuse_if(not indices.dtype.is_integer or indices.dtype is uint64, "needs integer indices")
    return indices


def taken(a: Tensor, index: Tensor, dim: int = 0) -> Tensor:
    result: Tensor = operator("take_at")(a, (dim,), [index])
    return result


@translates(np.take, out=True)
def _(a: Tensor, indices: Tensor, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    refuse_if(mode not in ("raise", "wrap", "clip"), f"mode {mode!r}")
    (source, dim), index = flattened(a, axis), _index(indices)
    last = larger(source.shape[dim] - 1, 0)
    if mode != "raise":
        index = index.to(int64) % (last + 1) if mode == "wrap" else index.to(int64).clamp(0, last)
    picked = taken(source, index if index.ndim else index[None], dim)
    return (picked if index.ndim else picked.select(dim, 0)).contiguous()


@translates(np.take_along_axis)
def _(arr: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    source, dim = flattened(arr, axis)
    return source.take_along_dim(_index(indices), dim)


@translates(np.put_along_axis)
def _(arr: Target, indices: Tensor, values: Operand, axis: int) -> None:
    dim = position(axis, arr)
    refuse_if(indices.ndim != arr.ndim, "the indices must have the array's rank")
    shape = (*arr.shape[:dim], indices.shape[dim], *arr.shape[dim + 1 :])
    index = _index(indices).to(int64).expand(shape)
    index = select(index < 0, index + arr.shape[dim], index)
    arr.scatter_(dim, index, assigned(values, arr.dtype).expand(shape))


@translates(np.nonzero)
def nonzero(a: Tensor) -> tuple[Tensor, ...]:
    refuse_if(not a.ndim, "needs at least one dim")
    return a.nonzero(as_tuple=True)


@translates(np.flatnonzero)
def _(a: Tensor) -> Tensor:
    return counting(a.numel())[flat(a.to(bool_))]


@translates(np.argwhere)
def _(a: Tensor) -> Tensor:
    return a.nonzero()


@translates(np.extract)
def _(condition: Tensor, arr: Tensor) -> Tensor:
    return flat(arr)[flat(condition.to(bool_))]


@translates(np.unravel_index)
def _(indices: Tensor, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    extents, rest = lengths(shape), _index(indices).to(int64)
    refuse_if(order != "C" or not extents, "only C order is translated")
    require_at_least(math.prod(extents), 1, "the shape is empty")
    require((rest >= 0) & (rest < math.prod(extents)), "an index is out of range")
    found: list[Tensor] = []
    for extent in extents[:0:-1]:
        rest, found = rest // extent, [rest % extent, *found]
    return rest.clone(), *found
