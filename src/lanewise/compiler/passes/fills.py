"""Drops the filling of an array whose every element a loop replaces before anything reads it."""

from __future__ import annotations

from collections import Counter
from typing import TypeAlias

from lanewise.ir import primitives as ir
from lanewise.ir import sizes
from lanewise.ir.control import Empty, Loop
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.in_place import node_like
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Size
from lanewise.targets.target import Target

_Box: TypeAlias = list[tuple[Size, Size]]  # a start and a length for each dim


def drop_dead_fills(graph: Graph, target: Target) -> Graph:
    """Changes the graph. That a loop is as long as its array may take a guard."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        for k in range(node.op.carried) if isinstance(node.op, Loop) else ():
            if _is_fill(operand := node.inputs[k]) and _is_whole(_replaced_by(node, k), operand):
                graph.nodes.append(empty := node_like(Empty(), (), operand))
                node.inputs = (*node.inputs[:k], *empty.outputs, *node.inputs[k + 1 :])
        graph.nodes.append(node)
    return graph


def _is_fill(value: Value) -> bool:
    while (
        isinstance(value.node.op, ir.Copy | ir.View | ir.Pointwise) and len(value.node.inputs) == 1
    ):
        (value,) = value.node.inputs
    return isinstance(value.node.op, ir.Scalar)


def _is_whole(box: _Box | None, value: Value) -> bool:
    return box is not None and all(
        sizes.identical(start, 0) and sizes.equal_early(length, size)
        for (start, length), size in zip(box, value.shape)
    )


def _replaced_by(node: Node, carry: int) -> _Box | None:
    """What all the rounds of a loop replace in a carry, if they never read it."""
    loop = node.op
    if not isinstance(loop, Loop) or loop.count is None or loop.condition is not None:
        return None
    box = _replaced_in(loop.body, loop.body.inputs[carry], loop.body.outputs[carry])
    moving = [dim for dim, span in enumerate(box or ()) if loop.index in late_symbols(*span)]
    if box is None or len(moving) != 1:
        return None
    start, length = box[moving[0]]
    first = start - loop.index * length
    if loop.index in late_symbols(first, length):
        return None
    box[moving[0]] = first, loop.count * length
    return box


def _replaced_in(body: Graph, old: Value, new: Value) -> _Box | None:
    """What one round replaces, if it makes one write and has no other use for any version."""
    uses = Counter([*body.outputs, *(x for node in body.nodes for x in node.inputs)])
    box = None
    while uses[new] == 1:
        if new is old:
            return box
        node, position = new.node, new.node.outputs.index(new)
        if not isinstance(node.op, ir.Copy) and (
            box is not None or not (box := _patch(node, position))
        ):
            return None
        new = node.inputs[position]
    return None


def _patch(node: Node, position: int) -> _Box | None:
    if isinstance(node.op, ir.Embed) and all(sizes.identical(step, 1) for step in node.op.steps):
        return [*zip(node.op.starts, node.inputs[1].shape)]
    return _replaced_by(node, position)
