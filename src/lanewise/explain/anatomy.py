"""Reads off a schedule which primitives each kernel holds, and what memory it touches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import Group, LoopGroup
from lanewise.compiler.fusion.small_loops import SerialGroup, nested
from lanewise.compiler.lower.steps import BySizeClass, Launches
from lanewise.ir import primitives as ir
from lanewise.ir.graph import Node, Value
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Evaluator


class Part:
    """A step that runs kernels. It has several `members` if one kernel runs several groups."""

    def __init__(self, step: Launches | BySizeClass) -> None:
        assert step.purpose is not None
        self.step, self.group, fusion = step, step.purpose.group, step.purpose.fusion
        self.members = [FusedGroup(self.group, fusion, step.written)]
        if isinstance(self.group, SerialGroup):
            self.members = [
                FusedGroup(group, own, _written_by(group, own))
                for group, own in nested(self.group.members, fusion)
            ]

    def read(self, evaluate: Evaluator) -> dict[Buffer, int]:
        """Bytes of each buffer."""
        return self._total([member.read(evaluate) for member in self.members], evaluate)

    def written(self, evaluate: Evaluator) -> dict[Buffer, int]:
        return self._total([member.written(evaluate) for member in self.members], evaluate)

    def _total(self, counts: list[dict[Buffer, int]], evaluate: Evaluator) -> dict[Buffer, int]:
        """Nobody counts the rounds of a kernel's own loop. It is taken to cover its arrays once."""
        if not isinstance(self.group, SerialGroup):
            return counts[0]
        assert isinstance(self.step, Launches)
        total = sum(map(Counter, counts), Counter[Buffer]())
        return {
            buffer: _bytes(buffer, evaluate) if self.step.has_rounds else total[buffer]
            for buffer in self.step.buffers
            if any(buffer in each for each in counts)
        }


def _written_by(group: Group, fusion: Fusion) -> list[Buffer]:
    return group.live_body(fusion.needed).written if isinstance(group, LoopGroup) else []


class FusedGroup:
    """A group, and the primitives that it computes, in order."""

    def __init__(self, group: Group, fusion: Fusion, written: Iterable[Buffer]) -> None:
        self.group, self.memory, self._buffers = group, fusion.memory, set(written)
        self._own = {value for root in group.nodes for value in root.outputs}
        self.nodes = self._inlined_into(group.nodes)

    def behind_results(self) -> list[Node]:
        """The nodes without those that only checks need."""
        roots, memory = self.group.nodes, self.memory
        stored = [x for x in roots if not self._buffers.isdisjoint(map(memory.get, x.outputs))]
        return self._inlined_into(roots if self.group.patch else stored)

    def _inlined_into(self, roots: Sequence[Node]) -> list[Node]:
        memory = self.memory
        nodes: list[Node] = []
        seen: set[Node] = set()
        pending = [(root, False) for root in reversed(roots)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                nodes.append(node)
            elif node not in seen:
                seen.add(node)
                inlined = [x for x in self._inputs(node) if x in self._own or x not in memory]
                pending += [(node, True), *((value.node, False) for value in reversed(inlined))]
        return nodes

    def _inputs(self, node: Node) -> Sequence[Value]:
        if isinstance(self.group, ControlGroup):  # its bodies do the reading
            return ()
        if self.group.patch and node is self.group.nodes[0]:
            return self.group.patch[0]
        return node.inputs

    def read(self, evaluate: Evaluator) -> dict[Buffer, int]:
        """Bytes of each buffer. No more is read of a value than its readers have elements."""
        wanted: Counter[Value] = Counter()
        for node in reversed(self.nodes):
            for value in dict.fromkeys(self._inputs(node)):
                is_root = node in self.group.nodes
                has_all = is_root and not isinstance(node.op, ir.Gather)
                limit = evaluate((value if has_all else node.outputs[0]).numel())
                wanted[value] += limit if is_root else min(limit, wanted[node.outputs[0]])
        return {
            buffer.whole: min(count, _elements(buffer, evaluate)) * buffer.dtype.itemsize
            for value, count in wanted.items()
            if value not in self._own and (buffer := self.memory.get(value))
        }

    def written(self, evaluate: Evaluator) -> dict[Buffer, int]:
        if self.group.patch:
            (*_, patch), buffer = self.group.patch
            return {buffer.whole: evaluate(patch.numel()) * buffer.dtype.itemsize}
        stored = self._buffers.intersection(map(self.memory.get, self._own))
        return {buffer.whole: _bytes(buffer, evaluate) for buffer in stored}


def _bytes(buffer: Buffer, evaluate: Evaluator) -> int:
    return _elements(buffer, evaluate) * buffer.dtype.itemsize


def _elements(buffer: Buffer, evaluate: Evaluator) -> int:
    """A broadcast dim takes no memory."""
    pairs = zip(map(evaluate, buffer.shape), map(evaluate, buffer.strides))
    return math.prod(size if stride else min(size, 1) for size, stride in pairs)
