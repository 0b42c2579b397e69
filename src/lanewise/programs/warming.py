"""Chooses sizes that between them meet every size class of a program's kernels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType
from lanewise.programs.fields import every_node
from lanewise.programs.interface import Dim
from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array

_MAX_TRIES = 1000  # sizes in a class that is compiled already take a millisecond or two
_LONGEST = 4096  # for a dim with no upper bound


def sizes_to_try(dims: Mapping[str, Dim], chosen: dict[str, list[int]]) -> list[dict[str, int]]:
    """All combinations of the chosen sizes with a spread of each other dim's."""
    lists = dict(chosen)
    others = [name for name in dims if name not in lists]
    room = _MAX_TRIES / max(math.prod(map(len, lists.values())), 1)
    lists |= {name: _spread(dims[name], int(room ** (1 / len(others)))) for name in others}
    return [dict(zip(lists, sizes)) for sizes in itertools.product(*lists.values())]


def sizes_of_steps(dims: Mapping[str, Dim]) -> list[dict[str, int]]:
    """For a program with state: a lone dim is taken to count steps, which come one or many."""
    if len(dims) != 1:
        return []
    ((name, dim),) = dims.items()
    return [{name: dim.example}, {name: 1}]


def _spread(dim: Dim, count: int) -> list[int]:
    """Classes tend to end at powers of two, so this takes those and the sizes just past them."""
    low, high = max(dim.min, 1), max(_LONGEST, dim.example) if dim.max is None else dim.max
    ladder = {2**k + extra for k in range(high.bit_length()) for extra in (0, 1)} | {high}
    sizes = sorted(size for size in ladder if low < size <= high)
    return list(dict.fromkeys([dim.example, low, *sizes[:: -(-len(sizes) // max(count, 1)) or 1]]))


def maker_for(graph: dict[str, Any]) -> Callable[[DType, tuple[int, ...]], Array]:
    """What makes the inputs of a try. A trace may run up to a size that comes from data."""
    if any(node["operator"] == "measure" for node in every_node(graph["nodes"])):
        return lambda dtype, shape: np.zeros(shape, dtype.dtype)
    return stand_in


def stand_in(dtype: DType, shape: tuple[int, ...]) -> Array:
    """An array in C order that has no memory, and so must never be read."""
    strides = tuple(math.prod(shape[dim + 1 :]) * dtype.itemsize for dim in range(len(shape)))
    return buffers.view(np.empty(1, dtype.dtype), shape, strides, 0)
