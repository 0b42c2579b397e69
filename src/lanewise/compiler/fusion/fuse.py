"""Groups the graph's roots into kernels.

Roots are taken in order. Each tries the latest group that it reads from, then the latest group
over the same sizes, and otherwise starts a group. It only ever joins a group that runs after all
else that it reads, so no cycle can form and the pass takes linear time.

Writes to the caller's arrays come last, after everything that can fail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lanewise.compiler.fusion.commits import plan_commits
from lanewise.compiler.fusion.groups import (
    AlgorithmGroup,
    Group,
    LoopGroup,
    Refusal,
    index_over,
    size_key,
)
from lanewise.compiler.fusion.roots import find_roots, has_own_loop
from lanewise.ir import layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.graph import Graph, Node, Value, describe, pieces, traced_call
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Sym
from lanewise.kernels.loops import scatter
from lanewise.kernels.loops.body import Effect, Expr
from lanewise.ops import primitives
from lanewise.runtime.program import Buffer

_MAX_WEIGHT = 1200  # LLVM's time grows faster than a basic block does

# Adds a root's work to a group at an index, or raises Refusal having added nothing.
Placer = Callable[[LoopGroup, Shape, bool], None]


@dataclass
class Fusion:
    scope: Scope
    groups: list[Group]
    inputs: list[Buffer]
    outputs: dict[Buffer, tuple[Shape, Shape]]
    memory: dict[Value, Buffer]  # of each input and root
    needed: set[Value]  # the roots whose memory something reads

    def __str__(self) -> str:
        return "\n".join(f"kernel {number}: {group}" for number, group in enumerate(self.groups))


def fuse(graph: Graph) -> Fusion:
    return _Fuser(graph).run()


def _name(node: Node) -> str:
    return describe(traced_call(node))


def _is_empty(shape: Shape) -> bool:
    return any(sizes.identical(size, 0) for size in shape)


def _transposes(node: Node) -> bool:
    if not isinstance(node.op, ir.Copy):
        return False
    source, result = (
        [sizes.identical(s, 1) for s in x.strides] for x in (*node.inputs, *node.outputs)
    )
    return any(source) and source != result


def _dense(value: Value) -> Buffer:
    return Buffer(value.dtype, value.shape, layout.dense_like(value.shape, value.strides))


class _Fuser:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.memory = {v: Buffer(v.dtype, v.shape, v.strides) for v in graph.inputs}
        self.inputs = list(self.memory.values())
        with graph.recording():
            self.commits, staged = plan_commits(graph)
            results = [self._claim(output) for output in graph.outputs]
        self.outputs = {
            self.memory[r]: (v.shape, v.strides) for r, v in zip(results, graph.outputs)
        }
        self.needed = set(results)
        read_later = [value for commit in self.commits for value in commit.reads]
        self.roots = find_roots(graph, results + staged, read_later)
        self.memory |= {value: _dense(value) for value in self.roots if value not in self.memory}
        self.groups: list[Group] = []
        self.home: dict[Value, int] = {}  # the group that completes each root
        self.latest: dict[Any, int] = {}  # the last open group over each set of sizes

    def _claim(self, output: Value) -> Value:
        """The value that is computed straight into an output's memory."""
        value = output
        while isinstance(value.node.op, ir.View | ir.Reshape):
            source = value.node.inputs[0]
            if not (
                sizes.identical(source.numel(), value.numel())
                and layout.is_dense(source.shape, source.strides)
            ):
                break
            value = source
        if value in self.memory or isinstance(value.node.op, ir.View | ir.Reshape):
            self.graph.origin = output.node.origin
            (value,) = primitives.add_node(
                ir.Copy(), [output], (output.dtype, output.shape, output.strides)
            )
        self.memory[value] = _dense(value)
        return value

    def run(self) -> Fusion:
        for node in self.graph.nodes:
            if isinstance(node.op, ir.Check) or node.outputs[0] in self.roots:
                self._add(node)
        for commit in self.commits:
            self.groups.append(self._update(commit.node, commit.reads, self.memory[commit.target]))
            self.groups[-1].commits = True
        return Fusion(
            self.graph.scope, self.groups, self.inputs, self.outputs, self.memory, self.needed
        )

    def _sources(self, values: Sequence[Value]) -> list[Value]:
        """The inputs and roots that these values read once all else is inlined."""
        found, seen, pending = [], set(), list(values)
        while pending:
            value = pending.pop()
            if value not in seen:
                seen.add(value)
                if value in self.memory:
                    found.append(value)
                else:
                    pending += value.node.inputs
        return found

    def _reads(self, group: Group, sources: list[Value]) -> None:
        group.sources.update(sources)
        self.needed.update(sources)

    def _new_group(self, shape: Shape, strides: Shape) -> LoopGroup:
        return LoopGroup(
            self.graph.scope, shape, layout.memory_order(len(shape), strides), self.memory.get
        )

    def _add(self, node: Node) -> None:
        if node.outputs and all(_is_empty(value.shape) for value in node.outputs):
            return
        if isinstance(node.op, ir.Algorithm):
            self._append(AlgorithmGroup([node], f"{_name(node)} has a kernel of its own"), node)
            self._reads(self.groups[-1], self._sources(node.inputs))
        elif isinstance(node.op, ir.Scatter):
            base, result = node.inputs[0], node.outputs[0]
            self._place(node, (base,), result, partial(self._define, result, base))
            self.needed.add(result)
            self._append(self._update(node, node.inputs[1:], self.memory[result]), node)
        elif isinstance(node.op, ir.Concat) and (has_own_loop(node) or self._only_moves(node)):
            whole = self.memory[node.outputs[0]]
            for piece, place in pieces(node):
                part = whole.part(piece.shape, sizes.dot(place.starts, whole.strides))
                self._append(self._update(node, [piece], part), node)
        elif isinstance(node.op, ir.Reduce):
            self._place(node, node.inputs, node.inputs[0], partial(self._reduce, node))
        elif isinstance(node.op, ir.Check):
            if not _is_empty(node.inputs[0].shape):
                self._place(node, node.inputs, node.inputs[0], partial(self._check, node))
        else:
            value = node.outputs[0]
            self._place(node, node.inputs, value, partial(self._define, value, None))

    def _only_moves(self, node: Node) -> bool:
        """Whether a node's inputs are all in the caller's memory, so that nothing could fuse."""
        given = set(self.graph.inputs)
        return all(primitives.view_path(value, given) for value in node.inputs)

    def _append(self, group: Group, node: Node) -> None:
        self.home.update(dict.fromkeys(node.outputs, len(self.groups)))
        self.groups.append(group)

    def _place(self, node: Node, reads: tuple[Value, ...], domain: Value, placer: Placer) -> None:
        """Put a root, whose loop runs over `domain`, into a group."""
        sources = self._sources(reads)
        producer = max((self.home.get(source, -1) for source in sources), default=-1)
        sibling = self.latest.get(size_key(domain.shape), -1)
        order = layout.memory_order(domain.ndim, domain.strides)
        refusal = ""
        for number in [producer] * (producer >= 0) + [sibling] * (sibling > producer):
            group = self.groups[number]
            try:
                if not isinstance(group, LoopGroup) or not group.is_open:
                    raise Refusal(f"it reads the result of {_name(group.nodes[0])}")
                reduces = group.body.reduced or isinstance(node.op, ir.Reduce)
                if reduces and number != producer and any(map(_transposes, (*group.nodes, node))):
                    raise Refusal("only a loop without reductions can transpose by tiles")
                placer(group, *group.place(domain.shape, order))
                break
            except Refusal as reason:
                refusal = refusal or str(reason)
        else:
            group, number = self._new_group(domain.shape, domain.strides), len(self.groups)
            group.refusal = refusal
            placer(group, *group.place(domain.shape, order))
            self.groups.append(group)
            self.latest[size_key(domain.shape)] = number
        group.nodes.append(node)
        self.home.update(dict.fromkeys(node.outputs, number))
        self._reads(group, [source for source in sources if self.home.get(source) != number])

    def _store(
        self, group: LoopGroup, value: Value, index: Shape, expr: Expr, per_row: bool
    ) -> None:
        effect = Effect(group.lowering.element(self.memory[value], index), expr, per_row)
        group.defined[value] = index, expr
        group.body.effects.append(effect)
        group.stores[effect] = value

    def _define(
        self, value: Value, source: Value | None, group: LoopGroup, index: Shape, per_row: bool
    ) -> None:
        """Compute `value`, or fill its memory from `source`."""
        lower = group.lowering
        expr = lower.compute(value, index) if source is None else lower.value(source, index)
        group.weigh([expr, lower.element(self.memory[value], index)], _MAX_WEIGHT)
        self._store(group, value, index, expr, per_row)

    def _reduce(self, node: Node, group: LoopGroup, index: Shape, per_row: bool) -> None:
        exprs, over = group.reduce(node, index)
        if per_row and over:
            raise Refusal("it reduces over other dims")
        group.weigh(exprs, _MAX_WEIGHT)
        group.body.reduced |= over
        row = tuple(0 if isinstance(i, Sym) and i in over else i for i in index)
        for value, expr in zip(node.outputs, exprs):
            self._store(group, value, row, expr, per_row or bool(over))

    def _check(self, node: Node, group: LoopGroup, index: Shape, per_row: bool) -> None:
        assert isinstance(node.op, ir.Check)
        mask = group.lowering.value(node.inputs[0], index)
        group.weigh([mask], _MAX_WEIGHT)
        group.body.effects.append(Effect(node.op, mask, per_row))

    def _update(self, node: Node, reads: Sequence[Value], buffer: Buffer) -> LoopGroup:
        """A loop that writes a patch, the last of `reads`, over what a buffer holds."""
        patch = reads[-1]
        group = self._new_group(patch.shape, buffer.strides)
        group.nodes, group.is_open, group.refusal = [node], False, "it updates memory in place"
        group.patch = reads, buffer
        if _is_empty(patch.shape):
            return group
        self._reads(group, self._sources(reads))
        index, lower = index_over(patch.shape, group.variables), group.lowering
        assert index is not None
        value, target = lower.value(patch, index), lower.element(buffer, index)
        match node.op:
            case ir.Scatter(dims=dims, combine=combine):
                moved, conditions = lower.look_up(dict(zip(dims, reads)), buffer.shape, index)
                target = lower.element(buffer, moved, conditions)
                group.body.ordered = [i for d in sorted(dims) if isinstance(i := index[d], Sym)]
                if combine:
                    value = scatter.combined(combine, target, value, group.body)
            case ir.Embed(starts=starts, steps=steps):
                moved = tuple(start + i * step for start, i, step in zip(starts, index, steps))
                target = lower.element(buffer, moved)
        group.body.effects.append(Effect(target, value))
        return group
