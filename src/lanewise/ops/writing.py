"""Writes as values: what a tensor holds after it, or a view of it, has been assigned to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lanewise.errors import ShapeError, WriteError
from lanewise.ir import graph, sizes
from lanewise.ir.primitives import Detach, Primitive, Reinterpret, View
from lanewise.ir.sizes import Size, identical
from lanewise.ops import primitives
from lanewise.ops.detaching import overwrite
from lanewise.ops.indexing import put_at, take_at
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Value


@dataclass(eq=False)
class Pick:
    """The view that 0-d tensors select along `dims`. Only the running program knows where it is."""

    dims: tuple[int, ...]
    indices: list[Value]


def replay(view: graph.Value | Pick, base: Value) -> Value:
    """The view that `view` is of its input, taken of `base` instead."""
    if isinstance(view, Pick):  # the strides decide whether a later reshape is a view too
        strides = tuple(step for dim, step in enumerate(base.strides) if dim not in view.dims)
        return primitives.copy(take_at(base, view.dims, view.indices), strides)
    assert isinstance(view.node.op, Primitive)
    return primitives.add_node(view.node.op, [base], (view.dtype, view.shape, view.strides))[0]


def _write_diagonal(op: View, base: Value, contents: Value) -> Value:
    """The last dim of the view runs through two of `base`, and the others are whole."""
    last = contents.ndim - 1
    first, second = (dim for dim, terms in enumerate(op.steps) if terms and terms[0][0] == last)
    order = [op.origins.index(d) if d in op.origins else None for d in range(base.ndim)]
    order[first] = last
    patch = primitives.rearrange(contents, order)
    along = [0 if dim == first else None for dim in range(base.ndim)]
    steps = primitives.rearrange(primitives.iota(contents.shape[last]), along)
    indices = {
        d: primitives.broadcast_to(steps + op.starts[d], patch.shape) for d in (first, second)
    }
    return primitives.scatter_at(base, indices, patch)


def write_through(view: graph.Value | Pick, base: Value, contents: Value) -> Value:
    """`base`, after `contents` has been written to that same view of it."""
    if isinstance(view, Pick):
        return put_at(base, view.dims, view.indices, contents)
    op = view.node.op
    if isinstance(op, Detach):
        return overwrite(base, contents)
    if isinstance(op, Reinterpret):
        return primitives.reinterpret(contents, base.dtype)
    if not isinstance(op, View):
        return primitives.reshape(contents, base.shape)
    drivers = [terms[0][0] if terms else None for terms in op.steps]
    one_to_one = all(k in drivers or size <= 1 for k, size in enumerate(view.shape))
    if sizes.product(view.shape) == 0:
        return base
    if not one_to_one or any(len(terms) > 1 for terms in op.steps):
        raise WriteError(
            "cannot write through a broadcast or a view of windows, whose elements may share "
            "memory; write to the tensor itself, or to a clone"
        )
    if any(k is not None and drivers.count(k) > 1 for k in drivers):
        return _write_diagonal(op, base, contents)
    patch = primitives.rearrange(contents, drivers)
    starts = list(op.starts)
    steps: list[Size] = [terms[0][1] if terms else 1 for terms in op.steps]
    for dim, length in enumerate(patch.shape):
        if steps[dim] < 0:
            patch = primitives.window(patch, {dim: (length - 1, length, -1)})
            starts[dim], steps[dim] = starts[dim] + steps[dim] * (length - 1), -steps[dim]
    if all(map(identical, patch.shape, base.shape)):
        return patch
    return primitives.embed(base, patch, tuple(starts), tuple(steps))


def _replaced(base: Value, view: Value, contents: Value) -> Value:
    if contents.shape != view.shape:
        raise ShapeError("the source does not have the shape of the view that it replaces")
    path = primitives.view_path(view, [base])
    assert path is not None and len(path) == 2
    return write_through(path[1], base, primitives.cast(contents, base.dtype))


@operator(Naming.KEEPS, public=False)
def with_subscript(input: Value, key: tuple[Any, ...], source: Value) -> Value:
    """`input` with `source` in place of `input[key]`."""
    return _replaced(input, input.subscript(key), source)


@operator(Naming.KEEPS, public=False)
def with_diagonal(input: Value, source: Value, offset: Size, dim1: Dim, dim2: Dim) -> Value:
    """`input` with `source` in place of a diagonal."""
    return _replaced(input, input.diagonal(offset, dim1, dim2), source)
