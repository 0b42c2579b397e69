"""xarray's weighted quantiles, which interpolate by Kish's effective number of elements."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import float64
from lanewise.numpy.translation import Translation
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor
from lanewise.xarray import chunks, objects
from lanewise.xarray.objects import Dims, Labelled
from lanewise.xarray.statistic import QUANTILE, has_kernels


def _quantiles(x: Tensor, weights: Tensor, q: Tensor, rank: int, skips: bool) -> Tensor:
    """Each element has a stretch of the total weight. A result is the mean over one 1/n of that."""
    x, weights = (own.flatten(-rank) for own in (x, weights.to(float64)))
    is_nan, counted = x.isnan(), (weights != 0) & ~x.isnan()
    ordered, origins = x.expand_as(counted).sort(-1)
    weights = weights.where(counted, 0).gather(-1, origins)
    total = weights.sum(-1, keepdim=True)
    count = total * total / (weights * weights).sum(-1, keepdim=True)
    ends = (weights.cumsum(-1) / total * count).pad((1, 0)).unsqueeze(-2)
    reached = (ends - ((count - 1).clamp(0) * q).unsqueeze(-1)).clamp(0, 1)
    shares = reached[..., 1:] - reached[..., :-1]
    terms = (shares * ordered.to(float64).unsqueeze(-2)).where(shares != 0, 0)
    is_lost = ~counted.any(-1, keepdim=True)
    is_lost = is_lost if skips else is_lost | is_nan.any(-1, keepdim=True)
    return terms.sum(-1).masked_fill(is_lost, math.nan)


_QUANTILES = Translation(_quantiles, "quantile")


def _of_blocks(q: Array, rank: int, skips: bool, x: Array, weights: Array) -> Array:
    result: Array = _QUANTILES.on_tensors(x, weights, q, rank, skips).numpy()
    return result


def _spread_over(array: xr.DataArray, sizes: dict[Hashable, int]) -> xr.DataArray:
    """With the whole of all these dims in each chunk."""
    array = array.expand_dims({dim: n for dim, n in sizes.items() if dim not in array.dims})
    if not has_kernels(array.dtype):
        raise DTypeError(f"the data and the weights must be real numbers, not {array.dtype}")
    if not chunks.is_lazy(data := objects.data_of(array.variable)):
        return array
    return array.copy(deep=False, data=chunks.whole_along(data, array.get_axis_num([*sizes])))


def quantile(weighted: Any, q: Array, dim: Dims, skipna: bool | None, keep_attrs: bool) -> Labelled:
    """`weighted` is xarray's own object, which has checked the weights."""
    source = weighted.obj
    known = xr.Dataset(coords={own: [] for own in (*source.dims, *weighted.weights.dims)})
    given = None if dim is None else objects.listed(dim, known)

    def of_array(array: xr.DataArray) -> xr.DataArray:
        array, weights = xr.align(array, weighted.weights, join="inner", copy=False)
        dims = array.dims if given is None else given
        sizes = {own: {**array.sizes, **weights.sizes}[own] for own in dims}
        bind = chunks.task if array.chunks or weights.chunks else partial
        result = xr.apply_ufunc(
            bind(_of_blocks, q, len(dims), skipna is None or bool(skipna)),
            _spread_over(array, sizes),
            _spread_over(weights, sizes),
            input_core_dims=[dims, dims],
            output_core_dims=[[QUANTILE]],
            dask="parallelized",
            output_dtypes=[np.float64],
            dask_gufunc_kwargs={"output_sizes": {QUANTILE: len(q)}, "allow_rechunk": True},
        )
        return result.transpose(QUANTILE, ...).assign_coords({QUANTILE: q}).squeeze()

    if isinstance(source, xr.Dataset):
        return source.map(of_array, keep_attrs=keep_attrs)
    name = "<data>"
    return (
        source.to_dataset(name=name).map(of_array, keep_attrs=keep_attrs)[name].rename(source.name)
    )
