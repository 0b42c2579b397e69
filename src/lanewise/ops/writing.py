"""Writes as values: what a tensor holds after it, or a view of it, has been assigned to."""

from __future__ import annotations

from lanewise.errors import WriteError
from lanewise.ir import graph, sizes
from lanewise.ir.primitives import Detach, Primitive, View
from lanewise.ir.sizes import Size, identical
from lanewise.ops import primitives
from lanewise.ops.detaching import overwrite
from lanewise.ops.value import Value


def replay(view: graph.Value, base: Value) -> Value:
    """The view that `view` is of its input, taken of `base` instead."""
    assert isinstance(view.node.op, Primitive)
    return primitives.add_node(view.node.op, [base], (view.dtype, view.shape, view.strides))[0]


def write_through(view: graph.Value, base: Value, contents: Value) -> Value:
    """`base`, after `contents` has been written to that same view of it."""
    op = view.node.op
    if isinstance(op, Detach):
        return overwrite(base, contents)
    if not isinstance(op, View):
        return primitives.reshape(contents, base.shape)
    drivers = [terms[0][0] if terms else None for terms in op.steps]
    one_to_one = all(drivers.count(k) == 1 or size <= 1 for k, size in enumerate(view.shape))
    if sizes.product(view.shape) == 0:
        return base
    if not one_to_one or any(len(terms) > 1 for terms in op.steps):
        raise WriteError(
            "cannot write through a broadcast or a view of windows, whose elements may share "
            "memory; write to the tensor itself, or to a clone"
        )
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
