"""Computes before a loop what is the same in all its rounds, and before a branch what is frozen.

The loop may have no rounds, so only what cannot fail moves. Checks stay, and so does all that has a
late size: a check in the body may be what keeps it inside its memory.
"""

from __future__ import annotations

from lanewise.compiler.fusion.roots import CHEAP, has_own_loop
from lanewise.ir import layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.control import Branch, Empty, Loop, Ordered
from lanewise.ir.graph import Graph, Node, Value, ancestors
from lanewise.ir.in_place import node_like
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Sym
from lanewise.kernels.loops.body import function_cost
from lanewise.targets.target import Target

_LOAD = 3  # instructions


def hoist_invariants(graph: Graph, target: Target) -> Graph:
    """Changes the graph."""
    nodes = []
    for node in graph.nodes:
        if isinstance(op := node.op, Loop | Branch):
            for body in op.bodies().values():
                nodes += _hoist(node, op, hoist_invariants(body, target))
        nodes.append(node)
    graph.nodes = nodes
    return graph


def invariants(body: Graph, op: Loop | Branch) -> set[Value]:
    """The values of a body that could be computed ahead of it."""
    found = {x for x in body.inputs[op.carried :] if not _is_late((x.shape, x.strides))}
    for node in body.nodes:
        is_pure = not isinstance(node.op, Ordered | Empty)
        if is_pure and found.issuperset(node.inputs):
            numbers = (*vars(node.op).values(), *(x.shape + x.strides for x in node.outputs))
            found.update(() if _is_late(numbers) else node.outputs)
    return found if isinstance(op, Loop) else {value for value in found if value.frozen}


def _is_late(item: object) -> bool:
    if isinstance(item, tuple):
        return any(map(_is_late, item))
    return isinstance(item, Sym | Real) and bool(item.late)


def _hoist(control: Node, op: Loop | Branch, body: Graph) -> list[Node]:
    """Returns the nodes that go first. The bodies take their results as further operands."""
    costly = _costly(body, invariants(body, op))
    needed, staying = set(body.outputs), []
    moved: list[Value] = []
    for node in reversed(body.nodes):
        if not costly.isdisjoint(node.outputs):
            moved += (value for value in node.outputs if value in needed)
        elif isinstance(node.op, Ordered | ir.Check) or not needed.isdisjoint(node.outputs):
            staying.append(node)
            needed.update(node.inputs)
    body.nodes = staying[::-1]

    outer, nodes = dict(zip(body.inputs, control.inputs)), []
    for value in reversed(moved):
        for node in ancestors(value.node, outer.__contains__) if value not in outer else ():
            nodes.append(Node(node.op, tuple(outer[x] for x in node.inputs), node.origin))
            results = [Value(nodes[-1], x.dtype, x.shape, x.strides) for x in node.outputs]
            nodes[-1].outputs = tuple(results)
            outer.update(zip(node.outputs, results))
    for value in moved:
        place, how = len(body.inputs), ir.Input(outer[value].frozen)
        control.inputs = (*control.inputs[:place], outer[value], *control.inputs[place:])
        value.node = Node(how, (), value.node.origin, (value,))
        for each in op.bodies().values():
            each.inputs.append(value if each is body else node_like(how, (), value).outputs[0])
    return nodes


def _costly(body: Graph, steady: set[Value]) -> set[Value]:
    """Those that are quicker to read than to compute, and no larger than what they are made of."""
    costs = dict.fromkeys(body.inputs, _LOAD)
    room = {x: sizes.hint(x.numel()) for x in body.inputs if x in steady}
    costly = set()
    for node in body.nodes:
        for value in steady.intersection(node.outputs):
            elements = sizes.hint(value.numel())
            costs[value] = sum(costs[x] for x in node.inputs if not sizes.identical(x.numel(), 1))
            room[value] = max((room[x] for x in node.inputs), default=0)
            if isinstance(node.op, ir.Iota | ir.Concat) or has_own_loop(node):
                room[value] = elements
            is_worth_it = has_own_loop(node)
            if isinstance(node.op, ir.Pointwise) and not sizes.identical(value.numel(), 1):
                dtypes = tuple(x.dtype for x in node.inputs)
                costs[value] += function_cost(node.op.function, dtypes, node.op.parameters)
                is_dense = layout.is_dense(value.shape, value.strides)
                is_worth_it = is_dense and costs[value] > CHEAP and elements <= room[value]
            if is_worth_it:
                costly.add(value)
                costs[value] = _LOAD
    return costly
