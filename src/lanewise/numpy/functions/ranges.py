"""Evenly spaced numbers and grids, by NumPy's own formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.errors import ArgumentError
from lanewise.ir.dtypes import DType, as_dtype, bool_, float32, float64, int32, int64
from lanewise.ir.scope import compute_size
from lanewise.numpy.functions.arguments import (
    broadcast,
    counting,
    dtype_or,
    flat,
    floating,
    integer,
    is_listed,
    larger,
    length,
    lengths,
    refuse_if,
    require,
    require_at_least,
    select,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted, is_late, result_type
from lanewise.numpy.translation import Operand, operator, position
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import unwrap, wrap


def _step_count(start: float, stop: float, step: float) -> int:
    steps = (stop - start) / step
    if not math.isfinite(steps) or (steps == 0 and stop != start):
        raise ArgumentError("the range is not finite")
    return max(math.ceil(steps), 0)


def _count(start: Any, stop: Any, step: Any) -> int:
    """Of a range with a float among its arguments."""
    if not any(isinstance(x, Tensor) or is_late(x) for x in (start, stop, step)):
        count: int = wrap(compute_size(_step_count, *map(unwrap, (start, stop, step))))
        return count
    start, stop, step = (converted(x, float64) for x in (start, stop, step))
    steps = (stop - start) / step
    is_finite = (steps.abs() < 2.0**62) & ((steps != 0) | (stop == start))
    require(is_finite, "the range is not finite")
    return as_size(steps.ceil().clamp(0).to(int64), "arange", is_count=True)


def _whole_range(start: int, stop: int, step: int, dtype: DType) -> tuple[int, Tensor]:
    refuse_if(step == 0, "the step is zero")
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    count = length(larger((span + stride - 1) // stride, 0))
    if dtype.is_integer and dtype is not int64:
        for value in (start, start + larger(count - 1, 0) * step):
            require_at_least(value, int(dtype.lowest), "the range overflows")
            require_at_least(min(int(dtype.highest), 2**62), value, "the range overflows")
    numbers = counting(count) if type(step) is int and step == 1 else counting(count) * step
    return count, numbers if type(start) is int and start == 0 else numbers + start


def _bound(item: Any) -> Any:
    """A Python number, or a 0-d float64. NumPy would count in a narrower float's own precision."""
    if isinstance(item, np.ndarray | np.generic | Tensor):
        refuse_if(item.ndim, "the range's bounds must be scalars")
        dtype = as_dtype(item.dtype)
        is_plain = dtype.bits == 64 if dtype.is_floating_point else dtype in (int32, int64)
        refuse_if(not is_plain, f"a bound of the range is {dtype}")
        if isinstance(item, Tensor):
            return item if dtype.is_floating_point else integer(item)
        return item.item()
    refuse_if(isinstance(item, bool) or not isinstance(item, int | float), "needs numbers")
    return item


@translates(np.arange)
def arange(
    start: Operand | None = None,
    stop: Operand | None = None,
    step: Operand | None = None,
    dtype: Any = None,
) -> Tensor:
    given = (0, start) if stop is None else (0 if start is None else start, stop)
    first, end, stride = map(_bound, (*given, 1 if step is None else step))
    is_whole = all(isinstance(x, int) for x in (first, end, stride))
    dtype = dtype_or(dtype, int64 if is_whole else float64)
    refuse_if(dtype is bool_ or dtype.is_half, f"a range of {dtype}")
    refuse_if(dtype.is_integer and not is_whole, "a range of floats as integers")
    if is_whole:
        count, numbers = _whole_range(first, end, stride, dtype)
        if dtype is not float32:
            return numbers.to(dtype)
    else:
        count = _count(first, end, stride)
    following = converted(first, float64) + converted(stride, float64)
    origin, second, place = converted(first, dtype), following.to(dtype), counting(count)
    numbers = origin + place.to(dtype) * (second - origin)
    return numbers if type(first) is int and not first else select(place == 1, second, numbers)


def spacing(start: Operand, stop: Operand, gaps: int) -> tuple[Tensor, Tensor, Tensor]:
    """The ends and the step of `linspace`, in the dtype that it computes in."""
    dtype = floating(result_type(start, stop))
    first, last = converted(start, dtype), converted(stop, dtype)
    return first, last, (last - first) / converted(gaps, dtype)


@translates(np.linspace)
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    count = length(num)
    gaps = larger(count - bool(endpoint), 1)
    first, last, step = spacing(start, stop, gaps)
    refuse_if(step.dtype.is_half, "evenly spaced half floats")
    place = counting(count)[(..., *[None] * step.ndim)]
    points = place.to(step.dtype) * step
    if step.ndim:  # one step of zero changes the formula of all
        points = select((step == 0).any(), place.to(step.dtype) / gaps * (last - first), points)
    points = select(place == gaps, last, points + first) if endpoint else points + first
    dtype = dtype_or(dtype, step.dtype)
    points = converted(points.floor() if dtype.is_integer else points, dtype).contiguous()
    points = points.movedim(0, position(axis, points))
    if retstep:
        require_at_least(count - bool(endpoint), 1, "there is no step")
    return (points, step) if retstep else points


@translates(np.logspace)
def _(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    is_plain = not any(isinstance(x, Tensor) and x.dtype is float32 for x in (start, stop))
    refuse_if(isinstance(base, Tensor) or not is_plain, "only float64 and a plain base")
    exponents = linspace(start, stop, num, endpoint, axis=axis)
    dtype = dtype_or(dtype, float64)
    refuse_if(not dtype.is_floating_point, "the last bit of a power would decide an integer")
    return converted(converted(base, float64).pow(exponents), dtype)


def _spread(vectors: Sequence[Tensor]) -> list[Tensor]:
    """Each along a dim of its own."""
    dims = range(len(vectors))
    return [v[tuple(slice(None) if d == k else None for d in dims)] for k, v in enumerate(vectors)]


@translates(np.indices)
def _(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    refuse_if(not is_listed(dimensions) or not len(dimensions), "needs some dimensions")
    grids = _spread([arange(size, dtype=dtype) for size in lengths(dimensions)])
    return tuple(grids) if sparse else operator("stack")(broadcast(grids)).contiguous()


@translates(np.meshgrid)
def _(*xi: Tensor, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    refuse_if(not xi or not copy or indexing not in ("xy", "ij"), "only copies are translated")
    grids = _spread([flat(x) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        grids = [grid.transpose(0, 1) for grid in grids]
    return tuple(grid.clone().contiguous() for grid in (grids if sparse else broadcast(grids)))


@translates(np.ix_)
def _(*args: Tensor) -> Any:
    refuse_if(any(x.ndim != 1 or not x.dtype.is_integer for x in args), "needs integer vectors")
    return tuple(_spread(args))
