"""Computes both sides of a branch that only does a little arithmetic on scalars, and selects.

A processor that guesses such a branch wrong loses more time than both sides take. LLVM would do
this itself, if it were not for their checks.
"""

from __future__ import annotations

from typing import Any

from lanewise.ir import primitives as ir
from lanewise.ir.control import Branch, Ordered
from lanewise.ir.dtypes import bool_
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.sizes import Sym
from lanewise.kernels.loops.body import function_cost
from lanewise.kernels.math import basic, division
from lanewise.ops.primitives import add_node, pointwise
from lanewise.targets.target import Target

_MAX_COST = 32  # instructions
_BY_A_LITERAL = 2  # those of an integer division that becomes a shift or a multiplication


def select_for_branches(graph: Graph, target: Target) -> Graph:
    """Changes the graph."""
    nodes, graph.nodes, origin = graph.nodes, [], graph.origin
    with graph.recording():
        for node in nodes:
            for body in node.op.bodies().values() if isinstance(node.op, Ordered) else ():
                select_for_branches(body, target)
            if isinstance(node.op, Branch) and _is_light(node, node.op):
                _select(node, node.op, graph)
            else:
                graph.nodes.append(node)
    graph.origin = origin
    return graph


def _is_light(branch: Node, op: Branch) -> bool:
    nodes = [*op.then.nodes, *op.otherwise.nodes]
    if any(x.ndim for node in (branch, *nodes) for x in (*node.inputs, *node.outputs)):
        return False
    return sum(map(_cost, nodes)) <= _MAX_COST


def _cost(node: Node) -> int:
    match node.op:
        case ir.Scalar(number=bool() | int() | float()) | ir.Copy():
            return 0
        case ir.Scalar(number=Sym() as size) if size.atom and size.atom.kind in ("symbol", "late"):
            return 0
        case ir.Check(margins=()):
            return 1
        case ir.Pointwise(function=function, parameters=parameters):
            divides = function in (division.floor_divide, division.remainder)
            last = node.inputs[-1]
            if divides and last.dtype.is_integer and isinstance(last.node.op, ir.Scalar):
                return _BY_A_LITERAL
            return function_cost(function, tuple(x.dtype for x in node.inputs), parameters)
    return _MAX_COST + 1


def _select(branch: Node, op: Branch, graph: Graph) -> None:
    predicate: Any = branch.inputs[-1]
    graph.origin, results = branch.origin, []
    sides = predicate, pointwise(basic.bit_not, predicate, dtype=bool_)
    for body, is_taken in zip((op.then, op.otherwise), sides):
        known: dict[Value, Any] = dict(zip(body.inputs, branch.inputs))
        for node in body.nodes:
            assert isinstance(node.op, ir.Primitive)
            graph.origin, inputs = node.origin, [known[x] for x in node.inputs]
            if isinstance(node.op, ir.Check):
                inputs = [pointwise(basic.bit_and, inputs[0], is_taken, dtype=bool_)]
            types = [(x.dtype, (), ()) for x in node.outputs]
            known.update(zip(node.outputs, add_node(node.op, inputs, *types)))
        results.append([known[x] for x in body.outputs])
    for value, a, b in zip(branch.outputs, *results):
        value.node = Node(ir.Pointwise(basic.where), (predicate, a, b), branch.origin, (value,))
        graph.nodes.append(value.node)
