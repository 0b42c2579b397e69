"""Finds out whether a graph can run on pieces of its inputs, and give pieces of its results.

A dim is followed through the graph by the symbol that is its size. Every doubt means no.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lanewise.ir import primitives as ir
from lanewise.ir import sizes
from lanewise.ir.control import Ordered
from lanewise.ir.graph import Composite, Graph, Node, Value
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Sym, identical


def place_of(size: Sym, value: Value) -> int | None:
    """The dim that has this size."""
    return next((dim for dim, own in enumerate(value.shape) if own is size), None)


def is_independent(graph: Graph, size: Sym) -> bool:
    """Whether each position along the dims of this size is computed alone, and all alike."""
    guards = [real for real, _ in graph.scope.steps]
    if _mentions(guards, size) or any(place_of(size, value) is None for value in graph.outputs):
        return False
    for node in _primitives(graph.nodes, size):
        if isinstance(node.op, Ordered) or _mentions(list(vars(node.op).values()), size):
            return False
        for value in node.outputs:
            uses = [own for own in value.shape if _mentions(own, size)]
            if len(uses) > 1 or (uses and uses[0] is not size):
                return False
        if not _keeps_in_place(node, size):
            return False
    return True


def _primitives(nodes: Sequence[Node], size: Sym) -> Iterator[Node]:
    """A look-up in a table stays whole: inside, it flattens its indices, and loses the dim."""
    for node in nodes:
        if not isinstance(node.op, Composite):
            yield node
        elif node.op.name == "take_at" and not _mentions(node.op.arguments["input"].shape, size):
            yield Node(ir.Copy(), node.inputs, node.origin, node.outputs)
        else:
            yield from _primitives(node.op.nodes, size)


def _mentions(item: Any, size: Sym) -> bool:
    if isinstance(item, Sym):
        return any(atom is size.atom or _mentions(atom.args, size) for atom in item.atoms())
    if isinstance(item, Real):
        return _mentions(item.args, size)
    return isinstance(item, tuple | list) and any(_mentions(part, size) for part in item)


def _keeps_in_place(node: Node, size: Sym) -> bool:
    """Whether the results at a position come from the inputs at that position alone."""
    sources = [place_of(size, value) for value in node.inputs]
    results = [place_of(size, value) for value in node.outputs]
    if not results or {*sources, *results} == {None}:
        return True
    op, dim = node.op, results[0]
    if dim is None or set(results) != {dim}:
        return False
    is_everywhere = set(sources) == {dim}
    match op:
        case ir.Pointwise() | ir.Copy():
            return True
        case ir.View():
            reads = [own for own, terms in enumerate(op.steps) if dim in dict(terms)]
            if (source := sources[0]) is None:
                return not reads
            moves_alone = ir.structure((op.starts[source], op.steps[source])) == (0, ((dim, 1),))
            return reads == [source] and moves_alone
        case ir.Reshape():
            before = sizes.product(node.inputs[0].shape[: sources[0]])
            after = sizes.product(node.outputs[0].shape[:dim])
            return sources[0] is not None and identical(size.scope.resolve(before - after), 0)
        case ir.Border():
            return is_everywhere and op.before[dim] is None
        case ir.Embed():
            return is_everywhere and identical(op.starts[dim], 0) and identical(op.steps[dim], 1)
        case ir.Concat():
            return is_everywhere and dim != op.dim
        case ir.Gather():  # indices may look anywhere in a table that is not itself cut
            return sources[0] is None if dim in op.dims else is_everywhere
        case ir.Scatter() | ir.Reduce():
            return is_everywhere and dim not in op.dims
        case ir.Algorithm():
            return set(sources) <= {dim, None} and bool(op.dims) and dim not in op.dims
    return False
