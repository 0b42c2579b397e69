"""Removes repeated, needless and unused nodes.

It does no algebra: on floats, even `x + 0` and `x * 0` are not what they look like.
"""

from __future__ import annotations

from typing import Any

from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import sizes
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.primitives import Check, Copy, Primitive, Reshape, View, structure


def simplify(graph: Graph, machine: Machine) -> Graph:
    rewriter = Rewriter(graph)
    seen: dict[Any, Node] = {}
    for node in _live_nodes(graph):
        assert isinstance(node.op, Primitive)
        inputs = tuple(rewriter.values[value] for value in node.inputs)
        if _changes_nothing(node):
            rewriter.values[node.outputs[0]] = inputs[0]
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
        if isinstance(node.op, Check) or not needed.isdisjoint(node.outputs):
            live.append(node)
            needed.update(node.inputs)
    return live[::-1]


def _changes_nothing(node: Node) -> bool:
    if not isinstance(node.op, Copy | View | Reshape):
        return False
    (source,), (result,) = node.inputs, node.outputs
    if not sizes.all_identical(source.shape + source.strides, result.shape + result.strides):
        return False
    return not isinstance(node.op, View) or all(
        sizes.identical(start, 0)
        and structure(terms) == (() if sizes.identical(size, 1) else ((dim, 1),))
        for dim, (start, terms, size) in enumerate(zip(node.op.starts, node.op.steps, result.shape))
    )
