"""Arranges the writes to the caller's arrays so that none overwrites what is still to be read."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from lanewise.compiler.fusion.roots import has_own_loop
from lanewise.ir import primitives as ir
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ops import primitives

_ELSEWHERE = "elsewhere"


@dataclass
class Commit:
    """Writes `node(*reads)` to an input: all of it for a Copy, the patch for a Scatter or Embed."""

    target: Value
    node: Node
    reads: list[Value]


def plan_commits(graph: Graph) -> tuple[list[Commit], list[Value]]:
    """The commits, and the values that must first go to temporaries. Changes `graph.nodes`."""
    exposure = _exposure(graph)
    uses = Counter(value for node in graph.nodes for value in node.inputs)
    uses.update([*graph.outputs, *graph.writes.values()])
    commits: list[Commit] = []
    staged: list[Value] = []
    absorbed: set[Node] = set()

    def safe(value: Value, in_place_of: Value | None) -> Value:
        if exposure.get(value, in_place_of) is in_place_of:
            return value
        graph.origin = value.node.origin
        staged.extend(
            primitives.add_node(ir.Copy(), [value], (value.dtype, value.shape, value.strides))
        )
        return staged[-1]

    for target, contents in graph.writes.items():
        chain = [contents]
        while isinstance(chain[-1].node.op, ir.Copy):
            chain.append(chain[-1].node.inputs[0])
        node = chain[-1].node
        is_patch = isinstance(node.op, ir.Scatter | ir.Embed) and node.inputs[0] is target
        if is_patch and all(uses[value] == 1 for value in chain):
            absorbed.update(value.node for value in chain)
            commits.append(Commit(target, node, [safe(value, None) for value in node.inputs[1:]]))
        elif chain[-1] is not target:
            copy = Node(ir.Copy(), (contents,), contents.node.origin)
            commits.append(Commit(target, copy, [safe(contents, target)]))
    graph.nodes = [node for node in graph.nodes if node not in absorbed]
    return commits, staged


def _exposure(graph: Graph) -> dict[Value, Value | str]:
    """What each value, if inlined, reads of the inputs that get written.

    That is one input, at the very element being computed, or else `_ELSEWHERE`.
    """
    exposure: dict[Value, Value | str] = {target: target for target in graph.writes}
    for node in graph.nodes if graph.writes else ():
        keeps_index = isinstance(node.op, ir.Pointwise | ir.Copy)
        found = {
            exposure[value]
            if keeps_index or (isinstance(node.op, ir.Embed) and k == 0)
            else _ELSEWHERE
            for k, value in enumerate(node.inputs)
            if value in exposure
        }
        if found and not has_own_loop(node):
            exposure.update(
                dict.fromkeys(node.outputs, found.pop() if len(found) == 1 else _ELSEWHERE)
            )
    return exposure
