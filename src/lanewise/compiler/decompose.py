"""Replaces each table operator by the primitives that its definition expanded to."""

from __future__ import annotations

from lanewise.compiler.rewriter import Rewriter
from lanewise.ir.graph import Composite, Graph, Node, Origin, Value
from lanewise.ops.table import values_in
from lanewise.ops.value import TABLE


def decompose(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)

    def inline(nodes: list[Node], origin: Origin) -> None:
        for node in nodes:
            if isinstance(node.op, Composite):
                inner, results = _expansion(node.op, graph)
                inline(inner, origin)
                rewriter.values.update(zip(node.outputs, [rewriter.values[x] for x in results]))
            else:
                rewriter.keep(node).origin = origin

    for value in graph.inputs:
        rewriter.values[value].node.origin = Origin.of(value.node)
    for traced in graph.nodes:
        inline([traced], Origin.of(traced))
    return rewriter.finish()


def _expansion(call: Composite, graph: Graph) -> tuple[list[Node], tuple[Value, ...]]:
    definition = TABLE[call.name].on_cpu
    if definition is not None and graph.device == "cpu":
        with Graph(graph.scope).recording() as own:
            if results := tuple(values_in(definition(**call.arguments))):
                return own.nodes, results
    return call.nodes, call.results
