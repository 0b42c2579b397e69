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


def largest_block(array: Lazy) -> int:
    """How many elements a task should hold at most."""
    import dask.config
    from dask.utils import parse_bytes

    limit = parse_bytes(dask.config.get("array.chunk-size")) // array.itemsize
    return int(max(limit, math.prod(array.chunksize)))


def rechunked(array: Lazy, chunks: Mapping[int, Chunks]) -> Lazy:
    """With these chunks on some axes. The others are cut only if blocks would grow too large."""
    wanted = [chunks.get(axis, own) for axis, own in enumerate(array.chunks)]
    if math.prod(map(max, wanted)) > largest_block(array):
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
    import dask.array

    axes, rank = [*range(arrays[0].ndim)], arrays[0].ndim
    leading = {rank + k: size for k, size in enumerate(statistic.leading.values())}
    kept = [*leading, *(axis for axis in axes if chunks.get(axis, ()) is not None)]
    return dask.array.blockwise(
        partial(_on_whole_blocks, function),
        kept,
        *(part for array in arrays for part in (array, axes)),
        token=f"lanewise-{statistic.name}",
        new_axes=leading,
        adjust_chunks={axis: own for axis, own in chunks.items() if own is not None},
        align_arrays=False,
        meta=np.empty((0,) * len(kept), dtype),
    )


def _on_whole_blocks(function: Callable[..., Any], *blocks: Any) -> Any:
    """Each axis that goes wraps a block in a list. Dask would copy it in order to unwrap it."""
    while isinstance(blocks[0], list):
        blocks = tuple(only for (only,) in blocks)
    return function(*blocks)
