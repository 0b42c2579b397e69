"""Decides which writes happen in place, so that a write costs what it writes.

The graph is pure: a write gives a new version of a tensor. A version can take the memory of the one
before if that is read no more. Those of the caller's arrays, and of what a body carries, must end
up in the same memory anyway, so there this pass follows the chain of versions back from each
`Store`. The writes at the end of a chain that nothing reads wait for the `Store`, and so for every
check. Those before happen in their turn, and are taken back if the call fails.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lanewise.compiler.passes.hazards import keep_what_is_overwritten, last_uses
from lanewise.ir import layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.control import (
    Branch,
    Empty,
    Loop,
    Store,
    carried_by,
    stored_inputs,
    stored_operands,
)
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.in_place import Keep, Overwrite, Visibility, claimed_by, keep, node_like
from lanewise.ir.sizes import Shape
from lanewise.targets.target import Target

_MAX_INLINED_PATCHES = 8  # of one temporary
_SMALL, _MANY = 8, 4096  # times fewer elements than a result, which has at least so many


class _Policy(NamedTuple):
    """For the writes to one memory: those that are read before the graph ends, and the last."""

    early: Visibility
    last: Visibility


_PRIVATE = _Policy(Visibility.PRIVATE, Visibility.PRIVATE)
_ALL_OR_NOTHING = _Policy(Visibility.PROVISIONAL, Visibility.FINAL)
_AT_ONCE = _Policy(Visibility.FINAL, Visibility.FINAL)


@dataclass(eq=False)
class _Memory:
    policy: _Policy
    is_contiguous: bool
    latest: Value  # the last version that is known to be in it


def place_writes(graph: Graph, target: Target) -> Graph:
    """Changes the graph, whose `writes` become nodes. Each output is then a value of its own."""
    memories = {x: _Memory(_ALL_OR_NOTHING, _is_contiguous(x), x) for x in graph.writes}
    stores = any(graph.inputs[k] in graph.writes for k in stored_inputs(graph))
    graph.is_tentative = stores and bool(graph.scope.late_guards)
    _Placer(graph, memories, heeds_stores=not graph.is_tentative).run(graph.writes)
    graph.writes = {}
    return graph


def _is_contiguous(value: Value) -> bool:
    return sizes.all_identical(value.strides, layout.dense_strides(value.shape))


def _position(value: Value) -> int:
    return value.node.outputs.index(value)


class _Placer:
    def __init__(self, graph: Graph, memories: dict[Value, _Memory], *, heeds_stores: bool) -> None:
        self._graph, self._heeds_stores = graph, heeds_stores
        self._memories = memories  # of each version that is to be in one of those given
        self._carried: dict[Value, _Policy] = {}  # the results of bodies that are among them
        self._chains: dict[Node, list[Value]] = {}  # for each Store, the versions that lead to it
        self._same: dict[Value, Value] = {}

    def run(self, finals: dict[Value, Value], layouts: Sequence[Shape] | None = None) -> None:
        """`finals` has what each memory ends with, and `layouts` the strides of the outputs."""
        graph = self._graph
        graph.nodes = [node for node in graph.nodes if self._follow(node)]
        ends = []
        for target, contents in finals.items():
            latest = self._memories[target].latest
            ends.append(node_like(Store(), (latest, self._latest(contents)), latest))
            ends[-1].origin = contents.node.origin
            self._follow_store(ends[-1])
        self._claim_outputs(layouts)
        graph.nodes += ends
        self._overwrite(set(ends))
        self._reuse_temporaries()
        keep_what_is_overwritten(graph)

    def _latest(self, value: Value) -> Value:
        while value in self._same:
            value = self._same[value]
        return value

    def _follow(self, node: Node) -> bool:
        """Note what a node leaves in the caller's memory. Returns whether it stays."""
        if self._same:
            node.inputs = tuple(map(self._latest, node.inputs))
        if isinstance(node.op, Store):
            if self._callers(node.inputs[0]) is None:
                self._same[node.outputs[0]] = node.inputs[1]
                return False
            self._follow_store(node)
        stored = stored_operands(node)
        for k, (operand, result) in enumerate(carried_by(node)):
            memory = self._callers(operand)
            if memory and k in stored:
                node.inputs = (*node.inputs[:k], memory.latest, *node.inputs[k + 1 :])
                memory.latest, self._memories[result] = result, memory
                self._carried[result] = _AT_ONCE
        return True

    def _callers(self, value: Value) -> _Memory | None:
        """The caller's memory that is known to hold this value, if there is one."""
        while value not in self._memories and isinstance(value.node.op, ir.Copy):
            value = value.node.inputs[0]
        memory = self._memories.get(value) if self._heeds_stores else None
        return memory if memory and memory.latest is value and memory.policy != _PRIVATE else None

    def _follow_store(self, store: Node) -> None:
        old, new = store.inputs
        memory = self._memories.get(old) or self._callers(old)
        assert memory is not None
        store.inputs, chain = (memory.latest, new), []
        while new not in self._memories and (base := self._base(new, memory)) is not None:
            chain.append(new)
            new = base
        if new is memory.latest:
            self._chains[store] = chain[::-1]
            self._memories.update(dict.fromkeys(chain, memory))
        memory.latest = store.outputs[0]
        self._memories[memory.latest] = memory

    def _base(self, value: Value, memory: _Memory) -> Value | None:
        """The version before this one, if this one can be made in its memory."""
        op, inputs = value.node.op, value.node.inputs
        if isinstance(op, ir.Copy | ir.Embed | ir.Scatter):
            return inputs[0]
        if isinstance(op, ir.Reshape):
            return inputs[0] if memory.is_contiguous else None
        # Rounds cannot be taken back.
        if isinstance(op, Branch) or (isinstance(op, Loop) and memory.policy == _PRIVATE):
            return inputs[_position(value)] if _position(value) < op.carried else None
        return None

    def _claim_outputs(self, layouts: Sequence[Shape] | None) -> None:
        graph, taken = self._graph, {*self._graph.inputs, *self._memories}
        for k, output in enumerate(map(self._latest, graph.outputs)):
            strides, value = output.strides if layouts is None else layouts[k], claimed_by(output)
            is_own = value not in taken and not isinstance(value.node.op, ir.View | ir.Reshape)
            if not (is_own and sizes.all_identical(output.strides, strides)):
                output = value = keep(output, strides)
                graph.nodes.append(value.node)
            graph.outputs[k] = output
            taken.add(value)

    def _overwrite(self, ends: set[Node]) -> None:
        graph = self._graph
        uses = Counter(value for node in graph.nodes for value in node.inputs)
        visibilities: dict[Node, Visibility] = {}
        waiting: dict[Node, list[Node]] = {}
        for store in (node for node in graph.nodes if isinstance(node.op, Store)):
            policy, chain = self._memories[store.outputs[0]].policy, self._chains.get(store, [])
            first = len(chain)
            while first and uses[chain[first - 1]] == 1 and not carried_by(chain[first - 1].node):
                first -= 1
            for value in chain[:first]:
                if carried_by(value.node):
                    self._carried[value] = _Policy(policy.early, policy.early)
                else:
                    visibilities[value.node] = policy.early
            waiting[store] = [*(value.node for value in chain[first:]), store]
            last = policy.last if store in ends else Visibility.FINAL
            visibilities.update(dict.fromkeys(waiting[store], last))

        moved = {node for nodes in waiting.values() for node in nodes}
        ordered = [x for n in graph.nodes for x in waiting.get(n, () if n in moved else (n,))]
        graph.nodes = []
        for node in ordered:
            node.inputs = tuple(map(self._latest, node.inputs))
            if node not in visibilities:
                graph.nodes.append(node)
            elif isinstance(node.op, ir.Copy) or node in self._chains:
                self._same[node.outputs[0]] = node.inputs[-1]
            else:
                how: Any = ir.Copy() if isinstance(node.op, Store) else node.op
                node.op = Overwrite(how, visibilities[node])
                graph.nodes += [*_undoing(node, node.op), node]

    def _reuse_temporaries(self) -> None:
        """Update a temporary in place if nothing reads it later, and otherwise a copy of it."""
        graph, last = self._graph, last_uses(self._graph)
        owned: set[Value] = set()
        in_place = _first_patches_in_place(graph)
        nodes, graph.nodes = graph.nodes, []

        def own(base: Value, result: Value, node: Node, position: int) -> Value:
            is_free = base in owned and last[base] == position and node.inputs.count(base) == 1
            owned.add(result)
            if is_free and sizes.all_identical(base.strides, result.strides):
                return base
            is_empty = isinstance(base.node.op, Empty)
            graph.nodes.append(
                node_like(Empty() if is_empty else Keep(), (base,)[is_empty:], result)
            )
            graph.nodes[-1].origin = node.origin
            return graph.nodes[-1].outputs[0]

        for position, node in enumerate(nodes):
            op, inputs = node.op, list(node.inputs)
            is_patch = isinstance(op, ir.Embed) and (node in in_place or inputs[0] in owned)
            if is_patch or isinstance(op, ir.Scatter):
                assert isinstance(op, ir.Scatter | ir.Embed)
                inputs[0] = own(inputs[0], node.outputs[0], node, position)
                node.op = Overwrite(op, Visibility.PRIVATE)
            elif isinstance(op, Loop | Branch):
                for k, (operand, result) in enumerate(carried_by(node)):
                    if result not in self._carried:
                        inputs[k] = own(operand, result, node, position)
                node.op = self._with_bodies_placed(node, op)
            node.inputs = tuple(inputs)
            if not isinstance(op, Empty):  # each reader has made its own
                graph.nodes.append(node)

    def _with_bodies_placed(self, node: Node, op: Loop | Branch) -> Loop | Branch:
        def placed(body: Graph) -> Graph:
            if isinstance(op, Loop) and body is op.condition:
                if body.outputs[0] not in body.inputs:  # a flag is read where it lies
                    _Placer(body, {}, heeds_stores=False).run({})
                return body
            memories = {}
            for value, result in zip(body.inputs, node.outputs[: op.carried]):
                outer = self._memories.get(result)
                is_contiguous = outer.is_contiguous if outer else _is_contiguous(result)
                memories[value] = _Memory(self._carried.get(result, _PRIVATE), is_contiguous, value)
            finals = dict(zip(memories, body.outputs))
            body = replace(body, outputs=body.outputs[op.carried :])
            layouts = [value.strides for value in node.outputs[op.carried :]]
            _Placer(body, memories, heeds_stores=self._heeds_stores).run(finals, layouts)
            return body

        return op.map_bodies(placed)


def _first_patches_in_place(graph: Graph) -> set[Node]:
    """The patches of temporaries from which on none is inlined.

    An inlined patch tests every vector that is read. That is too much for many patches, and for
    small ones of a large result, which has memory anyway.
    """
    uses = Counter(value for node in graph.nodes for value in node.inputs)
    results = set(map(claimed_by, graph.outputs))
    chains: dict[Value, list[Node]] = {}
    found = set()
    for node in (node for node in graph.nodes if isinstance(node.op, ir.Embed)):
        base, (whole,) = node.inputs[0], node.outputs
        if base in chains and (uses[base] > 1 or len(chains[base]) > _MAX_INLINED_PATCHES):
            found.add(node)
            chains[whole] = chains[base]
            continue
        chain = chains[whole] = [*chains.get(base, ()), node]
        covered = sum(sizes.hint(patch.inputs[1].numel()) for patch in chain)
        is_small = whole in results and max(_SMALL * covered, _MANY) < sizes.hint(whole.numel())
        if is_small or len(chain) > _MAX_INLINED_PATCHES:
            found.add(chain[0])
    return found


def _undoing(node: Node, op: Overwrite) -> list[Node]:
    """For a provisional write: nodes that save what it replaces, and one that puts it back."""
    how, (old, *operands) = op.how, node.inputs
    if op.visibility is not Visibility.PROVISIONAL or isinstance(how, ir.Reshape):
        return []
    indices = [keep(index) for index in operands[:-1]]
    reading: ir.Primitive = how
    if isinstance(how, ir.Scatter):
        reading, how = ir.Gather(how.dims), ir.Scatter(how.dims)
    elif isinstance(how, ir.Embed):
        steps = tuple(((dim, step),) for dim, step in enumerate(how.steps))
        reading = ir.View(how.starts, steps, tuple(range(old.ndim)))
    (replaced,) = node_like(reading, (old, *indices), operands[-1]).outputs
    saved = keep(replaced)
    undo = Node(Overwrite(how, Visibility.UNDO), (old, *indices, saved), node.origin)
    nodes = [*(index.node for index in indices), replaced.node, saved.node, undo]
    for each in nodes:
        each.origin = node.origin
    return nodes
