"""Functions of whole slices whose results have the data's shape: clipping and ranks."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import DTypeError
from lanewise.numpy.clipping import sigma_clip
from lanewise.numpy.ranking import rankdata
from lanewise.runtime.buffers import Array
from lanewise.xarray import chunks, objects, reductions
from lanewise.xarray.objects import Dims, Labelled
from lanewise.xarray.statistic import Statistic, has_kernels


def _clipped(statistic: Statistic, axes: Sequence[int], array: Array) -> Array:
    options, nodata = dict(statistic.options), statistic.nodata
    if nodata is None:
        clipped: Array = sigma_clip(array, axis=tuple(axes), masked=False, **options)
        return clipped
    masked = sigma_clip(array, axis=tuple(axes), copy=False, nodata=nodata, **options)
    return np.where(masked.mask, array.dtype.type(nodata), array)


def _ranks(statistic: Statistic, axes: Sequence[int], array: Array) -> Array:
    moved = np.moveaxis(array, axes, range(len(axes)))
    rows = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    ranks = rankdata(rows, statistic.method, axis=0, **statistic.missing(array.dtype))
    floats: Array = ranks.astype(np.float64, copy=False).reshape(moved.shape)
    return np.moveaxis(floats, range(len(axes)), axes)


_FUNCTIONS: Mapping[str, Callable[[Statistic, Sequence[int], Array], Array]] = {
    "sigma_clip": _clipped,
    "rankdata": _ranks,
}


def _of_data(statistic: Statistic, axes: Sequence[int], data: Any) -> Any:
    if not has_kernels(data.dtype) and data.dtype.kind not in "mM":
        raise DTypeError(f"the data must be bool, integers, floats or times, not {data.dtype}")
    function = _FUNCTIONS[statistic.name]
    if not chunks.is_lazy(data):
        return function(statistic, axes, data)
    dtype = function(statistic, axes, np.ones((2,) * data.ndim, data.dtype)).dtype
    task = chunks.task(function, statistic, axes)
    return chunks.map_blocks(task, statistic, dtype, [chunks.whole_along(data, axes)], {})


def transform(source: Labelled, statistic: Statistic, dim: Dims, keep_attrs: bool) -> Labelled:
    dims = objects.listed(dim, source)

    def of_variable(name: Hashable, variable: xr.Variable) -> xr.Variable | None:
        if reductions.is_left_out(source, statistic, variable, dims):
            return None
        axes = [axis for axis, own in enumerate(variable.dims) if own in dims]
        if not axes:
            return variable if keep_attrs else objects.without_attrs(variable)
        data = _of_data(statistic.of(name), axes, objects.data_of(variable))
        return reductions.result_of(statistic, variable, variable.dims, data, keep_attrs)

    variables = objects.map_variables(source, of_variable)
    return objects.assemble(source, variables, objects.coords_without(source, ()), keep_attrs)
