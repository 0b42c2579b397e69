"""Replaces each table operator by the primitives that its definition expanded to."""

from __future__ import annotations

from lanewise.compiler.rewriter import Rewriter
from lanewise.ir.graph import Composite, Graph, Node, Origin


def decompose(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)

    def inline(nodes: list[Node], origin: Origin) -> None:
        for node in nodes:
            if isinstance(node.op, Composite):
                inline(node.op.nodes, origin)
                results = [rewriter.values[result] for result in node.op.results]
                rewriter.values.update(zip(node.outputs, results))
            else:
                rewriter.keep(node).origin = origin

    for value in graph.inputs:
        rewriter.values[value].node.origin = Origin.of(value.node)
    for traced in graph.nodes:
        inline([traced], Origin.of(traced))
    return rewriter.finish()
