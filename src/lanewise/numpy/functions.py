"""NumPy's common functions as tensor operators.

Each takes the leading parameters of its original. A call with any other is not translated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import ShapeError, UnsupportedError
from lanewise.ir.dtypes import as_dtype, bool_
from lanewise.numpy import quantiles, sorting
from lanewise.numpy.promotion import averaged_in, converted, result_type, summed_in
from lanewise.numpy.translation import (
    Axes,
    Axis,
    Operand,
    Translation,
    deliver,
    flattened,
    operator,
    position,
    positions,
    reduced,
)
from lanewise.tensor.tensor import Tensor

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.median: quantiles.median,
    np.nanmedian: quantiles.nanmedian,
    np.quantile: quantiles.quantile,
    np.nanquantile: quantiles.nanquantile,
    np.percentile: quantiles.percentile,
    np.nanpercentile: quantiles.nanpercentile,
    np.sort: sorting.sort,
    np.argsort: sorting.argsort,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.numel() if axis is None else a.size(axis),
}


def _deliver_unconverted(result: Tensor, out: Tensor) -> None:
    if result.dtype is not out.dtype:  # NumPy would accumulate in it
        raise UnsupportedError(f"out is {out.dtype}, and the result {result.dtype}")
    deliver(result, out)


def _translates(*originals: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    def add(function: Callable[..., Any]) -> None:
        translation = Translation(function, originals[0].__name__, _deliver_unconverted)
        FUNCTIONS.update(dict.fromkeys(originals, translation.on_tensors))

    return add


def _accumulation(name: str, dtype_of: Callable[[Tensor, Any], Any]) -> None:
    @_translates(getattr(np, name))
    def _(a: Tensor, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        return reduced(operator(name), a, axis, keepdims, dtype=dtype_of(a, dtype))


def _reduction(name: str, *originals: Callable[..., Any]) -> None:
    @_translates(*originals)
    def _(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Any:
        if name in ("any", "all"):
            a = a.to(bool_)
        elif any(a.shape[dim] == 0 for dim in positions(axis, a)):
            raise ShapeError(f"{name}: an empty slice of shape {a.shape} has no element to choose")
        return reduced(operator(name), a, axis, keepdims)


def _spread(name: str) -> None:
    @_translates(getattr(np, name))
    def _(
        a: Tensor, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Any:
        return reduced(operator(name), a.to(averaged_in(a, dtype)), axis, keepdims, correction=ddof)


def _scan(name: str) -> None:
    @_translates(getattr(np, name))
    def _(a: Tensor, axis: Axis | None = None, dtype: Any = None) -> Any:
        return operator(name)(*flattened(a, axis), dtype=summed_in(a, dtype))


def _filling(original: Callable[..., Any], number: int) -> None:
    @_translates(original)
    def _(a: Tensor, dtype: Any = None) -> Any:
        return operator("full_like")(a, number, dtype=dtype)


for _name in ("sum", "nansum", "prod"):
    _accumulation(_name, summed_in)
for _name in ("mean", "nanmean"):
    _accumulation(_name, averaged_in)
for _name in ("any", "all", "argmax", "argmin"):
    _reduction(_name, getattr(np, _name))
_reduction("amax", np.max, np.amax)
_reduction("amin", np.min, np.amin)
_spread("var")
_spread("std")
_scan("cumsum")
_scan("cumprod")
_filling(np.zeros_like, 0)
_filling(np.ones_like, 1)


@_translates(np.count_nonzero)
def _(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return reduced(Tensor.sum, a.to(bool_), axis, keepdims)


@_translates(np.where)
def _(condition: Tensor, x: Operand, y: Operand) -> Any:
    dtype = result_type(x, y)
    return operator("where")(condition.to(bool_), converted(x, dtype), converted(y, dtype))


@_translates(np.clip)
def _(a: Tensor, a_min: Operand | None, a_max: Operand | None) -> Any:
    dtype = result_type(a, *(bound for bound in (a_min, a_max) if bound is not None))
    low, high = (x.to(dtype) if isinstance(x, Tensor) else x for x in (a_min, a_max))
    return a.clone() if low is None and high is None else a.to(dtype).clamp(low, high)


@_translates(np.round, np.around)
def _(a: Tensor, decimals: int = 0) -> Any:
    if a.dtype.is_half and decimals != 0:
        raise UnsupportedError("rounding half floats to decimals is not translated")
    return a.round(decimals=decimals)


@_translates(np.full_like)
def _(a: Tensor, fill_value: Operand, dtype: Any = None) -> Any:
    filled = operator("zeros_like")(a, dtype=dtype)
    return filled.copy_(fill_value)


@_translates(np.astype)
def _(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    return x.to(as_dtype(dtype), copy=copy)


@_translates(np.copy)
def _(a: Tensor) -> Any:
    return a.clone()


@_translates(np.reshape)
def _(a: Tensor, shape: Any) -> Any:
    return a.reshape(shape)


@_translates(np.ravel)
def _(a: Tensor) -> Any:
    return a.reshape(-1).contiguous()


@_translates(np.transpose)
def _(a: Tensor, axes: Axes = None) -> Any:
    return a.T if axes is None else a.permute(positions(axes, a))


@_translates(np.swapaxes)
def _(a: Tensor, axis1: Axis, axis2: Axis) -> Any:
    return a.transpose(position(axis1, a), position(axis2, a))


@_translates(np.moveaxis)
def _(a: Tensor, source: Axes, destination: Axes) -> Any:
    return operator("movedim")(a, positions(source, a), positions(destination, a))


@_translates(np.squeeze)
def _(a: Tensor, axis: Axes = None) -> Any:
    if axis is not None and any(a.shape[dim] != 1 for dim in positions(axis, a)):
        raise ShapeError(f"squeeze: axis {axis} of shape {a.shape} does not have size 1")
    return a.squeeze(positions(axis, a))


@_translates(np.expand_dims)
def _(a: Tensor, axis: int | Sequence[int]) -> Any:
    rank = a.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    for dim in sorted(positions(axis, a, rank)):
        a = a.unsqueeze(dim)
    return a


@_translates(np.flip)
def _(m: Tensor, axis: Axes = None) -> Any:
    dims = positions(axis, m)
    return m[tuple(slice(None, None, -1 if dim in dims else 1) for dim in range(m.ndim))]


@_translates(np.diff)
def _(a: Tensor, n: int = 1, axis: Axis = -1) -> Any:
    if n < 0:
        raise UnsupportedError("diff: n must not be negative")
    leading = (slice(None),) * position(axis, a)
    for _ in range(n):
        later, earlier = a[(*leading, slice(1, None))], a[(*leading, slice(-1))]
        a = later != earlier if a.dtype is bool_ else later - earlier
    return a


def _promoted(arrays: Sequence[Tensor]) -> list[Tensor]:
    dtype = result_type(*arrays)
    return [array.to(dtype) for array in arrays]


@_translates(np.concatenate)
def _(arrays: Sequence[Tensor], axis: Axis | None = 0) -> Any:
    pieces, dims = zip(*(flattened(array, axis) for array in _promoted(arrays)))
    return operator("cat")(pieces, dims[0])


@_translates(np.stack)
def _(arrays: Sequence[Tensor], axis: int = 0) -> Any:
    return operator("stack")(_promoted(arrays), position(axis, arrays[0], arrays[0].ndim + 1))


@_translates(np.dot)
def _(a: Tensor, b: Tensor) -> Any:
    if not a.ndim or b.ndim not in (1, 2):
        raise UnsupportedError("dot is translated only where it is a matrix product")
    return operator("matmul")(*_promoted([a, b]))
