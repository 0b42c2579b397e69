"""Functions that show the same memory in another way."""

from __future__ import annotations

import functools
import operator as python
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import ShapeError
from lanewise.numpy.functions.arguments import (
    broadcast,
    integer,
    integers,
    is_fortran,
    lengths,
    refuse_if,
    with_rank,
)
from lanewise.numpy.functions.registry import FUNCTIONS, ON_TENSORS, translates
from lanewise.numpy.translation import Axes, Axis, position, positions
from lanewise.tensor.tensor import Tensor

_views = functools.partial(translates, tensors=True)

_MEASURES: dict[Callable[..., Any], Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.numel() if axis is None else a.size(axis),
}
FUNCTIONS.update(_MEASURES)
ON_TENSORS.update(_MEASURES)


def _reads_columns_first(a: Tensor, order: Any) -> bool:
    refuse_if(order not in ("C", "F", "A", None), f"order {order!r}")
    return bool(order == "F" or (order == "A" and is_fortran(a)))


@_views(np.reshape)
def _(a: Tensor, /, shape: Any, order: str = "C") -> Tensor:
    wanted = integers(shape)
    return a.T.reshape(wanted[::-1]).T if _reads_columns_first(a, order) else a.reshape(wanted)


@_views(np.ravel)
def _(a: Tensor, order: str = "C") -> Tensor:
    if order == "K" and (a.is_contiguous() or is_fortran(a)):
        order = "A"
    return (a.T if _reads_columns_first(a, order) else a).contiguous().reshape(-1)


@_views(np.transpose)
def _(a: Tensor, axes: Axes = None) -> Tensor:
    return a.T if axes is None else a.permute(positions(axes, a))


@translates(np.matrix_transpose, np.linalg.matrix_transpose)
def _(x: Tensor, /) -> Tensor:
    return x.mT


@_views(np.swapaxes)
def _(a: Tensor, axis1: Axis, axis2: Axis) -> Tensor:
    return a.transpose(position(axis1, a), position(axis2, a))


@_views(np.moveaxis)
def _(a: Tensor, source: Axes, destination: Axes) -> Tensor:
    refuse_if(source is None or destination is None, "needs axes")
    return a.movedim(positions(source, a), positions(destination, a))


@_views(np.squeeze)
def _(a: Tensor, axis: Axes = None) -> Tensor:
    refuse_if(isinstance(axis, list), "axes must be a tuple")
    if axis is not None and any(a.shape[dim] != 1 for dim in positions(axis, a)):
        raise ShapeError(f"squeeze: axis {axis} of shape {a.shape} does not have size 1")
    return a.squeeze(positions(axis, a))


@translates(np.expand_dims, tensors=True)
def _(a: Tensor, axis: int | Sequence[int]) -> Tensor:
    refuse_if(axis is None, "needs an axis")
    rank = a.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    for dim in sorted(positions(axis, a, rank)):
        a = a.unsqueeze(dim)
    return a


def _at_least(original: Callable[..., Any], lift: Callable[[Tensor], Tensor]) -> None:
    @translates(original)
    def _(*arys: Tensor) -> Any:
        return lift(arys[0]) if len(arys) == 1 else tuple(map(lift, arys))


def with_depth(a: Tensor) -> Tensor:
    return a if a.ndim > 2 else with_rank(a, 2)[..., None]


_at_least(np.atleast_1d, lambda a: with_rank(a, 1))
_at_least(np.atleast_2d, lambda a: with_rank(a, 2))
_at_least(np.atleast_3d, with_depth)


@translates(np.broadcast_to)
def _(array: Tensor, shape: Any, subok: bool = False) -> Tensor:
    return array.expand(lengths(shape))[...]


@translates(np.broadcast_arrays)
def _(*args: Tensor, subok: bool = False) -> Any:
    return tuple(broadcast(args)) if args else ()


@translates(np.flip, tensors=True)
def flip(m: Tensor, axis: Axes = None) -> Tensor:
    dims = positions(axis, m)
    return m[tuple(slice(None, None, -1 if dim in dims else 1) for dim in range(m.ndim))]


@translates(np.flipud)
def _(m: Tensor) -> Tensor:
    return flip(m, 0)


@translates(np.fliplr)
def _(m: Tensor) -> Tensor:
    return flip(m, 1)


@translates(np.rot90)
def _(m: Tensor, k: int = 1, axes: Axes = (0, 1)) -> Tensor:
    dims, turns = positions(axes, m), python.index(integer(k) % 4)
    refuse_if(axes is None or len(dims) != 2, "needs two axes")
    flipped = flip(m, ((), dims[1], dims, dims[0])[turns])
    return flipped.transpose(*dims) if turns % 2 else flipped
