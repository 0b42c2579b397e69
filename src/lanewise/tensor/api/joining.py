"""Eager `cat` and `stack` of many small tensors, where a graph would cost far more than the copy.

The operator itself joins one piece of each kind. That raises its errors, and settles the result's
dtype, names and layout. What is left is to move bytes, whatever the count and the sizes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir import layout
from lanewise.runtime import buffers
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import layout_classes
from lanewise.tracing.tensor_base import active_trace

_MANY = 64
_SMALL_BYTES = 1 << 16  # for a piece on average. Larger ones repay a kernel's threads.


def in_bulk(join: Callable[..., Any], *, adds_dim: bool) -> Callable[..., Any]:
    @functools.wraps(join)
    def function(*args: Any, **kwargs: Any) -> Any:
        tensors, *rest = args or [None]
        if isinstance(tensors, tuple | list) and len(tensors) > _MANY:
            (dim, *others) = [*rest, *kwargs.values()] or [0]
            if not others and kwargs.keys() <= {"dim", "axis"} and (pieces := _small(tensors)):
                return _joined(join, pieces, dim, adds_dim)
        return join(*args, **kwargs)

    return function


def _small(tensors: Any) -> list[Tensor]:
    """The pieces, if all are in the CPU's memory, alike in their names, and small on the whole."""
    if active_trace.get() is not None or not {*map(type, tensors)} <= {Tensor, np.ndarray}:
        return []
    pieces = [x if type(x) is Tensor else asarray(x) for x in tensors]
    if any(x._alias is not None for x in pieces):
        return []
    are_alike = {x._signature[3:] for x in pieces} == {(pieces[0].names, "cpu")}
    is_small = are_alike and sum(x._array.nbytes for x in pieces) <= _SMALL_BYTES * len(pieces)
    return pieces if is_small else []


def _joined(join: Callable[..., Any], pieces: list[Tensor], dim: Any, adds_dim: bool) -> Any:
    names = join(pieces[:2], dim).names
    axis = names.index(dim) if isinstance(dim, str) else range(len(names))[dim]
    kinds = {}
    for x in {x._signature: x for x in pieces}.values():
        dtype, own, strides, *_ = x._signature
        fixed = own if adds_dim else own[:axis] + own[axis + 1 :]
        kinds[dtype, fixed, layout_classes.classify(own, strides, dtype.itemsize, [])] = x
    sample = join([*kinds.values()] * 2, dim)

    dtype, shape = sample._array.dtype, list(sample.shape)
    arrays: list[Any] = [
        (x if x._signature[0] == dtype else x.to(sample.dtype))._array for x in pieces
    ]
    shape[axis] = len(arrays) if adds_dim else sum(array.shape[axis] for array in arrays)
    order = layout.memory_order(sample.ndim, sample.stride())
    steps: Any = layout.dense_strides(tuple(shape), order)
    result: Any = buffers.allocator(tuple(shape), steps, dtype)()
    (np.stack if adds_dim else np.concatenate)(arrays, axis, result)
    return Tensor._wrap(result, names)
