"""Keeps a write in place from changing what has yet to be read.

Most values are computed where they are read, which may be after a write to the memory that they
come from. Those get memory of their own first. So does what a patch broadcasts from its target.
What else it reads of the target is left to fusion, which sees the indices.
"""

from __future__ import annotations

import math
from collections import defaultdict

from lanewise.compiler.fusion.roots import broadcasts, has_own_loop
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.in_place import Keep, Overwrite, claimed_by, keep, updated_by
from lanewise.ir.primitives import Reshape


def last_uses(graph: Graph) -> dict[Value, float]:
    """The position of each value's last reader. An output is read after them all."""
    last: dict[Value, float] = {x: k for k, node in enumerate(graph.nodes) for x in node.inputs}
    return last | dict.fromkeys(map(claimed_by, graph.outputs), math.inf)


def keep_what_is_overwritten(graph: Graph) -> None:
    """Changes the graph."""
    memories: dict[Value, Value] = {}  # for each version, the first
    for node in graph.nodes:
        for old, new in updated_by(node):
            memories[new] = memories.setdefault(old, old)
    if not memories:
        return
    copies = {value: keep(value) for value in _endangered(graph, memories)}
    nodes = [copies[value].node for value in graph.inputs if value in copies]
    for node in graph.nodes:
        first = len(updated_by(node)) or isinstance(node.op, Overwrite)
        node.inputs = (*node.inputs[:first], *(copies.get(x, x) for x in node.inputs[first:]))
        nodes += [node, *(copies[value].node for value in node.outputs if value in copies)]
    graph.nodes = nodes


def _endangered(graph: Graph, memories: dict[Value, Value]) -> set[Value]:
    last, stored = _last_reads(graph), set(map(claimed_by, graph.outputs))
    sources: dict[Value, set[Value]] = {}  # the memories that a value reads when it is read
    readers: defaultdict[Value, list[Value]] = defaultdict(list)  # the same the other way round
    endangered: set[Value] = set()

    def note(value: Value, found: set[Value]) -> None:
        sources[value] = {memories[value]} if value in memories else found
        for memory in sources[value]:
            readers[memory].append(value)

    for value in graph.inputs:
        note(value, set())
    for position, node in enumerate(graph.nodes):
        if not (isinstance(node.op, Overwrite) and isinstance(node.op.how, Reshape)):
            # A body reads its operands at any time, and so counts as a later reader.
            limit = position if isinstance(node.op, Overwrite) else position - 1
            for old, _ in updated_by(node):
                exposed: set[Value] = set()
                for value in readers.pop(memories[old], ()):
                    reads = value in memories or not exposed.isdisjoint(value.node.inputs)
                    if reads and value not in endangered:
                        (endangered if last.get(value, -1) > limit else exposed).add(value)
                if isinstance(node.op, Overwrite):
                    endangered |= _spread_over(node.inputs[-1], exposed - memories.keys())
        is_inlined = not (has_own_loop(node) or isinstance(node.op, Keep))
        inlined = [sources[x] for x in node.inputs if is_inlined and x not in endangered]
        for value in node.outputs:
            note(value, set() if value in stored else set().union(*inlined))
    return endangered


def _spread_over(patch: Value, exposed: set[Value]) -> set[Value]:
    """What a patch broadcasts from its target, such as a pivot row: less to copy than the patch."""
    found, pending = set(), [patch] * (patch in exposed)
    while pending:
        node = pending.pop().node
        for value in exposed.intersection(node.inputs):
            exposed.remove(value)
            if broadcasts(node, value):
                found.add(value)
            else:
                pending.append(value)
    return found


def _last_reads(graph: Graph) -> dict[Value, int]:
    def reads(node: Node) -> tuple[Value, ...]:
        return node.inputs[len(updated_by(node)) or isinstance(node.op, Overwrite) :]

    return {value: k for k, node in enumerate(graph.nodes) for value in reads(node)}
