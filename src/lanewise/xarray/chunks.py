"""Runs functions of NumPy arrays on the blocks of Dask arrays.

An order statistic cannot be put together from those of parts. So chunks are first moved until a
block holds all that its results depend on, and then every result is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from lanewise.runtime import threads
from lanewise.xarray.statistic import Statistic

Lazy: TypeAlias = Any  # a Dask array. Dask is slow to import, and is loaded by whoever made one.
Chunks: TypeAlias = tuple[int, ...]


def is_lazy(data: Any) -> bool:
    return not isinstance(data, np.ndarray)


def task(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`partial`, on one thread: Dask has a task for each of the other cores."""
    return partial(_alone, function, args, kwargs)


def _alone(function: Callable[..., Any], args: Any, kwargs: Any, *blocks: Any) -> Any:
    with threads.alone():
        return function(*args, *blocks, **kwargs)


def rechunked(array: Lazy, chunks: Mapping[int, Chunks]) -> Lazy:
    """With these chunks on some axes. The others are cut only if blocks would grow too large."""
    import dask.config
    from dask.utils import parse_bytes

    wanted = [chunks.get(axis, own) for axis, own in enumerate(array.chunks)]
    limit = parse_bytes(dask.config.get("array.chunk-size")) // array.itemsize
    if math.prod(map(max, wanted)) > max(limit, math.prod(array.chunksize)):
        return array.rechunk(tuple(chunks.get(axis, "auto") for axis in range(array.ndim)))
    return array.rechunk(tuple(wanted))


def whole_along(array: Lazy, axes: Sequence[int]) -> Lazy:
    return rechunked(array, {axis: (array.shape[axis],) for axis in axes})


def like(result: xr.Variable, sources: Sequence[xr.Variable]) -> xr.Variable:
    """Cut as the sources are where a dim keeps its size, to fit their Dataset and their store."""
    same = {
        dim: sizes
        for source in sources
        for dim, sizes in source.chunksizes.items()
        if result.sizes.get(dim) == sum(sizes)
    }
    return cut(result, same)


def cut(variable: xr.Variable, sizes: Mapping[Hashable, Chunks | int]) -> xr.Variable:
    """Rechunk it if it is lazy. xarray's `chunk` would compute objects, to look for dates."""
    if not variable.chunks:
        return variable
    by_axis = {variable.get_axis_num(dim): own for dim, own in sizes.items()}
    return variable.copy(deep=False, data=variable.data.rechunk(by_axis))


def map_blocks(
    function: Callable[..., Any],
    statistic: Statistic,
    dtype: np.dtype[Any],
    arrays: Sequence[Lazy],
    chunks: Mapping[int, Chunks | None],
) -> Lazy:
    """`chunks` has those of the result on each axis that changes, or None if it goes."""
    leading = [(size,) for size in statistic.leading.values()]
    each = [chunks.get(axis, own) for axis, own in enumerate(arrays[0].chunks)]
    kept = [*leading, *(sizes for sizes in each if sizes is not None)]
    return arrays[0].map_blocks(
        function,
        *arrays[1:],
        token=f"lanewise-{statistic.name}",
        chunks=tuple(kept),
        drop_axis=[axis for axis, sizes in enumerate(each) if sizes is None],
        new_axis=[0] if leading else None,
        meta=np.empty((0,) * len(kept), dtype),
    )
