"""A statistic over whole dims."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import NamingError
from lanewise.xarray import chunks, objects, passes
from lanewise.xarray.objects import Dims, Labelled
from lanewise.xarray.statistic import QUANTILE, Statistic, has_kernels


def reduce(source: Labelled, statistic: Statistic, dim: Dims, keep_attrs: bool) -> Labelled:
    dims = objects.listed(dim, source)

    def reduce_one(name: Hashable, variable: xr.Variable) -> xr.Variable | None:
        if is_left_out(source, statistic, variable, dims):
            return None
        return over_dims(statistic.of(name), variable, dims, keep_attrs)

    coords = with_points(coords_left(source, statistic, dims), statistic)
    return objects.assemble(source, objects.map_variables(source, reduce_one), coords, keep_attrs)


def coords_left(source: Labelled, statistic: Statistic, dims: Sequence[Hashable]) -> xr.Dataset:
    """xarray's `quantile` drops the scalar coordinates too."""
    coords = objects.coords_without(source, dims)
    scalars = [name for name, variable in coords.variables.items() if not variable.ndim]
    return coords.drop_vars(scalars) if statistic.name == "quantile" else coords


def is_left_out(
    source: Labelled, statistic: Statistic, variable: xr.Variable, dims: Sequence[Hashable]
) -> bool:
    """Whether xarray drops this variable from a Dataset, as one that is not numeric."""
    if isinstance(source, xr.DataArray) or not statistic.numeric_only:
        return False
    is_reduced = not set(dims).isdisjoint(variable.dims)
    if statistic.name == "quantile":
        return (is_reduced or not variable.ndim) and variable.dtype.kind not in "biufcm"
    return not isinstance(variable.dtype, np.dtype) or (
        is_reduced and variable.dtype.kind in "OSTU"
    )


def over_dims(
    statistic: Statistic, variable: xr.Variable, dims: Sequence[Hashable], keep_attrs: bool
) -> xr.Variable:
    """As in xarray, a variable with none of `dims` stays, but a scalar is a slice of one."""
    axes = [axis for axis, dim in enumerate(variable.dims) if dim in dims]
    is_quantile = statistic.name == "quantile"
    if not axes and (variable.ndim or not (is_quantile or has_kernels(variable.dtype))):
        return variable if keep_attrs or is_quantile else objects.without_attrs(variable)
    statistic = statistic if axes else replace(statistic, nodata=None)
    kept = [dim for dim in variable.dims if dim not in dims]
    data = _over_axes(statistic, objects.data_of(variable), axes)
    return result_of(statistic, variable, kept, data, keep_attrs)


def _takes_passes(statistic: Statistic, data: Any, axes: Sequence[int]) -> bool:
    """Whether there is one slice, which is too large for a task."""
    is_one = math.prod(data.shape[axis] for axis in axes) == data.size
    has_ranks = statistic.is_native(data.dtype) and statistic.name != "mode"
    return bool(is_one and has_ranks and data.size > chunks.largest_block(data))


def _over_axes(statistic: Statistic, data: Any, axes: Sequence[int]) -> Any:
    if not chunks.is_lazy(data):
        return statistic(data, axes)
    if _takes_passes(statistic, data, axes):
        kept = [1] * (data.ndim - len(axes))
        return passes.in_passes(statistic, data).reshape((*statistic.leading.values(), *kept))
    dtype, whole = statistic.dtype(data.dtype), chunks.whole_along(data, axes)
    function = chunks.task(statistic, axes=axes)
    return chunks.map_blocks(function, statistic, dtype, [whole], dict.fromkeys(axes))


def result_of(
    statistic: Statistic,
    variable: xr.Variable,
    dims: Sequence[Hashable],
    data: Any,
    keep_attrs: bool,
) -> xr.Variable:
    if statistic.q is not None and QUANTILE in dims:
        raise NamingError(f"the data already has a dim named {QUANTILE!r}; rename it first")
    result = xr.Variable([*statistic.leading, *dims], data, variable.attrs if keep_attrs else None)
    return chunks.like(result, [variable])


def with_points(coords: xr.Dataset, statistic: Statistic) -> xr.Dataset:
    if statistic.q is None:
        return coords
    return coords.drop_vars(QUANTILE, errors="ignore").assign_coords(
        {QUANTILE: np.array(statistic.q)}
    )
