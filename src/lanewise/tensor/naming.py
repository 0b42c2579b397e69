"""Applies an operator's kind of naming to one call."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.graph import Value
from lanewise.ir.primitives import View
from lanewise.ops import primitives
from lanewise.ops.dims import reduced_dims
from lanewise.ops.table import Naming, Operator
from lanewise.tensor.names import Names


def result_names(
    operator: Operator, arguments: dict[str, Any], names: Names, result: Value
) -> Names:
    """`names` are those of `input`, or for UNIFIES and CREATES those already worked out."""
    if operator.naming is Naming.REMOVES:
        gone = () if arguments.get("keepdim") else reduced_dims(arguments.get("dim"), len(names))
        kept = tuple(name for dim, name in enumerate(names) if dim not in gone)
        return (None,) * (result.ndim - len(kept)) + kept
    if operator.naming is Naming.FOLLOWS and any(names):
        source = arguments["input"]
        path = primitives.view_path(result, [source])
        if path is None:  # a reshape that had to copy
            return _reshaped(names, source.shape, result.shape)
        for before, view in pairwise(path):
            if isinstance(view.node.op, View):
                names = tuple(None if dim is None else names[dim] for dim in view.node.op.origins)
            else:
                names = _reshaped(names, before.shape, view.shape)
        return names
    return names if any(names) else (None,) * result.ndim


def _reshaped(names: Names, old: sizes.Shape, new: sizes.Shape) -> Names:
    """A dim keeps its name if the reshape neither merges nor splits it."""
    result: list[str | None] = [None] * len(new)
    free = 0
    for dim, name in enumerate(names):
        for place in range(free, len(new)):
            if old[dim] == new[place] and sizes.product(old[:dim]) == sizes.product(new[:place]):
                result[place], free = name, place + 1
                break
    return tuple(result)
