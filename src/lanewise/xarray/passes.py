"""A median or quantiles of all the elements of a Dask array, in a few passes over its chunks."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.numpy.narrowing import Brackets, Narrowing, merged
from lanewise.runtime import threads
from lanewise.runtime.buffers import Array
from lanewise.xarray import chunks
from lanewise.xarray.chunks import Lazy
from lanewise.xarray.statistic import Statistic

_MERGED_AT_ONCE = 4


def _boxed(item: Any, rank: int = 0) -> Array:
    """As the one element of a block."""
    box = np.empty((1,) * rank, object)
    box[(0,) * rank] = item
    return box


def _count(narrowing: Narrowing, number: int, block: Array, *progress: Array) -> Array:
    counts = narrowing.count(number, np.asarray(block), *(box.item() for box in progress))
    return _boxed(counts, block.ndim)


def _merge(boxes: Array, axis: Any, keepdims: bool) -> Array:
    with threads.alone():
        counts = merged(boxes.flat) if boxes.size else None  # Dask tries it on nothing
    return _boxed(counts, boxes.ndim if keepdims else 0)


def _advance(narrowing: Narrowing, number: int, *boxes: Array) -> Array:
    return _boxed(narrowing.advance(number, *(box.item() for box in boxes)))


def _finish(statistic: Statistic, narrowing: Narrowing, box: Array) -> Array:
    progress: Brackets = box.item()
    if progress.total and (statistic.skips(narrowing.dtype) or not progress.nans):
        return narrowing.result(progress)
    return statistic(np.full(1, statistic.nodata, narrowing.dtype), [0])  # or NaN, or NaT


def in_passes(statistic: Statistic, data: Lazy) -> Lazy:
    """Each pass has its own copy of the data's tasks, or Dask would keep all the chunks for it."""
    import dask.array
    from dask.graph_manipulation import bind

    narrowing = Narrowing(data.dtype, *statistic.points_for(data.dtype), statistic.nodata)
    name, box, axes = f"lanewise-{statistic.name}", np.empty((), object), [*range(data.ndim)]
    progress = list[Lazy]()
    for number in narrowing.passes:
        counts = dask.array.blockwise(
            chunks.task(_count, narrowing, number),
            axes,
            *(bind(data, progress, seed=progress[0].name) if progress else data, axes),
            *([progress[0], ()] if progress else []),
            token=f"{name}-count",
            adjust_chunks=dict.fromkeys(axes, 1),
            meta=np.empty((0,) * data.ndim, object),
        )
        total = dask.array.reduction(
            counts,
            _merge,
            _merge,
            dtype=object,
            split_every=_MERGED_AT_ONCE,
            name=f"{name}-merge",
            meta=box,
        )
        advance = chunks.task(_advance, narrowing, number)
        progress = [total.map_blocks(advance, *progress, token=f"{name}-advance", meta=box)]
    leading = [(size,) for size in statistic.leading.values()]
    return progress[0].map_blocks(
        chunks.task(_finish, statistic, narrowing),
        token=name,
        chunks=tuple(leading),
        new_axis=[0] if leading else None,
        meta=np.empty((0,) * len(leading), statistic.dtype(data.dtype)),
    )
