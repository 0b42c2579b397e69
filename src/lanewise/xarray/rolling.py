"""A median or a quantile of the window at each element."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import DType, as_dtype
from lanewise.numpy.translation import Operand, Translation, operator
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor
from lanewise.xarray import chunks, objects, reductions
from lanewise.xarray.objects import Labelled
from lanewise.xarray.statistic import Statistic, has_kernels, with_nan

Reaches = Mapping[int, tuple[int, int]]  # by axis, how far a window goes before and after


class Windows:
    def __init__(
        self, source: Labelled, widths: Mapping[Hashable, int], min_periods: int | None, center: Any
    ) -> None:
        self._source, self._widths = source, objects.widths(widths)
        objects.listed(widths, source)
        objects.require_windows(widths, center=center)
        centers = center if isinstance(center, Mapping) else dict.fromkeys(widths, center)
        self._centered = {dim for dim in centers if centers[dim]}
        self._min_periods = (
            None if min_periods is None else objects.positive(min_periods, "min_periods")
        )

    def reduce(self, statistic: Statistic, keep_attrs: bool) -> Labelled:
        def reduce_one(name: Hashable, variable: xr.Variable) -> xr.Variable:
            if self._widths.keys().isdisjoint(variable.dims):
                return variable.copy() if keep_attrs else objects.without_attrs(variable.copy())
            result = self._of_variable(statistic.of(name), variable)
            return reductions.result_of(statistic, variable, variable.dims, result, keep_attrs)

        variables = objects.map_variables(self._source, reduce_one)
        coords = reductions.with_points(objects.coords_without(self._source, ()), statistic)
        return objects.assemble(self._source, variables, coords, keep_attrs)

    def _of_variable(self, statistic: Statistic, variable: xr.Variable) -> Any:
        data = objects.data_of(variable)
        if not has_kernels(data.dtype):
            raise DTypeError(f"the data must be bool, integers or floats, not {data.dtype}")
        reaches, size = {}, 1
        for axis, dim in enumerate(variable.dims):
            if width := self._widths.get(dim):
                before = width // 2 if dim in self._centered else width - 1
                reaches[axis], size = (before, width - 1 - before), size * width
        least = self._min_periods or size
        least = least if statistic.skipna in (None, True) else max(least, size)
        if not isinstance(statistic.q, tuple):
            return _rolled(statistic, reaches, least, data)
        return np.stack(
            [_rolled(replace(statistic, q=q), reaches, least, data) for q in statistic.q]
        )


def _inside(reaches: Reaches, shape: tuple[int, ...]) -> Reaches:
    """Nothing lies further away than an axis is long."""
    longest = [max(length - 1, 0) for length in shape]
    return {k: (min(a, longest[k]), min(b, longest[k])) for k, (a, b) in reaches.items()}


def _rolled(statistic: Statistic, reaches: Reaches, least: int, data: Any) -> Any:
    statistic.dtype(data.dtype if data.dtype.kind != "b" else with_nan(data.dtype))  # checks nodata
    dtype = statistic.dtype(with_nan(data.dtype))
    if not chunks.is_lazy(data):
        return _of_windows(statistic, reaches, least, dtype, data)
    return data.map_overlap(
        chunks.task(_of_windows, statistic, reaches, least, dtype),
        depth=dict(_inside(reaches, data.shape)),
        boundary="none",
        token=f"lanewise-rolling-{statistic.name}",
        meta=np.empty((0,) * data.ndim, dtype),
    )


def _of_windows(
    statistic: Statistic, reaches: Reaches, least: int, dtype: np.dtype[Any], array: Array
) -> Array:
    reaches = _inside(reaches, array.shape)
    if not array.size or least > math.prod(a + 1 + b for a, b in reaches.values()):
        return np.full(array.shape, np.nan if statistic.nodata is None else statistic.nodata, dtype)
    q = None if statistic.q is None else np.array(statistic.q)
    dtypes = as_dtype(with_nan(array.dtype)), as_dtype(dtype)
    result: Array = _ROLL(
        array, q, statistic.q, statistic.method, statistic.nodata, dict(reaches), least, *dtypes
    )
    return result


def _roll(
    x: Tensor,
    points: Operand | None,
    q: float | None,
    method: str,
    nodata: float | None,
    reaches: dict[int, tuple[int, int]],
    least: int,
    working: DType,
    dtype: DType,
) -> Any:
    floats = x.to(working)
    if nodata is not None:
        floats = floats.masked_fill(operator("is_nodata")(x, nodata), math.nan)
    if len(reaches) > 1:
        result = _in_boxes(floats, points, method, reaches, least)
    else:
        ((axis, (before, after)),) = reaches.items()
        trailing = floats.pad((0, after), value=math.nan, dim=axis), before + 1 + after, axis, least
        if q is None:
            result = operator("move_median")(*trailing)
        else:
            result = operator("move_quantile")(*trailing, q, method, dtype)
        result = result.narrow(axis, after, x.shape[axis])
    return result if nodata is None else result.masked_fill(result.isnan(), nodata)


def _in_boxes(x: Tensor, q: Operand | None, method: str, reaches: Reaches, least: int) -> Any:
    boxes = x.pad([n for reach in reaches.values() for n in reach], value=math.nan, dim=[*reaches])
    for axis, (before, after) in reaches.items():
        boxes = boxes.unfold(axis, before + 1 + after, 1)
    dims = tuple(range(x.ndim, boxes.ndim))
    if q is None:
        result = operator("numpy_median")(boxes, dims, skip_nan=True)
    else:
        result = operator("numpy_quantile")(boxes, q, dims, method=method, skip_nan=True)
    return result.masked_fill((~boxes.isnan()).sum(dims) < least, math.nan)


_ROLL = Translation(_roll, "rolling")
