"""Replaces each table operator by the primitives that its definition expanded to."""

from __future__ import annotations

from lanewise.compiler.rewriter import Rewriter
from lanewise.ir.graph import Composite, Graph, Node


def decompose(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)

    def inline(nodes: list[Node]) -> None:
        for node in nodes:
            if isinstance(node.op, Composite):
                inline(node.op.nodes)
                results = [rewriter.values[result] for result in node.op.results]
                rewriter.values.update(zip(node.outputs, results))
            else:
                rewriter.keep(node)

    inline(graph.nodes)
    return rewriter.finish()
