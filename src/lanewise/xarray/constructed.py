"""Sees through `rolling(...).construct(...)` of a Dask array that one task could hold.

Dask makes those windows by cutting every chunk into small pieces, and joining each to its
neighbours. For such an array, the tasks cost many times more than any statistic of the windows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lanewise.xarray import chunks
from lanewise.xarray.chunks import Lazy

_SLABS = 8  # tasks that share the work


def _source(array: Lazy) -> tuple[str, dict[str, Any]] | None:
    """The layer of the graph that `array` is the windows of, and how those were taken."""
    graph, name = array.dask, array.name
    task = getattr(graph.layers[name], "task", None)
    if getattr(task, "func", None) is not sliding_window_view or task is None:
        return None
    for step, is_needed in (name, True), ("overlap-", True), ("rechunk-merge-", False):
        if name.startswith(step) and len(graph.dependencies[name]) == 1:
            (name,) = graph.dependencies[name]
        elif is_needed:
            return None
    return name, {key: task.kwargs.get(key) for key in ("window_shape", "axis")}


def _in_one_block(array: Lazy, name: str, shape: tuple[int, ...]) -> Lazy:
    """The array of a layer. Only Dask's own object would know its chunks."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    keys = {key[1:]: key for key in array.dask.layers[name].get_output_keys() if key[0] == name}
    grid = np.empty(np.add(max(keys), 1), object)
    for place, key in keys.items():
        grid[place] = key
    joined = f"lanewise-join-{name}"
    layers = {**array.dask.layers, joined: {(joined, *[0] * len(shape)): (np.block, grid.tolist())}}
    graph = HighLevelGraph(layers, {**array.dask.dependencies, joined: {name}}).cull_layers(
        [joined]
    )
    return dask.array.Array(
        graph, joined, [(n,) for n in shape], meta=np.empty((0,) * len(shape), array.dtype)
    )


def with_whole_windows(array: Lazy, axes: Sequence[int]) -> Lazy:
    """The same array. If it is of that kind, then in a few blocks, which are whole along `axes`."""
    if (found := _source(array)) is None or not all(map(np.iterable, found[1].values())):
        return array
    name, settings = found
    shape = [*array.shape[: array.ndim - len(settings["axis"])]]
    for axis, width in zip(settings["axis"], settings["window_shape"]):
        shape[axis] += width - 1
    known = (array.dask.layers[name].collection_annotations or {}).get("shape")
    if known != tuple(shape) or math.prod(shape) > chunks.largest_block(array):
        return array
    whole = _in_one_block(array, name, known)
    free = [axis for axis in range(len(shape)) if axis not in (*axes, *settings["axis"])]
    slabs = whole.rechunk({axis: -(-shape[axis] // _SLABS) for axis in free[:1]})
    sizes = [slabs.chunks[k] if k in free else (n,) for k, n in enumerate(array.shape)]
    new_axes = [*range(len(shape), array.ndim)]
    return slabs.map_blocks(
        sliding_window_view, **settings, chunks=sizes, new_axis=new_axes, meta=array._meta
    )
