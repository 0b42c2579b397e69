"""Leaves each loop and branch only the operands and results that matter.

A carry goes if no result, effect or other carry that stays depends on it. One that is handed on as
it came becomes a constant.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from lanewise.ir.control import Branch, Loop, has_effects, stored_operands
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.primitives import Copy
from lanewise.targets.target import Target


def trim_carries(graph: Graph, target: Target) -> Graph:
    """Changes the graph."""
    if any(isinstance(node.op, Loop | Branch) for node in graph.nodes):
        _trim(graph)
    return graph


def _trim(graph: Graph) -> None:
    needed, nodes = {*graph.outputs, *graph.writes.values()}, []
    for node in reversed(graph.nodes):
        if _matters(node, needed):
            is_control = isinstance(node.op, Loop | Branch)
            for each in reversed(_trimmed(node, needed) if is_control else [node]):
                nodes.append(each)
                needed.update(each.inputs)
    graph.nodes = nodes[::-1]


def _matters(node: Node, needed: set[Value]) -> bool:
    return not needed.isdisjoint(node.outputs) or has_effects(node)


def _working_bodies(op: Loop | Branch) -> list[Graph]:
    return [op.body] if isinstance(op, Loop) else [op.then, op.otherwise]


def _needed_by(graph: Graph, outputs: Iterable[Value]) -> set[Value]:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if not _matters(node, needed):
            continue
        if isinstance(node.op, Loop | Branch):
            needed.update(node.inputs[k] for k in _live(node, needed)[1])
        else:
            needed.update(node.inputs)
    return needed


def _live(node: Node, needed: set[Value]) -> tuple[set[int], set[int]]:
    """The positions of the results that a node must give, and of the operands that this takes."""
    op = node.op
    assert isinstance(op, Loop | Branch)
    results = {k for k, value in enumerate(node.outputs) if value in needed} | stored_operands(node)
    results &= set(range(len(node.outputs)))
    while True:
        operands = {k for k in results if k < op.carried}
        for name, body in op.bodies().items():
            outputs = body.outputs if name == "condition" else [body.outputs[k] for k in results]
            read = _needed_by(body, outputs)
            operands.update(k for k, value in enumerate(body.inputs) if value in read)
        if isinstance(op, Branch):
            return results, operands | {len(node.inputs) - 1}
        if results == (fed_back := {k for k in operands if k < op.carried}):
            return results, operands
        results = fed_back


def _trimmed(node: Node, needed: set[Value]) -> list[Node]:
    """The node, and then copies that stand for its results that do not change."""
    op, (results, operands) = node.op, _live(node, needed)
    assert isinstance(op, Loop | Branch)
    bodies = _working_bodies(op)
    carried = sorted(k for k in results if k < op.carried)
    steady = [k for k in carried if all(x.outputs[k] is x.inputs[k] for x in bodies)]
    copies = []
    for k in steady:
        results.remove(k)
        carried.remove(k)
        if node.outputs[k] in needed:
            copies.append(Node(Copy(), (node.inputs[k],), node.origin, (node.outputs[k],)))
            node.outputs[k].node = copies[-1]
    order = [*carried, *sorted(operands.difference(carried))]
    for body in bodies:
        body.outputs = [body.outputs[k] for k in sorted(results)]
    for body in op.bodies().values():
        body.inputs = [body.inputs[k] for k in order if k < len(body.inputs)]
        _trim(body)
    node.op = replace(op, carried=len(carried))
    node.inputs = tuple(node.inputs[k] for k in order)
    node.outputs = tuple(node.outputs[k] for k in sorted(results))
    return [node, *copies]
