"""Finds the values from which a gradient could flow back to some inputs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from lanewise.ir.control import Branch, Loop, Scan
from lanewise.ir.graph import Composite, Graph, Node, Value
from lanewise.ir.primitives import Detach
from lanewise.ops import TABLE


def expansion(node: Node) -> Composite | None:
    """The operator call that a node is, if it is differentiated through its definition."""
    if isinstance(node.op, Composite) and TABLE[node.op.name].derivative is None:
        return node.op
    return None


def dependents(nodes: Sequence[Node], inputs: Sequence[Value]) -> set[Value]:
    """`inputs`, and the values from which a gradient could flow back to them."""
    found = set(inputs)

    def visit(nodes: Sequence[Node]) -> None:
        for node in nodes:
            if call := expansion(node):
                visit(call.nodes)
                found.update(v for v, inner in zip(node.outputs, call.results) if inner in found)
            elif isinstance(node.op, Detach) or found.isdisjoint(node.inputs):
                continue
            elif isinstance(node.op, Loop | Scan | Branch):
                _, results = activity(node.op, [value in found for value in node.inputs])
                found.update(compress(node.outputs, results))
            else:
                found.update(v for v in node.outputs if v.dtype.is_floating_point)

    visit(nodes)
    return found


def activity(op: Loop | Scan | Branch, operands: Sequence[bool]) -> tuple[list[bool], list[bool]]:
    """Which inputs of a body and which results are dependents, given which operands are."""
    if isinstance(op, Branch):
        inputs = list(operands[:-1])
        return inputs, [*map(any, zip(_through(op.then, inputs), _through(op.otherwise, inputs)))]
    inputs = list(operands)
    while True:  # each round may reach more of the carried
        outputs = _through(op.body, inputs)
        carried = [*map(any, zip(inputs[: op.carried], outputs))]
        if carried == inputs[: op.carried]:
            return inputs, carried + outputs[op.carried :]
        inputs[: op.carried] = carried


def _through(body: Graph, inputs: list[bool]) -> list[bool]:
    found = dependents(body.nodes, list(compress(body.inputs, inputs)))
    return [value in found for value in body.outputs]
