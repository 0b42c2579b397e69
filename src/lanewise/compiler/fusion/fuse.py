"""Groups the graph's roots into kernels.

Roots are taken in order. Each tries the latest group that it reads from, then the latest group
over the same sizes, and otherwise starts a group. It only ever joins a group that runs after all
else that it reads, so no cycle can form and the pass takes linear time.

No root joins a group from before a loop, a branch, a check of sizes, or a write that the
caller will see.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lanewise.compiler.fusion.groups import (
    AlgorithmGroup,
    Group,
    LoopGroup,
    Refusal,
    index_over,
    long_dims,
    size_key,
)
from lanewise.compiler.fusion.roots import find_roots, has_own_loop
from lanewise.ir import layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.control import Empty, Loop, Ordered
from lanewise.ir.graph import Graph, Node, Value, describe, pieces, traced_call
from lanewise.ir.in_place import Keep, Overwrite, Visibility, claimed_by, keep, updated_by
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Scope, late_symbols
from lanewise.ir.sizes import Shape, Sym
from lanewise.kernels.loops import scatter
from lanewise.kernels.loops.body import Apply, Effect, Element, Expr, postorder
from lanewise.kernels.loops.components import are_few
from lanewise.ops import primitives
from lanewise.targets.target import Target

_MAX_WEIGHT = 1200  # LLVM's time grows faster than a basic block does
_MANY = 4096  # elements, from which it is quicker to copy what surrounds them

# Adds a root's work to a group at an index, or raises Refusal having added nothing.
Placer = Callable[[LoopGroup, Shape, bool], None]


@dataclass
class Fusion:
    graph: Graph
    groups: list[Group]
    outputs: dict[Buffer, tuple[Shape, Shape]]  # with the shape and strides that the caller sees
    memory: dict[Value, Buffer]  # of each input and root
    needed: set[Value]  # the roots whose memory something reads

    @property
    def scope(self) -> Scope:
        return self.graph.scope

    def __str__(self) -> str:
        return "\n".join(f"kernel {number}: {group}" for number, group in enumerate(self.groups))


@dataclass(eq=False)
class ControlGroup(Group):
    """A loop, a branch or a `Measure`."""

    operands: list[Buffer] = field(default_factory=list)
    results: list[Buffer] = field(default_factory=list)  # those that are not carried
    bodies: dict[str, Fusion] = field(default_factory=dict)

    @property
    def proceeds(self) -> Buffer | None:
        """Where a loop's condition leaves whether there is another round."""
        test = self.bodies.get("condition")
        return None if test is None else test.memory[claimed_by(test.graph.outputs[0])]

    def __str__(self) -> str:
        bodies = (f"\n{name}:\n{body}".replace("\n", "\n  ") for name, body in self.bodies.items())
        return super().__str__() + "".join(bodies)


def fuse(graph: Graph, target: Target) -> Fusion:
    return _Fuser(graph, [Buffer(x.dtype, x.shape, x.strides) for x in graph.inputs]).run()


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


def _joins_components(concat: Node) -> bool:
    """Whether the pieces interleave so finely that one loop had better store them together."""
    assert isinstance(concat.op, ir.Concat)
    result, dim = concat.outputs[0], concat.op.dim
    return sizes.identical(result.strides[dim], 1) and are_few([result.shape[dim]])


def _dense(value: Value) -> Buffer:
    return Buffer(value.dtype, value.shape, layout.dense_like(value.shape, value.strides))


def _viewed(value: Value) -> Value:
    while isinstance(value.node.op, ir.View) or _adds_ones(value):
        value = value.node.inputs[0]
    return value


def _adds_ones(value: Value) -> bool:
    """Whether it is a reshape that only adds or drops dims of size 1."""
    node = value.node
    return isinstance(node.op, ir.Reshape) and size_key(value.shape) == size_key(
        node.inputs[0].shape
    )


class _Fuser:
    """A body is told the memory of its inputs, and of its outputs if they are results.

    A loop's is told how many it carries. See `swaps` for what becomes of those that it stages.
    """

    def __init__(
        self, graph: Graph, inputs: list[Buffer], outputs: Sequence[Buffer] = (), carried: int = 0
    ) -> None:
        self.graph = graph
        self.carried = {x for x in inputs[:carried] if layout.is_dense(x.shape, x.strides)}
        self.memory = dict(zip(graph.inputs, inputs))
        results = [*map(claimed_by, graph.outputs)]
        for value, outer in zip(results, outputs):
            self.memory[value] = outer.part(value.shape, 0, _dense(value).strides)
        self.outputs = {
            self.memory.setdefault(result, _dense(result)): (output.shape, output.strides)
            for result, output in zip(results, graph.outputs)
        }
        self.needed = set(results)
        stored = [node.outputs[0] for node in graph.nodes if isinstance(node.op, Keep)]
        for node in graph.nodes:
            stored += map(_viewed, node.inputs) if isinstance(node.op, Ordered) else ()
        self.roots = find_roots(graph, results + stored)
        self._share_memory()
        self.groups: list[Group] = []
        self.home: dict[Value, int] = {}  # the group that completes each root
        self.latest: dict[Any, int] = {}  # the last open group over each set of sizes
        self.earliest = 0  # of the groups that a root may join
        self.last_check = 0  # the group that has it

    def _share_memory(self) -> None:
        """A version has the memory of the one before: an output's, if the last version is one."""
        updates = [(node, *pair) for node in self.graph.nodes for pair in updated_by(node)]
        for _, old, new in reversed(updates):
            if new in self.memory:
                self.memory[old] = self.memory[new]
        later = {new for _, _, new in updates}
        for value in self.roots:
            if value not in self.memory and value not in later:
                self.memory[value] = _dense(value)
        for node, old, new in updates:
            self.memory[new] = buffer = self.memory[old]
            if isinstance(node.op, Overwrite) and isinstance(node.op.how, ir.Reshape):
                self.memory[new] = buffer.part(new.shape, 0, layout.dense_strides(new.shape))

    def run(self) -> Fusion:
        for node in self.graph.nodes:
            if not node.outputs or node.outputs[0] in self.roots:
                self._add(node)
        return Fusion(self.graph, self.groups, self.outputs, self.memory, self.needed)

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
        if isinstance(node.op, Ordered):
            self._control(node, node.op)
        elif isinstance(node.op, Empty) or (
            node.outputs and all(_is_empty(value.shape) for value in node.outputs)
        ):
            return
        elif isinstance(node.op, ir.Algorithm):
            self._append(AlgorithmGroup([node], f"{_name(node)} has a kernel of its own"), node)
            self._reads(self.groups[-1], self._sources(node.inputs))
        elif isinstance(node.op, Overwrite):
            self._overwrite(node, node.op)
        elif isinstance(node.op, ir.Concat) and (has_own_loop(node) or self._only_moves(node)):
            whole = self.memory[node.outputs[0]]
            for piece, place in pieces(node):
                part = whole.part(piece.shape, sizes.dot(place.starts, whole.strides))
                group = self._update(node, ir.Copy(), [piece], part)
                group.body.joined = whole.dtype.itemsize * sizes.product(whole.shape)
                self._append(group, node)
        elif isinstance(node.op, ir.Reduce):
            self._place(node, node.inputs, node.inputs[0], partial(self._reduce, node))
        elif isinstance(node.op, ir.Check):
            if not _is_empty(node.inputs[0].shape):
                self._place(node, node.inputs, node.inputs[0], partial(self._check, node))
        else:
            value = node.outputs[0]
            self._place(node, node.inputs, value, partial(self._define, value))

    def _control(self, node: Node, op: Ordered) -> None:
        group = ControlGroup([node], f"it is a {op}", is_barrier=True)
        self._reads(group, self._sources(node.inputs))
        group.operands = [*map(self._memory_under, node.inputs)]
        group.results = [self.memory[x] for x in node.outputs[len(updated_by(node)) :]]
        for name, body in op.bodies().items():
            carried = op.carried if isinstance(op, Loop) else 0
            group.bodies[name] = _Fuser(body, group.operands, group.results, carried).run()
        self._append(group, node)
        self.earliest = len(self.groups)

    def _memory_under(self, value: Value) -> Buffer:
        """A body reads a view where it lies."""
        if value in self.memory:
            return self.memory[value]
        op, source = value.node.op, self._memory_under(value.node.inputs[0])
        if not isinstance(op, ir.View):
            steps = dict(zip(long_dims(value.shape), long_dims(source.shape)))
            strides = (source.strides[steps[d]] if d in steps else 0 for d in range(value.ndim))
            return source.part(value.shape, 0, tuple(strides))
        return source.part(
            value.shape, sizes.dot(op.starts, source.strides), op.strides(source.strides)
        )

    def _overwrite(self, node: Node, op: Overwrite) -> None:
        old, *reads = node.inputs
        self.needed.add(old)
        if isinstance(op.how, ir.Reshape):
            self.home[node.outputs[0]] = self.home.get(old, -1)
            return
        buffer, how = self.memory[old], op.how
        group = self._update(node, how, reads, buffer)
        if group.variables and (_reads_elsewhere(group) or self._ends_product(group, how, buffer)):
            if buffer in self.carried and isinstance(how, ir.Embed) and _covers_most(node, how):
                reads = [self._rebuilt(node, how, buffer)]
                how = ir.Copy()
            else:
                reads = [*map(self._staged, reads)]
            group = self._update(node, how, reads, buffer)
        group.sources.add(old)
        group.visibility, group.is_barrier = op.visibility, True
        self._append(group, node)
        if op.visibility is Visibility.FINAL:
            self.earliest = len(self.groups)

    def _ends_product(self, update: LoopGroup, how: ir.Primitive, buffer: Buffer) -> bool:
        """Whether a carry's new value could be an epilogue, if it had memory of its own."""
        last = self.groups[-1] if self.groups else None
        if buffer not in self.carried or not isinstance(last, AlgorithmGroup):
            return False
        is_read = last.nodes[0].outputs[0] in update.sources
        is_computed = isinstance(update.body.effects[0].value, Apply)
        return is_read and is_computed and isinstance(how, ir.Copy) and last.op.row_dim is not None

    def _rebuilt(self, node: Node, how: ir.Embed, like: Buffer) -> Value:
        """A whole new version in other memory: the patch, and copies of what lies around it."""
        (old, patch), new = node.inputs, keep(node.outputs[0])
        self.memory[new] = spare = Buffer(like.dtype, like.shape, like.strides)
        for place, part in [(how, patch), *_around(old, how.starts, patch.shape)]:
            self._append(self._update(node, place, [part], spare), new.node)
        return new

    def _staged(self, value: Value) -> Value:
        copy = keep(value)
        self.memory[copy] = _dense(copy)
        self._add(copy.node)
        return copy

    def _only_moves(self, node: Node) -> bool:
        """Whether a node's inputs are all in the caller's memory, so that nothing could fuse."""
        if _joins_components(node):
            return False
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
        tried = [producer] * (producer >= 0) + [sibling] * (sibling > producer)
        for number in tried:
            group = self.groups[number]
            try:
                if not isinstance(group, LoopGroup) or not group.is_open:
                    raise Refusal(f"it reads the result of {_name(group.nodes[0])}")
                if number < self.earliest:
                    raise Refusal("it must wait for a loop, a branch, a write or a check of sizes")
                if number < self.last_check and isinstance(node.op, ir.Check):
                    raise Refusal("it must wait for an earlier check")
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
        if isinstance(node.op, ir.Check):
            self.last_check = number
            self.earliest = len(self.groups) if node.op.margins else self.earliest
        self.home.update(dict.fromkeys(node.outputs, number))
        self._reads(group, [source for source in sources if self.home.get(source) != number])

    def _store(
        self, group: LoopGroup, value: Value, index: Shape, expr: Expr, per_row: bool
    ) -> None:
        effect = Effect(group.lowering.element(self.memory[value], index), expr, per_row)
        group.defined[value] = index, expr
        group.body.effects.append(effect)
        group.stores[effect] = value

    def _define(self, value: Value, group: LoopGroup, index: Shape, per_row: bool) -> None:
        lower = group.lowering
        expr = lower.compute(value, index)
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

    def _update(
        self, node: Node, how: ir.Primitive, reads: Sequence[Value], buffer: Buffer
    ) -> LoopGroup:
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
        match how:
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


def _covers_most(write: Node, how: ir.Embed) -> bool:
    whole, patch = write.inputs
    is_block = all(sizes.identical(step, 1) for step in how.steps)
    if not is_block or late_symbols(*how.starts, *patch.shape):
        return False
    return sizes.hint(patch.numel()) >= max(_MANY, sizes.hint(whole.numel()) * 3 // 4)


def _around(whole: Value, starts: Shape, shape: Shape) -> Iterator[tuple[ir.Embed, Value]]:
    """Views of all that lies outside a block, each with its place."""
    ones, dims = (1,) * whole.ndim, tuple(range(whole.ndim))
    for dim, size in enumerate(whole.shape):
        stop = starts[dim] + shape[dim]
        before = sizes.minimum(starts[dim], size)  # an empty block may start anywhere
        for first, length in ((0, before), (stop, sizes.positive(size - stop))):
            corner = (*starts[:dim], first, *[0] * (whole.ndim - dim - 1))
            extents = (*shape[:dim], length, *whole.shape[dim + 1 :])
            view = Node(ir.View(corner, tuple(((d, 1),) for d in dims), dims), (whole,), "")
            view.outputs = (Value(view, whole.dtype, extents, whole.strides),)
            if not _is_empty(extents):
                yield ir.Embed(corner, ones), view.outputs[0]


def _reads_elsewhere(group: LoopGroup) -> bool:
    """Whether an update reads its own memory, other than at the element that it writes."""
    for effect in group.body.effects:
        target = effect.target
        assert isinstance(target, Element)
        place = target.buffer.offset + target.index
        for read in (expr for expr in postorder(effect.exprs) if isinstance(expr, Element)):
            is_elsewhere = not sizes.identical(read.buffer.offset + read.index, place)
            if read.buffer.whole is target.buffer.whole and is_elsewhere:
                return True
    return False
