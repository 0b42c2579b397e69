"""Runs a function of named tensors on the blocks of Dask arrays.

The function is first traced, with no data. That gives its results' types, and shows which dims it
works along. Those are brought into one chunk, and the others stay cut.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import TracingError
from lanewise.ir import dtypes, layout, sizes
from lanewise.ir.sizes import Sym
from lanewise.ops import primitives
from lanewise.runtime.buffers import Array
from lanewise.tensor import names
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.aliases import Alias
from lanewise.tracing.tensor_base import traced
from lanewise.tracing.trace import Trace, trace
from lanewise.transforms.independence import is_independent, place_of
from lanewise.xarray import chunks
from lanewise.xarray.calls import PartialCall


def lazily(call: PartialCall, arrays: Sequence[Any]) -> tuple[list[xr.Variable], bool]:
    """The results, and whether they came as a tuple."""
    import dask.array

    results, is_tuple, cut = _trace(call, arrays)
    grid = {dim: label for label, dim in enumerate(cut)}  # all other axes get labels of their own
    labels = itertools.count(len(grid))
    operands: list[Any] = []
    for array, dims in zip(arrays, call.dims.values()):
        lazy = array if chunks.is_lazy(array) else dask.array.from_array(array, chunks=-1)
        lazy = chunks.whole_along(lazy, [axis for axis, dim in enumerate(dims) if dim not in cut])
        operands += [lazy, [grid.get(dim, next(labels)) for dim in dims]]
    tuples = dask.array.blockwise(
        chunks.task(_on_blocks, call),
        [*grid.values()],
        *operands,
        token="lanewise-apply",
        concatenate=True,
        meta=np.empty((0,) * len(grid), object),
    )

    variables = []
    for position, result in enumerate(results):
        value = result.type
        followed = {place_of(size, value): grid[dim] for dim, size in cut.items()}
        index = [followed.get(axis, next(labels)) for axis in range(value.ndim)]
        data = dask.array.blockwise(
            operator.itemgetter(position),
            index,
            *(tuples, [*grid.values()]),
            new_axes={k: sizes.hint(n) for k, n in zip(index, value.shape) if k >= len(grid)},
            meta=np.empty((0,) * value.ndim, value.dtype.dtype),
        )
        variables.append(xr.Variable(result.names, data))
    return variables, is_tuple


def _on_blocks(call: PartialCall, *blocks: Array) -> tuple[Array, ...]:
    return tuple(tensor.numpy() for tensor in call.on_arrays([*map(np.asarray, blocks)])[0])


def _trace(call: PartialCall, arrays: Sequence[Any]) -> tuple[list[Alias], bool, dict[str, Sym]]:
    """The results, whether they are a tuple, and the size of each dim that may be cut."""
    recording = Trace("apply")
    graph = recording.graph
    symbols: dict[str, Sym] = {}

    def record() -> tuple[list[Alias], bool]:
        tensors = []
        for array, dims in zip(arrays, call.dims.values()):
            for dim, size in zip(dims, array.shape):
                if dim not in symbols and size > 1:
                    symbols[dim] = graph.scope.symbol(size, low=1)
            shape = tuple(symbols.get(dim, size) for dim, size in zip(dims, array.shape))
            dtype = dtypes.as_dtype(array.dtype)
            value = primitives.add_input(dtype, shape, layout.dense_strides(shape))
            tensors.append(traced(Tensor, recording.fresh(value, names.checked(dims, array.ndim))))
        returned, is_tuple = call.on_tensors(tensors)
        results = [recording.alias_of(tensor) for tensor in returned]
        graph.outputs += [result.read() for result in results]
        return results, is_tuple

    try:
        results, is_tuple = trace(recording, record).results
    except TracingError as error:
        raise TracingError(f"apply: on Dask arrays the function is traced, and {error}") from error
    cut = {dim: n for dim, n in symbols.items() if not graph.writes and is_independent(graph, n)}
    return results, is_tuple, cut
