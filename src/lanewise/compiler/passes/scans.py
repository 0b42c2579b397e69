"""Turns each `Scan` into a `Loop` that reads and writes one element in each round."""

from __future__ import annotations

from typing import Any

from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import sizes
from lanewise.ir.control import Empty, Loop, Scan
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.targets.target import Target


def expand_scans(graph: Graph, target: Target) -> Graph:
    if not any(isinstance(node.op, Scan) for node in graph.nodes):
        return graph
    rewriter = Rewriter(graph)
    read = {value for node in graph.nodes for value in node.inputs}
    read.update(graph.outputs, graph.writes.values())
    with rewriter.new.recording() as new:
        for node in graph.nodes:
            new.origin = node.origin
            if isinstance(node.op, Scan):
                _expand(node, node.op, rewriter, read)
            else:
                rewriter.keep(node)
    return rewriter.finish()


def _expand(node: Node, scan: Scan, rewriter: Rewriter, read: set[Value]) -> None:
    """What is stacked becomes carried too, unless nothing reads it."""
    scope, carried = rewriter.new.scope, scan.carried
    wanted = [k for k in range(carried, len(node.outputs)) if node.outputs[k] in read]
    results = [*node.outputs[:carried], *(node.outputs[k] for k in wanted)]
    types = [rewriter.type_of(value) for value in results]
    stacks = [primitives.add_node(Empty(), [], each)[0] for each in types[carried:]]
    given = [rewriter.values[value] for value in node.inputs]
    operands = [*given[:carried], *stacks, *given[carried:]]

    length = scope.resolve(scan.length)
    index = scope.late_symbol(0, high=max(sizes.bounds(length)[1] - 1, 0))
    position = length - 1 - index if scan.reverse else index
    inner = Rewriter(scan.body)
    with inner.new.recording() as body:
        body.origin, body.inputs = node.origin, []
        inputs = [
            primitives.add_input(x.dtype, x.shape, x.strides, frozen=x.frozen and k >= len(results))
            for k, x in enumerate(operands)
        ]
        own, rest = inputs[carried : len(results)], inputs[len(results) :]
        elements = [_element(x, position) for x in rest[: scan.sliced]]
        seen = [*inputs[:carried], *elements, *rest[scan.sliced :]]
        inner.values = dict(zip(scan.body.inputs, seen))
        for each in scan.body.nodes:
            inner.keep(each)
        outputs = inner.finish().outputs
        body.outputs = outputs[:carried]
        body.outputs += [primitives.embed_row(x, outputs[k], position) for x, k in zip(own, wanted)]
    loop = Loop(body, len(results), index, length)
    rewriter.values.update(zip(results, primitives.add_node(loop, operands, *types)))


def _element(x: Any, position: Size) -> Value:
    steps = [[], *([(dim, 1)] for dim in range(x.ndim - 1))]
    return primitives.view(x, x.shape[1:], [position, *[0] * (x.ndim - 1)], steps, range(1, x.ndim))
