"""Turns graph values into loop-body expressions, by pushing an index down through the nodes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lanewise.ir import layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.dtypes import bool_
from lanewise.ir.graph import Value, pieces
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import is_symbolic, structure
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size, Sym, identical
from lanewise.kernels.loops import body
from lanewise.kernels.loops.body import Element, Expr, Inside
from lanewise.kernels.loops.components import folded
from lanewise.kernels.math import basic

Conditions = tuple[Inside, ...]
Reader = Callable[[Value, Shape, Conditions], Expr | None]
I = TypeVar("I", bound=body.Indexed)  # noqa: E741


class Lowering:
    """Builds the expressions of one kernel. Equal expressions are one object.

    `read` gives the expression for a value that is not to be inlined, and None for one that is.
    Conditions say where an index is valid. They come from padding, and go down to the loads.
    """

    def __init__(self, scope: Scope, read: Reader) -> None:
        self.scope, self._read = scope, read
        self._values: dict[Any, Expr] = {}
        self._exprs: dict[Any, Any] = {}
        self._lookups: dict[Sym, Expr] = {}

    def value(self, value: Value, index: Shape, conditions: Conditions = ()) -> Expr:
        index = tuple(0 if identical(n, 1) else i for i, n in zip(index, value.shape, strict=True))
        if not value.ndim:
            conditions = ()
        key = value, structure(index), structure(conditions)
        if key not in self._values:
            expr = self._read(value, index, conditions)
            self._values[key] = self.compute(value, index, conditions) if expr is None else expr
        return self._values[key]

    def compute(self, value: Value, index: Shape, conditions: Conditions = ()) -> Expr:
        """Inline the node that defines `value`."""
        op, inputs = value.node.op, value.node.inputs
        if any(identical(size, 0) for size in value.shape):
            return body.Constant(dtype=value.dtype, number=0)
        match op:
            case ir.Scalar():
                return body.Constant(dtype=value.dtype, number=op.number)
            case ir.Iota():
                return self._indexed(body.Position, index[0], (), dtype=value.dtype)
            case ir.Pointwise():
                args = tuple(
                    self.value(x, index[value.ndim - x.ndim :], conditions) for x in inputs
                )
                return body.Apply(
                    dtype=value.dtype, args=args, function=op.function, parameters=op.parameters
                )
            case ir.Fold():
                ranges = (
                    range(sizes.hint(size)) if dim in op.dims else [index[dim]]
                    for dim, size in enumerate(inputs[0].shape)
                )
                places = itertools.product(*ranges)
                terms = [[self.value(x, at, conditions) for x in inputs] for at in places]
                return folded(op.reducer, terms, value.dtype, op.position)
            case ir.Copy():
                return self.value(inputs[0], index, conditions)
            case ir.View():
                return self.value(inputs[0], op.source_index(index), conditions)
            case ir.Reshape():
                return self.value(
                    inputs[0], _reshaped(index, value.shape, inputs[0].shape), conditions
                )
            case ir.Border():
                return self.value(inputs[0], self._folded(op, index, inputs[0].shape), conditions)
            case ir.Embed():
                base = self.value(inputs[0], index, conditions)
                return self._overlay(base, inputs[1], op, value.shape, index, conditions)
            case ir.Concat():
                joined = None
                for piece, place in pieces(value.node):
                    joined = self._overlay(joined, piece, place, value.shape, index, conditions)
                assert joined is not None
                return joined
            case ir.Gather():
                indices = dict(zip(op.dims, inputs[1:]))
                source = inputs[0]
                return self.value(source, *self.look_up(indices, source.shape, index, conditions))
        raise AssertionError(f"{op} cannot be inlined")

    def look_up(
        self, indices: dict[int, Value], shape: Shape, index: Shape, conditions: Conditions = ()
    ) -> tuple[Shape, Conditions]:
        """`index` with some dims read from data, and the conditions that keep it inside `shape`.

        A checked index can still be garbage in a lane that is masked off, or in the same loop as
        its check.
        """
        moved, within = list(index), []
        for dim, positions in indices.items():
            moved[dim] = variable = self.scope.variable()
            variable.atoms()[0].low = -math.inf
            self._lookups[variable] = self.value(positions, index, conditions)
            within.append(Inside(variable, shape[dim]))
        return tuple(moved), (*conditions, *within)

    def element(self, buffer: Buffer, index: Shape, conditions: Conditions = ()) -> Element:
        offset = sizes.dot(index, buffer.strides)
        return self._indexed(Element, offset, conditions, dtype=buffer.dtype, buffer=buffer)

    def _indexed(self, kind: type[I], index: Size, conditions: Conditions, **fields: Any) -> I:
        key = kind, structure(index), structure(conditions), *fields.values()
        if key not in self._exprs:
            used = sizes.variables_of(index).union(
                *(sizes.variables_of(c.position) for c in conditions)
            )
            lookups = tuple(sorted(used & self._lookups.keys(), key=lambda v: v.terms))
            self._exprs[key] = kind(
                index=index,
                conditions=conditions,
                lookups=lookups,
                args=tuple(self._lookups[lookup] for lookup in lookups),
                variables=used.difference(lookups),
                **fields,
            )
        expr: I = self._exprs[key]
        return expr

    def _folded(self, op: ir.Border, index: Shape, shape: Shape) -> Shape:
        def fold(position: Size, size: Size) -> Size:
            return self.scope.function(op.mode, (position, size), 0, sizes.bounds(size)[1])

        return tuple(i if b is None else fold(i - b, n) for i, b, n in zip(index, op.before, shape))

    def _overlay(
        self,
        base: Expr | None,
        patch: Value,
        at: ir.Embed,
        whole: Shape,
        index: Shape,
        conditions: Conditions,
    ) -> Expr:
        """`patch` where it lies in a tensor of shape `whole`, and `base` elsewhere."""
        inner: list[Size] = []
        within: list[Inside] = []
        for i, start, step, length, size in zip(index, at.starts, at.steps, patch.shape, whole):
            inner.append((i - start) // step)
            if not (identical(start, 0) and identical(step, 1) and identical(length, size)):
                within.append(Inside(i - start, length * step))
            if not identical(step, 1):
                within.append(Inside((i - start) % step, 1))
        if any(not is_symbolic(each) and not 0 <= each.position < each.limit for each in within):
            return base or body.Constant(dtype=patch.dtype, number=0)
        within = [each for each in within if is_symbolic(each)]
        holds = self._indexed(body.Holds, 0, tuple(within), dtype=bool_)
        expr = self.value(patch, tuple(inner), (*conditions, *within))
        if within and expr.variables:
            # Even a lone load is worth the branch: masked off on an unmapped page, it takes 100 ns.
            expr = body.Guarded(dtype=expr.dtype, args=(holds, expr))
        if base is None or not within:
            return expr
        return body.Apply(dtype=expr.dtype, args=(holds, expr, base), function=basic.where)


def _reshaped(index: Shape, shape: Shape, source: Shape) -> Shape:
    """An index into a reshaped tensor as one into its source, dividing only where dims merge."""
    result: list[Size] = []
    for dims, source_dims in layout.matching_runs(shape, source):
        flat = layout.flatten_index(_at(index, dims), _at(shape, dims))
        result += layout.unflatten_index(flat, _at(source, source_dims))
    return tuple(result)


def _at(items: Shape, dims: Sequence[int]) -> Shape:
    return tuple(items[dim] for dim in dims)
