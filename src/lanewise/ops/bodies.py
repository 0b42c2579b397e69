"""Closes recorded nodes into the bodies of `ir.control`, and opens bodies again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from lanewise.ir.control import Measure, Ordered, Store
from lanewise.ir.graph import Composite, Graph, Node, current_graph
from lanewise.ir.primitives import Copy
from lanewise.ops import primitives
from lanewise.ops.value import Value


@dataclass(eq=False)
class Block:
    """A body that is still open: its nodes may read any value that was made before them.

    Closing makes an input of each parameter, in place of the node that made it.
    """

    nodes: list[Node] = field(default_factory=lambda: type(current_graph().nodes)())
    parameters: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Make operators add their nodes here."""
        outer = current_graph()
        nodes, origin, outer.nodes = outer.nodes, outer.origin, self.nodes
        try:
            yield
        finally:
            outer.nodes, outer.origin = nodes, origin

    def stand_in(self, first: Value) -> Value:
        """A value that may become a parameter. Until then it is `first`."""
        with self.recording():
            value = primitives.copy(first, first.strides)
        value.frozen = False
        return value

    def element(self, sequence: Value, *, reverse: bool) -> Value:
        """A stand-in for one element after another along dim 0."""
        starts = [sequence.shape[0] - 1 if reverse else 0, *[0] * (sequence.ndim - 1)]
        steps = [[], *([(dim, 1)] for dim in range(sequence.ndim - 1))]
        with self.recording():
            value = primitives.view(
                sequence, sequence.shape[1:], starts, steps, range(1, sequence.ndim)
            )
        value.frozen = False
        return value

    def own_nodes(self) -> list[Node]:
        replaced = {value.node for value in self.parameters}
        return [node for node in self.nodes if node not in replaced]

    def prune(self) -> set[Value]:
        """Drop all that the results do not need, checks included. Returns what they do need."""
        needed: set[Value] = set(self.results)

        def live(nodes: list[Node]) -> Iterator[Node]:
            for node in reversed(nodes):
                if isinstance(node.op, Measure) or not needed.isdisjoint(node.outputs):
                    needed.update(node.inputs)
                    yield node
                elif isinstance(node.op, Composite):  # a gradient may read its inner values
                    yield from live(node.op.nodes)

        self.nodes[:] = reversed(list(live(self.nodes)))
        return needed


def close(blocks: Sequence[Block]) -> tuple[list[Graph], list[Value]]:
    """A body for each block, and the outer values that all of them take after their parameters."""
    outer = current_graph()
    constants = list(dict.fromkeys(value for block in blocks for value in _outer_values(block)))
    bodies = []
    for block in blocks:
        with Graph(outer.scope, device=outer.device).recording() as body:
            known: dict[Value, Value] = {}
            for k, x in enumerate([*block.parameters, *constants]):
                frozen = x.frozen and k >= len(block.parameters)
                known[x] = primitives.add_input(x.dtype, x.shape, x.strides, frozen=frozen)
        body.nodes = _cloned(block.own_nodes(), known)
        body.outputs = [known[value] for value in block.results]
        bodies.append(body)
    return bodies, constants


def _outer_values(block: Block) -> Iterator[Value]:
    defined: set[Value] = set(block.parameters)

    def visit(nodes: list[Node]) -> Iterator[Value]:
        for node in nodes:
            yield from (value for value in node.inputs if value not in defined)
            if isinstance(node.op, Composite):
                yield from visit(node.op.nodes)
            defined.update(node.outputs)

    yield from visit(block.own_nodes())
    yield from (value for value in block.results if value not in defined)


def inline(body: Graph, operands: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """Record a body's work again, without its stores. Returns its inputs and its outputs."""
    inputs = [primitives.copy(x, own.strides) for x, own in zip(operands, body.inputs, strict=True)]
    known: dict[Value, Value] = dict(zip(body.inputs, inputs))
    current_graph().nodes += _cloned(body.nodes, known, stores=False)
    return inputs, [known[value] for value in body.outputs]


def without_stores(old: Graph) -> Graph:
    """The same graph, but that it writes nothing until its end."""
    known: dict[Value, Any] = {value: value for value in old.inputs}
    nodes = _cloned(old.nodes, known, stores=False)
    writes = {target: known[value] for target, value in old.writes.items()}
    return replace(old, nodes=nodes, outputs=[known[x] for x in old.outputs], writes=writes)


def _cloned(nodes: list[Node], known: dict[Value, Value], stores: bool = True) -> list[Node]:
    def substitute(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return tuple(map(substitute, item))
        return known[item] if isinstance(item, Value) else item

    clones = []
    for node in nodes:
        op, inputs = node.op, node.inputs
        if isinstance(op, Composite):
            arguments = {key: substitute(item) for key, item in op.arguments.items()}
            inner = _cloned(op.nodes, known, stores)
            op = Composite(op.name, arguments, inner, substitute(op.results))
        elif isinstance(op, Store) and not stores:
            op, inputs = Copy(), inputs[1:]
        elif isinstance(op, Ordered) and not stores:
            op = op.map_bodies(without_stores)
        clone = Node(op, substitute(inputs), node.origin)
        outputs = [Value(clone, x.dtype, x.shape, x.strides) for x in node.outputs]
        clone.outputs = tuple(outputs)
        known.update(zip(node.outputs, outputs))
        clones.append(clone)
    return clones
