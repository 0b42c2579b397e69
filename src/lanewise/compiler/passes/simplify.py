"""Removes repeated, needless and unused nodes.

It does no algebra on floats, where even `x + 0` and `x * 0` are not what they look like.
"""

from __future__ import annotations

from typing import Any

from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import sizes
from lanewise.ir.control import Ordered, has_effects
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.primitives import (
    Copy,
    Embed,
    Pointwise,
    Primitive,
    Reshape,
    Scalar,
    View,
    structure,
)
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape
from lanewise.kernels.math import basic
from lanewise.targets.target import Target

_NEUTRAL: dict[Any, int] = {basic.add: 0, basic.multiply: 1}


def simplify(graph: Graph, target: Target) -> Graph:
    rewriter = Rewriter(graph)
    seen: dict[Any, Node] = {}
    for node in _live_nodes(graph):
        assert isinstance(node.op, Primitive)
        inputs = tuple(rewriter.values[value] for value in node.inputs)
        if (same := _same_as(node, graph.scope)) is not None:
            rewriter.values[node.outputs[0]] = rewriter.values[same]
            continue
        if isinstance(node.op, Ordered):
            rewriter.keep(node)
            continue
        types = tuple((v.dtype, structure(v.shape), structure(v.strides)) for v in node.outputs)
        key = node.op.key(), inputs, types
        if key in seen:
            rewriter.values.update(zip(node.outputs, seen[key].outputs))
        else:
            seen[key] = rewriter.keep(node)
    return rewriter.finish()


def _live_nodes(graph: Graph) -> list[Node]:
    """A check stays even if its operator's result goes, since the eager call would have raised."""
    needed: set[Value] = {*graph.outputs, *graph.writes.values()}
    live = []
    for node in reversed(graph.nodes):
        if has_effects(node) or not needed.isdisjoint(node.outputs):
            live.append(node)
            needed.update(node.inputs)
    return live[::-1]


def _writes_itself(node: Node, op: Embed, scope: Scope) -> bool:
    """Whether a patch is the very part that it replaces, as at the end of `x[i] += 1`."""
    base, patch = node.inputs
    path = []
    while patch is not base and isinstance(patch.node.op, View | Copy):
        path.append(patch.node.op)
        patch = patch.node.inputs[0]
    if patch is not base:
        return False
    index: Shape = tuple(
        0 if sizes.identical(n, 1) else scope.variable(n) for n in node.inputs[1].shape
    )
    place = tuple(start + i * step for start, i, step in zip(op.starts, index, op.steps))
    for step in path:
        index = step.source_index(index) if isinstance(step, View) else index
    return sizes.all_identical(index, place)


def _same_as(node: Node, scope: Scope) -> Value | None:
    """The input that a node's result merely repeats, if any."""
    if not isinstance(node.op, Pointwise):
        return node.inputs[0] if _changes_nothing(node, scope) else None
    (result,), neutral = node.outputs, _NEUTRAL.get(node.op.function)
    if neutral is None or not result.dtype.is_integer:
        return None
    for kept, other in (node.inputs, node.inputs[::-1]):
        is_neutral = (
            isinstance(other.node.op, Scalar) and structure(other.node.op.number) == neutral
        )
        if is_neutral and _is_laid_out_as(kept, result):
            return kept
    return None


def _is_laid_out_as(a: Value, b: Value) -> bool:
    return sizes.all_identical(a.shape + a.strides, b.shape + b.strides)


def _changes_nothing(node: Node, scope: Scope) -> bool:
    if isinstance(node.op, Embed):
        same_layout = sizes.all_identical(node.inputs[0].strides, node.outputs[0].strides)
        return same_layout and _writes_itself(node, node.op, scope)
    if not isinstance(node.op, Copy | View | Reshape):
        return False
    (source,), (result,) = node.inputs, node.outputs
    if not _is_laid_out_as(source, result):
        return False
    return not isinstance(node.op, View) or all(
        sizes.identical(start, 0)
        and structure(terms) == (() if sizes.identical(size, 1) else ((dim, 1),))
        for dim, (start, terms, size) in enumerate(zip(node.op.starts, node.op.steps, result.shape))
    )
