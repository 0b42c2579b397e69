"""The primitives that decide what runs: loops, branches, and sizes that come from data.

A body is a closed graph. It shares the scope of the graph around it, reads no value but its own
inputs, and has no `writes`. Its inputs have the dtypes, shapes and strides of the operands that
they stand for, and none is frozen unless its operand is and is never changed.

The first `carried` operands are updated: each has a new version among the body's outputs and the
node's, in the same position and of the same dtype and shape. The compiler keeps it in the same
memory where it can, so a body that writes one row of an operand costs one row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from lanewise.ir.graph import Composite, Graph, Node, Value
from lanewise.ir.primitives import Check, Copy, Primitive
from lanewise.ir.sizes import Size, Sym


@dataclass(frozen=True, eq=False)
class Ordered(Primitive):
    """Runs in its turn: it is never frozen, inlined or merged with another."""

    def is_fixed(self) -> bool:
        return False

    def bodies(self) -> dict[str, Graph]:
        return {name: field for name, field in vars(self).items() if isinstance(field, Graph)}

    def map_bodies(self, function: Callable[[Graph], Graph]) -> Self:
        return replace(self, **{name: function(body) for name, body in self.bodies().items()})


@dataclass(frozen=True, eq=False)
class Loop(Ordered):
    """(*carried, *constant) -> carried: runs `body` on all the operands, round after round.

    It stops after `count` rounds, or before the first round in which `condition`, a graph of the
    same operands, gives a 0-d False. `index` is a late symbol for the number of the round.
    """

    body: Graph
    carried: int
    index: Sym
    count: Size | None = None
    condition: Graph | None = None


@dataclass(frozen=True, eq=False)
class Scan(Ordered):
    """(*carried, *sliced, *constant) -> (*carried, *stacked): a loop along dim 0 of the sliced.

    The body gets one element of each along that dim, which has size `length`. Its outputs after
    the carried are stacked along a new dim 0, each in the place of the element that it came from.
    It becomes a `Loop`, and is a primitive of its own because it has a derivative.
    """

    body: Graph
    carried: int
    sliced: int
    length: Size
    reverse: bool = False


@dataclass(frozen=True, eq=False)
class Branch(Ordered):
    """(*carried, *constant, predicate) -> (*carried, *results): runs one body, by a 0-d bool.

    The bodies take all the operands but the predicate. The node's results may have any dense
    strides.
    """

    then: Graph
    otherwise: Graph
    carried: int


@dataclass(frozen=True, eq=False)
class Measure(Ordered):
    """(number) -> (): gives a late symbol the value of a 0-d int64, which is within its bounds.

    Later nodes of the same graph, and the bodies in them, may use the symbol.
    """

    size: Sym


@dataclass(frozen=True, eq=False)
class Store(Ordered):
    """(old, new) -> new: the caller's memory, which held `old`, holds `new` from here on.

    So a later failure leaves this write, unlike one that only `Graph.writes` has. `old` is the last
    version that is known to be in that memory: an input, or the result of a `Store` or of a node
    that carried it. The result has the strides of `old`, and `Graph.writes` still names the end.
    """


@dataclass(frozen=True, eq=False)
class Empty(Primitive):
    """Elements that are never read before they have been replaced."""

    def is_fixed(self) -> bool:
        return False


def primitives_of(nodes: list[Node]) -> Iterator[Node]:
    """These nodes with each table operator expanded. Bodies are not entered."""
    for node in nodes:
        if isinstance(node.op, Composite):
            yield from primitives_of(node.op.nodes)
        else:
            yield node


def carried_by(node: Node) -> list[tuple[Value, Value]]:
    """The operands that a node's bodies update, each with its last version."""
    count = node.op.carried if isinstance(node.op, Loop | Scan | Branch) else 0
    return [*zip(node.inputs[:count], node.outputs)]


def stored_inputs(graph: Graph) -> set[int]:
    """Which inputs, by position, a graph of primitives has a `Store` to, perhaps in a body."""
    versions = {value: position for position, value in enumerate(graph.inputs)}
    stored: set[int] = set()
    for node in graph.nodes:
        if isinstance(node.op, Store) and node.inputs[0] in versions:
            stored.add(versions[node.inputs[0]])
        if isinstance(node.op, Copy) and node.inputs[0] in versions:
            versions[node.outputs[0]] = versions[node.inputs[0]]
        within = stored_operands(node)
        for k, (old, new) in enumerate(carried_by(node)):
            if old in versions:
                versions[new] = versions[old]
                stored.update([versions[old]] * (k in within))
    return stored


def stored_operands(node: Node) -> set[int]:
    """The same for all of a node's bodies."""
    bodies = node.op.bodies() if isinstance(node.op, Loop | Scan | Branch) else {}
    return set().union(*map(stored_inputs, bodies.values()))


def has_effects(node: Node) -> bool:
    """Whether a primitive matters even if nothing reads its results."""
    assert isinstance(node.op, Primitive)
    if isinstance(node.op, Check | Measure | Store):
        return True
    return any(
        has_effects(x) for body in node.op.bodies().values() for x in primitives_of(body.nodes)
    )


def measured(graph: Graph) -> list[Sym]:
    """The late symbols that outlast a call. Running it gives their values, in this order."""
    return [node.op.size for node in primitives_of(graph.nodes) if isinstance(node.op, Measure)]
