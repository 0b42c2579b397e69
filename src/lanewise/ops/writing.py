"""Writes as values: what a tensor holds after it, or a view of it, has been assigned to."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lanewise.errors import ShapeError, WriteError
from lanewise.ir import graph, layout, sizes
from lanewise.ir.graph import Composite
from lanewise.ir.primitives import Detach, Embed, Primitive, Reinterpret, Scatter, View
from lanewise.ir.sizes import Shape, Size, identical
from lanewise.ops import primitives
from lanewise.ops.detaching import overwrite
from lanewise.ops.indexing import checked_index, put_at, take_at
from lanewise.ops.primitives import broadcast_to, rearrange
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import TABLE, Dim, Value


@dataclass(eq=False)
class Pick:
    """The view that 0-d tensors select along `dims`. Only the running program knows where it is."""

    dims: tuple[int, ...]
    indices: list[Value]


Step: TypeAlias = "Value | Pick"  # a view, of whatever the step before it shows


def extended(path: tuple[Step, ...], views: Sequence[Value]) -> tuple[Step, ...]:
    """A path with more views at its end. Affine views in a row become one."""
    steps = list(path)
    for view in views:
        first, second = _affine(steps[-1]) if steps else None, _affine(view)
        both = first and second and first.then(second)
        # A late slice of a dim of size 1 may be empty, which one view could not tell a write.
        if both and not any(sizes.is_late(view.shape[k]) for k in _undriven(both)):
            node = graph.Node(both, (), view.node.origin)
            steps[-1] = Value(node, view.dtype, view.shape, view.strides)
        else:
            steps.append(view)
    return tuple(steps)


def _affine(step: Step) -> View | None:
    op = None if isinstance(step, Pick) else step.node.op
    return op if type(op) is View else None


def replay(view: Step, base: Value) -> Value:
    """The view that `view` is of its input, taken of `base` instead."""
    if isinstance(view, Pick):  # the strides decide whether a later reshape is a view too
        strides = tuple(step for dim, step in enumerate(base.strides) if dim not in view.dims)
        return primitives.copy(take_at(base, view.dims, view.indices), strides)
    assert isinstance(view.node.op, Primitive)
    return primitives.add_node(view.node.op, [base], (view.dtype, view.shape, view.strides))[0]


def written(base: Value, path: Sequence[Step], shown: Value, contents: Value) -> Value:
    """`base`, once the view at the end of `path`, which was `shown`, holds `contents`.

    A patch to a view becomes a patch to `base`, so that it costs no more than its own elements.
    """
    bases = list(itertools.accumulate(path[:-1], lambda x, step: replay(step, x), initial=base))
    for step, base in reversed(list(zip(path, bases))):
        patch = _Patch.made_by(contents, shown)
        if isinstance(step, Pick) and step is not path[-1]:
            patch = patch or _Patch.embedded_by(contents, shown)
        if patch and (moved := patch.through(step, base)):
            contents = moved.applied_to(base)
        else:
            contents = write_through(step, base, contents)
        shown = base
    return contents


@dataclass
class _Patch:
    """The operands of a `Scatter`, but for its base."""

    elements: Value
    indices: dict[int, Value]
    combine: Callable[..., Any] | None = None

    @classmethod
    def made_by(cls, value: Value, base: Value) -> _Patch | None:
        while isinstance(op := value.node.op, Composite) and not TABLE[op.name].derivative:
            value = op.results[value.node.outputs.index(value)]
        if not isinstance(op, Scatter) or value.node.inputs[0] is not base:
            return None
        _, *indices, elements = value.node.inputs
        return cls(elements, dict(zip(op.dims, indices)), op.combine)

    @classmethod
    def embedded_by(cls, value: Value, base: Value) -> _Patch | None:
        op, inputs = value.node.op, value.node.inputs
        if not isinstance(op, Embed) or inputs[0] is not base:
            return None
        steps = tuple(((dim, step),) for dim, step in enumerate(op.steps))
        return cls(inputs[1], {}).through_view(View(op.starts, steps, tuple(range(base.ndim))))

    def through(self, step: Step, base: Value) -> _Patch | None:
        """The same write, to what `step` is a view of."""
        if not isinstance(step, Pick):
            view = _affine(step)
            if view is None or not _is_one_to_one(view, step.shape):
                return None
            fits = all(
                k not in self.indices and self.elements.shape[k] == 1 for k in _undriven(view)
            )
            return self.through_view(view) if fits else None
        kept = [dim for dim in range(base.ndim) if dim not in step.dims]
        order = [kept.index(dim) if dim in kept else None for dim in range(base.ndim)]
        elements = rearrange(self.elements, order)
        indices = {kept[dim]: rearrange(index, order) for dim, index in self.indices.items()}
        for dim, index in zip(step.dims, step.indices):
            index = checked_index("indexing", index, dim, base.shape[dim], negative=True)
            indices[dim] = broadcast_to(index, elements.shape)
        return _Patch(elements, dict(sorted(indices.items())), self.combine)

    def through_view(self, view: View) -> _Patch:
        drivers = _drivers(view)
        order = [None if k in drivers[:dim] else k for dim, k in enumerate(drivers)]
        elements, indices = rearrange(self.elements, order), {}
        for dim, (start, terms) in enumerate(zip(view.starts, view.steps)):
            k, step = terms[0] if terms else (None, 1)
            if k in self.indices:
                index = rearrange(self.indices[k], order)
            elif identical(start, 0) and identical(step, 1) and order[dim] == k:
                continue
            else:
                along = [0 if k is not None and own == k else None for own in order]
                index = rearrange(
                    primitives.iota(1 if k is None else self.elements.shape[k]), along
                )
            index = index if identical(step, 1) else index * step
            indices[dim] = broadcast_to(
                index if identical(start, 0) else index + start, elements.shape
            )
        return _Patch(elements, indices, self.combine)

    def applied_to(self, base: Value) -> Value:
        op = Scatter(tuple(self.indices), self.combine)
        result = base.dtype, base.shape, layout.dense_like(base.shape, base.strides)
        return primitives.add_node(op, [base, *self.indices.values(), self.elements], result)[0]


def _drivers(view: View) -> list[int | None]:
    """For each dim of the source, the dim of the view that runs along it."""
    return [terms[0][0] if terms else None for terms in view.steps]


def _undriven(view: View) -> list[int]:
    """The dims of the view along which it stays in one place."""
    moving = {k for terms in view.steps for k, _ in terms}
    return [k for k in range(len(view.origins)) if k not in moving]


def _is_one_to_one(view: View, shape: Shape) -> bool:
    is_windowed = any(len(terms) > 1 for terms in view.steps)
    return not is_windowed and all(shape[k] <= 1 for k in _undriven(view))


def write_through(view: Step, base: Value, contents: Value) -> Value:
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
    is_empty = sizes.equal_early(sizes.product(view.shape), 0)
    if is_empty or any(view.shape[k] == 0 for k in _undriven(op)):
        return base
    if not _is_one_to_one(op, view.shape):
        raise WriteError(
            "cannot write through a broadcast or a view of windows, whose elements may share "
            "memory; write to the tensor itself, or to a clone"
        )
    drivers = _drivers(op)
    if any(k is not None and drivers.count(k) > 1 for k in drivers):
        return _Patch(contents, {}).through_view(op).applied_to(base)
    patch = rearrange(contents, drivers)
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
